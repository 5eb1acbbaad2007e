"""The regularizers that a recipe switches on, and calling their hooks."""

import random
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch

from lowres.core.errors import InputError
from lowres.core.plugins.sources import own_traceback, plugin_name
from lowres.core.settings.recipe import Recipe
from lowres.regularizers.base import Regularizer
from lowres.regularizers.guided_alignment import GuidedAlignment
from lowres.regularizers.word_swap import WordSwap

CPU = torch.device("cpu")


class Hook:
    """One hook of one regularizer."""

    def __init__(self, regularizer: Regularizer, kind: str) -> None:
        self.regularizer, self.kind = regularizer, kind
        self.name = f"{plugin_name(type(regularizer))}.{kind}"
        self.arguments = regularizer.hook_arguments()[kind]
        self.is_built_in = isinstance(regularizer, WordSwap | GuidedAlignment)

    def __call__(self, **offered: Any) -> Any:
        return getattr(self.regularizer, self.kind)(**{name: offered[name] for name in self.arguments})

    @contextmanager
    def on_its_own(self, seeds: Sequence[int], device: torch.device = CPU) -> Iterator[None]:
        with self.drawing_apart(seeds, device), nullcontext() if self.is_built_in else own_traceback(self.name):
            yield

    def drawing_apart(self, seeds: Sequence[int], device: torch.device = CPU) -> AbstractContextManager[None]:
        return nullcontext() if self.is_built_in else _own_stream(self.name, seeds, device)

    def checked(self, returned: Any, shape: Sequence[int], meaning: str) -> torch.Tensor:
        if isinstance(returned, torch.Tensor) and returned.shape == tuple(shape):
            return returned
        given = f"the shape {list(returned.shape)}" if isinstance(returned, torch.Tensor) else repr(returned)[:40]
        raise InputError(f"{self.name} returned {given}, but must return {meaning}, {list(shape)}")


def active_regularizers(recipe: Recipe) -> list[Regularizer]:
    """New instances, in the order in which they act."""
    rates, active = recipe.regularization, list[Any]()
    if rates.word_swap or rates.word_copy:
        active.append(WordSwap(rate=rates.word_swap, copy_rate=rates.word_copy))
    if rates.guided_alignment:
        active.append(GuidedAlignment(weight=rates.guided_alignment))
    for plugin in recipe.plugins:
        if plugin.is_on:
            with _own_stream(plugin.name, []):  # for what its text draws outside any hook
                active.append(plugin.build(anew=True))
    return active


def hooks_of(regularizers: Sequence[Regularizer], kind: str) -> list[Hook]:
    return [Hook(regularizer, kind) for regularizer in regularizers if hasattr(regularizer, kind)]


@contextmanager
def _own_stream(name: str, seeds: Sequence[int], device: torch.device = CPU) -> Iterator[None]:
    """A user's code draws from a stream of its own, so it shifts no dropout mask, and repeats after a resume."""
    seed = int(np.random.SeedSequence([*seeds, zlib.crc32(name.encode())]).generate_state(1)[0])
    generators = [torch.default_generator]
    if device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index])
    python, numpy, states = random.getstate(), np.random.get_state(), [one.get_state() for one in generators]
    random.seed(seed)
    np.random.seed(seed)
    for generator in generators:
        generator.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
