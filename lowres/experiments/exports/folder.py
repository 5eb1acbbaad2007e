"""Writing into an export's folder, which other processes may write into too, and which may hold a user's files."""

import fcntl
import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lowres.experiments.sweep import Sweep
from lowres.store.renewable import held_text
from lowres.store.workspace import write_bytes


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
        if held_text(path).splitlines() == content.removeprefix("\ufeff").splitlines():
            break
    return path
