"""Where Optuna keeps trials: a journal file in the workspace, or the PostgreSQL database in $LOWRES_STORAGE.

The URL is never an argument, because W&B records a run's command line and Slurm jobs are pickled into files.
"""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import BaseFileLock
from optuna.exceptions import StorageInternalError
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock

from lowres.console import warn
from lowres.errors import InputError, LowresError

if TYPE_CHECKING:
    from sqlalchemy import URL

STORAGE_VARIABLE = "LOWRES_STORAGE"
JOURNAL = "the workspace's journal"


class _MendingLock(JournalFileOpenLock):
    """A journal lock that dies with its holder, and cuts off the half line that a dying writer left.

    Optuna's own lock outlives a killed writer, and its next append makes a torn journal unreadable.
    """

    def __init__(self, journal: Path, lock: BaseFileLock) -> None:
        self.journal = journal
        self.lock = lock

    def acquire(self) -> bool:
        self.lock.acquire(poll_interval=0.01)
        with self.journal.open("a+b") as file:
            file.seek(max(0, file.tell() - 1))
            if file.read() not in (b"", b"\n"):
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
                warn(f"removed a half-written record from the end of {self.journal}")
        return True

    def release(self) -> None:
        self.lock.release()


def storage_name() -> str:
    """Names the storage without any password, for messages and records."""
    url = _database_url()
    if url is None:
        return JOURNAL
    host = url.host or url.query.get("host", "")
    return f"postgresql://{host}{f':{url.port}' if url.port else ''}/{url.database or ''}"


def open_storage(journal: Path, lock: BaseFileLock) -> BaseStorage:
    url = _database_url()
    if url is not None:
        try:
            # A connection may lie idle for hours while a trial trains.
            options = {"pool_pre_ping": True, "connect_args": {"connect_timeout": 10}}
            return RDBStorage(url.render_as_string(hide_password=False), engine_kwargs=options)
        except ImportError:
            raise InputError("PostgreSQL needs psycopg; in a clone of lowres, run pip install '.[postgres]'") from None
    journal.parent.mkdir(parents=True, exist_ok=True)
    try:
        return JournalStorage(JournalFileBackend(str(journal), _MendingLock(journal, lock)))
    except (json.JSONDecodeError, UnicodeDecodeError):
        raise InputError(
            f"{journal} is damaged before its end; restore it, or delete its folder to start the study again "
            "(finished runs are reused)"
        ) from None


@contextmanager
def database_errors() -> Iterator[None]:
    """Turn a database's error into one message that holds no password."""
    try:
        yield
    except Exception as error:
        errors = sys.modules.get("sqlalchemy.exc")  # slow to import, and loaded whenever a database is in use
        url = _database_url() if errors and isinstance(error, errors.SQLAlchemyError | StorageInternalError) else None
        if url is None:
            raise
        cause = error.__cause__ if isinstance(error, StorageInternalError) else error
        reason = str(getattr(cause, "orig", cause)).strip().partition("\n")[0]
        for secret in filter(None, (url.password, *url.normalized_query.get("password", ()))):
            reason = reason.replace(secret, "***")
        raise LowresError(f"cannot use {storage_name()}: {reason}; repeat the command once it is mended") from None


def _database_url() -> "URL | None":
    text = os.environ.get(STORAGE_VARIABLE, "").strip()
    if not text:
        return None
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None
    # An unescaped @ or / in a password moves a part of it into the host or the database, which messages show.
    if url is None or url.get_backend_name() not in ("postgresql", "postgres") or "@" in f"{url.host}{url.database}":
        raise InputError(
            f"${STORAGE_VARIABLE} must look like postgresql://USER:PASSWORD@HOST/DATABASE, with special characters "
            "percent-encoded; unset it to use the workspace's journal"
        )
    return url.set(drivername="postgresql+psycopg")
