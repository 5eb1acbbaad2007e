"""Running studies: what each worker does, and what happens to a trial that goes wrong."""

import gc
import importlib
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from filelock import Timeout
from optuna.trial import FrozenTrial, TrialState

from lowres.console import counted, note
from lowres.errors import InputError, RunFailed, RunPruned
from lowres.experiments.pruners import CurveReporter
from lowres.experiments.space import describe
from lowres.experiments.study import Study, StudyPlan
from lowres.experiments.study_status import measure
from lowres.experiments.study_storage import database_errors
from lowres.launch import Launch, run_workers
from lowres.records import RunResult, Validation, run_folder
from lowres.runs import RunRequest, get_or_train
from lowres.training.runtime import Runtime
from lowres.workspace import Stored

MAX_DEATHS = 5
POLL_SECONDS = 0.5


class Attempt(Stored):
    """Exists while a study trains a run, and stays if the worker dies, or until the next command if the run fails."""

    update: int = 0
    """The checkpoint that it started from."""
    starts: int = 0
    """From that checkpoint."""
    failure: str = ""


class TrialFailed(Exception):
    """A run cannot be trained with its settings, though others can."""


def run_studies(plans: Sequence[StudyPlan], runtime: Runtime, launch: Launch) -> list[Study]:
    """Bring each study to its total of trials and rerun its finalists."""
    studies = [Study(plan) for plan in plans]
    for study in studies:
        _forget_failures(study)
        if (count := len(study.trials())) > study.plan.total:
            note(f"{study.plan.name} already has {counted(count, 'trial')}; asking for {study.plan.total} removes none")
    unfinished = [study.plan for study in studies if not study.is_searched() or _missing_reruns(study)]
    if unfinished:
        restarts = MAX_DEATHS * (10 + sum(plan.total for plan in unfinished))
        run_workers(partial(work, unfinished), plans[0].workspace, runtime, launch, restarts)
    return studies


def _forget_failures(study: Study) -> None:
    """As in a table, a failed run gets one more try for each command: what failed it may be gone."""
    for path in study.folder.attempts.glob("*.json"):
        with suppress(FileNotFoundError):  # another command's worker has finished the run
            if Attempt.read(path).failure:
                path.unlink()


def work(plans: Sequence[StudyPlan], runtime: Runtime) -> None:
    """Return only when the studies are done, so that the last worker alive picks up what any other left."""
    with database_errors():
        for plan in plans:
            study = Study(plan)
            grouped = runtime.model_copy(update={"wandb_group": plan.name})
            _search(study, grouped)
            _rerun_finalists(study, grouped)


def _search(study: Study, runtime: Runtime) -> None:
    while True:
        with study.claim() as trial:
            if trial:
                _run_trial(study, trial, runtime)
                gc.collect()  # the traceback of a pruned or failed run holds its model in a cycle
                continue
        if study.is_searched():
            return
        time.sleep(POLL_SECONDS)


def _run_trial(study: Study, frozen: FrozenTrial, runtime: Runtime) -> None:
    settings, trial = study.settings, study.live(frozen)
    title = f"{study.plan.name}: trial {frozen.number}"
    place = f"{frozen.number + 1} of {'at most ' if study.design.steps else ''}{study.plan.total}"
    note(f"{title} ({place}): {describe(frozen.params)}")
    reporter = None
    if settings.has_learning_curve:
        reporter = CurveReporter(trial, settings.pruner.metric or settings.objectives[0], frozen.intermediate_values)
    judge = None if frozen.params in study.design.enqueued else reporter  # known recipes are the yardstick
    try:
        result = _train_judged(study, frozen, runtime, judge)
    except RunPruned:
        assert reporter
        study.finish(trial, TrialState.PRUNED, reporter.last_update)
        note(f"{title} pruned at update {reporter.last_update:,}")
    except TrialFailed as error:
        study.finish(trial, TrialState.FAIL, reporter.last_update if reporter else 0, message=str(error))
        note(f"{title} failed: {error}")
    else:
        if reporter:
            for validation in result.curve:
                reporter.report(validation)
        values = [measure(objective, result) for objective in settings.objectives]
        study.finish(trial, TrialState.COMPLETE, result.updates, values)
        scores = ", ".join(f"{name} {value:,.2f}" for name, value in zip(settings.objectives, values, strict=True))
        note(f"{title} complete: {scores}")


def _train_judged(study: Study, trial: FrozenTrial, runtime: Runtime, judge: CurveReporter | None) -> RunResult:
    """The pruner sees stored validations as it would new ones, so that a study does not depend on what was cached."""
    try:
        request = study.plan.request(trial.params)
    except InputError as error:
        raise TrialFailed(str(error)) from None
    if judge is None:
        return _train(study, request, runtime)
    folder = run_folder(study.plan.workspace, request.id)

    def should_prune(*new: Validation) -> bool:
        curve = [*folder.read_progress().curve, *new]  # read each time: another process may have trained a part
        return judge.should_prune(point for point in curve if point.update < request.recipe.train.max_updates)

    if not folder.result.exists() and should_prune():
        raise RunPruned
    result = _train(study, request, runtime, should_prune)
    if judge.should_prune(result.curve[:-1]):
        raise RunPruned
    return result


def _train(
    study: Study, request: RunRequest, runtime: Runtime, should_prune: Callable[[Validation], bool] | None = None
) -> RunResult:
    """`get_or_train`, giving up on a run that has just failed or that keeps killing its worker."""
    workspace = study.plan.workspace
    folder = run_folder(workspace, request.id)
    if result := folder.read_result():
        return result
    importlib.import_module("lowres.training.fit")  # a death during this slow import is not the run's doing
    path = study.folder.attempts / f"{request.id}.json"
    with workspace.lock(f"attempt-{request.id}"):
        earlier = Attempt.read(path) if path.exists() else Attempt()
        parent = request.transfer.parent_folder()
        update = folder.read_progress().update or (parent.read_progress().update if parent else 0)
        starts = earlier.starts if earlier.update == update else 0
        failure = earlier.failure
        if starts >= MAX_DEATHS:
            failure = f"its worker was killed {starts} times after update {update:,}, most likely for lack of memory"
        if not failure:
            Attempt(update=update, starts=starts + 1).write(path)
            try:
                return get_or_train(workspace, request, runtime, should_prune).result
            except RunFailed as error:
                if isinstance(error.__cause__, OSError):  # a full disk would fail every later trial too
                    raise
                failure = str(error)
            except InputError as error:  # such as a vocabulary too small for the text
                _check_surroundings(request, runtime)
                failure = str(error)
            finally:
                path.unlink(missing_ok=True)
        Attempt(failure=failure).write(path)
    raise TrialFailed(failure)


def _check_surroundings(request: RunRequest, runtime: Runtime) -> None:
    """Raise for a missing GPU or a damaged corpus, which must stop the study and not use up its trials."""
    from lowres.training.hardware import Hardware

    Hardware.choose(runtime)
    request.subset.read()
    request.subset.corpus.read("valid")


def _missing_reruns(study: Study) -> list[RunRequest]:
    def is_settled(request: RunRequest) -> bool:
        path = study.folder.attempts / f"{request.id}.json"
        try:
            return run_folder(study.plan.workspace, request.id).result.exists() or bool(Attempt.read(path).failure)
        except FileNotFoundError:
            return False

    reruns = range(1, study.settings.reruns + 1)
    requests = [study.plan.request(trial.params, rerun) for trial in study.finalists() for rerun in reruns]
    return [request for request in requests if not is_settled(request)]


def _rerun_finalists(study: Study, runtime: Runtime) -> None:
    while requests := _missing_reruns(study):
        for request in requests:
            try:
                with study.plan.workspace.lock(f"rerun-{request.id}").acquire(timeout=0):
                    note(f"{study.plan.name}: rerun of a finalist with seed {request.seed}; {len(requests)} to go")
                    _train(study, request, runtime)
                break
            except Timeout:
                continue
            except TrialFailed as error:
                note(f"{study.plan.name}: the rerun failed: {error}")
                break
        else:
            time.sleep(POLL_SECONDS)
