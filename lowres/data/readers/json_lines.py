"""Reading JSON Lines, flat or in Hugging Face's style, and a JSON array of the same records."""

import json
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from lowres.core.errors import InputError
from lowres.data.readers.files import Reading, read_text
from lowres.data.readers.languages import Languages, find_columns

MAX_RECORD_CHARACTERS = 2_000_000
BETWEEN_RECORDS = re.compile(r"\s*")
ARRAY_START = re.compile(r"\[\s*(?=[{\]])")
ARRAY_END = re.compile(r"\]")
AFTER_ITEM = re.compile(r"\s*(?:,\s*|(?=\]))")
REST_OF_LINE = re.compile(".*")
NOT_TEXT = re.compile("[\0\ud800-\udfff]")
# A number stays as it was written: a spreadsheet export turns the sentence "1.50" into one.
# NaN is what pandas makes of an empty cell.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)


def read_json_lines(path: Path, languages: Languages) -> Reading:
    reading = Reading(str(path), [])
    for line, place, record in _records(_Cursor(read_text(path)), reading):
        try:
            source, target = map(_text, _sides(record, languages))
        except InputError as error:
            reading.skip(line, str(error), place)
        else:
            reading.add(line, source, target)
    return reading


class _Cursor:
    """Decodes one value at a time from a window of the text, so that none can fill the memory."""

    def __init__(self, text: str) -> None:
        self.text, self.position, self.line = text, 0, 1
        self._window, self._window_start = "", -MAX_RECORD_CHARACTERS

    def skip(self, pattern: re.Pattern[str]) -> bool:
        if match := pattern.match(self.text, self.position):
            self._move(match.end())
        return bool(match)

    def value(self) -> Any:
        if self.position - self._window_start >= MAX_RECORD_CHARACTERS:
            self._window = self.text[self.position : self.position + 2 * MAX_RECORD_CHARACTERS]
            self._window_start = self.position
        start = self.position - self._window_start
        try:
            value, end = DECODER.raw_decode(self._window, start)
        except RecursionError:
            raise InputError("the JSON is nested too deeply") from None
        except json.JSONDecodeError as error:
            end = len(self._window) if error.msg.startswith("Unterminated") else error.pos
            if end - start < MAX_RECORD_CHARACTERS:
                line = self.line + self._window.count("\n", start, error.pos)
                column = error.pos + self._window_start - self.text.rfind("\n", 0, error.pos + self._window_start)
                raise InputError(f"not valid JSON ({error.msg}: line {line:,}, column {column:,})") from None
        if end - start >= MAX_RECORD_CHARACTERS:
            raise InputError(f"a record does not end within the limit of {MAX_RECORD_CHARACTERS:,} characters")
        self._move(self._window_start + end)
        return value

    def _move(self, position: int) -> None:
        self.line += self.text.count("\n", self.position, position)
        self.position = position


def _records(cursor: _Cursor, reading: Reading) -> Iterator[tuple[int, str, Any]]:
    """Each record, with the line that it starts on and its place in an array. It may be spread over several lines."""
    while cursor.skip(BETWEEN_RECORDS) and cursor.position < len(cursor.text):
        line = cursor.line
        if cursor.skip(ARRAY_START):
            yield from _items(cursor, reading.origin)
            continue
        try:
            yield line, "", cursor.value()
        except InputError as error:
            reading.skip(line, str(error))
            cursor.skip(REST_OF_LINE)


def _items(cursor: _Cursor, origin: str) -> Iterator[tuple[int, str, Any]]:
    """Broken syntax in an array cannot be skipped, because nothing tells where the next record starts."""
    for number in count(1):
        if cursor.skip(ARRAY_END):
            return
        line, place = cursor.line, f"line {cursor.line:,}, record {number:,} of the array"
        try:
            yield line, place, cursor.value()
        except InputError as error:
            raise InputError(f"{origin}, {place}: {error}") from None
        if not cursor.skip(AFTER_ITEM):
            raise InputError(f"{origin}, {place}: not valid JSON (neither a comma nor the array's end follows)")


def _sides(record: Any, languages: Languages) -> list[Any]:
    if not isinstance(record, dict):
        example = json.dumps(dict.fromkeys(languages, "..."))
        raise InputError(f"expected an object such as {example}")
    fields = record["translation"] if isinstance(record.get("translation"), dict) else record
    keys = list(fields)
    columns = find_columns(keys, languages, "among the keys")
    if not columns:
        found = ", ".join(key[:40] for key in keys[:10]) or "none"
        raise InputError(f"expected the keys {languages[0]} and {languages[1]} but found {found}")
    return [fields[keys[column]] for column in columns]


def _text(value: Any) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        raise InputError(f"a sentence must be a string, not {json.dumps(value)[:40]}")
    if NOT_TEXT.search(value):
        raise InputError("a \\u escape stands for NUL or for half of a character")
    return value
