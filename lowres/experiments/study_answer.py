"""What a study found: its winner, how the finalists fared when trained again, and which settings mattered."""

import statistics
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import optuna
from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

from lowres.experiments.greedy import greedy_progress, write_ablation
from lowres.experiments.study import Study, StudyPlan, choose_finalists
from lowres.experiments.study_design import Design
from lowres.experiments.study_status import Objective, TrialRecord, direction, measure, merit, ranked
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
    finalists = rerun_finalists(study.plan, trials)
    best = finalists[0].trial if finalists else next(iter(leaders), None)
    if design.steps:
        write_ablation(design, study.plan.size, greedy_progress(design, trials).changes, folder)
    if best:
        write_bytes(folder.best_recipe, design.recipe(best.params).to_toml().encode())
    study.write_trial_list(best.number if best else None)
    pruned = [trial for trial in trials if trial.state == "PRUNED"]
    return Answer(
        name=study.plan.name,
        size=study.plan.size,
        trials=trials,
        best=best,
        recipe_file=folder.best_recipe if best else None,
        finalists=finalists,
        pareto=pareto_front(objectives, trials) if len(objectives) > 1 else [],
        importances=importances(design, trials),
        trials_for_importances=trials_for_importances(design),
        ablation_file=folder.ablation if design.steps else None,
        updates_saved=sum(design.recipe(trial.params).train.max_updates - trial.updates for trial in pruned),
    )


def rerun_finalists(plan: StudyPlan, trials: Sequence[TrialRecord]) -> list[Finalist]:
    """Best first, by the reruns that have finished."""
    settings = plan.design.settings
    objective = settings.objectives[0]
    finalists = []
    for trial in choose_finalists(plan.design, trials):
        runs = [plan.request(trial.params, rerun).id for rerun in range(1, settings.reruns + 1)]
        results = [run_folder(plan.workspace, run).read_result() for run in runs]
        finalists.append(Finalist(trial, runs, [measure(objective, result) if result else None for result in results]))
    return sorted(finalists, key=lambda each: (each.mean is None, -merit(objective, each.mean or 0)))


def pareto_front(objectives: Sequence[Objective], trials: Sequence[TrialRecord]) -> list[TrialRecord]:
    """The trials that no other beats on all objectives, best on the first one first."""
    complete = ranked(trials, objectives[0])
    copy = optuna.create_study(directions=[direction(objective) for objective in objectives])
    copy.add_trials(optuna.create_trial(values=trial.values) for trial in complete)
    return [complete[trial.number] for trial in copy.best_trials]


def trials_for_importances(design: Design) -> int:
    return max(MIN_IMPORTANCE_TRIALS, IMPORTANCE_TRIALS_PER_KEY * len(design.space.dimensions))


def importances(design: Design, trials: Sequence[TrialRecord]) -> dict[str, float] | None:
    """For the first objective. A copy with that one alone tells the evaluator which end is the good one."""
    objective = design.settings.objectives[0]
    complete = ranked(trials, objective)
    is_enough = len({trial.run for trial in complete}) >= trials_for_importances(design)
    if design.steps or not is_enough or complete[0].value == complete[-1].value:
        return None
    copy = optuna.create_study(direction=direction(objective))
    distributions = design.space.distributions
    copy.add_trials(
        optuna.create_trial(
            value=trial.value, params=trial.params, distributions={key: distributions[key] for key in trial.params}
        )
        for trial in complete
    )
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        evaluator = PedAnovaImportanceEvaluator(target_quantile=GOOD_SHARE)
        return {key: float(share) for key, share in get_param_importances(copy, evaluator=evaluator).items()}
