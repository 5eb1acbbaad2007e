"""The one folder that holds all state, and safe ways to write into it."""

import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self

from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict, ValidationError

from lowres.console import note
from lowres.errors import InputError
from lowres.version import FORMAT_VERSION

PARTIAL_SUFFIX = ".partial"


class Workspace:
    """Paths only: a folder is made by the first write into it."""

    def __init__(self, root: str | Path | None = None) -> None:
        self.root = Path(root or os.environ.get("LOWRES_HOME") or "workspace").expanduser().resolve()
        self.corpora = self.root / "corpora"
        self.runs = self.root / "runs"
        self.evaluations = self.root / "evaluations"
        self.studies = self.root / "studies"

    def lock(self, name: str) -> FileLock:
        """A lock between processes. The operating system frees it when its holder dies."""
        folder = self.root / "locks"
        folder.mkdir(parents=True, exist_ok=True)
        return FileLock(folder / f"{name}.lock")

    def is_locked(self, name: str) -> bool:
        try:
            with self.lock(name).acquire(timeout=0):
                return False
        except Timeout:
            return True

    @contextmanager
    def holding(self, name: str, waiting_for: str) -> Iterator[None]:
        """Hold a lock, saying what we wait for when another process has it."""
        lock = self.lock(name)
        try:
            lock.acquire(timeout=1)
        except Timeout:
            note(f"waiting for {waiting_for}")
            lock.acquire(poll_interval=0.5)
        try:
            yield
        finally:
            lock.release()


def check_name(name: str, what: str) -> str:
    """Refuse a user's name that could not be a file name in the workspace."""
    if not re.fullmatch(r"\w[\w.+-]*", name) or len(name.encode()) > 100:
        raise InputError(f"{name!r} cannot name a {what}; use up to 100 letters, digits, dots, dashes and underscores")
    return name


def disk_use(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # a run in progress replaces its files
            total += path.lstat().st_size if path.is_file() else 0
    return total


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path` and rename into place, so that it holds the old content or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except IsADirectoryError as error:  # it would name the partial file
        raise IsADirectoryError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def partial_files(folder: Path) -> list[Path]:
    """What processes that were killed inside `atomic_file` left in `folder`."""
    return list(folder.glob(f".*{PARTIAL_SUFFIX}"))


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_file(path) as file:
        file.write(content)


def write_lines(path: Path, lines: list[str]) -> None:
    write_bytes(path, "".join(f"{line}\n" for line in lines).encode())


def read_lines(path: Path) -> list[str]:
    """The inverse of `write_lines`. Only a line feed ends a line."""
    return path.read_bytes().decode().split("\n")[:-1]


def check_format(path: Path, written_in: int) -> None:
    if written_in > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer lowres (format {written_in}); upgrade lowres")


class Stored(BaseModel):
    """A JSON record that carries the format version it was written in."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True, ser_json_inf_nan="constants")

    format: int = FORMAT_VERSION

    def write(self, path: Path) -> None:
        write_bytes(path, self.model_dump_json(indent=1).encode() + b"\n")

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            values = json.loads(path.read_bytes())
            check_format(path, values["format"])
            return cls.model_validate(values)
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, ValidationError) as error:
            raise InputError(f"{path} is damaged or not a lowres record; restore or delete it") from error
