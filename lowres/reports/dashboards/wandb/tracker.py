"""A run's mirror in Weights & Biases. The workspace is the record, so no failure here may reach the run."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, get_args

from lowres.core.observer import RunObserver, Samples
from lowres.core.settings.runtime import Runtime
from lowres.reports.dashboards.wandb.client import contained, report, sends_text, wandb_project
from lowres.reports.dashboards.wandb.connection import Connection, spare_id
from lowres.reports.dashboards.wandb.ledger import Ledger, read_ledger
from lowres.reports.dashboards.wandb.media import log_samples
from lowres.reports.dashboards.wandb.names import run_name
from lowres.reports.dashboards.wandb.session import session
from lowres.store.run_records import RunInfo, RunState
from lowres.store.runs import run_folder
from lowres.store.workspace import Workspace


class Tracker(RunObserver):
    """Does nothing until `start`, and logs nothing after W&B's first failure."""

    def __init__(self) -> None:
        self._run: Any = None
        self._broken = False
        self._stop = threading.Event()
        self._session = ExitStack()

    @property
    def stop_requested(self) -> bool:
        """Whether someone pressed the run's Stop button."""
        return self._stop.is_set()

    def start(self, workspace: Workspace, info: RunInfo, runtime: Runtime, samples: Callable[[], Samples]) -> None:
        """`samples` is called at most once, when the run has finished or is pruned, and only if the user asked."""
        self._workspace, self._id, self._samples = workspace, info.id, samples
        self._languages, self._connection = info.corpus.languages, Connection(workspace, runtime)
        if self._connection.mode() == "disabled":
            return
        with self._recording():
            self._session.enter_context(session())
            progress = run_folder(workspace, info.id).read_progress()
            self._open(info, runtime, has_begun=progress.update > 0)
            for point in progress.curve:  # W&B may have missed the run's start
                self.log(point.update, point.logged())

    def log(self, update: int, values: Mapping[str, float]) -> None:
        """A run that resumes from an older checkpoint repeats updates, which W&B already has."""
        if not self._run or self._broken:
            return
        with self._recording():
            curves = next(iter(values)).partition("/")[0]
            if update > self._ledger.logged.get(curves, 0):
                self._run.log({"update": update, **values})
                self._ledger.logged[curves] = update
                self._ledger.write(self._workspace, self._id)

    def finish(self, state: RunState, summary: Mapping[str, Any]) -> None:
        run, self._run = self._run, None
        with contained("W&B did not shut down"), self._session:
            if run:
                self._close(run, state, summary)

    def _close(self, run: Any, state: RunState, summary: Mapping[str, Any]) -> None:
        try:
            if state in ("finished", "pruned") and sends_text() and not self._broken:
                with contained("W&B got no sample translations"):
                    log_samples(self._workspace, run, self._samples(), self._languages)
        finally:
            with contained("W&B could not close its run"):
                _mark(run, state, summary)
                self._connection.close(run, exit_code=int(state in ("failed", "interrupted")))
                self._ledger.finished = state == "finished"
                self._ledger.write(self._workspace, self._id)

    def _open(self, info: RunInfo, runtime: Runtime, has_begun: bool) -> None:
        ledger, project = read_ledger(self._workspace, info.id), wandb_project(runtime)
        is_known = bool(ledger or self._connection.folders(info.id))
        resume = not ledger.finished and ledger.project == project if ledger else is_known and has_begun
        if not (ledger and resume):
            wandb_id = spare_id(info.id) if is_known and not resume else info.id
            ledger = Ledger(wandb_id=wandb_id, project=project, group=runtime.wandb_group, name=run_name(info, runtime))
        self._ledger = ledger
        data = {"corpus": info.corpus.name, "size": info.size, "sample": info.sample, "seed": info.spec.seed}
        run = self._run = self._connection.open(
            ledger.wandb_id,
            "allow" if resume else "never",
            on_stop=self._stop.set,
            job_type="train",
            config=info.spec.recipe.flat() | runtime.idle_settings | data | {"run": info.id},
            **ledger.model_dump(include={"project", "group", "name"}),
        )
        ledger.wandb_id = run.id
        if not run.offline:  # the last rows of a killed process never reached the server
            received = run.summary.get("update", 0)
            ledger.logged = {curves: min(update, received) for curves, update in ledger.logged.items()}
        ledger.write(self._workspace, info.id)
        run.define_metric("*", step_metric="update")  # W&B's own step cannot go back on resume
        _mark(run, "running", {})

    @contextmanager
    def _recording(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._broken = True
            report("W&B stopped recording", error)


def _mark(run: Any, state: RunState, summary: Mapping[str, Any]) -> None:
    """W&B's own states do not know pruning. Every state is a tag, because an empty list would clear no earlier one."""
    run.summary.update({"state": state, **summary})
    run.tags = (*(tag for tag in run.tags if tag not in get_args(RunState)), state)
