"""What the workers of a command would train on, for a dry run, which may be made on a machine without those."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from lowres.core.errors import InputError
from lowres.core.messages import counted, warn
from lowres.core.settings.runtime import Runtime
from lowres.experiments.workers.launch import Launch
from lowres.experiments.workers.local import gpu_count, usable_cores
from lowres.experiments.workers.slurm import Options, job_options, job_script
from lowres.runs.speeds import Setup
from lowres.store.workspace import Workspace


@dataclass(frozen=True)
class Resources:
    setup: Setup
    """Of each run."""
    at_once: float
    """Runs that train at full speed at the same time."""
    description: str
    job_script: str = ""


def planned_resources(workspace: Workspace, runtime: Runtime, launch: Launch | None = None) -> Resources:
    """A GPU that is asked for counts, whether this machine has one or not."""
    launch = launch or Launch()
    return _of_jobs(workspace, runtime, launch) if launch.slurm else _of_this_machine(runtime, launch.workers)


def _of_this_machine(runtime: Runtime, workers: int) -> Resources:
    may_have_gpus = runtime.device in ("auto", "cuda") and shutil.which("nvidia-smi")  # else spare importing torch
    seen = gpu_count() if may_have_gpus else 0
    if seen or runtime.device.startswith("cuda"):
        gpus = max(runtime.processes, min(seen, workers))
        setup = Setup(gpu=True, precision=runtime.precision, sharers=workers / gpus)
        return Resources(setup, workers, f"{counted(workers, 'worker')} on {counted(gpus, 'GPU')}")
    cores, chosen = usable_cores(), os.environ.get("OMP_NUM_THREADS", "")
    share = int(chosen) if workers == 1 and chosen.isdecimal() else cores // workers
    threads = runtime.threads * runtime.processes if runtime.threads else max(1, share)
    setup = Setup(threads=min(threads, cores), precision=runtime.precision, has_bf16=_cpu_has_bf16())
    description = f"{counted(workers, 'worker')} of {counted(threads, 'thread')} on {counted(cores, 'core')}"
    return Resources(setup, min(workers, cores / setup.threads), description)


def _cpu_has_bf16() -> bool:
    """As Linux tells it, which spares importing torch."""
    description = Path("/proc/cpuinfo")
    return description.exists() and "avx512_bf16" in description.read_text()


def _of_jobs(workspace: Workspace, runtime: Runtime, launch: Launch) -> Resources:
    options = job_options(runtime, launch.sbatch)
    has_gpu = _asks_for_gpu(options)
    if runtime.device.startswith("cuda") and not has_gpu:
        warn("the jobs ask Slurm for no GPU, so on most clusters they would get none; add --sbatch gpus=1")
    gpu = runtime.device.startswith("cuda") or (runtime.device == "auto" and has_gpu)
    cpus = str(options.get("cpus-per-task", 1))
    threads = runtime.threads or (max(1, int(cpus)) if cpus.isdecimal() else 1)
    try:
        script = job_script(workspace, options)
    except InputError as error:  # the estimate needs no submitit
        warn(str(error))
        script = ""
    description = f"{counted(launch.workers, 'Slurm job')} of {'1 GPU' if gpu else counted(threads, 'core')}"
    return Resources(Setup(gpu, threads, runtime.precision), launch.workers, description, script)


def _asks_for_gpu(options: Options) -> bool:
    written = (f"{name}={value}" for name, value in options.items())
    return any(re.match(r"gpus[a-z-]*=(?!0$)|(gres|tres-per-task)=.*gpu", option) for option in written)
