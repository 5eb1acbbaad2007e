"""What W&B has been told of a run, so that a later command goes on from there."""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from lowres.store.workspace import Workspace


class Ledger(BaseModel):
    wandb_id: str
    project: str
    group: str | None
    name: str
    finished: bool = False
    logged: dict[str, int] = {}
    """The last update of the `train` curves and of the `valid` curves."""
    scored: dict[str, tuple[int, str]] = {}
    """By table and split: the row whose scores are on the run, and their evaluation."""

    def write(self, workspace: Workspace, run_id: str) -> None:
        """It follows every logged row, so it does not wait for the disk."""
        path = _path(workspace, run_id)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".new").write_text(self.model_dump_json(), encoding="utf-8")
        path.with_suffix(".new").replace(path)


def read_ledger(workspace: Workspace, run_id: str) -> Ledger | None:
    """Losing one costs at most a second W&B run."""
    with suppress(FileNotFoundError, ValidationError):
        return Ledger.model_validate_json(_path(workspace, run_id).read_bytes())
    return None


def _path(workspace: Workspace, run_id: str) -> Path:
    return workspace.ledgers / f"{run_id}.json"
