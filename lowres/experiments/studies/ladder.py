"""A study's ladder: a cumulative table that leads from the base recipe to each network's winner, a change a row."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, combinations
from pathlib import Path
from typing import Any

import tomli_w

from lowres.core.errors import InputError
from lowres.core.settings.recipe import SHORTHANDS, Recipe, full_keys
from lowres.experiments.studies.design import Design
from lowres.experiments.studies.files import note_if_kept, recipe_text, write_unless_edited
from lowres.experiments.studies.space import NETWORK, Point
from lowres.metrics.catalog import BLEU, LOSS
from lowres.store.renewable import renew_file
from lowres.store.studies import COSTS, StudyFolder
from lowres.store.winners import StudyWinners, Winner

REPLICATES = 3
MOST_JOINED = 3  # changes that are tried together for a valid recipe, before all that are left make one row
PREFACE = """\
# For `lowres table`. Its runs had no say in choosing the winner, which would be flattered by those that had.
# The rows follow the order of the search, and a change's gain may depend on those above it.
"""


def write_ladder(design: Design, found: StudyWinners, sizes: Sequence[str], folder: StudyFolder) -> Path:
    recipe = design.sweep.recipe
    at_first = recipe_text(recipe, only_stated=True, without=design.implied)
    base = write_unless_edited(folder.base_recipe, recipe_text(recipe, only_stated=True), [at_first])
    winners = sorted(found.winners, key=lambda winner: winner.network != recipe.model.kind)
    rows = [row for winner in winners for row in _rows(design, winner, base.name)]
    del rows[0]["recipe"]
    metric = next((one for one in design.settings.objectives if one not in (LOSS, *COSTS)), BLEU)
    table = {
        "sizes": list(sizes),
        "seeds" if list(sizes) == ["full"] else "samples": found.unused_numbers(REPLICATES),
        "mode": "cumulative",
        "metric": metric.name,
        "rows": rows,
    }
    title = f"{design.sweep.title}: steps to {_budgets(found, winners)}, chosen at size {found.size}"
    text = tomli_w.dumps({"title": title, "corpus": design.sweep.corpus, "recipe": base.name, "table": table})
    written = renew_file(folder.ablation, PREFACE + text)
    note_if_kept(folder.ablation, written)
    return written


def rungs(design: Design, winner: Winner) -> Iterator[Point]:
    """The changes from the base recipe to the winner's. One that needs another waits for it, or comes with it."""
    recipe, target = design.sweep.recipe, winner.recipe.flat()
    steps = _steps(design, winner)
    while left := [change for step in steps if (change := _lacking(recipe, step, target))]:
        change = _first_valid(recipe, left)
        recipe = recipe.override(change)
        yield change


def _rows(design: Design, winner: Winner, base: str) -> list[dict[str, Any]]:
    """The first starts from `base` with the winner's network."""
    rows: list[dict[str, Any]] = [{"set": change} for change in rungs(design, winner)]
    first = rows.pop(0) if winner.network != design.sweep.recipe.model.kind else {}
    label = {"label": f"base ({winner.network})" if len(design.networks) > 1 else "base"}
    return [{"recipe": base} | (label if len(first.get("set", ())) < 2 else {}) | first, *rows]


def _steps(design: Design, winner: Winner) -> list[Point]:
    """The winner's settings in the search's order, but the network first. Those of a greedy step stay together."""
    groups = [[key for point in step for key in point] for step in design.steps]
    # The base recipe has no value for another network's own settings, and the search may not have tried their defaults.
    params, known = dict(design.changes(winner.params)), {*design.sweep.recipe.flat(), *SHORTHANDS}
    groups = [
        [NETWORK, *(key for key in params if key not in known)],
        *(groups or [[key] for key in design.space.distributions]),
    ]
    steps = []
    for keys in groups:
        step = {key: params.pop(key) for key in keys if key in params}
        for short in step.keys() & SHORTHANDS.keys():
            if winner.params.keys() & SHORTHANDS[short]:  # a part that is searched by itself replaces it
                step |= dict.fromkeys(set(SHORTHANDS[short]) - winner.params.keys(), step.pop(short))
        steps.append(step)
    return steps


def _lacking(recipe: Recipe, step: Point, target: Point) -> Point:
    now = recipe.flat()
    return {
        key: value for key, value in step.items() if any(now.get(part) != target.get(part) for part in full_keys(key))
    }


def _first_valid(recipe: Recipe, changes: Sequence[Point]) -> Point:
    """The earliest of the smallest choices that give a valid recipe. No row comes before that of the network."""
    for chosen in chain.from_iterable(combinations(changes, count) for count in range(1, MOST_JOINED + 1)):
        if NETWORK in chosen[0] or NETWORK not in changes[0]:
            with suppress(InputError):
                recipe.override(_joined(chosen))
                return _joined(chosen)
    return _joined(changes)


def _joined(changes: Sequence[Point]) -> Point:
    return {key: value for change in changes for key, value in change.items()}


def _budgets(found: StudyWinners, winners: Sequence[Winner]) -> str:
    if len(found.budgets) == 1:
        return f"the best of {found.budget()}"
    return " and ".join(f"the best {one.network} of {found.budget(one.network)}" for one in winners)
