"""Users' files as text, within the stated limits, and the rows that every reader makes of them."""

import gzip
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

from lowres.core.errors import InputError

MAX_FILE_BYTES = 500_000_000
MAX_GZIP_RATIO = 100
SMALL_FILE_BYTES = 10_000_000
MAX_LINES = 10_000_000
MAX_STREAM_LINE_BYTES = 1_000_000
MAX_SENTENCE_CHARACTERS = 100_000
MAX_BAD_ROWS = 10_000
TOO_LONG = f"a sentence is longer than the limit of {MAX_SENTENCE_CHARACTERS:,} characters"


class NumberedPair(NamedTuple):
    line: int
    source: str
    target: str


@dataclass
class Reading:
    """The sentence pairs of one split, and what the reader has to say about the rest of the file."""

    origin: str
    rows: list[NumberedPair]
    notes: list[str] = field(default_factory=list)
    faults: list[tuple[int, str]] = field(default_factory=list)
    """The line of each bad row, and a message that names the place and the cause."""

    @property
    def skipped(self) -> list[int]:
        return sorted({line for line, _ in self.faults})

    def add(self, line: int, source: str, target: str) -> None:
        if len(self.rows) == MAX_LINES:
            raise InputError(f"{self.origin} has more than the limit of {MAX_LINES:,} pairs")
        if max(len(source), len(target)) > MAX_SENTENCE_CHARACTERS:
            self.skip(line, TOO_LONG)
        else:
            self.rows.append(
                NumberedPair(line, sentence(source, self.origin, line), sentence(target, self.origin, line))
            )

    def skip(self, line: int, cause: str, place: str = "") -> None:
        if len(self.faults) == MAX_BAD_ROWS:
            raise InputError(f"{self.faults[0][1]} (the first of more than {MAX_BAD_ROWS:,} bad rows)")
        self.faults.append((line, f"{self.origin}, {place or f'line {line:,}'}: {cause}"))


def unzipped_limit(zipped_bytes: int) -> int:
    """Text shrinks to about a fifth, and only a short pattern to a hundredth."""
    return min(MAX_FILE_BYTES, max(SMALL_FILE_BYTES, MAX_GZIP_RATIO * zipped_bytes))


def read_bytes(path: Path, unzip: bool = True) -> bytes:
    zipped = unzip and path.suffix.lower() == ".gz"
    limit = unzipped_limit(path.stat().st_size) if zipped else MAX_FILE_BYTES
    try:
        with gzip.open(path) if zipped else path.open("rb") as file:
            content = file.read(limit + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is cut off, damaged or not a gzip file ({error})") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path} holds more than the limit of {MAX_FILE_BYTES // 10**6:,} MB")
    if len(content) > limit:
        raise InputError(f"{path} unpacks to more than the limit of {MAX_GZIP_RATIO} times its size; unpack it first")
    return content


def decode(content: bytes, origin: object, first_line: int = 1) -> str:
    """The text, with a line feed alone ending each line."""
    # Beside line feeds, a lone carriage return is a stray character in a sentence and must not split it.
    # Python's csv module on Windows ends rows with two of them, and `cat` leaves byte-order marks in the middle.
    line_end = b"\r\n" if first_line > 1 or b"\n" in content else b"\r"
    content = content.replace(b"\r\r\n", b"\n").replace(line_end, b"\n").replace(b"\n\xef\xbb\xbf", b"\n")
    if content.count(b"\n") > MAX_LINES:
        raise InputError(f"{origin} has more than the limit of {MAX_LINES:,} lines")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = first_line + error.object.count(b"\n", 0, error.start)
        raise InputError(f"{origin}, line {line:,}: not UTF-8 text; save the file as UTF-8") from None
    if "\0" in text:
        line = first_line + text.count("\n", 0, text.index("\0"))
        raise InputError(f"{origin}, line {line:,}: holds a NUL byte, as UTF-16 does; save the file as UTF-8 text")
    return text


def stream_lines(binary_stream: IO[bytes], origin: object) -> Iterator[str]:
    """The lines that a file of these bytes has, each as soon as it arrives."""
    line = 1
    while content := binary_stream.readline(MAX_STREAM_LINE_BYTES + 1):
        if len(content.removesuffix(b"\n")) > MAX_STREAM_LINE_BYTES:
            raise InputError(
                f"{origin}, line {line:,}: longer than the limit of {MAX_STREAM_LINE_BYTES:,} bytes; "
                "break it up with line feeds"
            )
        yield from split_lines(decode(content, origin, line))
        line += 1


def read_text(path: Path) -> str:
    return decode(read_bytes(path), path)


def split_lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def sentence(text: str, origin: object, line: int) -> str:
    """The text on one line and with single spaces, so that it is the same whatever file form held it."""
    if len(text) > MAX_SENTENCE_CHARACTERS:
        raise InputError(f"{origin}, line {line:,}: {TOO_LONG}")
    # Files joined with `paste` have a byte-order mark in a cell.
    return " ".join(text.lstrip().lstrip("\ufeff").split())


def has_letters(text: str) -> bool:
    return any(map(str.isalpha, text))
