"""Writing into an export's folder, which other processes may write into too, and which may hold a user's files."""

import fcntl
import itertools
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lowres.experiments.sweep import Sweep
from lowres.store.identity import digest_of
from lowres.store.workspace import write_bytes

SEAL = "Exported by lowres (checksum {}). A later export may renew this file, unless you edit it."
COMMENTS = {".toml": "# {}", ".md": "<!-- {} -->"}


def holds_records_only(folder: Path, sweep: Sweep) -> bool:
    """Whether it is records/NAME beside a sweep's file, which then needs no copy."""
    folder = folder.resolve()
    beside = folder.parent.parent / f"{folder.name}.toml"
    return folder.parent.name == "records" and folder != sweep.path.parent.resolve() and beside.is_file()


@contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    """The folder itself is locked, so no lock file stays behind."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS locks no folders, and each file is still written whole
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def add_file(folder: Path, name: str, text: str | Callable[[Path], str]) -> Path:
    """Where `folder` has another file of that name, in a numbered subfolder: labels and records go by the name.

    A text that names other files is given as a function of its own folder.
    """
    for number in itertools.count(1):
        path = folder / name if number == 1 else folder / str(number) / name
        content = text if isinstance(text, str) else text(path.parent)
        if not os.path.lexists(path):
            write_bytes(path, content.encode())
        if _read(path).splitlines() == content.removeprefix("\ufeff").splitlines():
            break
    return path


def renew_file(path: Path, text: str, includes: Callable[[str, str], bool] | None = None) -> Path:
    """Write `text`, under a numbered name if `path` is the user's or would lose something. Returns where it is.

    `includes(one, other)` tells whether one text says all that the other does. Without it, the new text is right.
    """
    for number in itertools.count(1):
        target = path if number == 1 else path.with_stem(f"{path.stem}-{number}")
        if os.path.lexists(target):
            held = _read(target)
            if includes and includes(held, text):
                break
            if held != _sealed(held.partition("\n")[2], path) or (includes and not includes(text, held)):
                continue
        write_bytes(target, _sealed(text, path).encode())
        break
    return target


def without_seal(text: str) -> str:
    return re.sub(r"\A.*\(checksum [0-9a-f]{8}\).*\n", "", text)


def _read(path: Path) -> str:
    """A checkout on Windows changes line ends, which is no edit."""
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""


def _sealed(text: str, path: Path) -> str:
    return f"{COMMENTS[path.suffix].format(SEAL.format(digest_of(text)[:8]))}\n{text}"
