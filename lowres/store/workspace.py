"""The one folder that holds all state, and safe ways to write into it."""

import fcntl
import json
import os
import re
import stat
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self

from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict, ValidationError

from lowres.core.errors import InputError
from lowres.core.messages import note
from lowres.core.version import FORMAT_VERSION

PARTIAL_SUFFIX = ".partial"
UNCLAIMED_SECONDS = 60  # a writer may take this long between creating its partial file and locking it
OWN_FOLDERS = (
    "budgets",
    "cache",
    "corpora",
    "downloads",
    "evaluations",
    "locks",
    "records",
    "runs",
    "slurm",
    "studies",
    "wandb",
)


class Damaged(InputError):
    """A stored file is missing or is not what was written. No setting is at fault."""

    def __init__(self, path: Path, remedy: str, problem: str = "is damaged or not a lowres record") -> None:
        super().__init__(path, remedy, problem)
        self.path, self.remedy, self.problem = path, remedy, problem

    def __str__(self) -> str:
        return f"{self.path} {self.problem}; {self.remedy}"


class Workspace:
    """Paths only: a folder is made by the first write into it."""

    def __init__(self, root: str | Path | None = None) -> None:
        self.root = Path(root or os.environ.get("LOWRES_HOME") or "workspace").expanduser().resolve()
        self.budgets = self.root / "budgets"
        self.cache = self.root / "cache"
        self.corpora = self.root / "corpora"
        self.runs = self.root / "runs"
        self.evaluations = self.root / "evaluations"
        self.studies = self.root / "studies"
        self.records = self.root / "records"
        self.ledgers = self.root / "wandb" / "ledgers"

    def create(self) -> None:
        """Call it before storing text, which git must not pick up."""
        self.root.mkdir(parents=True, exist_ok=True)
        ignore = self.root / ".gitignore"
        if not ignore.exists():  # by name, since the folder may also hold the user's own files
            write_lines(ignore, [f"/{name}" for name in (ignore.name, *OWN_FOLDERS)])

    def lock(self, name: str) -> FileLock:
        """A lock between processes. The operating system frees it when its holder dies."""
        folder = self.root / "locks"
        with suppress(PermissionError):  # another user's workspace may still let us lock
            self.create()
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
def atomic_file(path: Path, originals: Iterable[Path] = ()) -> Iterator[BinaryIO]:
    """Write beside `path` and rename into place, so that it holds the old content or the new, never a part.

    Whoever may not read all of `originals` may not read the file either.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    mode = _mode_of_copy(path, originals)
    try:
        with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            with suppress(OSError):  # an output file may lie on a file system without locks
                fcntl.flock(file, fcntl.LOCK_EX)
            yield file
            file.flush()
            os.fsync(file.fileno())
            partial.replace(path)
    except OSError as error:  # it would name the partial file, or none
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def _mode_of_copy(copy: Path, originals: Iterable[Path]) -> int:
    """A closed folder above an original protects it as well as its own mode does."""
    folder, mode = copy.parent.resolve(), 0o666
    group = folder.stat().st_gid if folder.stat().st_mode & stat.S_ISGID else os.getegid()
    for original in (path.resolve() for path in originals):
        above = [(parent, stat.S_IXOTH) for parent in original.parents if not folder.is_relative_to(parent)]
        for gate, bit in [(original, stat.S_IROTH), *above]:
            with suppress(FileNotFoundError):  # a pipe has no path
                status = gate.stat()
                if not status.st_mode & bit:
                    mode &= ~stat.S_IRWXO
                if not status.st_mode & (bit << 3 if status.st_gid == group else bit):
                    mode &= ~stat.S_IRWXG
    return mode


def partial_files(folder: Path) -> list[Path]:
    """What processes that were killed inside `atomic_file` left in and below `folder`."""
    return [path for path in folder.rglob(f".*{PARTIAL_SUFFIX}") if _is_abandoned(path)]


def _is_abandoned(partial: Path) -> bool:
    try:
        with partial.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            status = partial.stat()
    except OSError:  # locked by its writer, renamed meanwhile, or another user's
        return False
    return status.st_size > 0 or time.time() - status.st_mtime > UNCLAIMED_SECONDS


def write_bytes(path: Path, content: bytes, originals: Iterable[Path] = ()) -> None:
    with atomic_file(path, originals) as file:
        file.write(content)


def write_lines(path: Path, lines: list[str], originals: Iterable[Path] = ()) -> None:
    write_bytes(path, "".join(f"{line}\n" for line in lines).encode(), originals)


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
    def read(cls, path: Path, remedy: str | None = None) -> Self:
        """Raises Damaged with `remedy`, or a plain InputError for a healthy record of a newer lowres."""
        try:
            values = json.loads(path.read_bytes())
            check_format(path, values["format"])
            return cls.model_validate(values)
        except (
            json.JSONDecodeError,
            UnicodeDecodeError,
            RecursionError,
            KeyError,
            TypeError,
            ValidationError,
        ) as error:
            if isinstance(error, ValidationError) and (unknown := _unknown_setting(error)):
                raise InputError(f"{path} has {unknown}, which this lowres does not know; upgrade lowres") from error
            raise Damaged(path, remedy or cls.remedy(path)) from error

    @classmethod
    def read_if_intact(cls, path: Path) -> Self | None:
        """For a record that can be made again: a damaged one counts as missing."""
        try:
            return cls.read(path)
        except (FileNotFoundError, Damaged):
            return None

    @classmethod
    def remedy(cls, path: Path) -> str:
        """The way out when a record of this kind is damaged."""
        return "restore it from a copy"


def _unknown_setting(error: ValidationError) -> str | None:
    """The first setting or choice that this version lacks, if nothing else is wrong."""
    found = []
    for one in error.errors():
        is_choice = one["type"] in ("literal_error", "union_tag_invalid") and {"recipe", "decoding"} & set(one["loc"])
        if one["type"] != "extra_forbidden" and not is_choice:
            return None
        found.append(f"{'a value of ' if is_choice else ''}the setting {one['loc'][-1]}")
    return found[0]
