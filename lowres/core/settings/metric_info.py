"""What recipes and records know of a metric. It holds a plug-in's text, so it opens without running any."""

import pkgutil
from functools import cache
from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import Field

from lowres.core.plugins.sources import Plugin, Source, plugin_name
from lowres.core.settings.loading import Settings, validate


class MetricPlugin(Plugin):
    """What a metric declares. `lowres.Metric` adds what it computes."""

    label: ClassVar[str] = ""
    """Its name in tables and charts. By default the class's."""
    higher_is_better: ClassVar[bool] = True
    decimals: ClassVar[int] = 1
    """In a table."""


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
        declared = {"label": metric.label or metric.__name__, "decimals": metric.decimals, "source": source}
        values = declared | {"name": plugin_name(metric), "higher_is_better": metric.higher_is_better}
        return validate(cls, values, metric.__name__)

    @property
    def key(self) -> str:
        """What its scores are stored under, so that an edited plug-in never finds an old one."""
        return f"{self.name}@{self.source.digest[:16]}" if self.source else self.name

    def oriented(self, value: float) -> float:
        """Signed so that higher is better."""
        return value if self.higher_is_better else -value


@cache
def shipped_metric_names() -> list[str]:
    """Each is a file of that name."""
    return [module.name for module in pkgutil.iter_modules([str(Path(__file__).parents[2] / "metrics" / "shipped")])]
