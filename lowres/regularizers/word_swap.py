"""Aligned word swap: new pairs from old, by replacing a word and its translation with another such two.

A variant of the replacement in Sánchez-Cartagena et al. (2021). Word copy puts one made-up word into both places.
"""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowres.data.batching.examples import EncodedCorpus, Example
from lowres.data.batching.packing import Tokens
from lowres.regularizers.base import Regularizer
from lowres.regularizers.made_up_words import MadeUpWords
from lowres.store.cache import Arrays, code_of

COMMON_WORDS = 100  # the most frequent target words carry the grammar, and stay
LEAST_STRENGTH = 0.4  # of a word link, per piece of its longer word
CODE = code_of(__file__)

Word = tuple[int, ...]


class _Link(NamedTuple):
    source: slice
    target: slice
    after: Word  # the target word before this one


class WordSwap(Regularizer):
    """It acts before any other `pair` hook, since its links are those of the plain pairs."""

    rate: float = 0.0
    copy_rate: float = 0.0
    needs_guides = True

    def pair(self, corpus: EncodedCorpus, index: int, rng: random.Random) -> Example:
        if corpus not in self._swaps:
            self._swaps[corpus] = _Swaps(corpus, self.rate, self.copy_rate)
        return replaced(corpus[index], self._swaps[corpus].draw(index, rng))

    @cached_property
    def _swaps(self) -> dict[EncodedCorpus, "_Swaps"]:
        return {}


class Change(NamedTuple):
    source: slice
    target: slice
    donor: Example


class _Swaps:
    """A replacement is any linked word pair that follows the same target word somewhere, so it tends to fit."""

    def __init__(self, corpus: EncodedCorpus, rate: float, copy_rate: float) -> None:
        self.corpus, self.rate, self.copy_rate = corpus, rate, copy_rate
        self.made_up = MadeUpWords(corpus)
        tables = corpus.cache.depending_on(CODE, corpus.starts_word).get("swaps", partial(_tables, corpus))
        self.links, self.donors = tables["links"], tables["donors"]
        self.first_link, self.first_donor = tables["first_link"].tolist(), tables["first_donor"].tolist()

    def draw(self, row: int, generator: random.Random) -> list[Change]:
        changes = []
        for link, chance in [(link, generator.random()) for link in range(*self.first_link[row : row + 2])]:
            if chance < self.copy_rate + (1 - self.copy_rate) * self.rate:
                _, source, target, group = self._link(link)
                donor = self.made_up.copied(generator) if chance < self.copy_rate else self._donor(group, generator)
                changes.append(Change(source, target, donor))
        return changes

    def _link(self, number: int) -> tuple[int, slice, slice, int]:
        row, source_start, source_stop, target_start, target_stop, group = self.links[number].tolist()
        return row, slice(source_start, source_stop), slice(target_start, target_stop), group

    def _donor(self, group: int, generator: random.Random) -> Example:
        row, across, down, _ = self._link(self.donors[generator.choice(range(*self.first_donor[group : group + 2]))])
        source, target, guide = self.corpus[row]
        return Example(source[across], target[down], np.asarray(guide)[down, across])


def replaced(pair: Example, changes: Sequence[Change]) -> Example:
    """With its guide. The changes must not overlap."""
    if not changes:
        return pair
    sources, targets, donors = zip(*changes, strict=True)
    source, columns, source_places = _splice(pair.source, sources, [donor.source for donor in donors])
    target, rows, target_places = _splice(pair.target, targets, [donor.target for donor in donors])
    guide = np.asarray(pair.guide).take(rows, 0).take(columns, 1)
    for donor, down, across in zip(donors, target_places, source_places, strict=True):
        guide[down], guide[:, across] = 0, 0
        guide[down, across] = donor.guide
    return Example(source, target, guide)


def _tables(corpus: EncodedCorpus) -> Arrays:
    """The links of each pair, and the donors of each group: the distinct links that follow one target word."""
    links: list[tuple[int, ...]] = []
    groups: dict[Word, tuple[int, dict[tuple[Word, Word], int]]] = {}
    first_link = [0]
    for row, (pair, of_pair) in enumerate(zip(corpus, _word_links(corpus), strict=True)):
        for source, target, after in of_pair:
            group, donors = groups.setdefault(after, (len(groups), {}))
            donors.setdefault((tuple(pair.source[source]), tuple(pair.target[target])), len(links))
            links.append((row, source.start, source.stop, target.start, target.stop, group))
        first_link.append(len(links))
    return {
        "links": np.array(links, np.int32),
        "first_link": np.array(first_link),
        "donors": np.array([link for _, donors in groups.values() for link in donors.values()], np.int32),
        "first_donor": np.array([0, *accumulate(len(donors) for _, donors in groups.values())]),
    }


def _word_links(corpus: EncodedCorpus) -> Iterator[list[_Link]]:
    """The uncommon linked words of each pair."""
    counts = Counter(tuple(pair.target[word]) for pair in corpus for word in _words(pair.target, corpus.starts_word))
    common = {word for word, _ in counts.most_common(COMMON_WORDS)}
    for pair in corpus:
        sources, targets, linked = linked_words(pair, corpus.starts_word)
        words = [(), *(tuple(pair.target[word]) for word in targets)]
        yield [
            _Link(sources[across], targets[down], words[down])
            for down, across in linked.items()
            if words[down + 1] not in common
        ]


def _words(tokens: Tokens, starts_word: NDArray[np.bool_]) -> list[slice]:
    starts = [0, *(np.flatnonzero(starts_word[tokens[1:]]) + 1).tolist(), len(tokens)]
    return list(map(slice, starts, starts[1:])) if len(tokens) else []


def linked_words(pair: Example, starts_word: NDArray[np.bool_]) -> tuple[list[slice], list[slice], dict[int, int]]:
    """Both sides' words, and by target word the source word that is mutually its strongest link, if strong enough."""
    sources, targets = _words(pair.source, starts_word), _words(pair.target, starts_word)
    if not (sources and targets):
        return sources, targets, {}
    mass = np.add.reduceat(np.asarray(pair.guide, np.float32), [word.start for word in targets], axis=0)
    mass = np.add.reduceat(mass, [word.start for word in sources], axis=1)
    back, linked = mass.argmax(0), {}
    for index, best in enumerate(mass.argmax(1).tolist()):
        source, target = sources[best], targets[index]
        pieces = max(source.stop - source.start, target.stop - target.start)
        if back[best] == index and mass[index, best] >= LEAST_STRENGTH * pieces:
            linked[index] = best
    return sources, targets, linked


def _splice(
    tokens: Tokens, olds: Sequence[slice], news: Sequence[Tokens]
) -> tuple[NDArray[np.int32], NDArray[np.int64], list[slice]]:
    """The new tokens, the old position of each (-1 for a new one), and where each change now lies."""
    spliced: list[int] = []
    origins: list[int] = []
    places, done = {}, 0
    for old, new in sorted(zip(olds, news, strict=True), key=lambda change: change[0].start):
        spliced += [*tokens[done : old.start], *new]
        origins += [*range(done, old.start), *[-1] * len(new)]
        places[old.start], done = slice(len(spliced) - len(new), len(spliced)), old.stop
    return (
        np.array([*spliced, *tokens[done:]], np.int32),
        np.array([*origins, *range(done, len(tokens))]),
        [places[old.start] for old in olds],
    )
