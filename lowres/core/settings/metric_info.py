"""What recipes and records know of a metric. It holds a plug-in's text, so it opens without running any."""

import pkgutil
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import Field

from lowres.core.errors import InputError, did_you_mean
from lowres.core.plugins.sources import Plugin, Source, plugin_name
from lowres.core.settings.loading import Settings, validate

# What validations record beside the metrics, what else a study can aim at, and the other columns of its trials.
RESERVED = (
    *("loss", "train_loss", "loss_gap", "length_ratio", "distinct_share", "update", "seconds", "parameters"),
    *("size", "number", "state", "value", "updates", "run", "best", "collapsed", "message"),
)


class MetricPlugin(Plugin):
    """What a metric declares. `lowres.Metric` adds what it computes."""

    label: ClassVar[str] = ""
    """Its name in tables and charts. By default the class's."""
    higher_is_better: ClassVar[bool]
    decimals: ClassVar[int] = 3
    """In a table, and of a verdict's margin. Fewer would hide the differences of a score between 0 and 1."""


class MetricInfo(Settings):
    name: Annotated[str, Field(pattern=r"^\w+$")]
    """What a user types."""
    label: str
    higher_is_better: bool = True
    decimals: Annotated[int, Field(ge=0, le=10)] = 1
    source: Source | None = None
    """Of a plug-in."""

    @classmethod
    def of(cls, metric: type[MetricPlugin], source: Source | None = None) -> Self:
        if source and plugin_name(metric) in (*shipped_metric_names(), *RESERVED):
            raise InputError(f"a metric cannot be named {plugin_name(metric)}, which lowres uses; rename its class")
        declared = {"label": metric.label or metric.__name__, "decimals": metric.decimals, "source": source}
        values = declared | {"name": plugin_name(metric), "higher_is_better": metric.higher_is_better}
        return validate(cls, values, metric.__name__)

    @property
    def key(self) -> str:
        """What its scores are stored under, so that an edited plug-in never finds an old one."""
        return f"{self.name}@{self.source.digest[:16]}" if self.source else self.name

    @property
    def can_compute(self) -> bool:
        """False for a plug-in that only a record has given."""
        return self.source is None or self.source.may_run

    def __str__(self) -> str:
        return self.name

    def figure(self, value: float | None) -> str:
        """Outside a table."""
        if value is None:
            return "-"
        return f"{value:,.{0 if value >= 1000 else max(2, self.decimals)}f}"

    def oriented(self, value: float) -> float:
        """Signed so that higher is better."""
        return value if self.higher_is_better else -value


def unknown_metric(name: object, others: Sequence[str]) -> str:
    """What follows a setting's name in an error. `others` are valid there, beside the shipped metrics."""
    names = [*shipped_metric_names(), *others]
    hint = did_you_mean(str(name), names) or "; if it is a plug-in, name its file with --plugin"
    return f"is {name!r} but must be one of {', '.join(names)}{hint}"


@cache
def shipped_metric_names() -> list[str]:
    """Each is a file of that name."""
    return [module.name for module in pkgutil.iter_modules([str(Path(__file__).parents[2] / "metrics" / "shipped")])]
