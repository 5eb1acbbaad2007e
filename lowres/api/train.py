"""`lowres.train`."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack, overload

from lowres.api.arguments import (
    Changes,
    PathArgument,
    Plugins,
    RecipeArgument,
    as_written,
    make_runtime,
    named_plugins,
    open_workspace,
)
from lowres.api.asked_recipe import AskedRecipe
from lowres.api.results import DataFrame, StoredModel, data_frame
from lowres.api.train_cost import RunCost
from lowres.api.verb import verb
from lowres.core.errors import InputError
from lowres.core.messages import format_duration
from lowres.core.settings.loading import flatten
from lowres.core.settings.recipe import Recipe
from lowres.core.settings.runtime import Precision
from lowres.data.corpora.catalog import open_corpus
from lowres.data.corpora.subsets import select_subset
from lowres.experiments.planned_data import PlannedData
from lowres.metrics.catalog import extra_metrics
from lowres.runs.revalidate import revalidate
from lowres.runs.train import RunOutcome, RunRequest, finish_stored_run, get_or_train
from lowres.store.names import add_name
from lowres.store.origins import Origin, recipe_name
from lowres.store.run_lookup import ID_PREFIX, find_run, runs_named
from lowres.store.run_records import RunResult
from lowres.store.runs import RunFolder, check_model, run_folder
from lowres.store.workspace import Workspace


@dataclass(frozen=True, repr=False)
class Run(StoredModel):
    """A finished run."""

    record: RunResult
    """All that the workspace keeps about it."""
    folder: Path
    workspace: Path
    cached: bool = True
    """It had finished before this call."""
    resumed_from: int = 0
    """The update from which this call went on."""

    in_repr = ("id", "updates", "valid_bleu")

    @classmethod
    def of(cls, workspace: Workspace, outcome: RunOutcome) -> "Run":
        folder = run_folder(workspace, outcome.result.id).path
        return cls(outcome.result, folder, workspace.root, outcome.cached, outcome.resumed_from)

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def names(self) -> list[str]:
        return RunFolder(self.folder).read_names()

    @property
    def recipe(self) -> Recipe:
        return self.record.spec.recipe

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting under its dotted key."""
        return self.recipe.flat()

    @property
    def updates(self) -> int:
        return self.record.updates

    @property
    def valid_bleu(self) -> float:
        """Of the best checkpoint, which is the one that is kept."""
        return self.record.best.bleu

    @property
    def valid_chrf(self) -> float:
        return self.record.best.chrf

    @property
    def valid_loss(self) -> float:
        return self.record.best.loss

    @property
    def weights_sha256(self) -> str:
        return self.record.weights_sha256

    @property
    def tokens_per_second(self) -> float:
        return self.record.tokens_per_second

    @property
    def curve(self) -> DataFrame:
        """A line for each validation."""
        return data_frame(validation.flat() for validation in self.record.curve)

    def summary(self) -> list[str]:
        record, best = self.record, self.record.best
        speed = f"{format_duration(record.seconds)}, {self.tokens_per_second:,.0f} tokens/s"
        return [
            f"run {', '.join([self.id, *self.names])}{' (already finished)' if self.cached else ''}",
            f"{self.updates:,} updates in {'your own Trainer' if record.spec.adopted else speed}",
            f"best at update {best.update:,}: validation {record.describe_best()} ({record.corpus.form} text)",
        ]

    def display_parts(self) -> Iterator["str | DataFrame"]:
        yield from self.summary()
        yield self.curve


class _Options(TypedDict, total=False):
    corpus: str | None
    settings: Changes
    size: int | str
    sample: int
    seed: int
    minutes: float | None
    name: str | None
    plugins: Plugins
    processes: int
    device: str
    precision: Precision
    threads: int | None
    workspace: PathArgument | None


@overload
def train(recipe: RecipeArgument | Run, *, dry_run: Literal[False] = False, **options: Unpack[_Options]) -> Run: ...
@overload
def train(recipe: RecipeArgument | Run, *, dry_run: Literal[True], **options: Unpack[_Options]) -> RunCost: ...
@overload
def train(recipe: RecipeArgument | Run, *, dry_run: bool, **options: Unpack[_Options]) -> Run | RunCost: ...
@verb
def train(
    recipe: RecipeArgument | Run,
    *,
    corpus: str | None = None,
    settings: Changes = None,
    size: int | str = "full",
    sample: int = 1,
    seed: int = 1,
    minutes: float | None = None,
    name: str | None = None,
    plugins: Plugins = (),
    dry_run: bool = False,
    processes: int = 1,
    device: str = "auto",
    precision: Precision = "auto",
    threads: int | None = None,
    workspace: PathArgument | None = None,
) -> Run | RunCost:
    """Train one run, resume it, or return it if it has finished. `lowres train --help` explains the options.

    `recipe` is `auto`, a shipped recipe's name, a TOML file, a dict with what such a file would hold, a `Recipe`, or a
    `Run` whose recipe to take. `settings` are changes to it, such as `{"regularization.dropout": 0.3}`.
    Without `corpus` it is a run to finish or repair. A dry run returns a `RunCost`.
    """
    started = time.monotonic()
    if isinstance(recipe, Run):
        workspace, recipe = workspace or recipe.workspace, recipe.id if corpus is None else recipe.recipe
    home, varied = open_workspace(workspace), tuple(flatten(as_written(settings or {})))
    runtime = make_runtime(device, precision, threads, processes=processes, varied=varied)
    if corpus is None:
        if not (isinstance(recipe, str) and (re.fullmatch(ID_PREFIX, recipe) or runs_named(home, recipe))):
            raise InputError(f"name the corpus to train {recipe_name(recipe) or 'the recipe'} on with --corpus")
        if settings or (size, sample, seed, minutes) != ("full", 1, 1, None):
            raise InputError(
                f"run {recipe} has its own settings, subset and seed; for others, give a recipe and --corpus"
            )
        if dry_run:
            return RunCost.of_stored(home, find_run(home, recipe), runtime)
        if name is not None:
            add_name(home, find_run(home, recipe).path.name, name)
        return Run.of(home, finish_stored_run(home, recipe, runtime, named_plugins(plugins)))

    asked = AskedRecipe.of(recipe, settings, plugins, minutes, started)
    if dry_run:
        data = PlannedData.of(home, corpus, size, sample, asked.recipe)
        return RunCost.of_planned(home, asked.expected(home, data, runtime), data, seed, runtime)
    subset = select_subset(open_corpus(home, corpus), size, sample)
    resolved = asked.fitted(home, subset, runtime)
    request = RunRequest(resolved, subset, seed, Origin(recipe=recipe_name(recipe)))
    if name is not None:  # first, so that a taken name costs no training and a stopped run answers to it
        add_name(home, request.id, name)
    outcome = get_or_train(home, request, runtime)
    check_model(run_folder(home, outcome.result.id), outcome.result)
    measured = revalidate(home, outcome.result, subset.corpus, extra_metrics(resolved), runtime)
    return Run.of(home, replace(outcome, result=measured))
