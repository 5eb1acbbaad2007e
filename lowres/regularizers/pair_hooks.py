"""Applying the `pair` hooks, and then concatenation, to the examples of one pool."""

import operator
import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np

from lowres.core.errors import InputError
from lowres.core.plugins.sources import own_traceback
from lowres.core.settings.recipe import Recipe
from lowres.data.batching.examples import EncodedCorpus, Example, Rewrite
from lowres.data.batching.subwords import END, PAD, START
from lowres.regularizers.active import Hook, active_regularizers, hooks_of

LONGEST_CONCATENATION = 256  # tokens on a side; attention's cost grows with the square


class PairHooks:
    def __init__(self, recipe: Recipe) -> None:
        regularizers = active_regularizers(recipe)
        self._hooks = hooks_of(regularizers, "pair")
        self._concatenation = recipe.regularization.concatenation
        self.rewrites = bool(self._hooks or self._concatenation)
        self.keeps_words_whole = all(hook.is_built_in for hook in self._hooks)
        self.fits_guides = any(one.needs_guides for one in regularizers)
        self.keeps_guides = any(one.needs_guides and hasattr(one, "penalty") for one in regularizers)
        if recipe.model.gender_tags:  # they reach the source through the guide that the last hook leaves
            self.fits_guides = self.keeps_guides = True

    @contextmanager
    def rewriting(self, seed: int, pool: int, generator: random.Random) -> Iterator[Rewrite]:
        """Word swap shares the pool's `generator` with subword dropout; a user's hook gets one of its own."""
        streams = [generator if one.is_built_in else random.Random(f"{seed}:{pool}:{one.name}") for one in self._hooks]
        with ExitStack() as stack:
            for hook in self._hooks:
                stack.enter_context(hook.drawing_apart([seed, pool]))
            rewrite = partial(self._rewrite, streams)
            joining = random.Random(f"{seed}:{pool}:regularization.concatenation")
            yield partial(self._concatenate, rewrite, joining) if self._concatenation else rewrite

    def _concatenate(self, rewrite: Rewrite, generator: random.Random, corpus: EncodedCorpus, index: int) -> Example:
        example = rewrite(corpus, index)
        while generator.random() < self._concatenation:
            longer = _joined(example, rewrite(corpus, generator.randrange(len(corpus))))
            if max(len(longer.source), len(longer.target)) > LONGEST_CONCATENATION:
                break
            example = longer
        return example

    def _rewrite(self, streams: Sequence[random.Random], corpus: EncodedCorpus, index: int) -> Example:
        example = corpus[index]
        for place, (hook, rng) in enumerate(zip(self._hooks, streams, strict=True)):
            if hook.is_built_in:
                changed = hook(example=example, corpus=corpus, rng=rng, index=index)
            else:
                guide = None if example.guide is None else example.guide.copy()  # later epochs need the corpus's own
                given = Example(list(map(int, example.source)), list(map(int, example.target)), guide)
                with own_traceback(hook.name):
                    changed = hook(example=given, corpus=corpus, rng=rng, index=index)
                later = (one.regularizer.needs_guides for one in self._hooks[place + 1 :])
                changed = _checked(hook, changed, corpus, self.keeps_guides or any(later))
            example = changed if corpus.fits(changed) else corpus[index]
        return example


def _joined(first: Example, second: Example) -> Example:
    source, target = [*first.source, *second.source], [*first.target, *second.target]
    if first.guide is None or second.guide is None:
        return Example(source, target)
    guide, (down, across) = np.zeros((len(target), len(source)), first.guide.dtype), first.guide.shape
    guide[:down, :across], guide[down:, across:] = first.guide, second.guide
    return Example(source, target, guide)


def _checked(hook: Hook, returned: object, corpus: EncodedCorpus, needs_guide: bool) -> Example:
    try:
        source, target, guide = Example(*returned)  # type: ignore[misc]
        source, target = (list(map(operator.index, side)) for side in (source, target))
    except TypeError:
        raise InputError(f"{hook.name} must return an Example of token ids, not {repr(returned)[:80]}") from None
    for token in (*source, *target):
        if token in (PAD, START, END) or not 0 <= token < corpus.ordinary_tokens.stop:
            raise InputError(f"{hook.name} returned the token {token}; choose among corpus.ordinary_tokens")
    if getattr(guide, "shape", None) == (len(target), len(source)):
        return Example(source, target, guide)
    if needs_guide:
        raise InputError(
            f"{hook.name} must return a guide of the shape [target tokens, source tokens], since this recipe uses "
            "guides, as regularization.guided_alignment and model.gender_tags do"
        )
    return Example(source, target)
