"""Fitting a study's recipe, so that all of its runs together take some minutes of this machine."""

import math
from collections.abc import Sequence

from lowres.core.errors import InputError
from lowres.core.messages import counted, note
from lowres.core.settings.auto_name import check_minutes
from lowres.core.settings.runtime import Runtime
from lowres.data.corpora.catalog import open_corpus
from lowres.data.corpora.subsets import parse_size, select_subset
from lowres.experiments.budget import WORKER_START_SECONDS
from lowres.experiments.planned_data import PlannedData
from lowres.experiments.studies.cost import most_reruns
from lowres.experiments.studies.design import Design
from lowres.experiments.workers.launch import Launch
from lowres.experiments.workers.local import divide_hardware
from lowres.experiments.workers.resources import planned_resources
from lowres.runs.budgets.changes import Changes, as_arguments
from lowres.runs.budgets.fitting import Wish, expected_fit, measured_fit, refuse_earlier_runs
from lowres.runs.budgets.schedule import SCHEDULE_KEYS
from lowres.runs.estimate import Estimator
from lowres.store.workspace import Workspace


def check_auto_size(workspace: Workspace, design: Design, sizes: Sequence[str]) -> None:
    if fitted := design.sweep.auto_pairs:
        whole = open_corpus(workspace, design.sweep.corpus).info.pairs["train"]
        if {parse_size(size) or whole for size in sizes} != {fitted}:
            raise InputError(f"the recipe auto is fitted to the sweep's {fitted:,} pairs; change `sizes` in the sweep")


def fit_study(
    workspace: Workspace,
    design: Design,
    sizes: Sequence[str],
    trials: int | None,
    minutes: float,
    started: float,
    runtime: Runtime,
    launch: Launch,
    dry_run: bool,
) -> Changes:
    """Every trial and rerun counts as a whole run of the base recipe on the largest size."""
    sweep, total = design.sweep, design.total(trials)
    check_minutes(minutes, sweep.recipe_name if sweep.auto_pairs else "")
    if launch.slurm:
        raise InputError("--minutes times this machine, not Slurm's; set train.max_updates with the help of --dry-run")
    for transfer in design.transfers():
        refuse_earlier_runs(transfer)
    resources, reruns = planned_resources(workspace, runtime, launch), most_reruns(design, total)
    kept = [*(sweep.set.keys() - SCHEDULE_KEYS), *sweep.settings, *design.space.distributions]
    # Reruns wait for the search, and each step of a greedy search for the one before.
    stages = [1, *map(len, design.steps)] if design.steps and total == design.everything else [total, reruns]
    rounds = len(sizes) * sum(math.ceil(runs / resources.at_once) for runs in stages)
    subsets = len(sizes) * (1 + (design.settings.reruns if reruns else 0))
    began, asked = started - WORKER_START_SECONDS, (len(sizes), stages, launch.workers)
    wish = Wish(sweep.recipe, minutes, began, bool(sweep.auto_pairs), kept, rounds, subsets, asked)
    size, sample = max(sizes, key=lambda size: parse_size(size) or math.inf), design.settings.sample
    estimator, worker = Estimator(workspace, resources.setup), divide_hardware(runtime, launch.workers)[0]
    if dry_run:
        data = PlannedData.of(workspace, sweep.corpus, size, sample, sweep.recipe)
        changes = expected_fit(workspace, wish, data.subset, data.statistics(), runtime, estimator)
    else:
        subset = select_subset(open_corpus(workspace, sweep.corpus), size, sample)
        changes = measured_fit(workspace, wish, subset, runtime, estimator, worker)
    note(
        f"fitted to {counted(len(sizes) * (total + reruns), 'run')}; for a report or more trials, give these in place "
        f"of --minutes: {as_arguments(sweep.settings | changes)}"
    )
    return changes
