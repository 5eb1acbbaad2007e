"""Cutting TSV and CSV text into cells: which character separates them, and whether quotes are syntax or text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from lowres.data.files import has_letters, split_lines, too_long
from lowres.errors import InputError

DELIMITERS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
SAMPLE_ROWS = 200
SAMPLE_CHARACTERS = 1_000_000
QUOTED_CELL = re.compile(r'"(?:[^"]++|"")*+"')


class Record(NamedTuple):
    line: int
    cells: list[str]


def usual(counts: Iterable[int]) -> int:
    """The most frequent count, and of equally frequent ones the first."""
    return Counter(counts).most_common(1)[0][0]


def sample_rows(text: str, delimiter: str) -> list[list[str]]:
    """The first rows that hold anything, read leniently, to judge a delimiter by."""
    lines = split_lines(text[:SAMPLE_CHARACTERS].replace("\r", " "))
    quote = None if delimiter == "\t" else '"'
    reader = csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True)
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(islice((row for row in reader if "".join(row).strip()), SAMPLE_ROWS))
    return rows


def guess_delimiter(text: str, expected: str, origin: object) -> str:
    """The delimiter that cuts the most rows into equally many cells."""
    regular = {}
    for delimiter in DELIMITERS:
        widths = [len(row) for row in sample_rows(text, delimiter)]
        cut = [width for width in widths if width > 1]
        regular[delimiter] = cut.count(usual(cut)) / len(widths) if cut else 0.0
    # Sentences are full of commas, but a tab in most lines is no accident.
    if regular["\t"] >= 0.5 or not any(regular.values()) or (expected == "\t" and max(regular.values()) < 0.9):
        return "\t" if regular["\t"] else expected
    best = [delimiter for delimiter, share in regular.items() if share == max(regular.values())]
    if len(best) > 1:
        first, second = (DELIMITERS[delimiter] for delimiter in best[:2])
        raise InputError(
            f"{origin}, line 1: both {first} and {second} could separate the columns; "
            "add a header row that names the languages"
        )
    return best[0]


def read_records(text: str, delimiter: str, origin: object) -> list[Record]:
    if delimiter != "\t":
        return _parse_quoted(text, delimiter, origin)
    literal = [Record(line, row.split("\t")) for line, row in enumerate(split_lines(text), 1)]
    if '"' not in text:
        return literal
    try:
        quoted = _parse_quoted(text, delimiter, origin)
    except InputError:
        return literal
    return quoted if _quotes_are_syntax(literal, quoted) else literal


def _parse_quoted(text: str, delimiter: str, origin: object) -> list[Record]:
    reader = csv.reader(io.StringIO(text.replace("\r", " ")), delimiter=delimiter, strict=True, skipinitialspace=True)
    records, line = [], 1
    try:
        for cells in reader:
            records.append(Record(line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        if "limit" in str(error) and reader.line_num == line:
            raise too_long(origin, line) from None
        raise InputError(
            f"{origin}, line {line:,}: a cell opens a quote that does not close at the cell's end; "
            'put the whole cell in quotes and write each quote inside it twice ("")'
        ) from None
    return records


def _quotes_are_syntax(literal: list[Record], quoted: list[Record]) -> bool:
    """Spreadsheets and pandas quote TSV cells as in CSV; other tools write text as it is, opening quotes included."""
    width = usual(len(record.cells) for record in literal if "".join(record.cells).strip())
    ends = [record.line for record in quoted[1:]] + [len(literal) + 1]
    joined = [
        (record, [len(row.cells) for row in literal[record.line - 1 : end - 1] if "".join(row.cells).strip()])
        for record, end in zip(quoted, ends, strict=True)
        if any("\t" in cell or "\n" in cell for cell in record.cells)
    ]
    if joined:  # either the quotes protect tabs and line breaks, or two stray ones swallowed whole rows
        return any(set(widths) != {width} and not _holds_rows(record, widths) for record, widths in joined)
    cells = [cell.strip() for record in literal for cell in record.cells if has_letters(cell)]
    wrapped = [cell for cell in cells if QUOTED_CELL.fullmatch(cell)]
    if any('"' in cell[1:-1] for cell in wrapped):
        return True
    bare = [cell for cell in cells if not QUOTED_CELL.fullmatch(cell)]
    if len(wrapped) < 3 or any('"' in cell for cell in bare):
        return False
    # Some writers quote all text, leaving at most a header bare. Excel quotes the cells that hold a comma.
    return len(bare) <= width < len(wrapped) - 1 or (
        all("," in cell for cell in wrapped) and not any("," in cell for cell in bare)
    )


def _holds_rows(record: Record, widths: list[int]) -> bool:
    return any("\t" in cell and "\n" in cell for cell in record.cells) and min(widths, default=0) > 1
