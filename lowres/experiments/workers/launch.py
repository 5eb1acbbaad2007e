"""Running one function in several workers: processes on this machine, or Slurm jobs."""

from dataclasses import dataclass

from lowres.core.errors import InputError
from lowres.core.settings.runtime import Runtime
from lowres.experiments.workers.local import Work, divide_hardware, supervise
from lowres.experiments.workers.slurm import parse_sbatch, run_jobs
from lowres.store.workspace import Workspace

MAX_WORKERS = 256


@dataclass(frozen=True)
class Launch:
    workers: int = 1
    slurm: bool = False
    sbatch: tuple[str, ...] = ()
    """Options of sbatch without their dashes, such as partition=gpu."""

    def __post_init__(self) -> None:
        if not 1 <= self.workers <= MAX_WORKERS:
            raise InputError(f"--workers is {self.workers} but must be from 1 to {MAX_WORKERS}")
        if self.sbatch and not self.slurm:
            raise InputError("--sbatch would be ignored without --slurm")
        parse_sbatch(self.sbatch)  # refused now, and not after a corpus has been downloaded


def run_workers(work: Work, workspace: Workspace, runtime: Runtime, launch: Launch, restarts: int = 3) -> None:
    """Call `work(runtime)` in each worker, with that worker's share of the hardware, and wait for them all.

    `work` must be picklable and safe to call again, because a killed worker is replaced, up to `restarts` times
    in all. Workers share out the work themselves, through the workspace's locks. The first error that one of
    them raises stops the others and is raised here.
    """
    if launch.slurm:
        run_jobs(work, workspace, runtime, launch.workers, launch.sbatch, restarts)
    else:
        supervise(work, divide_hardware(runtime, launch.workers), restarts)
