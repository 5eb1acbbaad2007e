"""Users' files as text, within the stated limits, and the rows that every reader makes of them."""

import gzip
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lowres.errors import InputError

MAX_FILE_BYTES = 500_000_000
MAX_LINES = 10_000_000
MAX_SENTENCE_CHARACTERS = 100_000


class Row(NamedTuple):
    line: int
    source: str
    target: str


@dataclass
class Reading:
    """The sentence pairs of one split, and what the reader has to say about the rest of the file."""

    origin: str
    rows: list[Row]
    notes: list[str] = field(default_factory=list)


def read_bytes(path: Path, unzip: bool = True) -> bytes:
    try:
        with gzip.open(path) if unzip and path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is cut off, damaged or not a gzip file ({error})") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path} holds more than the limit of {MAX_FILE_BYTES // 10**6:,} MB")
    return content


def decode(content: bytes, origin: object) -> str:
    """The text, with a line feed alone ending each line."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{origin}, line {line:,}: not UTF-8 text; save the file as UTF-8") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{origin}, line {line:,}: holds a NUL byte, as UTF-16 does; save the file as UTF-8 text")
    # Beside line feeds, a lone carriage return is a stray character in a sentence and must not split it.
    # Python's csv module on Windows ends rows with two of them, and `cat` leaves byte-order marks in the middle.
    text = text.replace("\r\r\n", "\n").replace("\r\n" if "\n" in text else "\r", "\n").replace("\n\ufeff", "\n")
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{origin} has more than the limit of {MAX_LINES:,} lines")
    return text


def read_text(path: Path) -> str:
    return decode(read_bytes(path), path)


def split_lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def too_long(origin: object, line: int) -> InputError:
    return InputError(
        f"{origin}, line {line:,}: a sentence is longer than the limit of {MAX_SENTENCE_CHARACTERS:,} characters"
    )


def sentence(text: str, origin: object, line: int) -> str:
    """The text on one line and with single spaces, so that it is the same whatever file form held it."""
    if len(text) > MAX_SENTENCE_CHARACTERS:
        raise too_long(origin, line)
    # Files joined with `paste` have a byte-order mark in a cell.
    return " ".join(text.lstrip().lstrip("\ufeff").split())


def has_letters(text: str) -> bool:
    return any(map(str.isalpha, text))


def make_row(source: str, target: str, origin: object, line: int) -> Row:
    return Row(line, sentence(source, origin, line), sentence(target, origin, line))
