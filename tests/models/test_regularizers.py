"""What each regularizer does in training, and that it does nothing at evaluation."""

from collections import Counter

import pytest
import torch
from networks import CPU, RNN, TRANSFORMER, examples, forced, gradients, network
from torch.testing import assert_close

from lowres.data.batching.batches import Batch
from lowres.data.batching.packing import Packed
from lowres.data.batching.subwords import END, START, UNKNOWN
from lowres.models.fast import dropout as regularizers
from lowres.models.fast.dropout import Dropout, dropout_mask

SHARED = ["dropout", "attention_dropout", "encoder_layerdrop", "decoder_layerdrop", "label_smoothing"]
SHARED += ["source_word_dropout", "target_word_dropout"]
RESIDUAL_RNN = RNN | {"model.residual": True}
CASES = [pytest.param(TRANSFORMER, name, id=f"transformer-{name}") for name in (*SHARED, "activation_dropout")]
CASES += [
    pytest.param(RESIDUAL_RNN | {"model.input_feeding": feeding}, name, id=f"rnn{'-feeding' * feeding}-{name}")
    for name in (*SHARED, "embedding_dropout", "hidden_dropout")
    for feeding in (False, True)
]
BATCH = Batch.of(examples())


@pytest.mark.parametrize(("base", "name"), CASES)
@torch.no_grad()
def test_a_regularizer_acts_in_training_only_and_follows_the_seed(base, name):
    plain, regularized = network(base), network(base, **{name: 0.5})
    assert_close(regularized(BATCH), plain(BATCH), atol=0, rtol=0)
    assert_close(forced(regularized, examples()), forced(plain, examples()), atol=0, rtol=0)

    def losses(model):
        torch.manual_seed(1)
        return [float(model.train()(BATCH)[0]) for _ in range(6)]

    assert losses(regularized) == losses(regularized)
    assert losses(regularized) != pytest.approx(losses(plain), rel=1e-4)


@pytest.mark.parametrize("rate", [0.001, 0.1, 0.3, 0.5, 0.999])
def test_masks_drop_at_the_asked_rate_and_keep_the_mean(rate):
    mask = dropout_mask((2000, 2001), rate, CPU, 0)
    assert float((mask == 0).double().mean()) == pytest.approx(rate, abs=4 * (rate * (1 - rate) / mask.numel()) ** 0.5)
    assert mask.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])


def test_mask_entries_are_independent_within_and_between_masks():
    dropout = Dropout(0.3)
    first, second = (dropout(torch.ones(1_000_000)) for _ in range(2))
    others = [second, *(first.roll(lag) for lag in (1, 2, 3, 4, 7, 8, 64, 256))]
    assert torch.corrcoef(torch.stack([first, *others]))[0, 1:].abs().max() < 0.004  # four standard errors


def test_fused_forms_equal_plain_dropout():
    dropout, inputs = Dropout(0.3), [torch.randn(9, 7, requires_grad=True) for _ in range(2)]
    forms = [
        (lambda x, y: dropout.add_to(x, y * 1), lambda x, y: x + dropout(y)),
        (lambda x, y: dropout.after_relu(x + y), lambda x, y: dropout((x + y).relu())),
    ]
    for pair in forms:
        results = []
        for form in pair:
            torch.manual_seed(0)
            dropout.seeds.begin_batch()
            output = form(*inputs)
            results.append((output, torch.autograd.grad(output.square().sum(), inputs)))
        assert_close(*results)


@pytest.mark.parametrize(
    ("base", "name", "expected"),
    [
        # 22 source and 17 target rows; 4 sentences, the longest of 10 and 8 tokens; 2 + 2 layers; 4 heads.
        (TRANSFORMER, "dropout", {(22, 16): 1 + 2 * 2, (17, 16): 1 + 2 * 3}),
        (TRANSFORMER, "activation_dropout", {(22, 24): 2, (17, 24): 2}),
        (TRANSFORMER, "attention_dropout", {(4, 4, 10, 10): 2, (4, 4, 8, 8): 2, (4, 4, 8, 10): 2}),
        (RNN, "attention_dropout", {(4, 8, 10): 1}),
        # One mask per sentence, however long it is.
        (RNN, "dropout", {(4, 12): 3, (4, 10): 4}),
        (RNN | {"model.input_feeding": True}, "dropout", {(4, 12): 3, (4, 10): 4}),
        (RNN, "embedding_dropout", {(4, 12): 2}),
        (RNN, "hidden_dropout", {(4, 5): 4, (4, 10): 2}),
    ],
)
def test_each_dropout_acts_at_its_own_sites_and_nowhere_else(base, name, expected, monkeypatch):
    drawn, draw = Counter(), regularizers.kept_entries

    def spy(shape, rate, device, seed):
        assert rate == 0.25
        drawn[tuple(shape)] += 1
        return draw(shape, rate, device, seed)

    monkeypatch.setattr(regularizers, "kept_entries", spy)
    network(base, **{name: 0.25}).train()(BATCH)
    assert drawn == expected


@pytest.mark.parametrize(("base", "name"), [case for case in CASES if "smoothing" not in case.id])
@torch.no_grad()
def test_switching_one_regularizer_leaves_the_weights_and_the_masks_of_the_others(base, name, monkeypatch):
    others = {one.values[1]: 0.25 for one in CASES if one.values[0] == base and "layerdrop" not in one.id}
    drawn, draw = [], regularizers.kept_entries
    monkeypatch.setattr(regularizers, "kept_entries", lambda *given: drawn[-1].append(given) or draw(*given))
    without, with_it = (network(base, **others | {name: rate}).train() for rate in (0.0, 0.9))
    for model in (without, with_it):
        drawn.append([])
        torch.manual_seed(1)
        model(BATCH)
    fewer, more = sorted(map(set, drawn), key=len)
    assert fewer and fewer < more
    assert all(len({seed for *_, seed in masks}) == len(masks) for masks in drawn)
    assert_close(without.state_dict(), with_it.state_dict(), atol=0, rtol=0)


def test_a_higher_rate_drops_the_same_entries_and_more():
    low, high = (dropout_mask((100_000,), rate, CPU, 7) == 0 for rate in (0.1, 0.3))
    assert float(high[low].float().mean()) > 0.98


@pytest.mark.parametrize("side", ["source", "target"])
@torch.no_grad()
def test_word_dropout_zeroes_whole_tokens_of_one_side_without_rescaling(side):
    model = network(TRANSFORMER, **{f"{side}_word_dropout": 0.3})
    tokens = torch.tensor([START, END, 5, 6] * 2000)
    packed = Packed.of(tokens.view(-1, 4).tolist())
    clean = model.embed_source(packed)
    embedded = {"source": model.train().embed_source(packed), "target": model.embed_target(packed)}
    dropped = (embedded[side] == 0).all(1)
    assert torch.equal(embedded.pop(side)[~dropped], clean[~dropped]) and torch.equal(*embedded.values(), clean)
    assert not dropped[tokens <= END].any()
    assert float(dropped[tokens > END].float().mean()) == pytest.approx(0.3, abs=0.03)


@torch.no_grad()
def test_the_unknown_form_of_word_dropout_gives_the_same_tokens_the_unknown_embedding():
    packed, embedded = Packed.of([[START, END, 5, 6]] * 50), {}
    for form in ("zero", "unknown"):
        model = network(TRANSFORMER, source_word_dropout=0.3, word_dropout_form=form).train()
        embedded[form] = model.embed_source(packed)
    dropped = (embedded["zero"] == 0).all(1)
    assert dropped.any() and (embedded["unknown"][dropped] == model.embeddings[0][UNKNOWN] * 4).all()
    assert torch.equal(embedded["unknown"][~dropped], embedded["zero"][~dropped])


@pytest.mark.parametrize("base", [TRANSFORMER, RESIDUAL_RNN], ids=["transformer", "rnn"])
def test_losing_every_word_and_every_layer_leaves_a_finite_update(base):
    rates = dict.fromkeys(
        ["source_word_dropout", "target_word_dropout", "encoder_layerdrop", "decoder_layerdrop"], 0.999
    )
    model = network(base, **rates).train()
    found = gradients(model, model(Batch.of([([], []), *examples()]))[0])
    assert found["decoder.1.core.weight_hh_l0" if base is RESIDUAL_RNN else "decoder.1.own.expand.weight"] is None
    assert all(gradient.isfinite().all() for gradient in found.values() if gradient is not None)


@pytest.mark.parametrize("stack", ["encoder", "decoder"])
@torch.no_grad()
def test_layerdrop_runs_a_random_subnetwork_for_the_whole_batch_without_rescaling(stack):
    def subnetwork(kept):
        model = network(TRANSFORMER)
        setattr(model, stack, torch.nn.ModuleList(getattr(model, stack)[layer] for layer in kept))
        return float(model(BATCH)[0])

    losses = {subnetwork(kept): kept for kept in [(), (0,), (1,), (0, 1)]}
    model = network(TRANSFORMER, **{f"{stack}_layerdrop": 0.3}).train()
    shares = Counter(losses[float(model(BATCH)[0])] for _ in range(300))
    expected = {(): 0.09, (0,): 0.21, (1,): 0.21, (0, 1): 0.49}
    assert {kept: count / 300 for kept, count in shares.items()} == pytest.approx(expected, abs=0.07)


@torch.no_grad()
def test_an_rnn_never_skips_its_first_layer():
    model = network(RESIDUAL_RNN, layers=3, decoder_layerdrop=0.5).train()
    survivors = {tuple(model.encode(Packed.of([[END]])).hidden) for _ in range(40)}
    assert survivors == {(0,), (0, 1), (0, 2), (0, 1, 2)}
