"""Each setting's effect, and the interaction of two, for every network and size that can tell them."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np

from lowres.experiments.effects.factors import Factor
from lowres.experiments.effects.observations import Group
from lowres.experiments.effects.regression import Estimate, Values, fit_for
from lowres.metrics.noise import Floats

MOST_ALONG, MOST_LINES = 5, 3  # values of an interaction's first and second setting
TANGLED = 0.5  # the share of another pair's interaction in an estimate at which a reader must know of it


@dataclass(frozen=True)
class Effect:
    """Of changing one setting from `start` to `end`."""

    factor: Factor
    start: Any
    end: Any
    estimates: Sequence[tuple[Group, Estimate]]
    untold: Sequence[Group]
    """Those that vary the setting, but cannot tell this change from the others."""

    @property
    def change(self) -> str:
        return f"{self.factor.levels[self.start]} → {self.factor.levels[self.end]}"


@dataclass(frozen=True)
class Crossing:
    """Two settings in one group."""

    group: Group
    changes: dict[Values, Estimate]
    """At each pair of values, from the score at the first pair."""
    excess: Estimate
    """What the last values of both gain together, beyond the sum of what each gains alone."""
    tangled: Sequence[tuple[Factor, Factor]]
    """Other pairs whose interaction `excess` holds too."""


@dataclass(frozen=True)
class Interaction:
    first: Factor
    second: Factor
    crossings: Sequence[Crossing]


def effects_of(groups: Sequence[Group], factors: Sequence[Factor], factor: Factor) -> list[Effect]:
    """From the lowest value to each other. Of a study's many to the middle one, since the best would flatter it."""
    start, *ends = factor.levels
    if groups[0].is_table and not factor.is_chosen:
        return _effects_in_table(groups, factors, factor)
    if len(ends) > 2 and factor.is_number and not factor.is_chosen:
        ends = [factor.shown(3)[1]]
    return [_effect(groups, factors, factor, start, end) for end in ends]


def interaction_of(groups: Sequence[Group], factors: Sequence[Factor], first: Factor, second: Factor) -> Interaction:
    along, lines = first.shown(MOST_ALONG), second.shown(MOST_LINES)
    if min(len(along), len(lines)) < 2:
        return Interaction(first, second, [])
    asked = list(product(along, lines))
    corners = {asked[0]: 1, asked[-1]: 1, (along[0], lines[-1]): -1, (along[-1], lines[0]): -1}
    rest = [factor for factor in factors if factor.keys not in (first.keys, second.keys)]
    crossings = []
    for group in groups:
        fit = fit_for(group, (first, second), factors, asked, corners)
        if fit is None or (excess := fit.estimate(corners)) is None or (weights := fit.weights(corners)) is None:
            continue
        changes = {values: change for values in asked[1:] if (change := fit.estimate({values: 1, asked[0]: -1}))}
        pairs = [*combinations(rest, 2), *product((first, second), rest)]
        tangled = [pair for pair in pairs if _share_of(group, pair, weights) >= TANGLED]
        crossings.append(Crossing(group, {asked[0]: Estimate(0, None)} | changes, excess, tangled))
    return Interaction(first, second, crossings)


def leading_interaction(groups: Sequence[Group], factors: Sequence[Factor]) -> Interaction | None:
    """Of the two settings with the largest effects that were tried in each other's company; regularizers come first.

    The interactions themselves have no say, since the largest of many is large by chance.
    """

    def weight(factor: Factor) -> tuple[bool, float]:
        sizes = [abs(one.value) for effect in effects_of(groups, factors, factor) for _, one in effect.estimates]
        return factor.is_regularizer, statistics.fmean(sizes or [0])

    ranked = sorted(factors, key=weight, reverse=True)
    pairs = ((first, second) for place, second in enumerate(ranked) for first in ranked[:place])
    found = (interaction_of(groups, factors, *pair) for pair in pairs)
    return next((interaction for interaction in found if interaction.crossings), None)


def _effects_in_table(groups: Sequence[Group], factors: Sequence[Factor], factor: Factor) -> list[Effect]:
    """Each network and size may have values of its own, and answers for the changes whose ends it has."""
    tried = [(group, [level for level in factor.levels if level in group.values(factor.key)]) for group in groups]
    changes = {(levels[0], end) for _, levels in tried for end in levels[1:]}
    return [
        _effect([group for group, levels in tried if start in levels and end in levels], factors, factor, start, end)
        for start, end in combinations(factor.levels, 2)
        if (start, end) in changes
    ]


def _effect(groups: Sequence[Group], factors: Sequence[Factor], factor: Factor, start: Any, end: Any) -> Effect:
    contrast: dict[Values, int] = {(end,): 1, (start,): -1}
    estimates, untold = [], []
    for group in groups:
        if len(set(group.values(factor.key))) > 1:
            fit = fit_for(group, [factor], factors, list(contrast), contrast)
            if estimate := fit and fit.estimate(contrast):
                estimates.append((group, estimate))
            else:
                untold.append(group)
    return Effect(factor, start, end, estimates, untold)


def _share_of(group: Group, pair: Sequence[Factor], weights: Floats) -> float:
    """How much of this pair's interaction the weights pick up, if both settings have two values."""
    columns = [group.values(factor.key) for factor in pair]
    if any(len(set(values)) != 2 for values in columns):
        return 0.0
    both = np.all([[value != values[0] for value in values] for values in columns], axis=0)
    return abs(float(weights @ both))
