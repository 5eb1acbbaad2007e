"""A changed default gives new ids. This finds the run that the same request gave before, to say so before training."""

from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from itertools import chain, combinations
from typing import Any, NamedTuple

from lowres.core.errors import InputError
from lowres.core.messages import warn
from lowres.core.settings.first_values import first_recipe_values
from lowres.core.settings.recipe import Recipe
from lowres.store.identity import RunSpec
from lowres.store.runs import run_folder
from lowres.store.workspace import Workspace


class EarlierRun(NamedTuple):
    id: str
    settings: dict[str, Any]
    """Those whose default has changed, with the values that it had."""
    scored_otherwise: bool
    """No setting brings back the scoring that picked its checkpoint."""


def earlier_run(
    workspace: Workspace, recipe: Recipe, spec_of: Callable[[Recipe], RunSpec], recorded: Container[str] = ()
) -> EarlierRun | None:
    """The run, here or among the `recorded` ids, that has first values of settings that `recipe` leaves open."""
    today, stated = spec_of(recipe), recipe.stated()
    values, first = today.recipe.flat(), first_recipe_values(recipe.model.kind)
    changed = {key: value for key, value in first.items() if key not in stated and values[key] != value}
    # The defaults changed at different times, so a run may have had only some of their first values.
    for keys in chain.from_iterable(combinations(changed, count) for count in range(len(changed), -1, -1)):
        settings = {key: changed[key] for key in keys}
        with suppress(InputError):  # the first values may not go with the stated ones
            then = spec_of(recipe.override(settings)) if settings else today
            for spec in (then, then.model_copy(update={"scoring": ""})):
                if spec.id != today.id and (spec.id in recorded or run_folder(workspace, spec.id).has_begun):
                    return EarlierRun(spec.id, settings, spec.scoring != today.scoring)
    return None


def warn_of_earlier(runs: Sequence[EarlierRun]) -> None:
    settings = {key: value for run in runs for key, value in run.settings.items()}
    is_one = len(ids := list(dict.fromkeys(run.id for run in runs))) == 1
    subject = f"the earlier run {ids[0]} differs" if is_one else f"{len(ids):,} earlier runs, such as {ids[0]}, differ"
    causes = (
        [f"{' and '.join(settings)} had {'other defaults' if len(settings) > 1 else 'another default'}"]
        if settings
        else []
    )
    if any(run.scored_otherwise for run in runs):
        causes.append("validation on this text is now scored differently")
        way_out = f"No setting undoes that, but `lowres show {ids[0]}` and `lowres evaluate {ids[0]}` still work"
        way_out += ", and in an empty workspace `lowres table --no-train --records` shows a table's earlier records"
    else:
        changes = " ".join(f"{key}={value}" for key, value in settings.items())
        way_out = f"To use {'it' if is_one else 'them'} instead of training anew, add {changes} to the command"
        way_out += ", or to its recipe or sweep"
    warn(f"{subject} from what is asked for only because {' and '.join(causes)}. {way_out}")
