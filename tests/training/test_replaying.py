"""What a recorded pass needs, as far as a CPU can check it. test_cuda.py has the recording itself."""

import random
import weakref

import pytest
import torch
from networks import RNN, TRANSFORMER, network, sentences
from torch.testing import assert_close
from training.test_training import train

from lowres.data.batching.batches import Batch
from lowres.data.batching.shapes import Shape, filled
from lowres.store.workspace import Workspace
from lowres.training import cuda_graphs, fit, replaying

NO_MASKS = {
    "model.layers": 3,
    "model.lexical_shortcut": True,
    "regularization.guided_alignment": 0.5,
    "regularization.label_smoothing": 0.1,
    "regularization.encoder_layerdrop": 0.3,
    "regularization.decoder_layerdrop": 0.3,
    "train.clip_norm": 0.5,
}


def test_a_filled_batch_has_its_shape_and_keeps_its_sentences():
    generator = random.Random(0)
    for seed in range(200):
        longest, count = generator.choice([1, 7, 8, 30, 1023]), generator.choice([1, 2, 40])
        sources, targets = (sentences([generator.randint(0, longest) for _ in range(count)], seed) for _ in range(2))
        batch = Batch.of(list(zip(sources, targets, strict=True)))
        shape = Shape.around(batch, generator.choice([1, 100, 4096]))
        full = filled(batch, shape)
        assert shape.longest <= 1024
        for side, given, rows in (
            (full.source, batch.source, shape.source_rows),
            (full.target, batch.target, shape[3]),
        ):
            assert (side.real, *side.row_at.shape) == (rows, shape.sentences, shape.longest)
            assert side.lengths.min() >= 1 and side.lengths.sum() == rows
            assert side.tokens[: given.real].equal(given.tokens) and side.lengths[:count].equal(given.lengths)


@pytest.mark.parametrize(("base", "settings"), [(TRANSFORMER, {}), (RNN, {"residual": True})])
def test_the_layers_of_the_next_pass_are_those_that_get_a_gradient(base, settings):
    model = network(base | {"model.layers": 4}, **settings, dropout=0.1, encoder_layerdrop=0.5, decoder_layerdrop=0.5)
    batch = Batch.of(list(zip(sentences([3, 2]), sentences([2, 4]), strict=True)))
    for _ in range(5):
        model.train().zero_grad()
        expected = model.layers_of_next_pass()
        model(batch)[0].backward()
        for stack, layers in zip((model.encoder, model.decoder), expected, strict=True):
            trained = [index for index, layer in enumerate(stack) if next(layer.parameters()).grad is not None]
            assert trained == [*range(model.first_droppable_layer), *layers]


class Unrecorded:
    def __class_getitem__(cls, _):
        return lambda device: cls()

    def run(self, key, work):
        return work()


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("tiny", {"train.accumulation": 2}),
        ("tiny", {"regularization.rdrop": 1}),
        ("tiny-rnn", {"model.residual": True}),
    ],
)
def test_filled_batches_train_as_plain_ones_do(workspace, tmp_path, monkeypatch, recipe, settings):
    settings = NO_MASKS | settings
    if "regularization.rdrop" in settings:
        settings["train.optimizer"] = "muon"
    plain = train(Workspace(tmp_path / "plain"), settings, recipe).result
    monkeypatch.setattr(replaying, "Graphs", Unrecorded)
    monkeypatch.setattr(fit, "TranslationModule", replaying.ReplayingModule)
    replayed = train(workspace, settings, recipe).result
    for name in ("loss", "train_loss"):
        actual, expected = (torch.tensor([getattr(point, name) for point in one.curve]) for one in (replayed, plain))
        assert_close(actual, expected, rtol=1e-4, atol=0)


def test_an_earlier_run_is_freed_before_a_new_one_records(monkeypatch):
    earlier = Unrecorded()
    earlier.trainer = earlier  # a cycle, as Lightning leaves
    left, found = weakref.ref(earlier), []
    del earlier
    monkeypatch.setattr(torch.cuda, "Stream", lambda device: None)
    monkeypatch.setattr(torch.cuda, "graph_pool_handle", lambda: None)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: found.append(left()))
    cuda_graphs.Graphs(torch.device("cuda"))
    assert found == [None]
