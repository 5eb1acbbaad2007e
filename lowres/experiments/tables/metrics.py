"""What a table can show, which of two figures is the better, and how that is tested."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from lowres.experiments.bias.measures import BIAS_NAMES, BiasMetric
from lowres.metrics.significance import METRIC_NAMES, Difference, Metric, Resampled, paired_difference

TableMetric = Literal[Metric, BiasMetric]
TABLE_METRICS: dict[TableMetric, str] = dict((*METRIC_NAMES.items(), *BIAS_NAMES.items()))
BALANCE: dict[TableMetric, int] = {"delta_g": 0, "delta_s": 0, "male_to_female": 1}
UNTESTED = ("male_to_female",)  # a resample may hold no female translation, and then has no ratio


def merit(metric: TableMetric, value: float) -> float:
    """Higher is better. A ratio of 2 is as far from balance as one of 0.5."""
    if metric == "male_to_female":
        return -max(value, 1 / value) if value else -math.inf
    return -abs(value) if metric in BALANCE else value


def difference_in_merit(
    metric: TableMetric,
    system: Sequence[Resampled],
    baseline: Sequence[Resampled],
    others: Sequence[Sequence[float]] = (),
) -> Difference:
    """The system's mean minus the baseline's, with the p-values of their being equally good.

    A gap is nearer to zero than another only if it differs both from that one and from its mirror image. Each of the
    two is a plain paired test, and the larger p-value holds for both.
    """
    plain = paired_difference(system, baseline, others)
    if metric not in BALANCE:
        return plain
    mirrored = paired_difference(system, [Resampled(-each.score, -each.scores, each.draw) for each in baseline])
    weaker = max(plain, mirrored, key=lambda test: test.p_two_sided)
    return replace(plain, p_value=weaker.p_value, p_two_sided=weaker.p_two_sided)
