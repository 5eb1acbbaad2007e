"""Greedy search (Araabi & Monz 2020): one step at a time, keeping each winner."""

from collections.abc import Sequence
from dataclasses import dataclass

from lowres.experiments.studies.design import Design
from lowres.experiments.studies.space import Point
from lowres.store.identity import digest_of
from lowres.store.studies import TrialRecord, ranked


@dataclass(frozen=True)
class GreedyProgress:
    next_point: Point | None
    """None when the search is over, or its current step waits for running trials."""
    rounds: list[list[TrialRecord]]
    """The rivals of each settled step, the earlier leader first."""


def greedy_progress(design: Design, trials: Sequence[TrialRecord]) -> GreedyProgress:
    """Work out from the trials alone where the search stands, so that any worker can go on from there."""

    def identity(point: Point) -> str:  # a candidate that equals the leader's value is the leader's trial
        return digest_of(design.recipe(point).flat())

    trial_of = {identity(trial.params): trial for trial in trials}
    rounds: list[list[TrialRecord]] = []
    leader = None
    for step in design.steps:
        kept: Point = leader.params if leader else {}
        points = [kept, *(kept | candidate for candidate in step)]
        rivals = []
        for point in points:
            if identity(point) not in trial_of:
                return GreedyProgress(point, rounds)
            rivals.append(trial_of[identity(point)])
        if any(trial.state == "RUNNING" for trial in rivals):
            break
        rounds.append(rivals)
        leader = next(iter(ranked(rivals, design.settings.objectives[0])), None)  # a tie keeps the leader
    return GreedyProgress(None, rounds)
