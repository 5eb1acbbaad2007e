"""What a workspace stores about studies. Reading it needs neither torch nor Optuna, nor the study's database."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from lowres.recipe import Recipe
from lowres.records import RunResult
from lowres.workspace import Stored, Workspace

Objective = Literal["bleu", "chrf", "loss", "seconds", "parameters"]
Direction = Literal["maximize", "minimize"]


def direction(objective: Objective) -> Direction:
    return "maximize" if objective in ("bleu", "chrf") else "minimize"


def merit(objective: Objective, value: float) -> float:
    """Signed so that higher is better."""
    return value if direction(objective) == "maximize" else -value


def objective_name(objective: Objective) -> str:
    return {"bleu": "valid BLEU", "chrf": "valid chrF++", "loss": "valid loss"}.get(objective, objective)


def format_score(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 1000 else f"{value:.2f}"


def measure(objective: Objective, result: RunResult) -> float:
    """Scores are those of the run's best checkpoint, on validation data."""
    return float(getattr(result if objective in ("seconds", "parameters") else result.best, objective))


class StudyInfo(Stored):
    """What must stay the same for a study's trials to be comparable."""

    name: str
    token: str
    """Also in Optuna's storage, which ties a study in a database to the workspace that holds its runs and locks."""
    corpus: str
    size: int
    objectives: list[Objective]
    recipe: Recipe
    facts: dict[str, str]
    """The space, the data, the seed and the storage, each under the name that an error gives it."""


class TrialRecord(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    number: int
    state: str
    """Optuna's: RUNNING, COMPLETE, PRUNED or FAIL."""
    params: dict[str, Any]
    values: list[float] | None
    """One per objective, and only for a complete trial."""
    run: str
    updates: int
    """How far it had come when it ended."""
    message: str = ""

    @property
    def value(self) -> float | None:
        return self.values[0] if self.values else None

    def value_of_each(self, objectives: Sequence[Objective]) -> dict[str, float | None]:
        return {name: self.values[index] if self.values else None for index, name in enumerate(objectives)}


class TrialList(Stored):
    """A copy of the trials in Optuna's storage, renewed whenever one starts or ends."""

    trials: list[TrialRecord]
    winner: int | None = None
    """The number of the trial that the last finished command named."""


class StudyFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.info = path / "study.json"
        self.journal = path / "journal.log"
        self.trials = path / "trials.json"
        self.attempts = path / "attempts"
        self.best_recipe = path / "best.toml"
        self.base_recipe = path / "base.toml"
        self.ablation = path / f"{path.name}-ablation.toml"

    def read_trials(self) -> TrialList:
        return TrialList.read(self.trials) if self.trials.exists() else TrialList(trials=[])


def trial_lock_name(study: str, number: int) -> str:
    """Its holder is running the trial. A running trial with a free lock has lost its worker."""
    return f"trial-{number}-{study}"


def trial_state(workspace: Workspace, study: str, trial: TrialRecord) -> str:
    if trial.state == "RUNNING" and not workspace.is_locked(trial_lock_name(study, trial.number)):
        return "interrupted"
    return "failed" if trial.state == "FAIL" else trial.state.lower()


def best_trial(trials: Iterable[TrialRecord], objective: Objective, winner: int | None) -> TrialRecord | None:
    """The winner, or the best complete trial until one is named."""
    return next((trial for trial in ranked(trials, objective) if winner in (None, trial.number)), None)


def ranked(trials: Iterable[TrialRecord], objective: Objective) -> list[TrialRecord]:
    """The complete trials, best first; among equals, the earlier first."""
    return sorted((trial for trial in trials if trial.values), key=lambda trial: -merit(objective, trial.value or 0))


@dataclass(frozen=True)
class StudyStatus:
    name: str
    corpus: str
    size: int
    counts: dict[str, int]
    """Trials by state: complete, pruned, failed, running or interrupted. States with none are left out."""
    objective: Objective
    best_value: float | None
    best_run: str | None


def list_studies(workspace: Workspace) -> list[StudyStatus]:
    return [_status(workspace, StudyFolder(path.parent)) for path in sorted(workspace.studies.glob("*/study.json"))]


def _status(workspace: Workspace, folder: StudyFolder) -> StudyStatus:
    info = StudyInfo.read(folder.info)
    stored = folder.read_trials()
    best = best_trial(stored.trials, info.objectives[0], stored.winner)
    counts = dict(Counter(trial_state(workspace, info.name, trial) for trial in stored.trials))
    value, run = (best.value, best.run) if best else (None, None)
    return StudyStatus(info.name, info.corpus, info.size, counts, info.objectives[0], value, run)
