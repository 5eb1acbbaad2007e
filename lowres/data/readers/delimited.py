"""Cutting TSV and CSV text into cells: which character separates them, and whether quotes are syntax or text."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from lowres.core.errors import InputError
from lowres.data.readers import escapes
from lowres.data.readers.files import TOO_LONG, Reading, has_letters, split_lines

DELIMITERS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
SAMPLE_ROWS = 200
SAMPLE_CHARACTERS = 1_000_000
MAX_LINE_CHARACTERS = 250_000
MAX_DELIMITERS = 20_000_000
OPEN_QUOTE = (
    "a cell opens a quote that does not close at the cell's end; "
    'put the whole cell in quotes and write each quote inside it twice ("")'
)
UNCLEAR_ESCAPE = r"\n, \r or \t could be text or an escape; save the file with commas or as JSON Lines"
QUOTED_CELL = re.compile(r'"(?:[^"]++|"")*+"')


class SheetRow(NamedTuple):
    line: int
    cells: list[str]
    fault: str = ""


def usual(counts: Iterable[int]) -> int:
    """The most frequent count, and of equally frequent ones the first."""
    return Counter(counts).most_common(1)[0][0]


def spread_sample(sheet: Sequence[SheetRow]) -> Sequence[SheetRow]:
    """From the whole file: a sorted one starts with single words, each of them several times."""
    return sheet[:: len(sheet) // SAMPLE_ROWS + 1]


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


def read_sheet(text: str, delimiter: str, reading: Reading) -> list[SheetRow]:
    """The rows that hold anything. Those that cannot be cut into cells are set aside in `reading`."""
    if text.count(delimiter) > MAX_DELIMITERS:
        raise InputError(f"{reading.origin} has more than the limit of {MAX_DELIMITERS:,} {DELIMITERS[delimiter]}")
    sheet = []
    for row in _parse_tabs(text, reading) if delimiter == "\t" else _parse_quoted(text, delimiter):
        if len(delimiter.join(row.cells)) > MAX_LINE_CHARACTERS:
            reading.skip(row.line, f"longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
        elif row.fault:
            reading.skip(row.line, row.fault)
        elif "".join(row.cells).strip():
            sheet.append(row)
    return sheet


def _parse_tabs(text: str, reading: Reading) -> Iterable[SheetRow]:
    if not escapes.may_be_escaped(text):
        return _cut_at_tabs(text)
    if (plain := escapes.unescape(text)) is None:
        return (
            row._replace(fault=UNCLEAR_ESCAPE) if any(map(escapes.SPACE_ESCAPE.search, row.cells)) else row
            for row in _cut_at_tabs(text)
        )
    reading.notes.append(f"{reading.origin}: read backslashes as escapes; in a file with commas they are text")
    return (row._replace(cells=[cell.replace(escapes.QUOTE, '"') for cell in row.cells]) for row in _cut_at_tabs(plain))


def _cut_at_tabs(text: str) -> Iterable[SheetRow]:
    lines = split_lines(text)
    literal = (SheetRow(line, row.split("\t")) for line, row in enumerate(lines, 1))
    if '"' not in text:
        return literal
    quoted = []
    for row in _parse_quoted(text, "\t"):
        if row.fault == OPEN_QUOTE:
            return literal
        if row.fault or any(row.cells):
            quoted.append(row)
    return quoted if _quotes_are_syntax(lines, quoted) else literal


def _parse_quoted(text: str, delimiter: str) -> Iterator[SheetRow]:
    lines = split_lines(text.replace("\r", " "))
    line = 1
    while (first := line) <= len(lines):
        rest = (lines[index] + "\n" for index in range(first - 1, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, strict=True, skipinitialspace=True)
        try:
            for cells in reader:
                yield SheetRow(line, cells)
                line = first + reader.line_num
        except csv.Error as error:
            too_long = "limit" in str(error) and first + reader.line_num == line + 1
            yield SheetRow(line, [], TOO_LONG if too_long else OPEN_QUOTE)
            line += 1  # the lines that an open quote swallowed are rows


def _quotes_are_syntax(lines: list[str], quoted: list[SheetRow]) -> bool:
    """Spreadsheets and pandas quote TSV cells as in CSV; other tools write text as it is, opening quotes included."""
    width = usual(_widths(lines))
    joined = [
        (row, _widths(lines[row.line - 1 : row.line + "".join(row.cells).count("\n")]))
        for row in quoted
        if any("\t" in cell or "\n" in cell for cell in row.cells)
    ]
    if joined:  # either the quotes protect tabs and line breaks, or two stray ones swallowed whole rows
        return any(set(widths) != {width} and not _holds_rows(row, widths) for row, widths in joined)
    cells = [cell.strip() for row in lines for cell in row.split("\t") if has_letters(cell)]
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


def _widths(lines: list[str]) -> list[int]:
    return [row.count("\t") + 1 for row in lines if row.strip()]


def _holds_rows(row: SheetRow, widths: list[int]) -> bool:
    return any("\t" in cell and "\n" in cell for cell in row.cells) and min(widths, default=0) > 1
