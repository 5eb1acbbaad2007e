"""Aligned word swap: new pairs from old, by replacing a word and its translation with another such two.

A variant of the replacement in Sánchez-Cartagena et al. (2021).
"""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowres.data.batching.examples import EncodedCorpus, Example
from lowres.data.batching.guides import Guide
from lowres.regularizers.base import Regularizer

COMMON_WORDS = 100  # the most frequent target words carry the grammar, and stay
LEAST_STRENGTH = 0.4  # of a word link, per piece of its longer word

Ids = NDArray[np.int32]
Word = tuple[int, ...]


class Guided(NamedTuple):
    source: Ids
    target: Ids
    guide: Guide


class _Link(NamedTuple):
    source: slice
    target: slice
    after: Word  # the target word before this one


class WordSwap(Regularizer):
    """It acts before any other `pair` hook, since its links are those of the plain pairs."""

    rate: float = 0.0
    needs_guides = True

    def pair(self, corpus: EncodedCorpus, index: int, rng: random.Random) -> Example:
        if corpus not in self._swaps:
            pairs = [Guided(np.array(s, np.int32), np.array(t, np.int32), np.asarray(guide)) for s, t, guide in corpus]
            self._swaps[corpus] = _Swaps(pairs, corpus.starts_word, self.rate)
        return Example(*self._swaps[corpus].draw(index, rng))

    @cached_property
    def _swaps(self) -> dict[EncodedCorpus, "_Swaps"]:
        return {}


class _Swaps:
    """A replacement is any linked word pair that follows the same target word somewhere, so it tends to fit."""

    def __init__(self, pairs: Sequence[Guided], starts_word: NDArray[np.bool_], rate: float) -> None:
        self.pairs, self.rate = pairs, rate
        counts = Counter(tuple(pair.target[word]) for pair in pairs for word in _words(pair.target, starts_word))
        common = {word for word, _ in counts.most_common(COMMON_WORDS)}
        self.links: dict[int, list[_Link]] = {}
        distinct: dict[Word, dict[tuple[Word, Word], Guided]] = defaultdict(dict)
        for row, (source, target, guide) in enumerate(pairs):
            self.links[row] = [
                one for one in _links(pairs[row], starts_word) if tuple(target[one.target]) not in common
            ]
            for link in self.links[row]:
                donor = Guided(source[link.source], target[link.target], guide[link.target, link.source])
                distinct[link.after].setdefault((tuple(donor.source), tuple(donor.target)), donor)
        self.donors = {after: list(donors.values()) for after, donors in distinct.items()}

    def draw(self, row: int, generator: random.Random) -> Guided:
        pair = self.pairs[row]
        links = [link for link in self.links[row] if generator.random() < self.rate]
        if not links:
            return pair
        donors = [generator.choice(self.donors[link.after]) for link in links]
        swaps = list(zip(links, donors, strict=True))
        source, columns, source_places = _splice(pair.source, [(old.source, new.source) for old, new in swaps])
        target, rows, target_places = _splice(pair.target, [(old.target, new.target) for old, new in swaps])
        guide = pair.guide[rows][:, columns] * ((rows >= 0)[:, None] & (columns >= 0))
        for donor, down, across in zip(donors, target_places, source_places, strict=True):
            guide[down, across] = donor.guide
        return Guided(source, target, guide)


def _words(tokens: Ids, starts_word: NDArray[np.bool_]) -> list[slice]:
    starts = [0, *(np.flatnonzero(starts_word[tokens[1:]]) + 1).tolist(), len(tokens)]
    return list(map(slice, starts, starts[1:])) if len(tokens) else []


def _links(pair: Guided, starts_word: NDArray[np.bool_]) -> list[_Link]:
    """The words that are each other's strongest link, if that is strong enough."""
    sources, targets = _words(pair.source, starts_word), _words(pair.target, starts_word)
    if not (sources and targets):
        return []
    mass = np.add.reduceat(pair.guide.astype(np.float32), [word.start for word in targets], axis=0)
    mass = np.add.reduceat(mass, [word.start for word in sources], axis=1)
    back, links = mass.argmax(0), []
    for index, best in enumerate(mass.argmax(1)):
        source, target = sources[best], targets[index]
        pieces = max(source.stop - source.start, target.stop - target.start)
        if back[best] == index and mass[index, best] >= LEAST_STRENGTH * pieces:
            links.append(_Link(source, target, tuple(pair.target[targets[index - 1]]) if index else ()))
    return links


def _splice(tokens: Ids, changes: list[tuple[slice, Ids]]) -> tuple[Ids, NDArray[np.int64], list[slice]]:
    """The new tokens, the old position of each (-1 for a new one), and where each change now lies."""
    spliced: list[int] = []
    origins: list[int] = []
    places, done = {}, 0
    for old, new in sorted(changes, key=lambda change: change[0].start):
        spliced += [*tokens[done : old.start], *new]
        origins += [*range(done, old.start), *[-1] * len(new)]
        places[old.start], done = slice(len(spliced) - len(new), len(spliced)), old.stop
    return (
        np.array([*spliced, *tokens[done:]], np.int32),
        np.array([*origins, *range(done, len(tokens))]),
        [places[old.start] for old, _ in changes],
    )
