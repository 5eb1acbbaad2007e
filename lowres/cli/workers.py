"""The options that spread a study or a table over workers."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter


@Parameter(name="*", group="Workers")
@dataclass(frozen=True, kw_only=True)
class Workers:
    workers: Annotated[int, Parameter(help="Runs to train at once; the cores or GPUs are divided among them.")] = 1
    slurm: Annotated[bool, Parameter(help="Make each worker a Slurm job.")] = False
    sbatch: Annotated[
        tuple[str, ...], Parameter(help="An option of sbatch without its dashes, such as gpus=1. Repeat for more.")
    ] = ()


ONE_WORKER = Workers()
