"""Which result record stands for an evaluation: the workspace's own, or an imported one. It must fit the weights."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from lowres.core.messages import warn
from lowres.core.settings.metric_info import MetricInfo
from lowres.experiments.tables.result_records import ResultRecord, is_same_model, read_record, read_records, record_path
from lowres.store.run_records import RunResult
from lowres.store.runs import run_folder
from lowres.store.workspace import Damaged, Workspace


class Found(NamedTuple):
    record: ResultRecord
    imported: bool


def own_record(workspace: Workspace, evaluation_id: str) -> ResultRecord | None:
    """None also for a damaged one, and for one whose run has been trained anew since: both are made again."""
    path = record_path(workspace.records, evaluation_id)
    try:
        record = read_record(path, "`lowres table` makes it again")
    except FileNotFoundError:
        return None
    except Damaged as damage:
        warn(str(damage))
        return None
    return record if _fits_runs(workspace, record) else None


class TableResults:
    """Reads each file once, until `refresh`."""

    def __init__(self, workspace: Workspace, folders: Iterable[Path], further: Sequence[MetricInfo] = ()) -> None:
        """`further` are the metrics whose scores are stored apart."""
        self.workspace, self.folders, self.further = workspace, list(folders), further
        self.imported = read_records(self.folders)
        self._found: dict[str, list[Found]] = {}

    def of(self, evaluation_id: str) -> list[Found]:
        """The workspace's own comes first."""
        if evaluation_id not in self._found:
            own, imported = own_record(self.workspace, evaluation_id), self.imported.get(evaluation_id)
            found = [Found(own, imported=False)] if own else []
            if imported and _fits_runs(self.workspace, imported):
                found.append(Found(imported, imported=True))
            folders = [self.workspace.records, *self.folders]
            self._found[evaluation_id] = [
                each._replace(record=each.record.with_further(self.further, folders)) for each in found
            ]
        return self._found[evaluation_id]

    def refresh(self) -> None:
        self._found.clear()


def _fits_runs(workspace: Workspace, record: ResultRecord) -> bool:
    """A run id names a computation, but hardware and precision change its weights. Those trained here count."""
    here = ((run, RunResult.read_if_intact(run_folder(workspace, run.id).result)) for run in record.runs)
    return all(is_same_model(recorded, trained) for recorded, trained in here if trained)
