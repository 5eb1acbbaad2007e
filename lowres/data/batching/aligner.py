"""A word aligner: a lexical model with a diagonal prior, as in fast_align (Dyer et al. 2013).

Both directions are fitted together, and a link counts only as far as they agree on it (Liang et al. 2006), which
keeps rare words from collecting their neighbors' links. Tokens are ids; the two languages may share them or not.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

PASSES = 6
TENSION = 4.0  # how strongly links are drawn to the diagonal
NULL_SHARE = 0.08  # prior probability that a token translates nothing
FLOOR = 1e-9  # the probability of a translation that fitting never saw
CHUNK_CELLS = 2**20

Tokens = Sequence[int] | NDArray[np.int32]  # as in `packing`, which would import torch
Floats = NDArray[np.float32]
Integers = NDArray[np.int64]


class Links(NamedTuple):
    """Posteriors for one sentence pair, each [target tokens, source tokens]. What a sum lacks of 1 is unaligned."""

    onward: Floats  # that a target token comes from a source token; rows sum to at most 1
    backward: Floats  # that a source token comes from a target token; columns sum to at most 1


class _Cells(NamedTuple):
    """Every (target token, source token) of some sentence pairs, flat and row by row."""

    source: Integers  # [source tokens]: ids
    target: Integers  # [target tokens]
    column: Integers  # [cells]: an index into `source`
    row: Integers  # [cells]: an index into `target`
    closeness: Floats  # [cells]: the diagonal prior, not yet normalized

    @classmethod
    def of(cls, pairs: Sequence[tuple[Tokens, Tokens]]) -> Self:
        widths, heights = (np.array([len(pair[side]) for pair in pairs]) for side in (0, 1))
        source, target = (np.concatenate([np.asarray(pair[side], np.int64) for pair in pairs]) for side in (0, 1))
        row_widths = np.repeat(widths, heights)
        row = np.repeat(np.arange(len(target)), row_widths)
        first_column = np.repeat(widths.cumsum() - widths, heights)
        column = np.arange(len(row)) + (first_column - (row_widths.cumsum() - row_widths))[row]
        distance = np.abs(_places(heights)[row] - _places(widths)[column])
        return cls(source, target, column, row, np.exp(-TENSION * distance))

    def keys(self) -> Integers:
        return (self.source << 32)[self.column] | self.target[self.row]


def _places(lengths: Integers) -> Floats:
    """The middle of each token, as a share of its sentence."""
    position = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
    return ((position + 0.5) / np.repeat(lengths, lengths)).astype(np.float32)


@dataclass(frozen=True)
class Aligner:
    keys: Integers  # sorted: the (source id, target id) that occur together
    onward: Floats  # [keys]: p(target | source)
    backward: Floats  # [keys]: p(source | target)
    unaligned_source: Floats  # [ids]: p(source | nothing)
    unaligned_target: Floats

    @classmethod
    def fit(cls, pairs: Sequence[tuple[Tokens, Tokens]], passes: int = PASSES) -> Self:
        """Expectation maximization from uniform tables. At least one pair must have tokens on both sides."""
        chunks = list(_chunks([pair for pair in pairs if len(pair[0]) and len(pair[1])]))
        distinct, entries = [], []
        for chunk in chunks:
            found, inverse = np.unique(_Cells.of(chunk).keys(), return_inverse=True)
            distinct.append(found)
            entries.append(inverse.astype(np.int32))
        keys = np.concatenate(distinct)
        keys.sort()
        keys = keys[np.append(True, keys[1:] != keys[:-1])]
        for entry in entries:
            entry[:] = np.searchsorted(keys, distinct.pop(0))[entry]
        sources, targets = keys >> 32, keys & 0xFFFFFFFF
        ids = int(max(sources.max(), targets.max())) + 1
        aligner = cls(keys, *np.ones((2, len(keys)), np.float32), *np.ones((2, ids), np.float32))
        for _ in range(passes):
            agreed, free_source, free_target = np.zeros(len(keys)), np.zeros(ids), np.zeros(ids)
            for chunk, entry in zip(chunks, entries, strict=True):
                cells = _Cells.of(chunk)
                onward, backward = aligner._posteriors(cells, aligner.onward[entry], aligner.backward[entry])
                np.add.at(agreed, entry, (onward * backward).astype(np.float64))
                free_source += np.bincount(cells.source, 1 - np.bincount(cells.column, backward), ids)
                free_target += np.bincount(cells.target, 1 - np.bincount(cells.row, onward), ids)
            aligner = cls(
                keys,
                _share(agreed, np.bincount(sources, agreed)[sources]),
                _share(agreed, np.bincount(targets, agreed)[targets]),
                _share(free_source, free_source.sum()),
                _share(free_target, free_target.sum()),
            )
        return aligner

    def links(self, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[Links]:
        """The posteriors of any pairs, seen in fitting or not."""
        links = []
        for chunk in _chunks(pairs):
            cells = _Cells.of(chunk)
            keys = cells.keys()
            entry = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
            seen = self.keys[entry] == keys
            both = self._posteriors(cells, *(np.where(seen, p[entry], FLOOR) for p in (self.onward, self.backward)))
            start = 0
            for source, target in chunk:
                end = start + len(source) * len(target)
                links.append(Links(*(flat[start:end].reshape(len(target), len(source)) for flat in both)))
                start = end
        return links

    def _posteriors(self, cells: _Cells, onward: Floats, backward: Floats) -> tuple[Floats, Floats]:
        return (
            _posterior(onward, cells.closeness, cells.row, _look_up(self.unaligned_target, cells.target)),
            _posterior(backward, cells.closeness, cells.column, _look_up(self.unaligned_source, cells.source)),
        )


def _posterior(lexical: Floats, closeness: Floats, token: Integers, unaligned: Floats) -> Floats:
    """For each cell, the probability that it explains `token`, against that token's other cells and nothing."""
    linked = lexical * closeness
    unlinked = unaligned * np.bincount(token, closeness, len(unaligned)) * (NULL_SHARE / (1 - NULL_SHARE))
    return linked / (np.bincount(token, linked, len(unaligned)) + unlinked).astype(np.float32)[token]


def _look_up(table: Floats, ids: Integers) -> Floats:
    return np.where(ids < len(table), table.take(ids, mode="clip"), np.float32(FLOOR))


def _share(counts: NDArray[np.float64], totals: NDArray[np.floating] | np.floating) -> Floats:
    return np.maximum(counts / np.maximum(totals, 1e-300), FLOOR).astype(np.float32)


def _chunks(pairs: Sequence[tuple[Tokens, Tokens]]) -> Iterator[Sequence[tuple[Tokens, Tokens]]]:
    start = cells = 0
    for end, (source, target) in enumerate(pairs, 1):
        cells += len(source) * len(target)
        if cells >= CHUNK_CELLS or end == len(pairs):
            yield pairs[start:end]
            start, cells = end, 0
