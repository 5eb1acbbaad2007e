"""What a recorded pass needs, as far as a CPU can check it. test_cuda.py has the recording itself."""

import random
import weakref
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from networks import RNN, TRANSFORMER, network, sentences
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from training.test_training import train

from lowres import load_recipe
from lowres.data.batching.batches import Batch
from lowres.data.batching.examples import Example
from lowres.data.batching.shapes import Shape, filled
from lowres.models.fast.masks import one_gpu_stream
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


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.on_device, self.on_host = [], []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        given = tree_leaves((arguments, options))
        kept = self.on_host if any(torch.is_tensor(one) and one.is_cpu for one in given) else self.on_device
        kept.append((operation, [one.shape if torch.is_tensor(one) else one for one in given]))
        return operation(*arguments, **(options or {}))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("lowres-5k", {"model.gender_tags": True, "regularization.rdrop": 1, "regularization.simcut": 1}),
        *((name, {"model.hidden": 16}) for name in ("lowres-rnn-5k", "luong", "sennrich-rnn")),
    ],
)
def test_batches_of_one_shape_take_the_same_operations_and_none_reads_a_value(monkeypatch, name, settings):
    """A meta tensor has no values, and takes a GPU's branches."""
    monkeypatch.setattr(torch, "autocast", partial(lambda real, _, **options: real("cpu", **options), torch.autocast))
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: False)
    recipe, device = load_recipe(name, settings | {"model.width": 16, "model.layers": 2}), torch.device("meta")
    module, passes = fit.TranslationModule(recipe, 30).to(device), []
    for seed, lengths in enumerate([[(3, 4), (5, 2)], [(2, 2), (4, 1), (1, 3)]]):
        batch = Batch.of([Example([9] * across, [7] * down, np.ones((down, across))) for across, down in lengths])
        batch = replace(filled(batch, Shape(6, 8, 24, 24)), seed=seed, update=seed).to(device)
        with one_gpu_stream(seed, device), Operations() as operations:
            module(batch)[0].backward()
        module.zero_grad()
        passes.append(operations.on_device)
        assert len(operations.on_host) == 1  # the draw that a CPU's masks follow from
    assert passes[0] == passes[1]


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
