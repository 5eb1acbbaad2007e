"""What reaches W&B after training: a table's scores on the runs that earned them, and summary runs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from lowres.core.settings.runtime import Runtime
from lowres.reports.dashboards.wandb.client import contained, is_disabled, wandb_project
from lowres.reports.dashboards.wandb.connection import Connection, Resume
from lowres.reports.dashboards.wandb.ledger import Ledger, read_ledger
from lowres.reports.dashboards.wandb.media import Rows, log_tables
from lowres.reports.dashboards.wandb.session import session
from lowres.store.identity import ID_LENGTH, digest_of
from lowres.store.run_records import Evaluation
from lowres.store.workspace import Workspace

SCORE_PREFIXES = {"test": "test", "valid": "whole_valid"}  # `valid/` is the curve, which may use a part of the split


def log_scores(workspace: Workspace, runtime: Runtime, row: int, label: str, evaluation: Evaluation) -> None:
    """Of rows that decode one run in different ways, the first counts. An ensemble's score belongs to no one run."""
    run_id, *others = evaluation.spec.runs
    if others or not read_ledger(workspace, run_id):
        return
    with contained("W&B got no scores"), workspace.lock(f"wandb-{run_id}"):
        ledger, key = read_ledger(workspace, run_id), f"{runtime.wandb_group}/{evaluation.split}"
        if not ledger:
            return
        content = " ".join([evaluation.id, *(one.metric.key for one in evaluation.extra)])
        scored_row, scored_evaluation = ledger.scored.get(key, (row, ""))
        if scored_row < row or (scored_row, scored_evaluation) == (row, content) or is_disabled():
            return
        identity = ledger.model_dump(include={"project", "group", "name"})
        with _opened(Connection(workspace, runtime), ledger.wandb_id, "must", job_type="train", **identity) as run:
            if run:
                run.config.update({"row": row, "system": label}, allow_val_change=True)
                prefix = SCORE_PREFIXES[evaluation.split]
                scores = dict(evaluation.scores)
                for one in evaluation.extra:
                    scores |= {one.metric.name: one.value, f"{one.metric.name}_signature": one.signature}
                run.summary.update({f"{prefix}/{name}": value for name, value in scores.items()})
        ledger.scored[key] = (row, content)
        ledger.write(workspace, run_id)


def log_summary(
    workspace: Workspace, runtime: Runtime, group: str, values: Mapping[str, Any], tables: Mapping[str, Rows]
) -> None:
    """A run that sums up its group. Its id is a digest of its content, so a repeated command adds no second one."""
    with contained("W&B got no summary"):
        if is_disabled():
            return
        identity = {"project": wandb_project(runtime), "group": group, "name": f"{group}-summary"}
        run_id = digest_of([identity["project"], group, values, tables])[:ID_LENGTH]
        if read_ledger(workspace, run_id):
            return
        connection = Connection(workspace, runtime)

        def send() -> None:
            with _opened(connection, run_id, "allow", job_type="summary", **identity) as run:
                if not run:
                    return
                ledger = Ledger.model_validate({"wandb_id": run.id, "finished": True, **identity})
                run.summary.update(dict(values))
                log_tables(workspace, run, tables)
            ledger.write(workspace, run_id)

        mode = connection.mode()
        try:
            send()
        except Exception:
            if connection.mode() == mode:
                raise
            send()  # offline by now; online, wandb takes a table only after the server has answered


@contextmanager
def _opened(connection: Connection, run_id: str, resume: Resume, **details: Any) -> Iterator[Any]:
    with session():
        run = connection.open(run_id, resume, **details)
        try:
            yield run
        finally:
            if run:
                connection.close(run)
