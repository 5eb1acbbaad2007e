"""The observer that mirrors runs in Weights & Biases."""

from lowres.core.observer import Observer
from lowres.core.settings.runtime import Runtime
from lowres.reports.dashboards.wandb.connection import Connection
from lowres.reports.dashboards.wandb.results import log_scores
from lowres.reports.dashboards.wandb.tracker import Tracker
from lowres.store.run_records import Evaluation
from lowres.store.workspace import Workspace


class WandbObserver(Observer):
    def before_workers(self, workspace: Workspace, runtime: Runtime) -> None:
        """Says where runs will go, since the workers' own output may lie in a log."""
        Connection(workspace, runtime).mode()

    def follow_run(self) -> Tracker:
        return Tracker()

    def scored(self, workspace: Workspace, runtime: Runtime, row: int, label: str, scores: Evaluation) -> None:
        log_scores(workspace, runtime, row, label, scores)
