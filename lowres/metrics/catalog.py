"""Finding a metric by its name, among the shipped ones and the plug-ins that a user has named."""

from collections.abc import Iterable
from functools import cache
from importlib import import_module

from lowres.core.errors import InputError, did_you_mean
from lowres.core.plugins.sources import plugin_name
from lowres.core.settings.metric_info import MetricInfo, shipped_metric_names
from lowres.metrics.base import Metric

LOSS = MetricInfo(name="loss", label="loss", higher_is_better=False, decimals=3)
"""Of a model, not of its translations, so no `Metric` computes it."""


def find_metric(name: str, plugins: Iterable[MetricInfo] = (), others: Iterable[MetricInfo] = ()) -> MetricInfo:
    """`plugins` are a recipe's `metrics`. `others` also have a meaning where the name was given, as `LOSS` may."""
    known = {metric.name: metric for metric in (*plugins, *others)}
    if name in known:
        return known[name]
    if name in shipped_metric_names():
        return MetricInfo.of(_shipped_class(name))
    names = [*shipped_metric_names(), *known]
    hint = did_you_mean(name, names) or f"; those here are {', '.join(names)}, and --plugin FILE adds your own"
    raise InputError(f"{name!r} is no metric{hint}")


def metric_class(metric: MetricInfo) -> type[Metric]:
    """Runs a plug-in's text, or refuses if only a record has given it."""
    return metric.source.classes(Metric)[metric.name] if metric.source else _shipped_class(metric.name)


@cache
def _shipped_class(name: str) -> type[Metric]:
    defined = vars(import_module(f"lowres.metrics.shipped.{name}")).values()
    return next(one for one in defined if isinstance(one, type) and issubclass(one, Metric) if plugin_name(one) == name)


STANDARD = BLEU, CHRF = find_metric("bleu"), find_metric("chrf")
"""Every validation and every evaluation measures these."""
