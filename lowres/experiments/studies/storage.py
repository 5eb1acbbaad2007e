"""Where Optuna keeps trials: a journal file in the workspace, or the PostgreSQL database in $LOWRES_STORAGE.

The URL is never an argument, because W&B records a run's command line and Slurm jobs are pickled into files.
"""

import copy
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import optuna
from filelock import BaseFileLock
from optuna.exceptions import StorageInternalError
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from optuna.trial import FrozenTrial, TrialState

from lowres.core.errors import InputError, LowresError
from lowres.core.messages import warn
from lowres.experiments.studies.optuna_logging import quiet_optuna
from lowres.store.studies import JOURNAL, Objective, StudyFolder, StudyInfo, TrialRecord
from lowres.store.workspace import Damaged, Workspace

if TYPE_CHECKING:
    from sqlalchemy import URL

STORAGE_VARIABLE = "LOWRES_STORAGE"
RECORDED = ("run", "updates", "message", "collapsed", "tiebreak")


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


def open_storage(workspace: Workspace, folder: StudyFolder) -> BaseStorage:
    url = _database_url()
    if url is not None:
        try:
            # A connection may lie idle for hours while a trial trains.
            options = {"pool_pre_ping": True, "connect_args": {"connect_timeout": 10}}
            return RDBStorage(url.render_as_string(hide_password=False), engine_kwargs=options)
        except ImportError:
            raise InputError("PostgreSQL needs psycopg; in a clone of lowres, run pip install '.[postgres]'") from None
        except RuntimeError as error:
            if "table schema" not in str(error):
                raise
            versions = str(error).partition(". ")[0]
            raise InputError(
                f"the tables in {storage_name()} are those of another Optuna ({versions}). For an older one's, run "
                "`optuna storage upgrade --storage postgresql+psycopg://USER:PASSWORD@HOST/DATABASE`; "
                "for a newer one's, `pip install --upgrade optuna`"
            ) from None
    journal, lock = folder.journal, workspace.lock(f"journal-{folder.path.name}")
    journal.parent.mkdir(parents=True, exist_ok=True)
    try:
        with lock, suppress(FileNotFoundError):  # Optuna reads past a bad last line, and fails after its next write
            for line in journal.read_bytes().split(b"\n")[-2:-1]:
                json.loads(line)
        return JournalStorage(JournalFileBackend(str(journal), _MendingLock(journal, lock)))
    except (ValueError, LookupError, TypeError, AssertionError):
        remedy = "restore it, or delete it and repeat the `lowres study` command, which rebuilds it from trials.json"
        raise Damaged(journal, remedy, "is damaged before its end") from None


def stored_info(workspace: Workspace, folder: StudyFolder) -> StudyInfo | None:
    """From study.json, or where that is lost from its copy in the storage. None for a new study."""
    if (info := StudyInfo.read_if_intact(folder.info)) or not (folder.has_begun or folder.journal.exists()):
        return info
    storage = open_storage(workspace, folder)
    try:
        held = storage.get_study_user_attrs(storage.get_study_id_from_name(folder.path.name))
        return StudyInfo.model_validate_json(held["info"])
    except KeyError:
        return None


def current_trials(study: optuna.Study) -> list[FrozenTrial]:
    """Our trials, with what Optuna cannot hold: amendments to complete ones, and failures that are not final."""
    amendments = study.user_attrs
    trials = []
    for trial in study.get_trials(deepcopy=False):
        setback = trial.user_attrs.get("setback")
        if facts := dict(setback or amendments.get(f"trial {trial.number}", {})):
            trial = copy.copy(trial)
            trial.state, trial.values = TrialState.FAIL if setback else trial.state, facts.pop("values", None)
            trial.user_attrs = trial.user_attrs | facts
        if "run" in trial.user_attrs:
            trials.append(trial)
    return trials


def trial_record(trial: FrozenTrial, objective: Objective) -> TrialRecord:
    reports = trial.intermediate_values if trial.state == TrialState.PRUNED else {}
    return TrialRecord(
        number=trial.number,
        state=trial.state.name,
        params=trial.params,
        # Optuna gives a pruned trial its last report as a value.
        values=trial.values if trial.state == TrialState.COMPLETE else None,
        last_report=objective.oriented(reports[max(reports)]) if reports else None,
        will_retry=bool(trial.user_attrs.get("setback")),
        **{"updates": 0} | {name: fact for name, fact in trial.user_attrs.items() if name in RECORDED},
    )


@contextmanager
def database_errors() -> Iterator[None]:
    """Turn a database's error into one message that holds no password."""
    try:
        with quiet_optuna():  # its own warning would repeat the error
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
