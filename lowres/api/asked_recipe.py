"""From the recipe that `lowres.train` is given, which may be `auto` or come with minutes, to the one that runs."""

from dataclasses import dataclass
from typing import Self

from lowres.api.arguments import Changes, Plugins, RecipeArgument, as_written, open_recipe
from lowres.core.errors import InputError
from lowres.core.messages import note, warn
from lowres.core.settings.auto_name import auto_minutes, check_minutes
from lowres.core.settings.loading import flatten
from lowres.core.settings.recipe import Recipe
from lowres.core.settings.runtime import Runtime
from lowres.data.corpora.storing import prepared_corpus
from lowres.data.corpora.subsets import Size, Subset, parse_size, select_subset
from lowres.data.corpora.transfer import missing_sources, warn_of_missing
from lowres.experiments.budget import known_pairs
from lowres.experiments.workers.resources import planned_resources
from lowres.runs.budgets.auto import BASE, named_recipe, ruled
from lowres.runs.budgets.changes import as_arguments, differences
from lowres.runs.budgets.fitting import Wish, expected_fit, measured_fit
from lowres.runs.budgets.statistics import Statistics
from lowres.runs.estimate import Estimator
from lowres.store.workspace import Workspace


@dataclass(frozen=True)
class PlannedData:
    """What a dry run knows of its data, without preparing any."""

    subset: Subset | None
    """None while its corpus, or one that it borrows from, is missing."""
    pairs: int | None
    valid_pairs: int | None

    @classmethod
    def of(cls, home: Workspace, name: str, size: Size, sample: int, recipe: Recipe) -> Self:
        warn_of_missing(home, name, [recipe.transfer])
        corpus = prepared_corpus(home, name)
        subset = select_subset(corpus, size, sample) if corpus else None
        known = known_pairs(name, corpus.info if corpus else None)
        is_whole = not missing_sources(recipe.transfer, home)
        return cls(subset if is_whole else None, parse_size(size) or known.get("train"), known.get("valid"))

    def statistics(self) -> Statistics:
        if self.subset:
            return Statistics.of_subset(self.subset)
        if not self.pairs:
            raise InputError("a recipe is fitted to its corpus; prepare that first, or give --size")
        warn("until its data is prepared, the recipe is fitted as if to TED talks")
        return Statistics(pairs=self.pairs)


@dataclass(frozen=True)
class AskedRecipe:
    recipe: Recipe
    """With the user's changes. For `auto` it is the rule's base, so that bad ones are refused before any work."""
    kept: tuple[str, ...]
    """The keys of those changes."""
    compute: float | None
    """For `auto`, its minutes of the reference machine."""
    wish: Wish | None

    @classmethod
    def of(cls, given: RecipeArgument, settings: Changes, plugins: Plugins, minutes: float | None, now: float) -> Self:
        compute, kept = auto_minutes(given), tuple(flatten(as_written(settings or {})))
        recipe = open_recipe(BASE if compute else given, settings, plugins)
        recipe.warn_of_idle_plugins()
        if minutes is None:
            return cls(recipe, kept, compute, None)
        check_minutes(minutes, str(given) if compute else "")
        return cls(recipe, kept, compute, Wish(recipe, minutes, now, bool(compute), kept))

    def fitted(self, home: Workspace, subset: Subset, runtime: Runtime) -> Recipe:
        if self.wish:
            changes = measured_fit(home, self.wish, subset, runtime, _estimator(home, runtime))
            return self._announced(self.recipe.override(changes))
        return self._ruled(self.compute, Statistics.of_subset(subset)) if self.compute else self.recipe

    def expected(self, home: Workspace, data: PlannedData, runtime: Runtime) -> Recipe:
        if self.wish:
            changes = expected_fit(home, self.wish, data.subset, data.statistics(), runtime, _estimator(home, runtime))
            return self._announced(self.recipe.override(changes))
        return self._ruled(self.compute, data.statistics()) if self.compute else self.recipe

    def _ruled(self, compute: float, statistics: Statistics) -> Recipe:
        return self._announced(ruled(self.recipe, named_recipe(statistics, compute), self.kept))

    def _announced(self, recipe: Recipe) -> Recipe:
        note(f"fitted recipe: {f'{BASE} ' if self.compute else ''}{as_arguments(differences(self.recipe, recipe))}")
        return recipe


def _estimator(home: Workspace, runtime: Runtime) -> Estimator:
    return Estimator(home, planned_resources(home, runtime).setup)
