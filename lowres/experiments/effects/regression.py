"""A least-squares fit of one group's scores, and the differences that it can tell, each with an interval.

A difference is a weighted sum of the scores. Where no weights give it, the group cannot tell it from the effects of
other settings, and it is not estimated.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowres.experiments.effects.factors import Factor, is_near
from lowres.experiments.effects.observations import Group
from lowres.experiments.studies.adjustment import is_smoothed, setting_columns
from lowres.metrics.noise import Floats, Noise
from lowres.metrics.significance import LEVEL, Resampled, paired_difference

# For the settings asked about, and for the others. The first that leaves enough scores to show the noise is used.
SHAPES = (("levels", "levels"), ("levels", "parabola"), ("parabola", "parabola"), ("parabola", "line"))
ROUNDING = 1e-8

Values = tuple[Any, ...]
"""One for each setting asked about."""
Contrast = Mapping[Values, int]
"""A signed sum of the scores at some values."""


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float] | None
    """Of 95%. None if the fit uses up every score and there are no replicates."""


class Fit:
    """Additive, but for the interaction of `own` if these are two. It answers for the values in `asked`."""

    def __init__(
        self, group: Group, own: Sequence[Factor], others: Sequence[Factor], asked: Sequence[Values], shape: Values
    ) -> None:
        self.group, count = group, len(group.observations)
        asked = [values for values in asked if all(map(self._reaches, own, values))]
        terms, crossed = [], []
        for place, factor in enumerate(own):
            values = group.values(factor.key) + [each[place] for each in asked]
            terms.append(self._columns(factor, values, shape[0]))
            crossed.append(terms[-1][:, :1] if is_smoothed(values, shape[0]) else terms[-1])
        if len(own) == 2:
            terms.append(np.einsum("ri,rj->rij", *crossed).reshape(count + len(asked), -1))
        rest = [np.ones((count, 1)), *(self._columns(each, group.values(each.key), shape[1]) for each in others)]
        rows = np.hstack([*terms, np.pad(np.hstack(rest), ((0, len(asked)), (0, 0)))])
        self._matrix, self._asked = rows[:count], dict(zip(asked, rows[count:], strict=True))
        self._inverse = np.linalg.pinv(self._matrix, rcond=ROUNDING)
        self._unexplained = np.eye(count) - self._matrix @ self._inverse
        self.freedom = round(float(np.trace(self._unexplained)))
        self.rank = count - self.freedom

    def weights(self, contrast: Contrast) -> Floats | None:
        """One for each observation."""
        if any(values not in self._asked for values in contrast):
            return None
        row = np.sum([sign * self._asked[values] for values, sign in contrast.items()], axis=0)
        weights: Floats = row @ self._inverse
        return weights if np.allclose(weights @ self._matrix, row, atol=1e-6) else None

    def estimate(self, contrast: Contrast) -> Estimate | None:
        """The noise shows in the scatter around the fit or in that of the replicates, whichever has more to tell."""
        if (weights := self.weights(contrast)) is None:
            return None
        observations = self.group.observations
        value = float(weights @ [each.score for each in observations])
        if len(observations[0].replicates) - 1 > self.freedom:
            noise = _noise_of_replicates(self.group, weights)
        else:
            noise = self._noise_around_fit(weights) if self.freedom else None
        if noise is None:
            return Estimate(value, None)
        reach = float(noise.half_width(LEVEL))
        return Estimate(value, (value - reach, value + reach))

    def _noise_around_fit(self, weights: Floats) -> Noise:
        """That of all the scores, unless it is larger in those that carry the weight (HC2), or between replicates."""
        observations, free = self.group.observations, np.diag(self._unexplained)
        squares = np.square(self._unexplained @ [each.score for each in observations])
        pooled = squares.sum() / self.freedom
        own = np.where(free > ROUNDING, squares / np.maximum(free, ROUNDING), pooled)
        variances, shared = [pooled * weights @ weights, own @ np.square(weights)], 0.0
        if count := len(observations[0].replicates):
            resampled = np.array([np.mean([one.scores for one in each.replicates], axis=0) for each in observations])
            # What the sentences do to each run alone is in the scatter already; what they do to the effect is not.
            alone = np.var(self._unexplained @ resampled, axis=1).sum() / self.freedom * weights @ weights
            variances.append(alone)
            shared = max(0.0, float(np.var(weights @ resampled) - alone))
        if count > 1:
            by_replicate = weights @ [[one.score for one in each.replicates] for each in observations]
            variances.append(np.var(by_replicate, ddof=1) / count)
        freedom = self._freedom_of_own(weights) if variances[1] > variances[0] * (1 + ROUNDING) else self.freedom
        return Noise(np.array(max(variances)), np.array(freedom), np.array(shared))

    def _freedom_of_own(self, weights: Floats) -> float:
        """A variance that rests on a few scores is known less well, by Satterthwaite's approximation."""
        free = np.diag(self._unexplained)
        shares = np.where(free > ROUNDING, np.square(weights) / np.maximum(free, ROUNDING), 0)
        return float((shares @ free) ** 2 / (shares @ np.square(self._unexplained) @ shares))

    def _reaches(self, factor: Factor, value: Any) -> bool:
        tried = [each for each in self.group.values(factor.key) if each is not None]
        return value in tried or (factor.is_number and len(set(tried)) > 2 and is_near(value, tried))

    def _columns(self, factor: Factor, values: Sequence[Any], shape: str) -> Floats:
        if len(set(values) - {None}) < 2:
            return np.zeros((len(values), 0))
        is_logarithmic = factor.key in self.group.logarithmic and all(values)
        return setting_columns(values, shape, is_logarithmic)


def fit_for(
    group: Group, own: Sequence[Factor], factors: Sequence[Factor], asked: Sequence[Values], contrast: Contrast
) -> Fit | None:
    """A fit that can tell `contrast`. A table's values are few and chosen by hand, so they are not smoothed."""
    others = [factor for factor in factors if all(factor.keys != each.keys for each in own)]
    able = []
    for shape in SHAPES[:1] if group.is_table else SHAPES:
        fit = Fit(group, own, others, asked, shape)
        smooths = shape != SHAPES[0]
        if fit.weights(contrast) is not None and (fit.freedom or not smooths):
            if 2 * fit.freedom >= fit.rank:
                return fit
            able.append(fit)
    return max(able, key=lambda fit: fit.freedom, default=None)


def _noise_of_replicates(group: Group, weights: Floats) -> Noise | None:
    """The tables' test, between the scores that count for and against. For two rows it is the table's own."""
    scale = np.linalg.norm(weights) / np.sqrt(2)  # the test expects the noise of two runs
    replicates = list(zip(*(each.replicates for each in group.observations), strict=True))
    sides = [
        [
            Resampled(float(side @ [one.score for one in runs]), side @ [one.scores for one in runs], runs[0].draw)
            for runs in replicates
        ]
        for side in (np.maximum(weights, 0) / scale, np.maximum(-weights, 0) / scale)
    ]
    idle = (each for each, weight in zip(group.observations, weights, strict=True) if abs(weight) < ROUNDING)
    noise = paired_difference(sides[0], sides[1], [[one.score for one in each.replicates] for each in idle]).noise
    return noise and Noise(noise.training * scale**2, noise.freedom, noise.sentences * scale**2)
