"""What a workspace stores about studies. Reading it needs neither torch nor Optuna, nor the study's database."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_serializer, field_validator

from lowres.core.errors import InputError
from lowres.core.settings.metric_info import MetricInfo
from lowres.core.settings.recipe import Recipe, StoredRecipe
from lowres.metrics.catalog import BLEU, CHRF, LOSS, find_metric
from lowres.metrics.collapse import is_collapsed
from lowres.store.run_records import RunResult, Validation
from lowres.store.runs import run_folder
from lowres.store.workspace import Damaged, Stored, Workspace

Objective = MetricInfo
Direction = Literal["maximize", "minimize"]
COSTS = tuple(MetricInfo(name=name, label=name, higher_is_better=False) for name in ("seconds", "parameters"))
"""The objectives that a whole run has. Each validation measures the others."""
JOURNAL = "the workspace's journal"
HOW_TO_MEND = "repeat the `lowres study` command, which writes it anew"


def find_objective(name: str, recipe: Recipe, origin: str = "the objective") -> Objective:
    return find_metric(name, recipe.metrics, [LOSS, *COSTS], origin)


def direction(objective: Objective) -> Direction:
    return "maximize" if objective.higher_is_better else "minimize"


def objective_name(objective: Objective) -> str:
    return objective.label if objective in COSTS else f"valid {objective.label}"


def measure(objective: Objective, result: RunResult) -> float | None:
    """Scores are those of the run's best checkpoint, on validation data. None for one that the run did not measure."""
    return float(getattr(result, objective.name)) if objective in COSTS else result.best.value(objective)


def outcome(objectives: Sequence[Objective], result: RunResult) -> dict[str, Any]:
    """The fields of a complete trial that its run decides."""
    values = [measure(objective, result) for objective in objectives]
    tiebreak = result.best.value(CHRF) if objectives[0] == BLEU and values[0] == 0 else 0.0
    found = {"values": values, "collapsed": is_collapsed(result.best), "tiebreak": tiebreak}
    return found | {"run": result.id, "updates": result.updates}


class StudyInfo(Stored):
    """What must stay the same for a study's trials to be comparable."""

    name: str
    token: str
    """Also in Optuna's storage, which ties a study in a database to the workspace that holds its runs and locks."""
    corpus: str
    size: int
    recipe: StoredRecipe
    objectives: list[Objective]
    """Stored by name, since the recipe holds the plug-ins."""
    facts: dict[str, str]
    """The space, the data, the seed and the storage, each under the name that an error gives it."""
    pruner: dict[str, Any] | None = None
    """As last used. Unlike the rest, it may change."""
    network_defaults: dict[str, Any] = {}
    """Of the other network's own settings, as the study began. One that is not listed had its first value."""
    scores_depart: bool = False
    """Its trials were scored with our departures from sacrebleu, which the first release did not have."""

    @field_validator("objectives", mode="before")
    @classmethod
    def _find_objectives(cls, names: Any, info: ValidationInfo) -> Any:
        recipe = info.data.get("recipe", Recipe())
        try:
            return [find_objective(name, recipe) if isinstance(name, str) else name for name in names]
        except InputError as error:
            raise ValueError(str(error)) from None

    @field_serializer("objectives")
    def _name_objectives(self, objectives: list[Objective]) -> list[str]:
        return [objective.name for objective in objectives]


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
    will_retry: bool = False
    """It failed for a cause that may be gone by the next command."""
    collapsed: bool = False
    tiebreak: float = 0.0
    """The chrF++ of a trial whose BLEU is 0."""
    last_report: float | None = None
    """Of a pruned trial: what its pruner saw last, signed so that higher is better."""

    @property
    def value(self) -> float | None:
        return self.values[0] if self.values else None

    def value_of_each(self, objectives: Sequence[Objective]) -> dict[str, float | None]:
        return {one.name: self.values[index] if self.values else None for index, one in enumerate(objectives)}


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
        self.winners = path / "winners.json"
        self.base_recipe = path / "base.toml"
        self.ablation = path / f"{path.name}-ablation.toml"

    def read_trials(self) -> TrialList:
        return TrialList.read(self.trials, HOW_TO_MEND) if self.trials.exists() else TrialList(trials=[])

    def read_info(self) -> StudyInfo:
        if not self.info.exists():
            raise Damaged(self.info, HOW_TO_MEND, "is missing")
        return StudyInfo.read(self.info, HOW_TO_MEND)

    @property
    def has_begun(self) -> bool:
        return self.info.exists() or self.trials.exists()


def study_stem(sweep: str) -> str:
    """A study is named STEM-CORPUS-SIZE."""
    return re.sub(r"[^\w.+-]+", "-", sweep).lstrip(".+-") or "study"


def study_folders(workspace: Workspace) -> list[StudyFolder]:
    return [folder for folder in map(StudyFolder, sorted(workspace.studies.glob("*"))) if folder.has_begun]


def trial_curve(workspace: Workspace, trial: TrialRecord) -> list[Validation]:
    folder = run_folder(workspace, trial.run)
    curve = (RunResult.read_if_intact(folder.result) or folder.read_progress()).curve
    if trial.state == "PRUNED":  # a table or another study may have taken the run further
        return [point for point in curve if point.update <= trial.updates]
    return curve


def trial_lock_name(study: str, number: int) -> str:
    """Its holder is running the trial. A running trial with a free lock has lost its worker."""
    return f"trial-{number}-{study}"


def trial_state(workspace: Workspace, study: str, trial: TrialRecord) -> str:
    if trial.state == "RUNNING" and not workspace.is_locked(trial_lock_name(study, trial.number)):
        return "interrupted"
    return state_name(trial)


def state_name(trial: TrialRecord) -> str:
    if trial.collapsed:
        return "collapsed"
    return "failed" if trial.state == "FAIL" else trial.state.lower()


def best_trial(trials: Iterable[TrialRecord], objective: Objective, winner: int | None) -> TrialRecord | None:
    """The winner, or the best complete trial until one is named."""
    return next((trial for trial in ranked(trials, objective) if winner in (None, trial.number)), None)


def ranked(trials: Iterable[TrialRecord], objective: Objective) -> list[TrialRecord]:
    """The complete trials, best first and the collapsed ones last; among equals, the earlier first."""
    complete = (trial for trial in trials if trial.values)
    return sorted(complete, key=lambda trial: (trial.collapsed, -objective.oriented(trial.value or 0), -trial.tiebreak))


def contenders(trials: Iterable[TrialRecord], objective: Objective) -> list[TrialRecord]:
    """Those that may win, best first: a collapsed trial only where all are."""
    complete = ranked(trials, objective)
    return [trial for trial in complete if not trial.collapsed] or complete


@dataclass(frozen=True)
class StudyStatus:
    name: str
    corpus: str
    size: int
    counts: dict[str, int]
    """Trials by state: complete, collapsed, pruned, failed, running or interrupted. States with none are left out."""
    objective: str
    best_value: float | None
    best_run: str | None
    message: str = ""
    """Why it cannot be read; its counts then say "damaged"."""


def list_studies(workspace: Workspace) -> list[StudyStatus]:
    return [_status(workspace, folder) for folder in study_folders(workspace)]


def _status(workspace: Workspace, folder: StudyFolder) -> StudyStatus:
    try:
        info, stored = folder.read_info(), folder.read_trials()
    except (InputError, OSError) as error:
        return StudyStatus(folder.path.name, "", 0, {"damaged": 1}, "bleu", None, None, str(error))
    best = best_trial(stored.trials, info.objectives[0], stored.winner)
    counts = dict(Counter(trial_state(workspace, info.name, trial) for trial in stored.trials))
    value, run = (best.value, best.run) if best else (None, None)
    return StudyStatus(info.name, info.corpus, info.size, counts, info.objectives[0].name, value, run)
