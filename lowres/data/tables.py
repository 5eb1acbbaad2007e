"""Reading TSV and CSV files: finding the header, the title above it and the two columns of text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lowres.data.delimited import DELIMITERS, SAMPLE_ROWS, Record, guess_delimiter, read_records, sample_rows, usual
from lowres.data.files import Reading, make_row, read_text
from lowres.data.languages import Columns, Languages, find_columns, find_language, is_generic_heading, is_language
from lowres.errors import InputError

HEADER_ROWS = 10
MAX_HEADING = 60
MAX_LINE_CHARACTERS = 250_000


@dataclass
class Layout:
    titles: Sequence[Record]
    body: Sequence[Record]
    columns: Columns
    widths: range
    """How many cells a row may have, not counting empty ones at its end."""
    header: list[str] | None = None
    notes: list[str] = field(default_factory=list)


def read_table(path: Path, languages: Languages, expected_delimiter: str) -> Reading:
    text = read_text(path)
    for line, length in enumerate(map(len, text.split("\n")), 1):
        if length > MAX_LINE_CHARACTERS:
            raise InputError(f"{path}, line {line:,}: longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
    delimiter = _header_delimiter(text, languages) or guess_delimiter(text, expected_delimiter, path)
    records = [record for record in read_records(text, delimiter, path) if _filled(record.cells)]
    if not records:
        return Reading(str(path), [])
    layout = _with_header(records, languages, path) or _without_header(records, languages, delimiter, path)
    notes = [f"{path}, line {title.line:,}: skipped a title row" for title in layout.titles] + layout.notes
    rows, width = [], layout.widths[-1]
    for line, cells in layout.body:
        if cells == layout.header:
            notes.append(f"{path}, line {line:,}: skipped a repeated header")
        elif len(cells) < layout.widths[0] or _filled(cells[width:]):
            raise InputError(
                f"{path}, line {line:,}: has {len(cells)} where {width} cells are expected; a row is one pair, and a "
                f"sentence that holds {DELIMITERS[delimiter]} or line breaks must be in quotes"
            )
        else:
            rows.append(make_row(cells[layout.columns[0]], cells[layout.columns[1]], path, line))
    return Reading(str(path), rows, notes)


def _without_header(records: Sequence[Record], languages: Languages, delimiter: str, path: Path) -> Layout:
    start = next((index for index, record in enumerate(records) if _filled(record.cells) > 1), len(records))
    if start > min(HEADER_ROWS, len(records) - 1):
        raise InputError(
            f"{path}, line {records[0].line:,}: found one column, not two separated by {DELIMITERS[delimiter]}"
        )
    body, notes = records[start:], []
    if _is_unnamed_header(body[0], languages, path):
        notes.append(f"{path}, line {body[0].line:,}: skipped a header that names no language")
        body = body[1:]
    width = usual([len(record.cells) for record in body if len(record.cells) > 1] or [2])
    columns = _text_columns(body, width, path)
    if len(body) > 1 and _stands_out(body[0], body[1:SAMPLE_ROWS], columns):
        notes.append(
            f"{path}, line {body[0].line:,}: read as a pair; if it is a header, give its names in --langs, "
            "and if it is a title, add a header below it"
        )
    if any(_filled(record.cells) > 2 for record in body):
        notes.append(f"{path} has no header: read columns {columns[0] + 1} and {columns[1] + 1}")
    return Layout(records[:start], body, columns, range(width, width + 1), notes=notes)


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


def _with_header(records: Sequence[Record], languages: Languages, path: Path) -> Layout | None:
    """Of several rows that name the languages, the upper ones are titles."""
    layout = None
    for index, (line, cells) in enumerate(records[:HEADER_ROWS]):
        headings, where = _headings(cells), f"{path}, line {line:,}"
        # "Original, Translation" is a header at the top, but may be a pair further down.
        at_top = all(_filled(above.cells) < 2 for above in records[:index])
        try:
            columns = find_columns(headings, languages, where, by_role=at_top)
        except InputError:
            if not layout:
                raise
            columns = None  # a pair such as "Deutsch, German"
        if columns:
            layout = Layout(
                records[:index], records[index + 1 :], columns, range(max(columns) + 1, len(cells) + 1), cells
            )
        elif layout:
            break
    return layout


def _stands_out(first: Record, others: Sequence[Record], columns: Columns) -> bool:
    """Whether the first row is a few bare words above rows of sentences, as an unknown header or a title would be."""

    def is_label(record: Record) -> bool:
        texts = [record.cells[column].strip() for column in columns if column < len(record.cells)]
        return all(len(text.split()) <= 3 and text[-1:].isalnum() for text in texts)

    return is_label(first) and not _mostly([is_label(record) for record in others])


def _is_unnamed_header(first: Record, languages: Languages, path: Path) -> bool:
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
    return sum(map(is_generic_heading, headings)) > 1


def _text_columns(records: Sequence[Record], width: int, path: Path) -> Columns:
    """Without a header: the first two columns, passing over ids, scores and labels."""
    sample = [record.cells for record in records[:SAMPLE_ROWS] if len(record.cells) >= width]
    columns = [[text for cells in sample if (text := cells[index].strip())] for index in range(width)]
    filled = [index for index, cells in enumerate(columns) if cells]
    worded = [index for index in filled if _mostly([any(map(str.isalpha, cell)) for cell in columns[index]])]
    prose = [
        index
        for index in worded
        if _mostly([" " in cell or not cell.isascii() for cell in columns[index]])
        and len(set(columns[index])) > len(columns[index]) / 2
    ]
    for candidates in (filled, worded, prose):
        if len(candidates) == 2:
            return candidates[0], candidates[1]
    if width <= 2:
        return 0, 1
    if len(prose) > 2 and prose[:2] == worded[:2]:
        return prose[0], prose[1]
    raise InputError(
        f"{path}, line {records[0].line:,}: cannot tell which two of the {width} columns hold the sentences; "
        "add a header row that names the languages"
    )


def _mostly(facts: Sequence[bool]) -> bool:
    return sum(facts) > len(facts) / 2
