"""What a table can show, which of two figures is the better, and how that is tested."""

import math
from collections.abc import Sequence
from dataclasses import replace

from lowres.core.settings.metric_info import MetricInfo
from lowres.core.settings.recipe import Recipe
from lowres.experiments.bias.measures import BIAS_NAMES
from lowres.metrics.catalog import LOSS, find_metric
from lowres.metrics.significance import Difference, Resampled, paired_difference

LOSS_PER_CHARACTER = LOSS.model_copy(update={"label": "loss in bits per character"})
"""Always on the validation set. Each size and sample has its own vocabulary, so one per subword would not compare."""
BIAS_METRICS = [MetricInfo(name=name, label=label) for name, label in BIAS_NAMES.items()]
BALANCE = {"delta_g": 0, "delta_s": 0, "male_to_female": 1}
UNTESTED = ("male_to_female",)  # a resample may hold no female translation, and then has no ratio


def table_metric(name: str, recipe: Recipe | None = None, origin: str = "the metric") -> MetricInfo:
    """`recipe` brings the plug-ins."""
    return find_metric(name, recipe.metrics if recipe else (), [LOSS_PER_CHARACTER, *BIAS_METRICS], origin)


def quality(metric: MetricInfo, value: float) -> float:
    """Higher is better. A ratio of 2 is as far from balance as one of 0.5."""
    if metric.name == "male_to_female":
        return -max(value, 1 / value) if value else -math.inf
    return -abs(value) if metric.name in BALANCE else metric.oriented(value)


def difference_in_quality(
    metric: MetricInfo,
    system: Sequence[Resampled],
    baseline: Sequence[Resampled],
    others: Sequence[Sequence[float]] = (),
) -> Difference:
    """The system's mean minus the baseline's, with the p-values of their being equally good.

    A gap is nearer to zero than another only if it differs both from that one and from its mirror image. Each of the
    two is a plain paired test, and the larger p-value holds for both.
    """
    plain = paired_difference(system, baseline, others)
    if metric.name not in BALANCE:
        return plain
    mirrored = paired_difference(system, [Resampled(-each.score, -each.scores, each.draw) for each in baseline])
    weaker = max(plain, mirrored, key=lambda test: test.p_two_sided)
    return replace(plain, p_value=weaker.p_value, p_two_sided=weaker.p_two_sided)
