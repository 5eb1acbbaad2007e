"""optuna-dashboard for a sweep's studies, on loopback and read-only."""

import json
import threading
import time
import warnings
from collections.abc import Iterable, Sequence
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import optuna
import optuna_dashboard

from lowres.errors import InputError
from lowres.experiments.study_reading import StoredStudy
from lowres.experiments.study_status import objective_name
from lowres.experiments.study_storage import open_storage, storage_name
from lowres.workspace import Workspace

HOST = "127.0.0.1"
REFRESH_SECONDS = 5.0


class Dashboard:
    """Serves a copy of the studies and keeps it fresh.

    The dashboard reads one storage, and each size has a journal of its own. Its buttons would also finish, rename or
    delete what workers are running.
    """

    def __init__(self, workspace: Workspace, studies: Sequence[StoredStudy]) -> None:
        self._sources = [(study, _open(workspace, study)) for study in studies]
        self._lock = threading.Lock()
        self._app = self._copy()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environ["REQUEST_METHOD"] not in ("GET", "HEAD"):
            start_response("403 Forbidden", [("Content-Type", "application/json")])
            return [json.dumps({"reason": "lowres dashboard is read-only"}).encode()]
        with self._lock:
            if time.monotonic() - self._copied >= REFRESH_SECONDS:
                self._app = self._copy()
        return self._app(environ, start_response)

    def _copy(self) -> WSGIApplication:
        storage = optuna.storages.InMemoryStorage()
        for study, source in self._sources:
            copy = optuna.create_study(study_name=source.study_name, storage=storage, directions=source.directions)
            with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
                copy.set_metric_names([objective_name(objective) for objective in study.info.objectives])
            for trial in source.get_trials():
                if trial.state == optuna.trial.TrialState.PRUNED:
                    trial.values = None  # Optuna gives it its last report, which would be drawn as a score
                copy.add_trial(trial)
        self._copied = time.monotonic()
        return optuna_dashboard.wsgi(storage)


def open_server(dashboard: Dashboard, port: int) -> WSGIServer:
    try:
        return make_server(HOST, port, dashboard, _Server, _QuietHandler)
    except OSError as error:
        raise InputError(f"cannot listen on port {port} ({error.strerror}); --port 0 takes a free one") from None


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True  # a browser's idle connection must not hold up Ctrl-C


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, format: str, *arguments: Any) -> None:
        pass


def _open(workspace: Workspace, study: StoredStudy) -> optuna.Study:
    name, kept_in = study.info.name, study.info.facts["the storage"]
    if kept_in != storage_name():
        raise InputError(f"study {name} is in {kept_in}, not in {storage_name()}; set $LOWRES_STORAGE as it was then")
    storage = open_storage(study.folder.journal, workspace.lock(f"journal-{name}"))
    if name not in optuna.get_all_study_names(storage):
        raise InputError(f"{kept_in} no longer holds study {name}; `lowres report` needs only the workspace's copy")
    return optuna.load_study(study_name=name, storage=storage)
