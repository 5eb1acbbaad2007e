"""What a workspace stores about runs and evaluations. Reading it needs no torch."""

import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from lowres.data.corpus import CorpusInfo
from lowres.errors import InputError
from lowres.identity import EvaluationSpec, RunSpec
from lowres.scoring import Scores
from lowres.workspace import Stored, Workspace

RunState = Literal["running", "interrupted", "pruned", "failed", "finished"]


class Validation(BaseModel):
    """One point of a learning curve. Both losses are unsmoothed negative log-likelihoods per token."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    update: int
    seconds: float
    """Time spent on the run so far, validation included."""
    train_loss: float
    """Mean since the previous validation, with the regularizers on."""
    loss: float
    bleu: float
    chrf: float
    length_ratio: float
    distinct_share: float
    """Distinct translations per distinct source; near zero when the model ignores its input."""

    def merit(self, metric: str) -> float:
        """The value of `bleu`, `chrf` or `loss`, signed so that higher is better."""
        return -self.loss if metric == "loss" else float(getattr(self, metric))


class Provenance(BaseModel):
    """Where and with what one stretch of a run was trained. Recorded, never hashed."""

    model_config = ConfigDict(frozen=True)

    started: str
    from_update: int
    versions: dict[str, str]
    revision: str | None
    hardware: str
    threads: int
    processes: int
    precision: str


class HelperInfo(BaseModel):
    """A helper corpus as a run used it."""

    model_config = ConfigDict(frozen=True)

    corpus: str
    languages: tuple[str, str]
    pairs: int
    left_out: int
    """For sharing text with the main pair's validation or test set."""


class RunInfo(Stored):
    """What a run is; written before it starts."""

    id: str
    spec: RunSpec
    corpus: CorpusInfo
    size: int
    sample: int
    helpers: list[HelperInfo] = []

    @property
    def further_targets(self) -> set[str]:
        """The languages that its helpers taught it to write, beside the main pair's."""
        return {helper.languages[1] for helper in self.helpers} - {self.corpus.languages[1]}


class RunProgress(Stored):
    """How far an unfinished run has come, as of its last checkpoint."""

    state: RunState = "running"
    message: str = ""
    update: int = 0
    curve: list[Validation] = []


class RunResult(RunInfo):
    """A finished run. It holds no corpus text and no path."""

    updates: int
    best: Validation
    curve: list[Validation]
    weights_sha256: str
    """Of the parameter values after the last update. The stored weights are those of `best`."""
    parameters: int
    vocabulary_size: int
    tokens_per_second: float
    seconds: float
    validation_seconds: float
    provenance: list[Provenance]
    left_out: int | None = None
    """Of the `size` training pairs, those too long to train on. None where it was not recorded."""


class Evaluation(Stored):
    id: str
    spec: EvaluationSpec
    corpus: CorpusInfo
    split: str
    scores: Scores
    seconds: float
    precision: str = "fp32"


class RunFolder:
    """The files of one run. It is finished exactly when `result` exists."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.info = path / "run.json"
        self.progress = path / "progress.json"
        self.result = path / "result.json"
        self.subwords = path / "subwords.model"
        self.checkpoint = path / "checkpoint.pt"
        self.weights = path / "weights.safetensors"

    def read_result(self) -> RunResult | None:
        return RunResult.read(self.result) if self.result.exists() else None

    def read_progress(self) -> RunProgress:
        return RunProgress.read(self.progress) if self.progress.exists() else RunProgress()


def run_folder(workspace: Workspace, run_id: str) -> RunFolder:
    return RunFolder(workspace.runs / run_id)


def run_lock_name(run_id: str) -> str:
    return f"run-{run_id}"


def run_ids(workspace: Workspace) -> list[str]:
    """Oldest first."""
    return [path.parent.name for path in sorted(workspace.runs.glob("*/run.json"), key=lambda p: p.stat().st_mtime)]


def run_state(workspace: Workspace, run_id: str) -> RunState:
    folder = run_folder(workspace, run_id)
    if folder.result.exists():
        return "finished"
    if workspace.is_locked(run_lock_name(run_id)):
        return "running"
    state = folder.read_progress().state
    return "interrupted" if state == "running" else state  # killed before it could say so


def find_finished_run(workspace: Workspace, name: str | Path) -> RunFolder:
    """The run with this id or unique id prefix, or the exported folder at this path."""
    name = str(name)
    if RunFolder(Path(name)).result.is_file():
        return RunFolder(Path(name))
    matches = [run_id for run_id in run_ids(workspace) if name and run_id.startswith(name)]
    if len(matches) > 1:
        raise InputError(f"{name} is the start of several run ids: {', '.join(sorted(matches))}")
    if not matches:
        if not re.fullmatch("[0-9a-f]+", name):
            raise InputError(f"{name!r} is neither a run id nor an exported folder; `lowres status` lists the runs")
        raise InputError(f"no run id in {workspace.root} starts with {name}; `lowres status` lists the runs")
    folder = run_folder(workspace, matches[0])
    if not folder.result.exists():
        state = run_state(workspace, matches[0])
        raise InputError(f"run {matches[0]} has not finished ({state}); repeat the command that started it to go on")
    return folder
