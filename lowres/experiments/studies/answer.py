"""What a study found: its winner, how the finalists fared when trained again, and which settings mattered."""

import math
import statistics
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import optuna
from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

from lowres.experiments.studies.design import Design
from lowres.experiments.studies.files import recipe_text, texts_as_in, write_plugins, write_unless_edited
from lowres.experiments.studies.ladder import write_ladder
from lowres.experiments.studies.margins import Margin, margin_between
from lowres.experiments.studies.optuna_logging import quiet_optuna
from lowres.experiments.studies.plan import StudyPlan
from lowres.experiments.studies.study import Study, choose_finalists
from lowres.metrics.collapse import is_collapsed
from lowres.store.run_records import RunResult
from lowres.store.runs import run_folder
from lowres.store.studies import Objective, TrialRecord, contenders, direction, measure, ranked
from lowres.store.winners import Budget, StudyWinners, Winner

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
    collapsed: bool
    """In one of the reruns."""
    updates: int
    """Of the reruns that have finished."""

    @property
    def mean(self) -> float | None:
        """Without the trial's own value, which was chosen for being high."""
        values = [value for value in self.values if value is not None]
        return statistics.fmean(values) if len(values) == len(self.values) else None


@dataclass(frozen=True)
class Answer:
    name: str
    size: str
    design: Design
    trials: list[TrialRecord]
    best: TrialRecord | None
    recipe_file: Path | None
    finalists: list[Finalist]
    """Best first."""
    margins: list[Margin]
    """Of the winner: over the base recipe, unless that has won, and over the runner-up."""
    pareto: list[TrialRecord]
    importances: dict[str, float] | None
    trials_for_importances: int
    winners: StudyWinners | None
    ablation_file: Path | None
    """The ladder from the base recipe to the winners."""
    updates_saved: int
    """What pruned trials lacked to reach `train.max_updates`; early stopping might have saved a part as well."""

    @property
    def share_saved(self) -> float:
        return self.updates_saved / max(1, self.updates_saved + sum(trial.updates for trial in self.trials))


def conclude(study: Study, sizes: Sequence[str]) -> Answer:
    """Choose the winners, and write the best recipe and their ladder, with a column for each of `sizes`."""
    design, folder, trials = study.design, study.folder, study.trials()
    objectives = study.settings.objectives
    leaders = ranked(trials, objectives[0])
    finalists = rerun_finalists(study.plan, trials)
    best = finalists[0].trial if finalists else next(iter(leaders), None)
    ablation_file = recipe_file = None
    winners = None
    if best:
        recipes = (design.recipe(trial.params) for trial in leaders)
        earlier = (text for each in recipes for text in texts_as_in(folder.path, each))
        write_plugins(design.sweep.recipe, folder.path)
        recipe_file = write_unless_edited(folder.best_recipe, recipe_text(design.recipe(best.params)), earlier)
        winners = choose_winners(study.plan, trials, finalists)
        winners.write(folder.winners)
        ablation_file = write_ladder(design, winners, sizes, folder)
    study.write_trial_list(best.number if best else None)
    pruned = [trial for trial in trials if trial.state == "PRUNED"]
    return Answer(
        name=study.plan.name,
        size=study.plan.size,
        design=design,
        trials=trials,
        best=best,
        recipe_file=recipe_file,
        finalists=finalists,
        margins=winning_margins(study.plan, leaders, finalists),
        pareto=pareto_front(objectives, trials) if len(objectives) > 1 else [],
        importances=importances(design, trials),
        trials_for_importances=trials_for_importances(design),
        winners=winners,
        ablation_file=ablation_file,
        updates_saved=sum(design.recipe(trial.params).train.max_updates - trial.updates for trial in pruned),
    )


def rerun_finalists(plan: StudyPlan, trials: Sequence[TrialRecord]) -> list[Finalist]:
    """Best first, by the reruns that have finished."""
    settings = plan.design.settings
    objective = settings.objectives[0]
    finalists = []
    for trial in choose_finalists(plan.design, trials):
        runs = [plan.request(trial.params, rerun).id for rerun in range(1, settings.reruns + 1)]
        results = [RunResult.read_if_intact(run_folder(plan.workspace, run).result) for run in runs]
        values = [measure(objective, result) if result else None for result in results]
        collapsed = any(is_collapsed(result.best) for result in results if result)
        finalists.append(Finalist(trial, runs, values, collapsed, sum(result.updates for result in results if result)))

    def standing(each: Finalist) -> tuple[bool, bool, bool, float]:
        return each.trial.collapsed, each.collapsed, each.mean is None, -objective.oriented(each.mean or 0)

    return sorted(finalists, key=standing)


def choose_winners(plan: StudyPlan, trials: Sequence[TrialRecord], finalists: Sequence[Finalist]) -> StudyWinners:
    """The best of each network, and what was spent on it. At least one trial must be complete."""
    design, settings = plan.design, plan.design.settings
    order = [(each.trial, each.mean) for each in finalists]
    winners: dict[str, Winner] = {}
    for trial, value in order or [(trial, trial.value) for trial in ranked(trials, settings.objectives[0])]:
        if (network := design.network_of(trial.params)) not in winners:
            recipe = design.recipe(trial.params)
            winners[network] = Winner(
                trial=trial.number, run=trial.run, params=trial.params, recipe=recipe, value=value
            )
    spent = [(trial, Budget(trials=1, reruns=0, updates=trial.updates)) for trial in trials]
    spent += [(each.trial, Budget(trials=0, reruns=len(each.runs), updates=each.updates)) for each in finalists]
    budgets = {
        network: Budget.total(parts)
        for network in design.networks
        if (parts := [part for trial, part in spent if design.network_of(trial.params) == network])
    }
    reruns = settings.reruns if finalists else 0
    return StudyWinners(
        study=plan.name,
        corpus=design.sweep.corpus,
        size=plan.size,
        base=design.sweep.recipe,
        chosen_on=[(settings.sample + rerun, settings.seed + rerun) for rerun in range(reruns + 1)],
        winners=list(winners.values()),
        budgets=budgets,
    )


def winning_margins(plan: StudyPlan, leaders: Sequence[TrialRecord], finalists: Sequence[Finalist]) -> list[Margin]:
    """From the reruns if there are any, and else from the search's own runs."""
    settings, base = plan.design.settings, plan.run_id({})
    objective, order = settings.objectives[0], [each.trial for each in finalists] or leaders
    if not order:
        return []
    values: dict[str, list[float | None]] = {trial.run: [trial.value] for trial in leaders}
    if finalists:
        values = {each.trial.run: each.values for each in finalists}
    if base and base not in values:
        runs = [plan.request({}, rerun).id for rerun in range(1, settings.reruns + 1)] if finalists else [base]
        results = (RunResult.read_if_intact(run_folder(plan.workspace, run).result) for run in runs)
        values[base] = [measure(objective, result) if result else None for result in results]
    whole = {run: [one for one in each if one is not None] for run, each in values.items() if None not in each}
    winner, rivals = order[0].run, {"the base recipe": base}
    if second := next((trial for trial in order if trial.run != winner), None):
        rivals[f"the runner-up (trial {second.number})"] = second.run
    return [margin_between(objective, whole, winner, run, name) for name, run in rivals.items() if run != winner]


@quiet_optuna()
def pareto_front(objectives: Sequence[Objective], trials: Sequence[TrialRecord]) -> list[TrialRecord]:
    """The trials that no other beats on all objectives, best on the first one first."""
    complete = contenders(trials, objectives[0])
    copy = optuna.create_study(directions=[direction(objective) for objective in objectives])
    copy.add_trials(optuna.create_trial(values=trial.values) for trial in complete)
    return [complete[trial.number] for trial in copy.best_trials]


def trials_for_importances(design: Design) -> int:
    return max(MIN_IMPORTANCE_TRIALS, IMPORTANCE_TRIALS_PER_KEY * len(design.space.dimensions))


def judged(trials: Sequence[TrialRecord]) -> list[TrialRecord]:
    return [trial for trial in trials if trial.state in ("COMPLETE", "PRUNED")]


@quiet_optuna()
def importances(design: Design, trials: Sequence[TrialRecord]) -> dict[str, float] | None:
    """For the first objective. The evaluator needs only an order, so it gets each trial's place in that.

    Pruned trials must count: those that are left all have good values of the setting that matters most.
    """
    objective, trials = design.settings.objectives[0], judged(trials)

    def standing(trial: TrialRecord) -> tuple[float, ...]:
        if trial.values:
            return (1, not trial.collapsed, objective.oriented(trial.values[0]), trial.tiebreak)
        return (0, trial.updates, -math.inf if trial.last_report is None else trial.last_report)

    places = {each: place for place, each in enumerate(sorted(set(map(standing, trials))))}
    if design.steps or len({trial.run for trial in trials}) < trials_for_importances(design) or len(places) == 1:
        return None
    copy = optuna.create_study(direction="maximize")
    distributions = design.space.distributions
    copy.add_trials(
        optuna.create_trial(
            value=places[standing(trial)],
            params=trial.params,
            distributions={key: distributions[key] for key in trial.params},
        )
        for trial in trials
    )
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        evaluator = PedAnovaImportanceEvaluator(target_quantile=GOOD_SHARE)
        return {key: float(share) for key, share in get_param_importances(copy, evaluator=evaluator).items()}
