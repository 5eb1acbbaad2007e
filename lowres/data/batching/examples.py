"""Training pairs as token ids, as the `pair` hooks see them."""

import random
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from lowres.core.settings.sections import MAX_TOKENS
from lowres.data.batching.guides import Guide
from lowres.data.batching.packing import Tokens
from lowres.data.batching.subwords import END, Subwords
from lowres.store.cache import NO_CACHE, Cache


class Example(NamedTuple):
    """Token ids without markers."""

    source: Tokens  # in a batch, after its tag if the run has helpers
    target: Tokens
    guide: Guide | None = None  # [target tokens, source tokens]


class EncodedCorpus(Sequence[Example]):
    """The pairs of one corpus that a run trains on. Each comes as new lists, which a hook may change."""

    def __init__(self, examples: Sequence[Example], subwords: Subwords, cache: Cache = NO_CACHE) -> None:
        self.cache = cache
        """For what follows from these pairs and their guides."""
        self.subwords = subwords
        self._examples = examples
        self._room = MAX_TOKENS - len(subwords.tag())
        self.ordinary_tokens = range(END + 1 + len(subwords.tags), subwords.size)
        """The ids that stand for text."""
        self.pieces = subwords.vocabulary
        """The text of each id."""
        self.starts_word = subwords.starts_word
        """By id."""

    def __len__(self) -> int:
        return len(self._examples)

    def __getitem__(self, index: int) -> Example:  # type: ignore[override]
        source, target, guide = self._examples[index]
        return Example(source.tolist(), target.tolist(), guide)  # type: ignore[union-attr]

    def fits(self, example: Example) -> bool:
        """Whether a network can take it. One that it cannot is replaced by the plain pair."""
        return max(len(example.source), len(example.target)) < self._room


Rewrite = Callable[[EncodedCorpus, int], Example]


class Rewriter(Protocol):
    """What a recipe's regularizers do to its pairs, and need from them."""

    rewrites: bool
    keeps_words_whole: bool
    fits_guides: bool
    keeps_guides: bool

    def rewriting(self, seed: int, pool: int, generator: random.Random) -> AbstractContextManager[Rewrite]: ...
