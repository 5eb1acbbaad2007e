"""Taking validation and test sets out of the training pairs."""

import hashlib
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence

from lowres.core.errors import InputError
from lowres.data.corpora.overlap import find_labels, marks
from lowres.data.readers.files import NumberedPair, Reading
from lowres.store.corpora import SPLITS, Split

HELD_OUT_PAIRS = 1000


def hold_out(readings: dict[Split, Reading], pairs: int | None, keep_overlap: bool) -> None:
    """Move pairs from training to each missing split. Pairs that overlap stay together, or only those of one source."""
    train = readings["train"]
    missing = [split for split in SPLITS if split not in readings]
    if pairs is not None and (pairs < 1 or not missing):
        raise InputError("--held-out must be 1 or more, and needs --valid or --test to be left out")
    if not missing:
        return
    pairs = pairs or max(1, min(HELD_OUT_PAIRS, len(train.rows) // 10))
    labels = find_labels([(row.source, row.target) for reading in readings.values() for row in reading.rows])

    def ties(row: NumberedPair) -> list[str]:
        return [_source_key(row), *([] if keep_overlap else marks((row.source, row.target), labels))]

    def rank(group: list[int]) -> tuple[bool, bool, bytes]:
        """By a hash, so that the choice is the same everywhere. Repeated text goes last: it would skew a score."""
        digest = min(hashlib.sha256(_source_key(train.rows[index]).encode()).digest() for index in group)
        return len(group) > len(train.rows) / 2, len(group) > 1, digest

    groups = _connected(train.rows, ties)
    given = {tie for split in readings.keys() - {"train"} for row in readings[split].rows for tie in ties(row)}
    free = [group for group in groups if all(given.isdisjoint(ties(train.rows[index])) for index in group)]
    candidates = iter(sorted(free, key=rank))
    left = set(range(len(train.rows)))
    for split in missing:
        taken: list[int] = []
        while len(taken) < pairs and (group := next(candidates, None)):
            taken += group
        left.difference_update(taken)
        if len(taken) < pairs or not left:
            raise InputError(
                f"{train.origin}: {len(free):,} pairs that share no text are too few to hold out {pairs:,} for "
                f"{' and '.join(missing)} and train on the rest; give more pairs, or a smaller --held-out"
                + ("" if keep_overlap else "; --keep-overlap asks only for different sources")
            )
        readings[split] = Reading(train.origin, [train.rows[index] for index in sorted(taken)])
        train.notes.append(f"held out {len(taken):,} pairs of {train.origin} as the {split} set")
    train.rows = [train.rows[index] for index in sorted(left)]


def _source_key(row: NumberedPair) -> str:
    return "".join(unicodedata.normalize("NFC", row.source).casefold().split())


def _connected(rows: Sequence[NumberedPair], ties: Callable[[NumberedPair], list[str]]) -> list[list[int]]:
    """The rows' positions, in groups of those that a chain of common ties joins."""
    leaders = list(range(len(rows)))

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    first_with: dict[str, int] = {}
    for index, row in enumerate(rows):
        for tie in ties(row):
            leaders[leader(index)] = leader(first_with.setdefault(tie, index))
    groups = defaultdict(list)
    for index in range(len(rows)):
        groups[leader(index)].append(index)
    return list(groups.values())
