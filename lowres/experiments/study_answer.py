"""What a study found: its winner, how the finalists fared when trained again, and which settings mattered."""

import statistics
import warnings
from dataclasses import dataclass
from pathlib import Path

import optuna
from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

from lowres.experiments.greedy import greedy_progress, write_ablation
from lowres.experiments.study import Study
from lowres.experiments.study_status import TrialRecord, measure, merit, ranked
from lowres.records import run_folder
from lowres.workspace import write_bytes

# With fewer, Optuna still answers, and often ranks first a setting that has no effect.
MIN_IMPORTANCE_TRIALS = 30
IMPORTANCE_TRIALS_PER_KEY = 3
GOOD_SHARE = 0.3  # of the trials, compared with the rest; Optuna's 0.1 would be three trials of thirty


@dataclass(frozen=True)
class Finalist:
    trial: TrialRecord
    runs: list[str]
    values: list[float | None]
    """Of the reruns; None for one that failed."""

    @property
    def mean(self) -> float | None:
        """Without the trial's own value, which was chosen for being high."""
        values = [value for value in self.values if value is not None]
        return statistics.fmean(values) if len(values) == len(self.values) else None


@dataclass(frozen=True)
class Answer:
    name: str
    size: str
    trials: list[TrialRecord]
    best: TrialRecord | None
    recipe_file: Path | None
    finalists: list[Finalist]
    """Best first."""
    pareto: list[TrialRecord]
    importances: dict[str, float] | None
    trials_for_importances: int
    ablation_file: Path | None
    updates_saved: int
    """What pruned trials lacked to reach `train.max_updates`; early stopping might have saved a part as well."""

    @property
    def share_saved(self) -> float:
        return self.updates_saved / max(1, self.updates_saved + sum(trial.updates for trial in self.trials))


def conclude(study: Study) -> Answer:
    """Choose the winner, and write its recipe and a greedy search's ablation into the study's folder."""
    design, folder, trials = study.design, study.folder, study.trials()
    objectives = study.settings.objectives
    leaders = ranked(trials, objectives[0])
    finalists = _finalists(study)
    best = finalists[0].trial if finalists else next(iter(leaders), None)
    if design.steps:
        write_ablation(design, study.plan.size, greedy_progress(design, trials).changes, folder)
    if best:
        write_bytes(folder.best_recipe, design.recipe(best.params).to_toml().encode())
    study.write_trial_list(best.number if best else None)
    front = {trial.number for trial in study.optuna.best_trials} if len(objectives) > 1 else set()
    needed = max(MIN_IMPORTANCE_TRIALS, IMPORTANCE_TRIALS_PER_KEY * len(design.space.dimensions))
    is_enough = len({trial.run for trial in leaders}) >= needed and leaders[0].value != leaders[-1].value
    pruned = [trial for trial in trials if trial.state == "PRUNED"]
    return Answer(
        name=study.plan.name,
        size=study.plan.size,
        trials=trials,
        best=best,
        recipe_file=folder.best_recipe if best else None,
        finalists=finalists,
        pareto=[trial for trial in leaders if trial.number in front],
        importances=_importances(study, leaders) if is_enough and not design.steps else None,
        trials_for_importances=needed,
        ablation_file=folder.ablation if design.steps else None,
        updates_saved=sum(design.recipe(trial.params).train.max_updates - trial.updates for trial in pruned),
    )


def _finalists(study: Study) -> list[Finalist]:
    objective = study.settings.objectives[0]
    finalists = []
    for trial in study.finalists():
        runs = [study.plan.request(trial.params, rerun).id for rerun in range(1, study.settings.reruns + 1)]
        results = [run_folder(study.plan.workspace, run).read_result() for run in runs]
        finalists.append(Finalist(trial, runs, [measure(objective, result) if result else None for result in results]))
    return sorted(finalists, key=lambda each: (each.mean is None, -merit(objective, each.mean or 0)))


def _importances(study: Study, complete: list[TrialRecord]) -> dict[str, float]:
    """For the first objective. A copy with that one alone tells the evaluator which end is the good one."""
    copy = optuna.create_study(direction=study.optuna.directions[0])
    distributions = study.design.space.distributions
    copy.add_trials(
        optuna.create_trial(
            value=trial.value, params=trial.params, distributions={key: distributions[key] for key in trial.params}
        )
        for trial in complete
    )
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        evaluator = PedAnovaImportanceEvaluator(target_quantile=GOOD_SHARE)
        return {key: float(share) for key, share in get_param_importances(copy, evaluator=evaluator).items()}
