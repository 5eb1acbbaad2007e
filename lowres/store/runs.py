"""A run's folder in the workspace: its files, its state and the digest of its model."""

import hashlib
from contextlib import suppress
from pathlib import Path

from lowres.store.run_records import RunInfo, RunProgress, RunResult, RunState, is_in_workspace
from lowres.store.workspace import Damaged, Workspace


class RunFolder:
    """The files of one run. It is finished exactly when `result` exists."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.info = path / "run.json"
        self.progress = path / "progress.json"
        self.result = path / "result.json"
        self.subwords = path / "subwords.model"
        self.back_translations = path / "back_translations.txt"
        self.checkpoint = path / "checkpoint.pt"
        self.weights = path / "weights.safetensors"
        self.name_files = path / "names"
        self.origin_files = path / "origins"

    @property
    def has_begun(self) -> bool:
        return self.info.exists() or self.result.exists()

    @property
    def is_in_workspace(self) -> bool:
        return is_in_workspace(self.path)

    @property
    def remedy(self) -> str:
        """For a finished run whose record or model is damaged."""
        return RunResult.remedy(self.result)

    def read_names(self) -> list[str]:
        return sorted(path.name for path in self.name_files.glob("[!.]*"))

    def read_info(self) -> RunInfo:
        return self.read_result() or RunInfo.read(self.info)

    def read_result(self) -> RunResult | None:
        return RunResult.read(self.result) if self.result.exists() else None

    def read_progress(self) -> RunProgress:
        """Empty if the file is missing or damaged. Resuming writes it again from the checkpoint."""
        return RunProgress.read_if_intact(self.progress) or RunProgress()


def model_digest(folder: RunFolder) -> str:
    """SHA-256 of the SHA-256 digests of the weights' and the subwords' files."""
    digest = hashlib.sha256()
    for path in (folder.weights, folder.subwords):
        try:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except FileNotFoundError:
            raise Damaged(path, folder.remedy, "is missing") from None
    return digest.hexdigest()


def check_model(folder: RunFolder, result: RunResult) -> str:
    """The digest of the folder's model. Raises Damaged if `result` has another."""
    digest = model_digest(folder)
    if result.model_digest not in ("", digest):
        raise damaged_model(folder)
    return digest


def damaged_model(folder: RunFolder) -> Damaged:
    return Damaged(folder.path, folder.remedy, "has weights or subwords that are damaged or belong to another run")


def run_folder(workspace: Workspace, run_id: str) -> RunFolder:
    return RunFolder(workspace.runs / run_id)


def run_lock_name(run_id: str) -> str:
    return f"run-{run_id}"


def run_ids(workspace: Workspace) -> list[str]:
    """Oldest first."""
    begun = {}
    for path in (*workspace.runs.glob("*/result.json"), *workspace.runs.glob("*/run.json")):
        with suppress(FileNotFoundError):  # it is being removed
            begun[path.parent.name] = path.stat().st_mtime
    return sorted(begun, key=begun.__getitem__)


def run_state(workspace: Workspace, run_id: str) -> RunState:
    folder = run_folder(workspace, run_id)
    if folder.result.exists():
        return "finished"
    if workspace.is_locked(run_lock_name(run_id)):
        return "running"
    state = folder.read_progress().state
    return "interrupted" if state == "running" else state  # killed before it could say so
