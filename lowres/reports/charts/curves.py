"""Learning curves that show over-fitting."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from lowres.core.settings.metric_info import MetricInfo
from lowres.core.settings.recipe import Recipe
from lowres.metrics.catalog import BLEU, LOSS, deciding_metric
from lowres.reports.charts.layout import (
    LINE_HEIGHT,
    add_legend,
    line_count,
    short_number,
    style_of,
)
from lowres.reports.document import Chart, Topic
from lowres.store.runs import Validation


@dataclass(frozen=True)
class Curve:
    label: str
    style: int
    points: Sequence[Validation]
    recipe: Recipe


def curves_chart(title: str, curves: Sequence[Curve], wanted: MetricInfo | None = None) -> Chart:
    """It shows the `wanted` metric if the runs measured it, and else the one that picks their checkpoints."""
    choices = (wanted, deciding_metric(curves[0].recipe), BLEU)
    metric = next(one for one in choices if one and one.name != LOSS.name and _is_measured(one, curves))

    def draw(figure: SubFigure) -> None:
        training, validation, gap, score = panels = figure.subplots(1, 4, sharex=True)
        validation.sharey(training)
        for curve in curves:
            style, points = style_of(curve.style), curve.points
            updates = [point.update for point in points]
            lowest = min(range(len(points)), key=lambda index: points[index].loss)
            marked = {"markevery": [lowest], "markeredgecolor": "white", "markeredgewidth": 0.4, **style}
            training.plot(updates, [point.train_loss for point in points], **marked)
            validation.plot(updates, [point.loss for point in points], **marked)
            gap.plot(updates, [point.loss - point.train_loss for point in points], **marked)
            score.plot(updates, np.array([point.value(metric) for point in points], float), **marked)
        names = ("training loss", "validation loss", "validation − training", f"validation {metric.label}")
        for axes, name in zip(panels, names, strict=True):
            axes.set(title=name, xlabel="updates")
            axes.set_xlim(left=0)
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: short_number(value)))
            axes.grid()
        key = [(Line2D([], [], **style_of(curve.style)), curve.label) for curve in curves]
        add_legend(figure, key, 52, loc="outside lower center", ncols=2)

    lines = [line_count(curve.label, 52) + 0.2 for curve in curves]
    half = math.ceil(len(lines) / 2)
    return Chart(title, 2.5 + LINE_HEIGHT * max(sum(lines[:half]), sum(lines[half:])), draw)


def curves_topic(groups: Mapping[str, Sequence[Curve]], metric: MetricInfo | None = None) -> Topic:
    """A chart for each title in `groups` that has a curve."""
    topic = Topic(
        "Learning curves",
        "A marker stands at each run's lowest validation loss; a run whose validation loss rises after it over-fits. "
        "Losses are per token and without label smoothing. The training loss is taken with the regularizers on.",
    )
    drawn = {title: [curve for curve in curves if curve.points] for title, curves in groups.items()}
    topic.charts += [curves_chart(title, curves, metric) for title, curves in drawn.items() if curves]
    if not topic.charts:
        topic.notes.append("No run has reached its first validation yet.")
    if any(len({_vocabulary(curve.recipe) for curve in curves}) > 1 for curves in drawn.values()):
        topic.notes.append(
            "These runs differ in their vocabularies, so compare the shapes of their losses, not the levels."
        )
    recipes = [curve.recipe for curves in drawn.values() for curve in curves]
    if any(recipe.transfer.helpers or recipe.train.both_directions_share for recipe in recipes):
        topic.notes.append(
            "With helpers or reversed pairs, the training loss covers those too, "
            "so its gap to the validation loss shows more than over-fitting."
        )
    if any(recipe.train.averages_weights for recipe in recipes):
        topic.notes.append(
            "Where weights are averaged, validation uses the average, "
            "but the training loss is that of the latest weights."
        )
    return topic


def _is_measured(metric: MetricInfo, curves: Sequence[Curve]) -> bool:
    return all(curve.points[-1].value(metric) is not None for curve in curves)


def _vocabulary(recipe: Recipe) -> object:
    """What decides it, beside the main pair's sentences."""
    transfer = recipe.transfer
    return recipe.subwords, transfer.helpers and (transfer.helpers, transfer.temperature)
