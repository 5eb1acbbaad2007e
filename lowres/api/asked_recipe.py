"""From the recipe that `lowres.train` is given, which may be `auto` or come with minutes, to the one that runs."""

from dataclasses import dataclass
from typing import Self

from lowres.api.arguments import Changes, Plugins, RecipeArgument, as_written, open_recipe
from lowres.core.errors import InputError
from lowres.core.messages import note
from lowres.core.settings.auto_name import auto_minutes, check_minutes
from lowres.core.settings.loading import flatten
from lowres.core.settings.recipe import Recipe
from lowres.core.settings.runtime import Runtime
from lowres.data.corpora.subsets import Subset
from lowres.experiments.planned_data import PlannedData
from lowres.experiments.workers.resources import planned_resources
from lowres.runs.budgets.auto import BASE, changed_recipe
from lowres.runs.budgets.changes import as_arguments, differences, expanded
from lowres.runs.budgets.fitting import Wish, expected_fit, measured_fit
from lowres.runs.budgets.statistics import Statistics
from lowres.runs.estimate import Estimator
from lowres.store.workspace import Workspace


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
            if compute and "train.max_updates" in kept:
                raise InputError(f"{given} sets train.max_updates by its minutes; change those, as in auto:10")
            if compute and recipe.model.kind != "transformer":
                raise InputError(f"{given} knows the cost of Transformers only; time an RNN with auto --minutes")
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
        return self._announced(changed_recipe(self.recipe, statistics, compute, self.kept))

    def _announced(self, recipe: Recipe) -> Recipe:
        changes = differences(self.recipe, recipe)
        if self.compute:  # the line then names a recipe, so it must be whole
            changes |= {key: value for key, value in recipe.flat().items() if key in expanded(self.kept)}
        note(f"fitted recipe: {f'{BASE} ' if self.compute else ''}{as_arguments(changes)}")
        return recipe


def _estimator(home: Workspace, runtime: Runtime) -> Estimator:
    return Estimator(home, planned_resources(home, runtime).setup)
