"""The options that spread a study or a table over workers, and what a dry run says of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from lowres.cli.common import print_columns

if TYPE_CHECKING:
    from lowres.experiments.budget import Budget


@Parameter(name="*", group="Workers")
@dataclass(frozen=True, kw_only=True)
class Workers:
    workers: Annotated[int, Parameter(help="Runs to train at once; the cores or GPUs are divided among them.")] = 1
    slurm: Annotated[bool, Parameter(help="Make each worker a Slurm job.")] = False
    sbatch: Annotated[
        tuple[str, ...], Parameter(help="An option of sbatch without its dashes, such as gpus=1. Repeat for more.")
    ] = ()


ONE_WORKER = Workers()


def print_budget(budget: "Budget", summary: Iterable[str]) -> None:
    if script := budget.resources.job_script:
        print(f"\neach job's script:\n{script.rstrip()}")
    if len(budget.subtotals) > 1 and budget.seconds.high:
        header, *lines = budget.lines()
        print()
        print_columns(header, lines)
    print("", *summary, sep="\n")
