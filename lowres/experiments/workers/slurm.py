"""Workers as Slurm jobs, through submitit. A job that runs out of time or is pre-empted saves and is requeued."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lowres.core.errors import InputError, Interrupted, LowresError
from lowres.core.messages import each_warning_once, note, warn
from lowres.core.settings.runtime import Runtime
from lowres.experiments.workers.local import Work, supervise
from lowres.store.workspace import Workspace
from lowres.training.signals import STOP_SIGNALS, StopOnSignals

if TYPE_CHECKING:
    from submitit import Job

Options = Mapping[str, object]
DEFAULT_OPTIONS = {"job-name": "lowres", "time": "4:00:00", "requeue": True}
REFUSED_OPTIONS = {
    # Logs, task counts and the warning signal are how a job's result and its requeue are found.
    "is set by lowres; --workers gives the number of jobs": ("array", "nodes", "ntasks-per-node", "ntasks-per-gpu"),
    "is set by lowres; leave it out": ("error", "output", "signal", "wrap"),
    "would keep lowres from following its jobs; leave it out": ("clusters", "parsable", "quiet", "wait"),
    "submits no job; leave it out, or use --dry-run": ("help", "test-only", "usage", "version"),
}
MAX_REQUEUES = 1000
MAX_POLL_SECONDS = 30


@dataclass(frozen=True)
class _Job:
    work: Work
    runtime: Runtime
    restarts: int

    def __call__(self) -> LowresError | OSError | None:
        requeue = signal.getsignal(signal.SIGUSR2)  # submitit's, which must wait until the run is saved
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: None)  # for after the work: an echo must not cut the requeue short
        threads = self.runtime.threads or int(os.environ["SLURM_CPUS_ON_NODE"])  # torch would count the whole node's
        try:
            with StopOnSignals(), each_warning_once():
                supervise(self.work, [self.runtime.model_copy(update={"threads": threads})], self.restarts)
        except Interrupted as stop:
            note(str(stop))
            if stop.signal_number == signal.SIGUSR2 and callable(requeue):
                requeue(signal.SIGUSR2, None)
            # After SIGTERM, Slurm itself requeues a pre-empted job and drops a canceled one.
            sys.exit(stop.exit_status)
        except (LowresError, OSError) as error:
            return error
        return None

    def checkpoint(self) -> Any:
        """What submitit requeues: the same call, since all progress is in the workspace."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def parse_sbatch(options: Sequence[str]) -> dict[str, str | bool]:
    parsed: dict[str, str | bool] = {}
    for option in options:
        match = re.fullmatch(r"(?:--)?([a-z][a-z_-]+)(?:=(.+))?", option)
        if not match:
            raise InputError(f"--sbatch {option!r} is not a long option of sbatch, such as partition=gpu")
        name = match[1].replace("_", "-")
        for reason, refused in REFUSED_OPTIONS.items():
            if any(whole.startswith(name) for whole in refused):  # sbatch takes abbreviations
                raise InputError(f"--sbatch {name} {reason}")
        parsed[name] = match[2] or True
    return parsed


def job_options(runtime: Runtime, sbatch: Sequence[str]) -> Options:
    return DEFAULT_OPTIONS | ({"cpus-per-task": runtime.threads} if runtime.threads else {}) | parse_sbatch(sbatch)


def job_script(workspace: Workspace, options: Options) -> str:
    """What each job would be submitted with. It needs no Slurm, and writes nothing."""
    return _executor(workspace, options).script()


def _executor(workspace: Workspace, options: Options) -> Any:
    try:
        from submitit import SlurmExecutor
    except ModuleNotFoundError:
        raise InputError("--slurm needs submitit; in a clone of lowres, run pip install '.[slurm]'") from None

    class Executor(SlurmExecutor):
        @classmethod
        def affinity(cls) -> int:
            return 1  # submitit would refuse to begin without srun

        def script(self) -> str:
            return self._make_submission_file_text(self._submitit_command_str, uid="")

    executor = Executor(workspace.root / "slurm", max_num_timeout=MAX_REQUEUES)
    # submitit spells its own options with underscores, and only the same spelling replaces one.
    additional = {name.replace("-", "_"): value for name, value in options.items()}
    # From Slurm 22.05 on, srun does not inherit this option from sbatch.
    for_srun = [f"--cpus-per-task={options['cpus-per-task']}"] if "cpus-per-task" in options else []
    executor.update_parameters(stderr_to_stdout=True, srun_args=for_srun, additional_parameters=additional)
    return executor


def run_jobs(
    work: Work, workspace: Workspace, runtime: Runtime, workers: int, sbatch: Sequence[str], restarts: int
) -> None:
    """Submit one job per worker and wait. An error or a stop signal cancels them; a lost terminal does not."""
    executor = _executor(workspace, job_options(runtime, sbatch))
    import submitit

    if not shutil.which("srun"):
        raise InputError("--slurm needs Slurm's commands, and srun is not on the PATH")
    jobs: list[Job[Any]] = []
    try:
        try:
            jobs.extend(executor.submit(_Job(work, runtime, restarts)) for _ in range(workers))
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"Slurm refused the job: {' '.join(str(error).split())}") from None
        except submitit.core.utils.FailedSubmissionError:
            raise LowresError(
                "sbatch did not answer with a job's number, so lowres cannot follow the job; "
                "`squeue --me` shows whether it was submitted, and scancel ends it"
            ) from None
        note(f"submitted Slurm jobs {', '.join(job.job_id for job in jobs)}; their logs are in {executor.folder}")
        _wait(jobs)
    finally:
        _cancel(jobs)


def _cancel(jobs: Sequence["Job[Any]"], *filters: str) -> None:
    if jobs:
        subprocess.run(["scancel", "--quiet", *filters, *(job.job_id for job in jobs)], check=False)


def _wait(jobs: list["Job[Any]"]) -> None:
    """Wait, removing each job from the list as it ends."""
    succeeded = False
    pause = 1.0
    while jobs:
        time.sleep(pause)
        pause = min(pause * 1.2, MAX_POLL_SECONDS)
        queued = _queued_ids()
        for job in [job for job in jobs if queued is not None and job.job_id not in queued]:
            jobs.remove(job)
            if job.paths.result_pickle.exists():
                _raise_error_of(job)
                succeeded = True
            elif not succeeded:
                warn(f"Slurm job {job.job_id} was canceled or lost; see {job.paths.stdout}")
        if succeeded:  # a worker returns only when all is done, so those in the queue would wait there for nothing
            _cancel(jobs, "--state=PENDING")
    if not succeeded:
        raise LowresError("every Slurm job ended before the work was done; repeat the command to go on")


def _raise_error_of(job: "Job[Any]") -> None:
    from submitit.core.utils import pickle_load

    outcome, error = pickle_load(job.paths.result_pickle)
    if outcome != "success":
        raise LowresError(f"Slurm job {job.job_id} crashed; see {job.paths.stdout}")
    if error:
        raise error


def _queued_ids() -> set[str] | None:
    """None while the controller does not answer. submitit asks sacct instead, which not every cluster has."""
    answer = subprocess.run(["squeue", "--me", "--all", "--noheader", "--format=%i"], capture_output=True, text=True)
    if answer.returncode:
        warn(f"squeue failed and will be asked again: {' '.join(answer.stderr.split())}")
        return None
    return set(answer.stdout.split())
