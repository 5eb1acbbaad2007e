"""Reading JSON Lines, flat or in Hugging Face's style, and a JSON array of the same records."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lowres.data.files import Reading, make_row, read_text
from lowres.data.languages import Languages, find_columns
from lowres.errors import InputError

BETWEEN_RECORDS = re.compile(r"\s*")
NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def read_json_lines(path: Path, languages: Languages) -> Reading:
    rows = []
    for line, value in _values(read_text(path), path):
        is_array = isinstance(value, list) and all(isinstance(item, dict) for item in value)
        for number, record in enumerate(value if is_array else [value], 1):
            where = f"{path}, record {number:,} of the array on line {line:,}" if is_array else f"{path}, line {line:,}"
            source, target = (_text(side, where) for side in _sides(record, languages, where))
            rows.append(make_row(source, target, path, line))
    return Reading(str(path), rows)


def _values(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """Each JSON value with the line it starts on. A value may be spread over several lines."""
    # A number stays as it was written: a spreadsheet export turns the sentence "1.50" into one.
    # NaN is what pandas makes of an empty cell.
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)
    line, start, end = 1, 0, 0
    while (gap := BETWEEN_RECORDS.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            place = f"line {error.lineno:,}, column {error.colno:,}"
            raise InputError(f"{path}, line {line:,}: not valid JSON ({error.msg}: {place})") from None
        except RecursionError:
            raise InputError(f"{path}, line {line:,}: the JSON is nested too deeply") from None
        yield line, value


def _sides(record: Any, languages: Languages, where: str) -> list[Any]:
    if not isinstance(record, dict):
        example = json.dumps(dict.fromkeys(languages, "..."))
        raise InputError(f"{where}: expected an object such as {example}")
    fields = record["translation"] if isinstance(record.get("translation"), dict) else record
    keys = list(fields)
    columns = find_columns(keys, languages, where)
    if not columns:
        found = ", ".join(key[:40] for key in keys[:10]) or "none"
        raise InputError(f"{where}: expected the keys {languages[0]} and {languages[1]} but found {found}")
    return [fields[keys[column]] for column in columns]


def _text(value: Any, where: str) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        raise InputError(f"{where}: a sentence must be a string, not {json.dumps(value)[:40]}")
    if NOT_TEXT.search(value):
        raise InputError(f"{where}: a \\u escape stands for NUL or for half of a character")
    return value
