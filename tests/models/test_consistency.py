"""R-Drop and SimCut against their papers' formulas, written with torch's own losses."""

import pytest
import torch
from networks import RNN, TRANSFORMER, examples, gradients, network, sentences
from torch.nn.functional import cross_entropy, kl_div
from torch.testing import assert_close

from lowres.core.settings.sections import Regularization
from lowres.data.batching.batches import Batch
from lowres.data.batching.packing import Packed
from lowres.data.batching.subwords import END, PAD, START
from lowres.models.fast import losses
from lowres.models.fast.consistency import consistency_loss


def divergence(p, q):
    return kl_div(q.log_softmax(1), p.log_softmax(1), log_target=True, reduction="sum")


def by_definition(p, q, labels, rdrop=0.0, simcut=0.0, label_smoothing=0.0):
    first, second = (cross_entropy(one, labels, label_smoothing=label_smoothing, reduction="sum") for one in (p, q))
    loss = (first + second + rdrop * (divergence(p, q) + divergence(q, p)) / 2) / 2 if rdrop else first
    return loss + simcut * divergence(p, q)


@pytest.mark.parametrize("weights", [{"rdrop": 5.0}, {"simcut": 3.0}, {"rdrop": 2.0, "simcut": 1.0}])
@pytest.mark.parametrize("label_smoothing", [0.0, 0.2])
def test_the_loss_and_its_gradients_follow_the_definition(weights, label_smoothing, monkeypatch):
    monkeypatch.setitem(losses.CHUNK_LOGITS, "cpu", 1)
    torch.manual_seed(0)
    features, weight = torch.randn(2, 300, 8, requires_grad=True), torch.randn(19, 8, requires_grad=True)
    labels, settings = torch.randint(19, (300,)), weights | {"label_smoothing": label_smoothing}
    real = labels != PAD
    p, q = features[:, real] @ weight.T
    expected = by_definition(p, q, labels[real], **settings)
    loss, nll = consistency_loss(features, weight, labels, Regularization(**settings))
    assert_close((loss, nll), (expected, cross_entropy(p, labels[real], reduction="sum")))
    found, wanted = (torch.autograd.grad(value / 7, (features, weight)) for value in (loss, expected))
    assert_close(found, wanted, atol=1e-4, rtol=1e-4)


def test_a_doubled_batch_equals_one_packed_from_the_sentences_twice():
    lines = sentences([3, 1, 4])
    doubled, packed = Packed.of(lines, 5).twice(), Packed.of(lines * 2, 10)
    for name in ("tokens", "sentence", "position", "row_at", "gaps", "lengths", "real"):
        assert_close(getattr(doubled, name), getattr(packed, name))


@pytest.mark.parametrize("base", [TRANSFORMER, RNN | {"model.residual": True}], ids=["transformer", "rnn"])
def test_rdrop_adds_nothing_without_dropout_since_its_passes_share_layerdrop(base):
    batch, results = Batch.of(examples(), multiple=16), []
    for rdrop in (0, 5):
        model = network(base, rdrop=rdrop, decoder_layerdrop=0.5, label_smoothing=0.1).train()
        loss = sum(model(batch)[0] for _ in range(6))
        results.append((loss, gradients(model, loss)))
    assert_close(*results, atol=2e-3, rtol=1e-3)


def test_rdrop_compares_two_different_draws_of_dropout():
    batch = Batch.of(examples())
    weak, strong = (network(TRANSFORMER, dropout=0.3, rdrop=rdrop).train()(batch) for rdrop in (1, 5))
    assert weak[1] == strong[1] and strong[0] > weak[0] + 1


@torch.no_grad()
def test_simcut_zeroes_tokens_of_the_second_pass_on_both_sides_and_spares_markers():
    model, batch = network(TRANSFORMER, simcut=3, simcut_rate=0.999999), Batch.of(examples(), multiple=16)
    real = batch.target.real

    def logits():
        return model.decode(model.encode(batch.source), batch.target, False).features[:real] @ output.T

    loss, output = model.train()(batch)[0], model.output_weight.clone()
    model.eval()
    clean = logits()
    model.embeddings[0][[token for token in range(len(output)) if token not in (START, END)]] = 0
    assert_close(loss, by_definition(clean, logits(), batch.labels[:real], simcut=3))


@torch.no_grad()
def test_simcut_cuts_at_its_rate():
    model, packed = network(TRANSFORMER, simcut=1, simcut_rate=0.2).train(), Packed.of(sentences([50] * 60))
    first, second = (model.embed_source(model._twice(packed, False)) == 0).all(1).view(2, -1)
    assert not first.any() and float(second.float().mean()) == pytest.approx(0.2, abs=0.03)
