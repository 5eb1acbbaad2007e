"""What may be wrong with a corpus's pairs. The checks only find rows."""

import statistics
import unicodedata
from collections.abc import Collection, Sequence
from typing import Literal

from lowres.data.corpora.overlap import SharedText
from lowres.data.readers.files import NumberedPair

Droppable = Literal["duplicate", "long", "ratio", "overlap"]
Problem = Literal["blank", "empty", "unicode", "in_test"] | Droppable

LONG_WORDS = 175
LONG_CHARACTERS = 2000
RATIO = 3
RATIO_SLACK = 10

DESCRIPTIONS: dict[Problem, str] = {
    "blank": "empty on both sides",
    "empty": "empty on one side",
    "duplicate": "duplicate of an earlier pair",
    "long": f"over-long (more than {LONG_WORDS} words or {LONG_CHARACTERS:,} characters)",
    "ratio": f"badly proportioned (length ratio {RATIO} times off the usual one)",
    "overlap": "overlap (a side also occurs in validation or test)",
    "in_test": "a side also occurs in the test set",
    "unicode": "mixed Unicode normalization (not NFC, while other text is)",
}


def duplicates(rows: Sequence[NumberedPair]) -> list[NumberedPair]:
    first: dict[tuple[str, str], NumberedPair] = {}
    return [row for row in rows if first.setdefault((row.source, row.target), row) is not row]


def over_long(rows: Sequence[NumberedPair]) -> list[NumberedPair]:
    return [
        row
        for row in rows
        if any(len(text) > LONG_CHARACTERS or len(text.split()) > LONG_WORDS for text in (row.source, row.target))
    ]


def badly_proportioned(rows: Sequence[NumberedPair]) -> list[NumberedPair]:
    """Relative to the corpus's own median, because a Chinese sentence is a third as long as its English."""
    ratios = [(len(row.source) + RATIO_SLACK) / (len(row.target) + RATIO_SLACK) for row in rows]
    median = statistics.median(ratios or [1])
    return [row for row, ratio in zip(rows, ratios, strict=True) if not 1 / RATIO <= ratio / median <= RATIO]


def overlapping(
    rows: Sequence[NumberedPair], held_out: Sequence[NumberedPair], labels: Collection[str]
) -> list[NumberedPair]:
    text = SharedText(((row.source, row.target) for row in held_out), labels)
    return [row for row in rows if text.occurs_in((row.source, row.target))]


def mixed_normalization(rows: Sequence[NumberedPair], corpus: Sequence[NumberedPair]) -> list[NumberedPair]:
    """The rows that are not NFC, unless the whole corpus is consistently decomposed."""
    unusual = [row for row in rows if not _is_normalized("NFC", row)]
    return unusual if unusual and not all(_is_normalized("NFD", row) for row in corpus) else []


def _is_normalized(form: Literal["NFC", "NFD"], row: NumberedPair) -> bool:
    return unicodedata.is_normalized(form, row.source) and unicodedata.is_normalized(form, row.target)
