"""The RNN against torch's own cells, and its attention against examples worked out by hand."""

import math

import pytest
import torch
from networks import RNN, examples, forced, gradients, network
from torch import nn
from torch.testing import assert_close

from lowres import RNNModule
from lowres.core.settings.recipe import Recipe
from lowres.core.settings.sections import RNNSettings
from lowres.data.batching.batches import Batch
from lowres.data.batching.packing import Packed
from lowres.data.batching.subwords import END, START
from lowres.models.rnn.attention import LOCATION_POSITIONS, Reader, RNNAttention
from lowres.models.rnn.recurrent import Recurrent

WIRINGS = [{}, {"input_feeding": True}, {"arrangement": "bahdanau"}]
WIRINGS += [{"encoder_layers": 1}, {"encoder_layers": 3}, {"revision": 1}]


def reference_loss(model, source, target):
    """One sentence at a time, one step at a time, through nn.LSTM or nn.GRU. General attention."""
    settings = model.settings
    rows = model.embeddings[0][[*source, END]] * model.scale
    ends = []
    for layer in model.encoder:
        (onward, last), (backward, first) = layer.onward.core(rows), layer.backward.core(rows.flip(0))
        rows = torch.cat([onward, backward.flip(0)], dim=1)
        ends.append(torch.cat([torch.stack([*last]), torch.stack([*first])], dim=-1).view(-1, 1, 10))
    starts = torch.stack([ends[0], *ends][-2:])
    if settings.revision == 1:
        starts = model.bridge(torch.cat([rows[-1, :5], rows[0, 5:]])).tanh().view(2, -1, 1, 10)
    states = [tuple(start) if settings.cell == "lstm" else start[0] for start in starts]

    def attend(query):
        return (model.attention.key(rows) @ query).softmax(0) @ rows

    output, top, loss = torch.zeros(12), starts[-1, 0, 0], 0
    for token, label in zip([START, *target], [*target, END], strict=True):
        embedded = model.embeddings[0][token] * model.scale
        fed = [attend(top)] if settings.arrangement == "bahdanau" else [output] * settings.input_feeding
        top = torch.cat([embedded, *fed])
        for index, layer in enumerate(model.decoder):
            (top,), states[index] = layer.core(top[None], states[index])
        parts = [*fed, top, embedded] if settings.arrangement == "bahdanau" else [attend(top), top]
        output = model.combine(torch.cat(parts)).tanh()
        loss = loss + nn.functional.cross_entropy(model.embeddings[0] @ output, torch.tensor(label))
    return loss


@pytest.mark.parametrize("cell", ["lstm", "gru"])
@pytest.mark.parametrize("wiring", WIRINGS, ids=str)
def test_loss_and_gradients_match_a_plain_loop_over_torchs_cells(cell, wiring):
    model = network(RNN, cell=cell, **wiring).train()
    expected = sum(reference_loss(model, *pair) for pair in examples())
    actual = model(Batch.of(examples(), multiple=8))[0]
    assert_close(actual, expected)
    assert_close(gradients(model, actual), gradients(model, expected), atol=1e-4, rtol=1e-4)


def test_reversing_the_source_equals_feeding_it_reversed():
    plain, reversing = (network(RNN, attention="none", reverse_source=flag) for flag in (False, True))
    flipped = [(source[::-1], target) for source, target in examples()]
    assert_close(forced(reversing, examples()), forced(plain, flipped))


@torch.no_grad()
def test_layer_norm_makes_a_cell_ignore_the_scale_of_its_weights():
    torch.manual_seed(0)
    layer, batch = Recurrent(RNNSettings(layer_norm=True), 6, 8, 0.0), Packed.of([[4] * 5])
    rows = torch.randn(5, 6)
    before = layer(rows, batch)[0]
    for weight in layer.weights()[:2]:
        weight.mul_(10)
    assert_close(layer(rows, batch)[0], before, atol=5e-3, rtol=0)


MEMORY = [[1.0, 0.0], [0.0, 1.0], [1.0, 1.0], [2.0, 0.0]]
QUERY = [1.0, 2.0]  # its dot products with MEMORY are 1, 2, 3, 2


@torch.no_grad()
def attend(weights, position=0, memory=MEMORY, **settings):
    attention = RNNAttention(RNNSettings(hidden=2, **settings), 0.0)
    attention.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    read = Reader(attention, attention.remember(torch.tensor(memory), Packed.of([[4] * len(memory)])))
    context, found = read(torch.tensor([[QUERY]]), position)
    assert_close(context[0], found[0] @ torch.tensor(memory))
    return found.flatten().tolist()


def softmax(*scores):
    return [math.exp(score) / sum(map(math.exp, scores)) for score in scores]


def test_dot_score():
    assert attend({}, attention="dot") == pytest.approx(softmax(1, 2, 3, 2))


def test_general_score():
    # W m is (0, 3), (1, 0), (1, 3), (0, 6).
    assert attend({"key.weight": [[0.0, 1.0], [3.0, 0.0]]}) == pytest.approx(softmax(6, 1, 7, 12), rel=1e-5)


def test_additive_score():
    weights = {"key.weight": [[1.0, 0], [0, 1]], "query.weight": [[-1.0, 0], [0, 0.5]], "energy.weight": [[2.0, -1]]}
    # W1 m + W2 h is (0, 1), (-1, 2), (0, 2), (1, 1).
    one, two = math.tanh(1), math.tanh(2)
    assert attend(weights, attention="additive") == pytest.approx(softmax(-one, -2 * one - two, -two, one))


def test_location_score_uses_its_leading_entries_and_ignores_words_past_its_end():
    weights = {"location.weight": [[0.0, 0], [1, 0], [0, 1], [1, 1]] + [[0, 0]] * (LOCATION_POSITIONS - 4)}
    assert attend(weights, attention="location") == pytest.approx(softmax(0, 1, 2, 3))
    long = attend(weights, memory=MEMORY * 40, attention="location")
    assert min(long[:LOCATION_POSITIONS]) > 0 and max(long[LOCATION_POSITIONS:]) == 0


@pytest.mark.parametrize(
    ("position", "expected"),
    [(0, [*softmax(1, 2), 0, 0]), (2, [0, *softmax(2, 3, 2)]), (9, [0, 0, *softmax(3, 2)])],
)
def test_local_m_window_follows_the_target_position_and_stops_at_the_end(position, expected):
    assert attend({}, position, attention="dot", window="local-m", window_radius=1) == pytest.approx(expected)


@pytest.mark.parametrize(("revision", "position", "shift"), [(1, 2, 3 / 7), (2, 0, 3**2), (2, 9, (3 / 49) ** 2)])
def test_local_p_window_weighs_a_gaussian_around_the_predicted_position(revision, position, shift):
    # Odds of 3 to 7 put the center at 1.2 of 4; with radius 1, sigma is 0.5. In revision 1 the odds are `shift`.
    # In revision 2 its square root multiplies those of the target position: 1 to 7 at the start, 7 to 1 past the end.
    v = math.log(shift) / math.tanh(1)
    weights = {"center.0.weight": [[1.0, 0], [0, 0]], "center.2.weight": [[v, 0]]}
    near, far = softmax(2, 3)
    expected = [0, near * math.exp(-(0.2**2) / 0.5), far * math.exp(-(0.8**2) / 0.5), 0]
    found = attend(weights, position, attention="dot", window="local-p", window_radius=1, revision=revision)
    assert found == pytest.approx(expected, rel=1e-5)


def test_a_lightning_checkpoint_from_before_revision_2_keeps_its_network():
    earlier = RNNModule(Recipe().override(RNN | {"model.revision": 1}), 23)
    stored = earlier.recipe.model_dump()
    del stored["model"]["revision"]
    RNNModule(stored, 23).load_state_dict(earlier.state_dict())
    assert RNNModule({"model": {"kind": "rnn", "hidden": 4}}, 23).recipe.model.revision == 2
