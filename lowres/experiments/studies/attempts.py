"""Training one run for a study, and deciding whether an error ends that run's trial or the whole command."""

import importlib
import traceback
from collections.abc import Callable

from lowres.core.errors import LowresError, RunFailed, RunPruned
from lowres.core.failures import UnfitSettings, failed_for_its_settings
from lowres.core.messages import logger
from lowres.core.settings.runtime import Runtime
from lowres.experiments.studies.study import Study
from lowres.runs.revalidate import revalidate
from lowres.runs.train import RunRequest, get_or_train
from lowres.store.run_records import RunResult, Validation
from lowres.store.runs import run_folder
from lowres.store.studies import COSTS
from lowres.store.workspace import Stored

MAX_DEATHS = 5


class Attempt(Stored):
    """Exists while a study trains a run, and stays if the worker dies, or until the next command if the run fails."""

    update: int = 0
    """The checkpoint that it started from."""
    starts: int = 0
    """From that checkpoint."""
    failure: str = ""
    is_final: bool = False


class TrialFailed(Exception):
    """A run could not be trained, though others may be."""

    def __init__(self, message: str, is_final: bool, is_unexpected: bool = False) -> None:
        super().__init__(message)
        self.is_final = is_final
        """Its settings alone are the cause. Memory, by contrast, may have been taken by another program."""
        self.is_unexpected = is_unexpected


def forget_failures(study: Study) -> None:
    """As in a table, a failed run gets one more try for each command: what failed it may be gone."""
    for path in study.folder.attempts.glob("*.json"):
        if (attempt := Attempt.read_if_intact(path)) and attempt.failure:
            path.unlink(missing_ok=True)
    study.reopen()


def has_failed(study: Study, run: str) -> bool:
    attempt = Attempt.read_if_intact(study.folder.attempts / f"{run}.json")
    return bool(attempt and attempt.failure)


def give_up(study: Study, run: str, reason: str) -> None:
    Attempt(failure=reason).write(study.folder.attempts / f"{run}.json")


def train(
    study: Study, request: RunRequest, runtime: Runtime, should_prune: Callable[[Validation], bool] | None = None
) -> RunResult:
    """`get_or_train`, with a value of each objective, also from a run that was trained without measuring it."""
    result = _train(study, request, runtime, should_prune)
    objectives = [objective for objective in study.settings.objectives if objective not in COSTS]
    return revalidate(study.plan.workspace, result, request.subset.corpus, objectives, runtime)


def _train(
    study: Study, request: RunRequest, runtime: Runtime, should_prune: Callable[[Validation], bool] | None
) -> RunResult:
    """Gives up on a run that has just failed or that keeps killing its worker."""
    workspace = study.plan.workspace
    folder = run_folder(workspace, request.id)
    if RunResult.read_if_intact(folder.result):
        return get_or_train(workspace, request, runtime).result
    for metric in study.design.measured:
        if metric.source:
            metric.source.module()  # refuses one that only a record has given
    importlib.import_module("lowres.training.fit")  # a death during this slow import is not the run's doing
    path = study.folder.attempts / f"{request.id}.json"
    with workspace.lock(f"attempt-{request.id}"):
        earlier = Attempt.read_if_intact(path) or Attempt()
        update = folder.read_progress().update or sum(one.read_progress().update for one in request.earlier_folders())
        starts = earlier.starts if earlier.update == update else 0
        if earlier.failure:
            failed = TrialFailed(earlier.failure, earlier.is_final)
        elif starts >= MAX_DEATHS:
            reason = f"its worker was killed {starts} times after update {update:,}, most likely for lack of memory"
            failed = TrialFailed(reason, is_final=False)
        else:
            Attempt(update=update, starts=starts + 1).write(path)
            try:
                return get_or_train(workspace, request, runtime, should_prune).result
            except (RunPruned, OSError):
                raise
            except LowresError as error:
                if not failed_for_its_settings(error):
                    raise
                has_diverged = isinstance(error.__cause__, RunFailed)  # out of memory has torch's error as its cause
                failed = TrialFailed(str(error), is_final=has_diverged or isinstance(error, UnfitSettings))
            except Exception as error:
                logger.error(traceback.format_exc().rstrip())
                failed = TrialFailed(f"unexpected {error!r}", is_final=False, is_unexpected=True)
            finally:
                path.unlink(missing_ok=True)
        Attempt(failure=str(failed), is_final=failed.is_final).write(path)
    raise failed
