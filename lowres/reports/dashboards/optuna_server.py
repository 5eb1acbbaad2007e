"""optuna-dashboard for a sweep's studies, on loopback and read-only."""

import json
import re
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from copy import deepcopy
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import optuna
import optuna_dashboard
from optuna.trial import FrozenTrial, TrialState

from lowres.core.errors import InputError
from lowres.experiments.studies.answer import importances
from lowres.experiments.studies.optuna_logging import quiet_optuna
from lowres.experiments.studies.reading import StoredStudy
from lowres.experiments.studies.storage import current_trials, open_storage, storage_name, trial_record
from lowres.store.studies import COSTS, objective_name, trial_curve, trial_state
from lowres.store.workspace import Workspace

HOST = "127.0.0.1"
REFRESH_SECONDS = 5.0
DECIMALS = 4  # the dashboard would print all sixteen digits, past the edge of their card
NARROW_STYLE = b"""<style>@media (max-width: 720px) {
  main { min-width: 0; }
  main .MuiGrid-item { flex: 0 0 100%; width: 100%; max-width: 100%; }
}</style>"""


class Dashboard:
    """Serves a copy of the studies and keeps it fresh.

    The dashboard reads one storage, and each size has a journal of its own. Its buttons would also finish, rename or
    delete what workers are running.
    """

    def __init__(self, workspace: Workspace, find_studies: Callable[[], Sequence[StoredStudy]]) -> None:
        self._workspace = workspace
        self._find_studies = find_studies
        self._sources: dict[str, tuple[StoredStudy, optuna.Study]] = {}
        """In the order in which they were found, which gives them their ids."""
        self._lock = threading.Lock()
        self._look_for_studies()
        self._app = self._copy()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environ["REQUEST_METHOD"] not in ("GET", "HEAD"):
            start_response("403 Forbidden", [("Content-Type", "application/json")])
            return [json.dumps({"reason": "lowres dashboard is read-only"}).encode()]
        with self._lock:
            if time.monotonic() - self._copied >= REFRESH_SECONDS:
                with suppress(InputError):  # a study that is just being created is there the next time
                    self._look_for_studies()
                self._app = self._copy()
            asked = re.fullmatch(r"/api/studies/([0-9]{1,9})/param_importances", environ.get("PATH_INFO", ""))
            if asked and int(asked[1]) < len(self._sources):
                shares = _importances([*self._sources.values()][int(asked[1])][0])
                start_response("200 OK", [("Content-Type", "application/json")])
                return [json.dumps({"param_importances": shares}).encode()]
        if environ.get("PATH_INFO", "").startswith("/dashboard") and environ["REQUEST_METHOD"] == "GET":
            return self._page(environ, start_response)
        return self._app(environ, start_response)

    def _page(self, environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
        """With one column on a phone, where the dashboard's own two are twice as wide as the screen."""

        def start(status: str, headers: list[tuple[str, str]], *error: Any) -> Any:
            return start_response(status, [header for header in headers if header[0].lower() != "content-length"])

        return [b"".join(self._app(environ, start)).replace(b"</head>", NARROW_STYLE + b"</head>")]

    def _look_for_studies(self) -> None:
        for study in self._find_studies():
            known = self._sources.get(study.info.name)
            self._sources[study.info.name] = study, known[1] if known else _open(self._workspace, study)

    @quiet_optuna()
    def _copy(self) -> WSGIApplication:
        storage = optuna.storages.InMemoryStorage()
        for study, source in self._sources.values():
            copy = optuna.create_study(study_name=source.study_name, storage=storage, directions=source.directions)
            with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
                copy.set_metric_names([objective_name(objective) for objective in study.info.objectives])
            trials = deepcopy(current_trials(source))
            has_healthy = any(
                trial.state == TrialState.COMPLETE and not trial.user_attrs.get("collapsed") for trial in trials
            )
            copy.add_trials(self._as_shown(study, trial, has_healthy) for trial in trials)
        self._copied = time.monotonic()
        return optuna_dashboard.wsgi(storage)

    def _as_shown(self, study: StoredStudy, trial: FrozenTrial, has_healthy: bool) -> FrozenTrial:
        objective = study.info.objectives[0]
        record = trial_record(trial, objective)
        if trial_state(self._workspace, study.info.name, record) == "interrupted":
            trial.state = TrialState.WAITING
        if trial.state == TrialState.PRUNED and trial.values and objective not in COSTS:
            # Without a value it gets no curve. Optuna gives it its last report, which may be of the pruner's metric.
            curve = trial_curve(self._workspace, record)
            trial.values = [objective.oriented(curve[-1].oriented(objective))] if curve else None
        trial.values = trial.values and [round(value, DECIMALS) for value in trial.values]
        if has_healthy and trial.state == TrialState.COMPLETE:  # an infeasible trial is gray, and never the best
            trial.system_attrs["constraints"] = [float(record.collapsed)]
        return trial


def _importances(study: StoredStudy) -> list[list[dict[str, Any]]]:
    """Those that `lowres study` prints, for each objective. The dashboard's own would leave the pruned trials out."""
    shares = {} if study.changes else importances(study.design, study.trials) or {}
    ranges = study.design.space.distributions
    first = [{"name": key, "importance": shares[key], "distribution": type(ranges[key]).__name__} for key in shares]
    return [first, *([] for _ in study.info.objectives[1:])]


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
    storage = open_storage(workspace, study.folder)
    if name not in optuna.get_all_study_names(storage):
        raise InputError(
            f"{kept_in} no longer holds study {name}; repeat the `lowres study` command, which puts it back"
        )
    return optuna.load_study(study_name=name, storage=storage)
