"""Finding a metric by its name, among the shipped ones and the plug-ins that a user has named."""

from collections.abc import Iterable
from functools import cache
from importlib import import_module

from lowres.core.errors import InputError
from lowres.core.plugins.sources import Named, plugin_name
from lowres.core.settings.metric_info import MetricInfo, shipped_metric_names, unknown_metric
from lowres.core.settings.recipe import Recipe
from lowres.metrics.base import Metric

LOSS = MetricInfo(name="loss", label="loss", higher_is_better=False, decimals=3)
"""Of a model, not of its translations, so no `Metric` computes it."""


def find_metric(
    name: str, plugins: Iterable[MetricInfo] = (), others: Iterable[MetricInfo] = (), origin: str = "the metric"
) -> MetricInfo:
    """`plugins` are a recipe's `metrics`. `others` also have a meaning where the name was given, as `LOSS` may."""
    known = [*others, *(metric for metric in plugins if metric.source)]
    found = {metric for metric in known if metric.name == name}
    if len(found) > 1:
        raise InputError(f"{origin} {name} is the name of a plug-in and of another metric; rename the plug-in's class")
    if found:
        return found.pop()
    if name not in shipped_metric_names():
        raise InputError(f"{origin} {unknown_metric(name, [metric.name for metric in known])}")
    return MetricInfo.of(_shipped_class(name))


def chosen_metrics(names: Iterable[str] = (), plugins: Iterable[Named] = ()) -> list[MetricInfo]:
    """For `--metric` and `--plugin`: the standard ones, those named, and every one that the plug-ins define."""
    loaded = Recipe().with_plugins(plugins).metrics
    named = [find_metric(name, loaded, origin="--metric") for name in ([names] if isinstance(names, str) else names)]
    return list(dict.fromkeys([*STANDARD, *named, *loaded]))


def sentence_metric(chosen: Iterable[MetricInfo]) -> MetricInfo:
    """The one to sort sentences by: the first that was asked for. BLEU is 0 for most single sentences."""
    return next((metric for metric in chosen if metric not in STANDARD), CHRF)


def deciding_metric(recipe: Recipe) -> MetricInfo:
    """The one that picks checkpoints."""
    return find_metric(recipe.train.validation_metric, recipe.metrics, [LOSS], "train.validation_metric")


def extra_metrics(recipe: Recipe) -> list[MetricInfo]:
    """What the recipe's validations measure beside the loss and the standard ones."""
    wanted = dict.fromkeys([deciding_metric(recipe), *recipe.metrics])
    return [metric for metric in wanted if metric not in (LOSS, *STANDARD) and metric.can_compute]


def metric_class(metric: MetricInfo) -> type[Metric]:
    """Runs a plug-in's text, or refuses if only a record has given it."""
    return metric.source.classes(Metric)[metric.name] if metric.source else _shipped_class(metric.name)


@cache
def _shipped_class(name: str) -> type[Metric]:
    defined = vars(import_module(f"lowres.metrics.shipped.{name}")).values()
    return next(one for one in defined if isinstance(one, type) and issubclass(one, Metric) if plugin_name(one) == name)


STANDARD = BLEU, CHRF = find_metric("bleu"), find_metric("chrf")
"""Every validation and every evaluation measures these."""
