"""Fitting a recipe to minutes of this machine, once: the same request then finds the fit in the workspace."""

import math
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lowres.core.errors import InputError
from lowres.core.messages import counted, format_duration, note
from lowres.core.settings.recipe import Recipe
from lowres.core.settings.recipe_files import load_recipe
from lowres.core.settings.runtime import Runtime
from lowres.core.settings.sections import TransferSettings
from lowres.data.corpora.subsets import Subset
from lowres.runs.budgets.auto import BASE, auto_recipe, regularized, ruled
from lowres.runs.budgets.changes import Changes, differences
from lowres.runs.budgets.reference import reference_pace, validation_batches
from lowres.runs.budgets.schedule import FEWEST_SENTENCES, FEWEST_UPDATES, MOST_UPDATES, Pace, fitted_schedule
from lowres.runs.budgets.statistics import Statistics
from lowres.runs.estimate import PREPARING_SECONDS_PER_PAIR, Estimator, aligning_seconds
from lowres.runs.train import RunRequest
from lowres.store.identity import ID_LENGTH, digest_of
from lowres.store.workspace import Stored, Workspace

TIMING_SHARE, LONGEST_TIMING = 0.03, 30  # of a run's time, and seconds
CLOSING_SECONDS = 1.5  # for a run to build its network and store it, and for the command to end
MISJUDGED = 2  # a machine this many times faster or slower than expected gets another network
ALIGNING_SLOWNESS = 2  # of an ordinary core, against one of the reference machine


class Fit(Stored):
    minutes: float
    changes: Changes
    """To the recipe that was asked for."""


@dataclass(frozen=True)
class Wish:
    """A recipe, and the time that it is to be fitted to."""

    recipe: Recipe
    minutes: float
    started: float
    """When the command began, by `time.monotonic`."""
    is_auto: bool = False
    """Then the rule of `auto` chooses anew, and else only the schedule changes."""
    kept: Collection[str] = ()
    """The keys that the user has set, or that a study searches."""
    rounds: int = 1
    """The runs that must follow one another in that time."""
    subsets: int = 1
    """Those that the runs train on, each of which may need aligning."""
    study: tuple[object, ...] = ()
    """What else a study's command asks for. Unlike `rounds`, it is the same on every machine."""

    def __post_init__(self) -> None:
        if "train.max_updates" in self.kept:
            raise InputError("--minutes sets train.max_updates, so leave out one of them")
        refuse_earlier_runs(self.recipe.transfer)


def refuse_earlier_runs(transfer: TransferSettings) -> None:
    if transfer.parent_corpus or transfer.back_translation:
        key = "parent_corpus" if transfer.parent_corpus else "back_translation"
        raise InputError(
            f"--minutes cannot time transfer.{key}, which trains another run first; "
            "set train.max_updates with the help of --dry-run"
        )


def measured_fit(
    workspace: Workspace,
    wish: Wish,
    subset: Subset,
    runtime: Runtime,
    estimator: Estimator,
    worker: Runtime | None = None,
) -> Changes:
    """The recorded fit, or else a new one from timing real updates. The set-up that this does is cached for the run.

    `worker` is the share of `runtime` that each of a study's runs gets on this machine.
    """
    if runtime.processes > 1:
        raise InputError("--minutes times one process; with --processes, set train.max_updates or use auto:MINUTES")
    path = _record_path(workspace, wish, subset, runtime)
    if not path.exists():
        with workspace.holding(f"budget-{path.stem}", "another process to time this machine"):
            if not path.exists():
                note(f"timing this machine, for a budget of {format_duration(60 * wish.minutes)}")
                timer = partial(_timed_update, workspace, subset, worker or runtime)
                statistics = Statistics.of_subset(subset)
                changes = _fit(wish, statistics, estimator, timer, lambda _: time.monotonic() - wish.started)
                Fit(minutes=wish.minutes, changes=changes).write(path)
    return _read(path)


def expected_fit(
    workspace: Workspace,
    wish: Wish,
    subset: Subset | None,
    statistics: Statistics,
    runtime: Runtime,
    estimator: Estimator,
) -> Changes:
    """For a dry run: the recorded fit, or else one from estimated speeds, which is not recorded."""
    if subset and (path := _record_path(workspace, wish, subset, runtime)).exists():
        return _read(path)
    note("this fit rests on estimated speeds; training times the machine first, and its fit will differ")

    def spent(recipe: Recipe) -> float:
        return estimator.seconds(recipe, statistics.pairs, updates=0) + aligning_seconds(recipe, statistics.pairs)

    return _fit(wish, statistics, estimator, lambda recipe, _: _expected_update(estimator, recipe, statistics), spent)


def _fit(
    wish: Wish,
    statistics: Statistics,
    estimator: Estimator,
    timer: Callable[[Recipe, float], float],
    spent: Callable[[Recipe], float],
) -> Changes:
    """`timer` may use some seconds to tell an update's. `spent` is what has gone by when a recipe is set up."""
    whole = 60 * wish.minutes

    def seconds_left(recipe: Recipe) -> float:
        aligning = (wish.subsets - 1) * aligning_seconds(recipe, statistics.pairs)
        starting = statistics.pairs * PREPARING_SECONDS_PER_PAIR + CLOSING_SECONDS
        return (whole - spent(recipe) - aligning) / wish.rounds - starting

    def chosen(speed: float) -> tuple[Recipe, float]:
        """For a machine this many times as fast as the reference. Also the reference's seconds for an update."""
        aligning = wish.minutes / ALIGNING_SLOWNESS / wish.subsets
        rule = auto_recipe(statistics, speed * wish.minutes / wish.rounds, aligning)
        return ruled(wish.recipe, rule, statistics, wish.kept), reference_pace(rule, statistics).update

    timing = min(TIMING_SHARE * whole, LONGEST_TIMING)
    if wish.is_auto:
        base = load_recipe(BASE)
        expected = reference_pace(base, statistics).update / _expected_update(estimator, base, statistics)
        recipe, reference = chosen(expected)
        update = timer(recipe, timing)
        misjudged = not 1 / MISJUDGED < reference / update / expected < MISJUDGED
        if misjudged and seconds_left(recipe) > 0 and (other := chosen(reference / update)[0]).model != recipe.model:
            recipe, update = other, timer(other, timing)
    else:
        recipe, update = wish.recipe, timer(wish.recipe, timing)
    pace = Pace(update, update / recipe.train.accumulation * validation_batches(recipe, statistics))
    schedule = fitted_schedule(recipe.train, pace, left := seconds_left(recipe), statistics.valid_pairs, wish.kept)
    if schedule["train.max_updates"] < FEWEST_UPDATES:
        raise InputError(_too_little(wish, recipe, statistics, pace, left))
    recipe = recipe.override(schedule)
    return differences(wish.recipe, regularized(recipe, statistics, wish.kept) if wish.is_auto else recipe)


def _too_little(wish: Wish, recipe: Recipe, statistics: Statistics, pace: Pace, left: float) -> str:
    train = recipe.train
    sentences = min(train.validation_sentences or statistics.valid_pairs, statistics.valid_pairs)
    if "train.validation_sentences" not in wish.kept:
        sentences = min(sentences, FEWEST_SENTENCES)
    needed = wish.minutes + wish.rounds * (FEWEST_UPDATES * pace.update + sentences * pace.sentence - left) / 60
    runs = f" in each of {counted(wish.rounds, 'run')}" if wish.rounds > 1 else ""
    return (
        f"--minutes {wish.minutes:g} is too little: after the set-up it does not pay for {FEWEST_UPDATES} updates of "
        f"{pace.update:.2g} s{runs}; give at least {math.ceil(12 * max(needed, wish.minutes)) / 10:g}"
    )


def _expected_update(estimator: Estimator, recipe: Recipe, statistics: Statistics) -> float:
    first, second = (estimator.seconds(recipe, statistics.pairs, updates=updates) for updates in (0.5, 1))
    return 2 * (second - first)  # both have one validation


def _timed_update(workspace: Workspace, subset: Subset, runtime: Runtime, recipe: Recipe, seconds: float) -> float:
    from lowres.training.datamodule import TranslationDataModule  # imports torch
    from lowres.training.timing import seconds_per_update

    recipe.require_plugins()
    manifest, endless = subset.manifest, recipe.override({"train.max_updates": MOST_UPDATES})
    data = TranslationDataModule.from_corpus(
        endless, subset.corpus.info.name, size=manifest.size, sample=manifest.sample, workspace=workspace.root
    )
    return seconds_per_update(data, runtime, seconds)


def _record_path(workspace: Workspace, wish: Wish, subset: Subset, runtime: Runtime) -> Path:
    """The seed is left out, so that runs for an ensemble get one recipe. So is the machine, so that a run can move."""
    asked = [RunRequest(wish.recipe, subset).id, wish.minutes, wish.is_auto, sorted(wish.kept), wish.study]
    key = digest_of([*asked, runtime.device, runtime.precision, runtime.threads])
    return workspace.budgets / f"{key[:ID_LENGTH]}.json"


def _read(path: Path) -> Changes:
    return Fit.read(path, "delete it, and the same command times the machine again").changes
