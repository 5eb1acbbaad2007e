"""The Transformer against torch's own modules on padded batches."""

import math

import pytest
import torch
from networks import TRANSFORMER, examples, gradients, network
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.testing import assert_close

from lowres import load_recipe
from lowres.data.batching.batches import Batch
from lowres.data.batching.subwords import END, PAD, START
from lowres.models.build import build_network
from lowres.models.fast import losses
from lowres.models.fast.norms import EPSILON, RMSNorm


def as_torch_weights(model):
    """Our weights under nn.Transformer's names, still attached to their gradients."""
    weights = {}

    def add(name, module):
        weights[f"{name}weight"], weights[f"{name}bias"] = module.weight, module.bias

    def add_layer(name, layer, last_norm):
        add(f"{name}.self_attn.in_proj_", layer.self_projection)
        add(f"{name}.self_attn.out_proj.", layer.self_attention.output)
        add(f"{name}.linear1.", layer.expand)
        add(f"{name}.linear2.", layer.contract)
        add(f"{name}.norm1.", layer.self_residual.norm)
        add(f"{name}.{last_norm}.", layer.feedforward_residual.norm)

    for index, layer in enumerate(model.encoder):
        add_layer(f"encoder.layers.{index}", layer, "norm2")
    for index, layer in enumerate(model.decoder):
        name = f"decoder.layers.{index}"
        add_layer(name, layer.own, "norm3")
        add(f"{name}.norm2.", layer.cross_residual.norm)
        add(f"{name}.multihead_attn.out_proj.", layer.cross_attention.output)
        for part in ("weight", "bias"):
            both = [getattr(projection, part) for projection in (layer.query_projection, layer.source_projection)]
            weights[f"{name}.multihead_attn.in_proj_{part}"] = torch.cat(both)
    if isinstance(model.encoder_norm, nn.LayerNorm):
        add("encoder.norm.", model.encoder_norm)
        add("decoder.norm.", model.decoder_norm)
    return weights


def reference_loss(model, pairs, norm_first, slopes, smoothing):
    def padded(rows):
        return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=PAD)

    def embedded(tokens):
        angles = [[(t + 2) / 10_000 ** (i / 7) for i in range(8)] for t in range(tokens.shape[1])]
        positions = torch.tensor([[*map(math.sin, row), *map(math.cos, row)] for row in angles])
        return model.embeddings[0][tokens] * 4 + positions

    def distance_bias(length):
        distance = (torch.arange(length)[:, None] - torch.arange(length)).abs()
        return torch.stack([-slope * distance for _ in pairs for slope in slopes])

    source, target = padded([[*s, END] for s, _ in pairs]), padded([[START, *t] for _, t in pairs])
    reference = nn.Transformer(16, 4, 2, 2, 24, dropout=0.0, batch_first=True, norm_first=norm_first)
    if not norm_first:
        reference.encoder.norm = reference.decoder.norm = None
    padding = torch.where(source == PAD, -torch.inf, 0.0)
    masks = {
        "src_mask": distance_bias(source.shape[1]),
        "tgt_mask": distance_bias(target.shape[1]) + reference.generate_square_subsequent_mask(target.shape[1]),
        "src_key_padding_mask": padding,
        "memory_key_padding_mask": padding,
    }
    inputs = (embedded(source), embedded(target))
    states = torch.func.functional_call(reference, as_torch_weights(model), inputs, masks, strict=True)
    logits, labels = (states @ model.embeddings[0].T).flatten(0, 1), padded([[*t, END] for _, t in pairs]).flatten()
    return nn.functional.cross_entropy(logits, labels, ignore_index=PAD, label_smoothing=smoothing, reduction="sum")


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize("norm", ["pre", "post"])
@pytest.mark.parametrize("slopes", [[0.0] * 4, [1, 4 / 9, 1 / 9, 0.0]])
@pytest.mark.parametrize("multiple", [1, 32])
def test_loss_and_gradients_match_torchs_transformer(norm, slopes, multiple):
    model = network(TRANSFORMER, norm_position=norm, distance_bias=any(slopes), label_smoothing=0.2).train()
    expected = reference_loss(model, examples(), norm == "pre", slopes, 0.2)
    actual = model(Batch.of(examples(), multiple))[0]
    assert_close(actual, expected)
    assert_close(gradients(model, actual), gradients(model, expected), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("size", [1e-4, 1.0, 50.0])
def test_rms_norm_and_its_gradients_match_torchs(size):
    torch.manual_seed(0)
    norm, upstream = RMSNorm(24), torch.randn(9, 24) + 1
    nn.init.normal_(norm.weight, mean=1)
    rows = ((torch.randn(9, 24) + 2) * size).index_fill_(0, torch.tensor(0), 0).requires_grad_()
    actual, expected = norm(rows), nn.functional.rms_norm(rows, [24], norm.weight, EPSILON)
    assert_close(actual, expected)
    with torch.autocast("cpu", torch.bfloat16):
        ours, torchs = (torch.autograd.grad(one, [rows, norm.weight], upstream) for one in (actual, expected))
    assert_close(ours, torchs, atol=1e-4, rtol=1e-4)
    assert_close(norm.half()(rows.half()).float(), expected, atol=0.01, rtol=0.01)


@pytest.mark.parametrize("smoothing", [0.0, 0.1, 0.6])
def test_label_smoothing_matches_torch_cross_entropy_across_chunks(smoothing, monkeypatch):
    monkeypatch.setitem(losses.CHUNK_LOGITS, "cpu", 1)
    torch.manual_seed(0)
    features, weight = torch.randn(300, 8, requires_grad=True), torch.randn(11, 8, requires_grad=True)
    labels = torch.randint(11, (300,))
    expected, plain = (
        nn.functional.cross_entropy(features @ weight.T, labels, ignore_index=PAD, label_smoothing=e, reduction="sum")
        for e in (smoothing, 0.0)
    )
    actual, nll = losses.smoothed_cross_entropy(features, weight, labels, smoothing)
    assert_close((actual, nll), (expected, plain))
    assert_close(*(torch.autograd.grad(loss * 0.3, (features, weight)) for loss in (actual, expected)))


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize(("name", "sizes"), [("base", (512, 8, 6, 6, 2048)), ("big", (1024, 16, 6, 6, 4096))])
def test_base_and_big_have_as_many_parameters_as_torchs(name, sizes):
    with torch.device("meta"):
        ours, theirs = build_network(load_recipe(f"transformer-{name}"), 100), nn.Transformer(*sizes)
    final_norms, embeddings = 4 * sizes[0], 100 * sizes[0]
    count = sum(parameter.numel() for parameter in theirs.parameters()) - final_norms + embeddings
    assert sum(parameter.numel() for parameter in ours.parameters()) == count
