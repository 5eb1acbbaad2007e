"""Reading TSV and CSV files: finding the header, the title above it and the two columns of text."""

from collections.abc import Sequence
from pathlib import Path

from lowres.data.delimited import DELIMITERS, SAMPLE_ROWS, Record, guess_delimiter, read_records, sample_rows, usual
from lowres.data.files import Reading, make_row, read_text
from lowres.data.languages import Columns, Languages, find_columns, find_language, is_generic_heading, is_language
from lowres.errors import InputError

HEADER_ROWS = 10
MAX_HEADING = 60


def read_table(path: Path, languages: Languages, expected_delimiter: str) -> Reading:
    text = read_text(path)
    delimiter = _header_delimiter(text, languages) or guess_delimiter(text, expected_delimiter, path)
    records = [record for record in read_records(text, delimiter, path) if "".join(record.cells).strip()]
    reading = Reading(str(path), [])
    if not records:
        return reading
    header = _find_header(records, languages, path)
    if header:
        start, columns = header[0] + 1, header[1]
        titles, heading = records[: start - 1], records[start - 1].cells
        width, needed = len(heading), max(columns) + 1
    else:
        start = next((index for index, record in enumerate(records) if _filled(record.cells) > 1), len(records))
        if start > min(HEADER_ROWS, len(records) - 1):
            raise InputError(
                f"{path}, line {records[0].line:,}: found one column, not two separated by {DELIMITERS[delimiter]}"
            )
        titles, heading = records[:start], None
        if _is_unnamed_header(records[start], languages, path):
            reading.notes.append(f"{path}, line {records[start].line:,}: skipped a header that names no language")
            start += 1
        width = usual([len(record.cells) for record in records[start:]] or [2])
        columns, needed = _text_columns(records[start:], width, path), width
        if any(_filled(record.cells) > 2 for record in records[start:]):
            reading.notes.append(f"{path} has no header: read columns {columns[0] + 1} and {columns[1] + 1}")
    reading.notes += [f"{path}, line {title.line:,}: skipped a title row" for title in titles]
    for line, cells in records[start:]:
        if cells == heading:
            reading.notes.append(f"{path}, line {line:,}: skipped a repeated header")
            continue
        if len(cells) < needed or _filled(cells[width:]):
            raise InputError(
                f"{path}, line {line:,}: has {len(cells)} where {width} cells are expected; a row is one pair, and a "
                f"sentence that holds {DELIMITERS[delimiter]} or line breaks must be in quotes"
            )
        reading.rows.append(make_row(cells[columns[0]], cells[columns[1]], path, line))
    return reading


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


def _find_header(records: Sequence[Record], languages: Languages, path: Path) -> tuple[int, Columns] | None:
    for index, (line, cells) in enumerate(records[:HEADER_ROWS]):
        if columns := find_columns(_headings(cells), languages, f"{path}, line {line:,}"):
            return index, columns
    return None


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
