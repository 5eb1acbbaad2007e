"""Files for a user to read and edit. A checksum in the first line tells lowres whether it may write one anew."""

import itertools
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from lowres.store.identity import digest_of
from lowres.store.workspace import write_bytes

SEAL = "Written by lowres (checksum {}), which may renew this file unless you edit it."
COMMENTS = {".toml": "# {}", ".md": "<!-- {} -->"}


def renew_file(path: Path, text: str, includes: Callable[[str, str], bool] | None = None) -> Path:
    """Write `text`, under a numbered name if `path` is the user's or would lose something. Returns where it is.

    `includes(one, other)` tells whether one text says all that the other does. Without it, the new text is right.
    """
    for target in numbered_names(path):
        if os.path.lexists(target):
            held = held_text(target)
            if includes and includes(held, text):
                break
            if held != _sealed(held.partition("\n")[2], path) or (includes and not includes(text, held)):
                continue
        write_bytes(target, _sealed(text, path).encode())
        break
    return target


def numbered_names(path: Path) -> Iterator[Path]:
    yield path
    for number in itertools.count(2):
        yield path.with_stem(f"{path.stem}-{number}")


def without_seal(text: str) -> str:
    return re.sub(r"\A.*\(checksum [0-9a-f]{8}\).*\n", "", text)


def held_text(path: Path) -> str:
    """A checkout on Windows changes line ends, which is no edit."""
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""


def _sealed(text: str, path: Path) -> str:
    return f"{COMMENTS[path.suffix].format(SEAL.format(digest_of(text)[:8]))}\n{text}"
