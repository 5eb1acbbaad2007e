"""Every shipped network, made small, must learn to use its source. The task is to copy random words."""

import math
import random

import pytest
import torch

from lowres.core.settings.loading import shipped_names
from lowres.core.settings.recipe import Recipe
from lowres.core.settings.recipe_files import load_recipe
from lowres.data.batching.batches import Batch
from lowres.models.build import build_network

OPENING, WORDS = 4, range(5, 9)
SIZES = {"width": 16, "hidden": 64, "feedforward": 32, "heads": 2, "encoder_layers": 2, "decoder_layers": 2}
LADDER = {"model.window": "global", "model.input_feeding": False}
VARIANTS = {name: (name, {}) for name in shipped_names("recipes")}
VARIANTS |= {score: ("tiny-rnn", {"model.attention": score}) for score in ("none", "dot", "additive", "location")}
VARIANTS |= {f"luong-{score}": ("luong", LADDER | {"model.attention": score}) for score in ("none", "location")}
VARIANTS |= {"luong-local-m": ("luong", {"model.window": "local-m"})}


def small(name, **changes):
    model = load_recipe(*VARIANTS[name]).model.model_dump()
    model |= {key: min(model[key], most) for key, most in SIZES.items() if key in model}
    model |= {"window_radius": 1} if model.get("window", "global") != "global" else {}
    return Recipe().override({"model": model | changes, "regularization.dropout": 0.1})


def copies(count, length, generator):
    """The opening word rewards a constant start, as the frequent first words of real sentences do."""
    sentences = [generator.choices(WORDS, k=length) for _ in range(count)]
    return Batch.of([(sentence, [OPENING, *sentence]) for sentence in sentences])


def training(recipe, length, seed):
    """The network after every ten updates."""
    torch.manual_seed(seed)
    generator, model = random.Random(seed), build_network(recipe, WORDS.stop)
    rate = 0.03 if recipe.model.kind == "rnn" else 0.01
    optimizer = torch.optim.Adam(model.parameters(), rate, (0.9, 0.98), fused=True)
    for _ in range(6):
        for _ in range(10):
            optimizer.zero_grad()
            model.train()(copies(24, length, generator))[0].backward()
            optimizer.step()
        yield model.eval()


def learns_to_copy(recipe, seed=0):
    """Whether the loss on new sentences falls to half of the least that a model blind to the source can have."""
    held_out, blind = copies(64, 2, random.Random(-1)), 64 * 2 * math.log(len(WORDS))
    return any(model(held_out)[0] < blind / 2 for model in training(recipe, 2, seed))


def reads_every_word(recipe, seed=0):
    """Whether, after training, each word of a source that is longer than the window falls within it at some step."""
    *_, model = training(recipe, 7, seed)
    batch = copies(8, 7, random.Random(-1))
    attention = model.extend(model.encode(batch.source), batch.target, with_attention=True).attention
    return bool((attention.view(8, -1, 8).sum(1)[:, :7] > 0).all())


@pytest.mark.parametrize("name", {small(name).model: name for name in reversed(VARIANTS)}.values())
def test_a_shipped_network_learns_to_use_its_source(name):
    assert learns_to_copy(small(name))
    if getattr(small(name).model, "window", "global") != "global":
        assert reads_every_word(small(name))


def test_these_checks_expose_the_saturated_start_and_local_p_of_revision_1():
    assert not learns_to_copy(small("luong-none", revision=1))
    assert not reads_every_word(small("luong", revision=1))
