"""Running studies: what each worker does."""

import gc
import statistics
import time
from collections.abc import Sequence
from functools import partial

from filelock import Timeout
from optuna.trial import FrozenTrial, TrialState

from lowres.core.errors import InputError, RunFailed, RunPruned
from lowres.core.messages import counted, format_duration, note
from lowres.core.settings.runtime import Runtime
from lowres.experiments.studies.attempts import MAX_DEATHS, TrialFailed, forget_failures, give_up, has_failed, train
from lowres.experiments.studies.cost import most_reruns
from lowres.experiments.studies.plan import StudyPlan
from lowres.experiments.studies.pruners import CurveReporter
from lowres.experiments.studies.space import describe
from lowres.experiments.studies.storage import database_errors
from lowres.experiments.studies.study import Study
from lowres.experiments.workers.launch import Launch, run_workers
from lowres.runs.train import RunRequest
from lowres.store.run_records import RunResult, Validation, check_precision
from lowres.store.runs import run_folder
from lowres.store.studies import contenders, objective_name, outcome
from lowres.training.edits import check_finished_runs

POLL_SECONDS = 0.5
MAX_SURPRISES = 3


def run_studies(plans: Sequence[StudyPlan], runtime: Runtime, launch: Launch) -> list[Study]:
    """Bring each study to its total of trials and rerun its finalists."""
    studies = [Study(plan) for plan in plans]
    for study in studies:
        _introduce(study)
        _follow_runs(study, runtime)
        forget_failures(study)
    unfinished = [study.plan for study in studies if not study.is_searched() or _missing_runs(study)]
    if unfinished:
        runtime.observer.before_workers(plans[0].workspace, runtime)
        restarts = MAX_DEATHS * (10 + sum(plan.total for plan in unfinished))
        run_workers(partial(work, unfinished), plans[0].workspace, runtime, launch, restarts)
    return studies


def work(plans: Sequence[StudyPlan], runtime: Runtime) -> None:
    """Return only when the studies are done, so that the last worker alive picks up what any other left."""
    with database_errors():
        for plan in plans:
            study = Study(plan)
            grouped = runtime.model_copy(
                update={"wandb_group": plan.name, "varied": tuple(plan.design.space.distributions)}
            )
            _search(study, grouped)
            _train_missing_runs(study, grouped)


def _introduce(study: Study) -> None:
    plan, trials = study.plan, study.trials()
    note(f"{plan.name}: trials are ranked by {objective_name(study.settings.objectives[0])}")
    if trials and study.design.implied:
        note(f"{plan.name} goes on as it began, with {describe(study.design.implied)}")
    if len(trials) > plan.total and not study.design.steps:
        note(f"{plan.name} already has {counted(len(trials), 'trial')}; asking for {plan.total} removes none")


def _follow_runs(study: Study, runtime: Runtime) -> None:
    """Keep each complete trial true to its run, which may have been trained again since."""
    workspace, trials = study.plan.workspace, study.trials()
    check_finished_runs(workspace, [*(trial.run for trial in trials), *(request.id for request in _reruns(study))])
    for trial in trials:
        if trial.values and (result := RunResult.read_if_intact(run_folder(workspace, trial.run).result)):
            check_precision(result.id, result.provenance, runtime.precision)
            facts = outcome(study.settings.objectives, result)
            if None not in facts["values"] and trial.model_copy(update=facts) != trial:
                study.amend(trial.number, facts)
    for request in _reruns(study):
        if result := RunResult.read_if_intact(run_folder(workspace, request.id).result):
            check_precision(result.id, result.provenance, runtime.precision)


def _search(study: Study, runtime: Runtime) -> None:
    surprises = 0
    durations: list[float] = []
    while True:
        with study.claim() as trial:
            if trial:
                note(f"{study.plan.name}: trial {trial.number} ({_place(study, durations)}): {describe(trial.params)}")
                began = time.monotonic()
                surprises = surprises + 1 if _run_trial(study, trial, runtime) else 0
                durations.append(time.monotonic() - began)
                gc.collect()  # the traceback of a pruned or failed run holds its model in a cycle
                if surprises == MAX_SURPRISES:
                    raise RunFailed(
                        f"{surprises} trials in a row met the unexpected errors above, so their settings are hardly "
                        "the cause; the same command tries them again and goes on"
                    )
                continue
        if study.is_searched():
            return
        time.sleep(POLL_SECONDS)


def _place(study: Study, durations: Sequence[float]) -> str:
    """`durations` are those of this worker's trials."""
    states = [trial.state for trial in study.trials()]
    busy, total = states.count("RUNNING"), max(study.plan.total, len(states))
    ended = len(states) - busy
    place = f"{ended} of {'at most ' if study.design.steps else ''}{total} ended"
    trained = [seconds for seconds in durations if seconds >= 1]  # the others were stored
    if not trained:
        return place
    reruns = most_reruns(study.design, total)
    return f"{place}, about {format_duration((total - ended + reruns) * statistics.fmean(trained) / max(1, busy))} left"


def _run_trial(study: Study, frozen: FrozenTrial, runtime: Runtime) -> bool:
    """Whether it met an unexpected error for the first time."""
    objectives, trial, reporter = study.settings.objectives, study.live(frozen), study.reporter(frozen)
    title, run = f"{study.plan.name}: trial {frozen.number}", study.plan.run_id(frozen.params)
    if run != frozen.user_attrs["run"]:  # a fix has given its settings a new id since the trial began
        trial.set_user_attr("run", run)
    try:
        result = _train_judged(study, frozen, runtime, reporter)
    except RunPruned:  # by its pruner, or by W&B's Stop button
        reached = run_folder(study.plan.workspace, run).read_progress().update
        updates = reporter.last_update if reporter and reporter.has_pruned else reached
        study.finish(trial, TrialState.PRUNED, updates=updates)
        note(f"{title} pruned at update {updates:,}")
    except TrialFailed as error:
        updates = reporter.last_update if reporter else 0
        if error.is_final:
            study.finish(trial, TrialState.FAIL, updates=updates, message=str(error))
        else:
            study.set_aside(trial, updates, str(error))
        note(f"{title} failed: {error}")
        return error.is_unexpected and "setback" not in frozen.user_attrs
    else:
        if reporter:
            for validation in result.curve:
                reporter.report(validation)
        facts = outcome(objectives, result)
        study.finish(trial, TrialState.COMPLETE, **facts)
        scores = ", ".join(f"{one} {one.figure(value)}" for one, value in zip(objectives, facts["values"], strict=True))
        note(f"{title} {'collapsed' if facts['collapsed'] else 'complete'}: {scores}")
    return False


def _train_judged(study: Study, trial: FrozenTrial, runtime: Runtime, judge: CurveReporter | None) -> RunResult:
    """The pruner sees stored validations as it would new ones, so that a study does not depend on what was cached."""
    try:
        study.design.recipe(trial.params)
    except InputError as error:
        raise TrialFailed(str(error), is_final=True) from None
    request = study.plan.request(trial.params)
    if judge is None:
        return train(study, request, runtime)
    folder = run_folder(study.plan.workspace, request.id)

    def should_prune(*new: Validation) -> bool:
        curve = [*folder.read_progress().curve, *new]  # read each time: another process may have trained a part
        with database_errors():  # they are not the run's
            return judge.should_prune(point for point in curve if point.update < request.recipe.train.max_updates)

    if not folder.result.exists() and should_prune():
        raise RunPruned
    result = train(study, request, runtime, should_prune)
    if judge.should_prune(result.curve[:-1]):
        raise RunPruned
    return result


def _reruns(study: Study) -> list[RunRequest]:
    """The finalists', and the base recipe's for the winner's margin. A study that ended without those is left so."""
    plan, reruns, finalists = study.plan, range(1, study.settings.reruns + 1), study.finalists()
    requests = [plan.request(trial.params, rerun) for trial in finalists for rerun in reruns]
    if not finalists or plan.run_id({}) in ("", *(trial.run for trial in finalists)):
        return requests
    base = [plan.request({}, rerun) for rerun in reruns]
    has_begun = any(run_folder(plan.workspace, request.id).path.exists() for request in base)
    return requests + base if has_begun or study.folder.read_trials().winner is None else requests


def _missing_runs(study: Study) -> list[RunRequest]:
    """Complete trials' runs that have lost their result, and then the finalists' reruns.

    A run whose whole folder is gone was deleted on purpose, and is trained again only if it may win.
    """
    workspace, trials = study.plan.workspace, study.trials()

    def is_missing(run: str) -> bool:
        return not RunResult.read_if_intact(run_folder(workspace, run).result) and not has_failed(study, run)

    needed = study.finalists() or contenders(trials, study.settings.objectives[0])[:1]
    kept = (
        trial
        for trial in trials
        if trial.values and (trial in needed or run_folder(workspace, trial.run).path.exists())
    )
    lost = [study.plan.request(trial.params) for trial in kept if is_missing(trial.run)]
    return [request for request in lost + _reruns(study) if is_missing(request.id)]


def _train_missing_runs(study: Study, runtime: Runtime) -> None:
    name = study.plan.name
    while requests := _missing_runs(study):
        for request in requests:
            is_rerun = request.seed != study.settings.seed
            what = f"rerun with seed {request.seed}" if is_rerun else "a trial's run has lost its result"
            try:
                with study.plan.workspace.lock(f"rerun-{request.id}").acquire(timeout=0):
                    note(f"{name}: {what}; {counted(len(requests), 'run')} to train")
                    try:
                        result = train(study, request, runtime)
                        if not is_rerun:
                            _amend_trials_of(study, result)
                    except RunPruned:
                        give_up(study, request.id, "it was stopped")
                        note(f"{name}: run {request.id} was stopped; the next command goes on with it")
                    except TrialFailed as error:
                        note(f"{name}: run {request.id} failed: {error}")
                break
            except Timeout:
                continue
        else:
            time.sleep(POLL_SECONDS)


def _amend_trials_of(study: Study, result: RunResult) -> None:
    for trial in study.trials():
        if trial.values and study.plan.run_id(trial.params) == result.id:
            study.amend(trial.number, outcome(study.settings.objectives, result))
