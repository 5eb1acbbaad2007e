"""Reading TSV and CSV files: finding the header, the title above it and the two columns of text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from lowres.core.errors import InputError
from lowres.data.readers.delimited import (
    DELIMITERS,
    SAMPLE_ROWS,
    SheetRow,
    guess_delimiter,
    read_sheet,
    sample_rows,
    spread_sample,
    usual,
)
from lowres.data.readers.files import Reading, has_letters, read_text
from lowres.data.readers.headings import doubtful_rows, is_heading, is_label
from lowres.data.readers.languages import (
    Columns,
    Languages,
    find_columns,
    find_language,
    is_generic_heading,
    is_language,
)

HEADER_ROWS = 10
MAX_HEADING = 60
IDENTIFIER = re.compile(r"(?=.*(\d|://))[!-~]+")


@dataclass
class Layout:
    titles: Sequence[SheetRow]
    body: Sequence[SheetRow]
    columns: Columns
    widths: range
    """How many cells a row may have, not counting empty ones at its end."""
    header: list[str] | None = None
    notes: list[str] = field(default_factory=list)

    def fits(self, row: SheetRow) -> bool:
        return len(row.cells) >= self.widths[0] and not _filled(row.cells[self.widths[-1] :])


def read_table(path: Path, languages: Languages, expected_delimiter: str) -> Reading:
    text = read_text(path)
    reading = Reading(str(path), [])
    delimiter = _header_delimiter(text, languages) or guess_delimiter(text, expected_delimiter, path)
    sheet = read_sheet(text, delimiter, reading)
    if not sheet:
        return reading
    layout = _with_header(sheet, languages, path) or _without_header(sheet, languages, delimiter, path)
    notes, width = reading.notes, layout.widths[-1]
    notes += [f"{path}, line {title.line:,}: skipped a title row" for title in layout.titles] + layout.notes
    for row in _below_headings(layout, languages, reading):
        line, cells, _ = row
        if cells == layout.header:
            notes.append(f"{path}, line {line:,}: skipped a repeated header")
        elif layout.header and {*cells} == {*layout.header}:
            raise InputError(f"{path}, line {line:,}: a second header puts the columns in another order")
        elif not layout.fits(row):
            reading.skip(
                line,
                f"has {len(cells)} where {width} cells are expected; a row is one pair, and a "
                f"sentence that holds {DELIMITERS[delimiter]} or line breaks must be in quotes",
            )
        else:
            reading.add(line, cells[layout.columns[0]], cells[layout.columns[1]])
    if joined := [line for line, cells, _ in layout.body if any("\n" in cell for cell in cells)]:
        notes.append(
            f"{path}, line {joined[0]:,}: a quoted cell goes on over the next line, as in {len(joined):,} of "
            f"{len(layout.body):,} rows; if the quote is part of the sentence, whole rows were joined"
        )
    return reading


def _below_headings(layout: Layout, languages: Languages, reading: Reading) -> Sequence[SheetRow]:
    """The body without further headings. A row that may be one is a pair only if a header stands above it."""
    body = layout.body
    for _ in range(HEADER_ROWS):
        if len(body) < 2 or not is_heading(body, layout.columns, languages):
            break
        reading.notes.append(f"{reading.origin}, line {body[0].line:,}: skipped a header, {_shown(body[0])}")
        body = body[1:]
    doubtful = [*takewhile(layout.fits, body[: doubtful_rows(body, layout.columns)])]
    if layout.header:
        reading.notes += [f"{reading.origin}, line {row.line:,}: read {_shown(row)} as a pair" for row in doubtful]
        return body
    if body and not doubtful and is_label(body[0], layout.columns):
        reading.notes.append(
            f"{reading.origin}, line {body[0].line:,}: read as a pair; if it is a header, give its names in --langs"
        )
    for row in doubtful:
        reading.skip(
            row.line,
            f"{_shown(row)} looks like a title or a header; delete it, or if it is a pair, "
            f"add a header above it that names {' and '.join(languages)}",
        )
    return body[len(doubtful) :]


def _shown(row: SheetRow) -> str:
    return ", ".join(repr(cell.strip()[:MAX_HEADING]) for cell in row.cells[:4] if cell.strip())


def _without_header(sheet: Sequence[SheetRow], languages: Languages, delimiter: str, path: Path) -> Layout:
    start = next((index for index, row in enumerate(sheet) if _filled(row.cells) > 1), len(sheet))
    if start > min(HEADER_ROWS, len(sheet) - 1):
        raise InputError(
            f"{path}, line {sheet[0].line:,}: found one column, not two separated by {DELIMITERS[delimiter]}"
        )
    body, notes = sheet[start:], []
    tags = _language_tags(body, languages, path)
    if not tags and _is_unnamed_header(body[0], languages, path):
        notes.append(f"{path}, line {body[0].line:,}: skipped a header that names no language")
        body = body[1:]
    width = usual([len(row.cells) for row in body if len(row.cells) > 1] or [2])
    columns = _text_columns(body, width, path)
    if tags and tags[0] > tags[1]:
        columns = columns[1], columns[0]
    if any(_filled(row.cells) > 2 for row in body):
        notes.append(f"{path} has no header: read columns {columns[0] + 1} and {columns[1] + 1}")
    return Layout(sheet[:start], body, columns, range(width, width + 1), notes=notes)


def _language_tags(sheet: Sequence[SheetRow], languages: Languages, path: Path) -> Columns | None:
    """The columns in which row after row names its languages, as in `deu, eng, Ja., Yes.` That is no header."""
    line, cells, _ = sheet[0]
    tags = find_columns(_headings(cells), languages, f"{path}, line {line:,}", by_role=False)
    if not tags or not _tags_recur(sheet, tags):
        return None
    for other in sheet:
        where = f"{path}, line {other.line:,}"
        if find_columns([other.cells[tag] for tag in tags if tag < len(other.cells)], languages, where) != (0, 1):
            raise InputError(f"{where}: is tagged with other languages than line {line:,}, or in another order")
    return tags


def _tags_recur(sheet: Sequence[SheetRow], tags: Columns) -> bool:
    first, *others = ({cells[tag] for tag in tags if tag < len(cells)} for _, cells, _ in sheet[:SAMPLE_ROWS])
    return _filled(sheet[0].cells) >= 4 and _mostly([names == first for names in others])


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _headings(cells: Sequence[str]) -> list[str]:
    return [cell.strip().strip('"#').strip() if len(cell) <= MAX_HEADING else "" for cell in cells]


def _header_delimiter(text: str, languages: Languages) -> str | None:
    for delimiter in DELIMITERS:
        rows = sample_rows(text, delimiter)
        for index, cells in enumerate(rows[:HEADER_ROWS]):
            # A title such as "German, English" is not followed by rows of its own shape.
            below = [len(row) > 1 for row in rows[index + 1 :]]
            if sum(below) >= 0.9 * len(below) and {*languages} <= {*_headings(cells)}:
                return delimiter
    return None


def _with_header(sheet: Sequence[SheetRow], languages: Languages, path: Path) -> Layout | None:
    """Of several rows that name the languages, the upper ones are titles."""
    layout = None
    for index, (line, cells, _) in enumerate(sheet[:HEADER_ROWS]):
        if layout is None and _language_tags(sheet[index:], languages, path):
            break
        columns = find_columns(_headings(cells), languages, f"{path}, line {line:,}", by_role=not layout)
        # Below a header, the cells that name the languages are tags if the rows after have them too.
        if columns and not (layout and _tags_recur(sheet[index:], columns)):
            layout = Layout(sheet[:index], sheet[index + 1 :], columns, range(max(columns) + 1, len(cells) + 1), cells)
        elif layout:
            break
    return layout


def _is_unnamed_header(first: SheetRow, languages: Languages, path: Path) -> bool:
    """Whether the row is a header such as `text1, text2`. A header for other languages is an error."""
    where = f"{path}, line {first.line:,}"
    headings = _headings(first.cells)
    missing = [language for language in languages if find_language(headings, language, where) is None]
    if len(missing) < 2 or len({heading.lower() for heading in headings if is_language(heading)}) > 1:
        raise InputError(
            f"{where}: the header ({', '.join(filter(None, headings))}) has no column for "
            f"{' or '.join(missing or languages)}; give two of its names in --langs, "
            "or if this row is a sentence pair, add a header above it"
        )
    numbered = [*filter(None, headings)] == [*map(str, range(_filled(first.cells)))]  # by pandas
    return numbered or sum(map(is_generic_heading, headings)) > 1


def _text_columns(sheet: Sequence[SheetRow], width: int, path: Path) -> Columns:
    """Without a header: the first two columns, passing over ids, scores and labels."""
    sample = [row.cells for row in spread_sample(sheet) if len(row.cells) >= width]
    columns = [[text for cells in sample if (text := cells[index].strip())] for index in range(width)]
    filled = [index for index, cells in enumerate(columns) if cells]
    worded = [
        index
        for index in filled
        if _mostly([has_letters(cell) and not IDENTIFIER.fullmatch(cell) for cell in columns[index]])
    ]
    varied = [index for index in worded if len(set(columns[index])) > max(1, len(columns[index]) / 4)]
    for candidates in (filled, worded, varied):
        if len(candidates) == 2:
            return candidates[0], candidates[1]
    if width <= 2:
        return 0, 1
    if len(varied) > 2 and all(_mostly([*map(_is_prose, columns[index])]) for index in varied[:2]):
        return varied[0], varied[1]
    raise InputError(
        f"{path}, line {sheet[0].line:,}: cannot tell which two of the {width} columns hold the sentences; "
        "add a header row that names the languages"
    )


def _is_prose(cell: str) -> bool:
    return " " in cell or not cell.isascii() or cell[-1] in ".!?"


def _mostly(facts: Sequence[bool]) -> bool:
    return sum(facts) > len(facts) / 2
