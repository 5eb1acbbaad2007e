"""Greedy search (Araabi & Monz 2020): one step at a time, keeping each winner."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tomli_w

from lowres.experiments.studies.design import Design
from lowres.experiments.studies.files import recipe_text, write_plugins, write_unless_edited
from lowres.experiments.studies.space import Point
from lowres.store.identity import digest_of
from lowres.store.studies import StudyFolder, TrialRecord, ranked


@dataclass(frozen=True)
class GreedyProgress:
    changes: list[Point]
    """What each settled step changed; a step that kept the recipe as it was adds nothing."""
    next_point: Point | None
    """None when the search is over, or its current step waits for running trials."""
    rounds: list[list[TrialRecord]]
    """The rivals of each settled step, the earlier leader first."""


def greedy_progress(design: Design, trials: Sequence[TrialRecord]) -> GreedyProgress:
    """Work out from the trials alone where the search stands, so that any worker can go on from there."""

    def identity(point: Point) -> str:  # a candidate that equals the leader's value is the leader's trial
        return digest_of(design.recipe(point).flat())

    trial_of = {identity(trial.params): trial for trial in trials}
    changes: list[Point] = []
    rounds: list[list[TrialRecord]] = []
    leader = None
    for step in design.steps:
        kept: Point = leader.params if leader else {}
        points = [kept, *(kept | candidate for candidate in step)]
        rivals = []
        for point in points:
            if identity(point) not in trial_of:
                return GreedyProgress(changes, point, rounds)
            rivals.append(trial_of[identity(point)])
        if any(trial.state == "RUNNING" for trial in rivals):
            break
        rounds.append(rivals)
        leader = next(iter(ranked(rivals, design.settings.objectives[0])), None)  # a tie keeps the leader
        if leader and leader.params != kept:
            changes.append({key: value for key, value in leader.params.items() if key not in kept})
    return GreedyProgress(changes, None, rounds)


def write_ablation(design: Design, size: str, changes: Sequence[Point], folder: StudyFolder) -> Path:
    """Write the winners as a sweep for `lowres table`. Its first sample's runs are the search's own."""
    recipe = design.sweep.recipe
    write_plugins(recipe, folder.path)
    at_first = recipe_text(recipe, only_stated=True, without=design.implied)
    base = write_unless_edited(folder.base_recipe, recipe_text(recipe, only_stated=True), [at_first])
    *earlier, text = (_table_text(design, size, changes[:count], base) for count in range(len(changes) + 1))
    return write_unless_edited(folder.ablation, text, earlier)


def _table_text(design: Design, size: str, changes: Sequence[Point], base: Path) -> str:
    settings = design.settings
    table = {"sizes": [size], "samples": [settings.sample + offset for offset in range(3)], "mode": "cumulative"}
    seed = {} if settings.seed == settings.sample else {"seed": settings.seed}
    rows = [{"label": "base"}, *({"set": change} for change in changes)]
    sweep = {
        "title": f"{design.sweep.title}: winners at size {size}",
        "corpus": design.sweep.corpus,
        "recipe": base.name,
        "table": table | seed | {"rows": rows},
    }
    return tomli_w.dumps(sweep)
