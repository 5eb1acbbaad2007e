"""A test that may look after every pair of runs, and stop as soon as it can tell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lowres.core.settings.metric_info import MetricInfo
from lowres.metrics.significance import Resampled, paired_difference

Verdict = Literal["better", "worse", "negligible", "undecided"]
FIRST_LOOK = 2


@dataclass(frozen=True)
class Look:
    verdict: Verdict
    difference: float
    """The mean score with the change, minus that without."""
    interval: tuple[float, float]
    replicates: int


def look_level(replicates: int) -> float:
    """The chance that this one look's interval misses. That any look's ever does is under 5%, by simulation.

    It does not depend on the most replicates allowed, so an undecided verdict may be continued with more.
    """
    return 0.001 if replicates == FIRST_LOOK else 0.008 * min(1, (10 / replicates) ** 2)


def verdict_of(gain: ArrayLike, reach: ArrayLike, margin: float) -> NDArray[np.str_]:
    """Of the interval `gain` ± `reach`. A gain that is sure but inside the margin is negligible."""
    low, high = np.subtract(gain, reach), np.add(gain, reach)
    inside = (low > -margin) & (high < margin)
    return np.select([inside, low > 0, high < 0], ["negligible", "better", "worse"], "undecided")


def look(changed: Sequence[Resampled], base: Sequence[Resampled], metric: MetricInfo, margin: float) -> Look:
    test = paired_difference(changed, base)
    assert test.noise is not None
    reach = float(test.noise.half_width(look_level(len(base))))
    verdict = cast(Verdict, str(verdict_of(metric.oriented(test.value), reach, margin)))
    return Look(verdict, test.value, (test.value - reach, test.value + reach), len(base))
