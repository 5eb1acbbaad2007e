"""The hand-written gradients and shortcuts of `models/fast`, each against plain torch."""

import pytest
import torch
from networks import RNN, TRANSFORMER, examples, gradients, network
from pytorch_lightning.plugins import DoublePrecision, HalfPrecision
from torch import nn
from torch.testing import assert_close

from lowres.data.batching.batches import Batch
from lowres.models.fast import precision, products
from lowres.models.fast.attention import attend
from lowres.models.fast.norms import EPSILON, RMSNorm, project_normed, with_length
from lowres.training.muon import orthogonalize


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_same_function(actual, expected, inputs):
    assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    upstream = torch.randn_like(expected)
    ours, plain = (torch.autograd.grad(one, inputs, upstream, retain_graph=True) for one in (actual, expected))
    assert_close(ours, plain, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("shapes", [[(3, 5)], [(3, 19)], [(1, 7), (2, 16)], [(1, 20), (2, 1)]], ids=str)
@pytest.mark.parametrize("dropped", [False, True])
def test_attention_and_its_weights(shapes, dropped):
    grids = [torch.randn(parts, 3, 2, slots, 8, requires_grad=True) for parts, slots in shapes]
    queries, keys, values = (part for grid in grids for part in grid)
    bias = torch.randn(3, 1, 1, keys.shape[2])
    bias[0, ..., 3:] = -torch.inf
    weights = (queries @ keys.mT / 8**0.5 + bias).softmax(-1)
    mask = nn.functional.dropout(torch.ones_like(weights)) if dropped else None
    mixed = (weights * mask if dropped else weights) @ values
    actual = attend(grids, bias, mask)
    assert_same_function(actual[0], mixed, grids)
    assert_same_function(actual[1], weights, grids)
    assert_same_function(torch.cat(actual, -1), torch.cat([mixed, weights], -1), grids)


@pytest.mark.parametrize(("threads", "tokens"), [(1, 9), (2, 8), (4, 11), (4, 3)])
def test_linear_with_its_rows_divided_among_threads(threads, tokens, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    layer, rows = products.Linear(6, tokens + 3), torch.randn(tokens, 6, requires_grad=True)
    assert_same_function(layer(rows), rows @ layer.weight.T + layer.bias, [rows, *layer.parameters()])


@pytest.mark.parametrize("library", ["mkl", "onednn"])
def test_products_of_a_time_loop_and_of_the_output_layer(library, monkeypatch):
    if library == "mkl" and not torch.backends.mkl.is_available():
        pytest.skip("this torch has no MKL")
    monkeypatch.setattr(products, "_has_fast_mkl", lambda: library == "mkl")
    weight, bias, start = (torch.randn(shape, requires_grad=True) for shape in ((6, 6), (6,), (19, 6)))
    product, ours, plain = products.LoopProduct(weight, bias=bias), start, start
    for _ in range(3):
        ours, plain = product(ours).tanh(), (plain @ weight.T + bias).tanh()
    assert_same_function(ours, plain, [weight, bias, start])
    with torch.no_grad():
        assert_close(products.wide_product(start, weight), start @ weight.T)


@pytest.mark.parametrize("size", [1e-4, 1.0, 50.0])
def test_rms_norm_folded_into_the_next_layer(size):
    norm, layer = RMSNorm(24), products.Linear(24, 7)
    nn.init.normal_(norm.weight, mean=1)
    rows = ((torch.randn(9, 24) + 2) * size).index_fill_(0, torch.tensor(0), 0).requires_grad_()
    expected = nn.functional.rms_norm(rows, [24], norm.weight, EPSILON) @ layer.weight.T + layer.bias
    assert_same_function(project_normed(rows, norm, layer), expected, [rows, norm.weight, *layer.parameters()])


def test_rows_of_one_length():
    rows = (torch.randn(9, 24) / 100).requires_grad_()
    assert_same_function(with_length(rows, 3.0, 1e-24), 3 * nn.functional.normalize(rows), [rows])


@pytest.mark.parametrize("decay", [0, 2])
def test_muon_on_the_gram_matrix_equals_its_plain_steps_in_double_precision(decay):
    matrices = torch.randn(2, 32, 96) * torch.arange(1.0, 33)[:, None] ** -decay
    matrices = torch.linalg.qr(torch.randn(32, 32)).Q @ matrices
    expected = orthogonalize(matrices.double())
    assert (orthogonalize(matrices) - expected).norm() < 2e-3 * expected.norm()


def test_muon_stays_bounded_where_fp32_products_round_to_bf16(monkeypatch):
    matrices = torch.linalg.qr(torch.randn(32, 32)).Q @ (torch.randn(32, 96) * torch.arange(1.0, 33)[:, None] ** -2)
    # Most CPUs ignore the setting, so the rounding is done here.
    monkeypatch.setattr(torch.Tensor, "__matmul__", lambda *both: torch.matmul(*(x.bfloat16().float() for x in both)))
    torch.backends.mkldnn.matmul.fp32_precision = "bf16"
    try:
        assert torch.linalg.matrix_norm(orthogonalize(matrices[None]), 2) < 1.25
    finally:
        torch.backends.mkldnn.matmul.fp32_precision = "none"


@pytest.mark.parametrize("plugin", [HalfPrecision("bf16-true"), DoublePrecision()])
def test_a_trainer_may_convert_the_weights(plugin):
    model, batch = network(TRANSFORMER, norm="rms", norm_position="pre", fixnorm=True).train(), Batch.of(examples())
    expected = nn.utils.parameters_to_vector(gradients(model, model(batch)[0]).values())
    with plugin.forward_context():
        loss = plugin.convert_module(model)(batch)[0]
    found = nn.utils.parameters_to_vector(gradients(model, loss).values())
    assert found.dtype != expected.dtype and (found - expected).norm() < 0.15 * expected.norm()


@pytest.mark.parametrize(
    ("base", "settings"),
    [
        (TRANSFORMER, {"norm": "rms", "norm_position": "pre", "fixnorm": True, "lexical_shortcut": True}),
        (RNN, {"input_feeding": True}),
        (RNN, {"cell": "gru", "input_feeding": True}),
    ],
)
@pytest.mark.parametrize("large_weight", [1, 2**19])
def test_gradients_in_bf16_are_near_those_in_fp32(base, settings, large_weight, monkeypatch):
    monkeypatch.setattr(precision, "LARGE_LOOP_WEIGHT", large_weight)
    model, found = network(base, **settings).train(), []
    for bf16 in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            loss = model(Batch.of(examples(), 8))[0]
        found.append(nn.utils.parameters_to_vector(gradients(model, loss).values()))
    assert 0 < (found[1] - found[0]).norm() < 0.15 * found[0].norm()
