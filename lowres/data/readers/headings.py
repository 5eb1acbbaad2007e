"""Telling a title or a header that does not name both languages from the first sentence pair of a table."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import takewhile
from math import inf

from lowres.data.readers.delimited import SheetRow, spread_sample
from lowres.data.readers.files import has_letters
from lowres.data.readers.languages import Columns, Languages, describes_column

MAX_LABEL_WORDS = 4
MAX_LABEL_ROWS = 3
MIN_ROWS_TO_COMPARE = 5
RARE = 0.05
TITLE_MARK = re.compile(r"^#|:$|\w_\w|\b(19|20)\d\d\b|\b(corpus|dataset|version|exported|licen[cs]e)\b", re.IGNORECASE)


def is_heading(body: Sequence[SheetRow], columns: Columns, languages: Languages) -> bool:
    """Whether the first row surely describes the columns: by its words, or by heading a column of numbers."""
    sides = _sides(body[0], columns)
    if all(map(describes_column, sides, languages)) or all(re.fullmatch(":?-{3,}:?", side) for side in sides):
        return True
    below = [row.cells for row in spread_sample(body[1:])]
    return (
        len(below) >= MIN_ROWS_TO_COMPARE
        and _words(sides) <= MAX_LABEL_WORDS
        and any(
            has_letters(cell) and all(row[index:] and row[index].strip().isdigit() for row in below)
            for index, cell in enumerate(body[0].cells)
            if index not in columns
        )
    )


def doubtful_rows(body: Sequence[SheetRow], columns: Columns) -> int:
    """How many rows at the top look like a title or a header, and unlike the rows below them."""
    top = [*takewhile(lambda row: is_label(row, columns), body[: MAX_LABEL_ROWS + 1])]
    if len(top) > MAX_LABEL_ROWS:  # a word list, or a corpus sorted by length
        top = []
    below = [_sides(row, columns) for row in spread_sample(body[len(top) :])]
    if len(below) < MIN_ROWS_TO_COMPARE:
        return 0
    for count in range(len(top), 0, -1):
        sides = _sides(top[count - 1], columns)
        if _is_marked(sides):
            alike = sum(map(_is_marked, below))
        else:
            alike = sum(_words(other) <= _words(sides) for other in below)
        if alike <= RARE * len(below):
            return count
    set_apart = body[1].line > body[0].line + 1 and body[-1].line - body[1].line == len(body) - 2
    return int(set_apart and "\n" not in "".join(body[0].cells) and _words(_sides(body[0], columns)) < inf)


def is_label(row: SheetRow, columns: Columns) -> bool:
    sides = _sides(row, columns)
    return _words(sides) <= MAX_LABEL_WORDS or _is_marked(sides)


def _sides(row: SheetRow, columns: Columns) -> list[str]:
    return [row.cells[index].strip() if index < len(row.cells) else "" for index in columns]


def _words(sides: Sequence[str]) -> float:
    """Of the longer side. What ends like a sentence counts as endless."""
    if any(side and side[-1] != ":" and unicodedata.category(side[-1]) in ("Po", "Pf", "Pi") for side in sides):
        return inf
    return max(len(side.split()) for side in sides)


def _is_marked(sides: Sequence[str]) -> bool:
    """A translation would have the year, colon or name on both sides."""
    marks = {frozenset(match[0].lower() for match in TITLE_MARK.finditer(side)) for side in sides}
    return len(marks) > 1 and _words(sides) < inf
