"""Learning curves that show over-fitting."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from lowres.core.settings.metric_info import MetricInfo
from lowres.core.settings.recipe import Recipe
from lowres.metrics.catalog import BLEU, LOSS, deciding_metric
from lowres.reports.charts.layout import GRAY, add_legend, is_narrow, legend_height, short_number, style_of
from lowres.reports.document import Chart, Topic
from lowres.store.run_records import Validation

Points = Sequence[Validation]
Reading = Callable[[Points], Sequence[float]]

SMALLEST_RISE = 0.005
STEEP_SHARE = 0.25  # of a run's validations; the validation loss's axis need not hold these first ones
VALIDATION, TRAINING, GAP, RISE = "validation loss", "training loss", "validation − training", "rise in validation loss"


@dataclass(frozen=True)
class Curve:
    label: str
    style: int | None
    """None for one of the many that are drawn in gray, behind the others."""
    samples: Sequence[Points]
    """A run for each sample or seed. None is empty."""
    recipe: Recipe


def curves_topic(groups: Mapping[str, Sequence[Curve]], metric: MetricInfo) -> Topic:
    """A chart for each title in `groups` that has a curve."""
    topic = Topic(
        "Learning curves",
        "A marker stands at the lowest validation loss, whose axis leaves out the first steep fall; a run whose "
        "validation loss rises after it over-fits. Losses are per token and without label smoothing. The training "
        "loss is taken with the regularizers on.",
    )
    drawn = {title: begun for title, curves in groups.items() if (begun := [each for each in curves if each.samples])}
    curves = [curve for group in drawn.values() for curve in group]
    runs = [run for curve in curves for run in curve.samples]
    if not runs:
        topic.notes.append("No run has reached its first validation yet.")
        return topic
    choices = (each for each in (metric, deciding_metric(curves[0].recipe), BLEU) if each.name != LOSS.name)
    score = next(each for each in choices if any(run[-1].value(each) is not None for run in runs))
    if metric.name not in (score.name, LOSS.name):
        topic.notes.append(f"No validation measured {metric.label}, so the curves show {score.label}.")
    elif any(run[-1].value(score) is None for run in runs):
        topic.notes.append(f"Some runs did not measure {score.label}, and have no line in its panel.")
    topic.charts += [curves_chart(title, group, score) for title, group in drawn.items()]
    if any(len(curve.samples) > 1 for curve in curves):
        topic.caption += (
            " A line is the mean of a system's runs, and its band spans their lowest and highest; "
            "past the shortest run, each of the others has a thin line."
        )
    if all(len(run) == 1 for run in runs):
        topic.notes.append(
            "Each run has one validation, so it is a point; a lower train.validate_every would give it a curve."
        )
    if any(len({_vocabulary(curve.recipe) for curve in group}) > 1 for group in drawn.values()):
        topic.notes.append(
            "These runs differ in their vocabularies, so compare the shapes of their losses, not the levels."
        )
    if any(curve.recipe.transfer.helpers or curve.recipe.train.both_directions_share for curve in curves):
        topic.notes.append(
            "With helpers or reversed pairs, the training loss covers those too, "
            "so its gap to the validation loss shows more than over-fitting."
        )
    if any(curve.recipe.train.averages_weights for curve in curves):
        topic.notes.append(
            "Where weights are averaged, validation uses the average, "
            "but the training loss is that of the latest weights."
        )
    return topic


def curves_chart(title: str, curves: Sequence[Curve], metric: MetricInfo) -> Chart:
    named = [curve for curve in curves if curve.style is not None]
    others = [run for curve in curves if curve.style is None for run in curve.samples]
    score = f"validation {metric.label}"
    readings: dict[str, Reading] = {
        VALIDATION: lambda run: [point.loss for point in run],
        score: lambda run: [math.nan if (value := point.value(metric)) is None else value for point in run],
        TRAINING: lambda run: [point.train_loss for point in run],
        GAP: lambda run: [point.loss - point.train_loss for point in run],
    }
    if any(max(_rise(run)) >= SMALLEST_RISE for curve in named for run in curve.samples):
        readings[RISE] = _rise
    key = [(Line2D([], [], **style_of(curve.style or 0)), curve.label) for curve in named]
    key += [(Line2D([], [], color=GRAY, linewidth=0.7), f"{len(others)} more")] * bool(others)
    updates = {point.update for curve in curves for run in curve.samples for point in run}

    def draw(figure: SubFigure) -> None:
        for axes, (name, read) in zip(_panels(figure, len(readings)), readings.items(), strict=True):
            if len(updates) == 1:
                _draw_side_by_side(axes, curves, read)
                axes.set(title=name, xlabel=f"at update {max(updates):,}")
                continue
            for curve in named:
                _draw_curve(axes, curve, read)
            if others:
                lines = [list(zip(_updates(run), read(run), strict=True)) for run in others]
                axes.add_collection(LineCollection(lines, colors=GRAY, linewidths=0.7, zorder=1))
                axes.plot(*zip(*(line[-1] for line in lines), strict=True), ".", color=GRAY, markersize=3, zorder=1)
            if name == VALIDATION:
                _leave_out_steep_fall(axes, [run for curve in curves for run in curve.samples])
            axes.set(title=name, xlabel="updates", xlim=(0, 1.05 * max(updates)))
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: short_number(value)))
            axes.grid()
        add_legend(figure, key, 52, loc="outside lower center", ncols=2)

    labels = [label for _, label in key]
    half = math.ceil(len(labels) / 2)
    height = 4.1 + max(legend_height(labels[:half], 52), legend_height(labels[half:], 52))
    return Chart(title, height, draw, narrow_height=5.6 + 1.3 * (RISE in readings) + legend_height(labels, 46))


def _panels(figure: SubFigure, count: int) -> list[Axes]:
    """The first two are the larger."""
    if is_narrow(figure):
        rows, heights = ["00", "11", "23", "44"][: count - 1], [1.4, 1.4, 1, 1][: count - 1]
    else:
        rows, heights = ["01", "23"] if count == 4 else ["000111", "223344"], [1.5, 1]
    panels = figure.subplot_mosaic(";".join(rows), height_ratios=heights)
    return [panels[str(place)] for place in range(count)]


def _draw_curve(axes: Axes, curve: Curve, read: Reading) -> None:
    """The mean goes only as far as every run does, or it would jump where one ends."""
    style = style_of(curve.style or 0)
    shared = sorted(set.intersection(*(set(_updates(run)) for run in curve.samples)))

    def at_shared(reading: Reading) -> np.ndarray:  # [runs, updates]
        by_update = [dict(zip(_updates(run), reading(run), strict=True)) for run in curve.samples]
        return np.array([[values[update] for update in shared] for values in by_update])

    if shared:
        values, lowest = at_shared(read), at_shared(lambda run: [point.loss for point in run]).mean(0).argmin()
        axes.plot(shared, values.mean(0), markevery=[lowest], markeredgecolor="white", markeredgewidth=0.4, **style)
        if len(values) > 1 and len(shared) > 1:
            axes.fill_between(shared, values.min(0), values.max(0), color=style["color"], alpha=0.18, linewidth=0)
        elif len(values) > 1:
            axes.vlines(shared, values.min(0), values.max(0), color=style["color"], alpha=0.4)
    for run in curve.samples:
        start = _updates(run).index(shared[-1]) if shared else 0
        if not shared or start < len(run) - 1:
            thin = {"color": style["color"], "linewidth": 0.6, "marker": ".", "markevery": [-1]}
            axes.plot(_updates(run)[start:], read(run)[start:], **thin)


def _draw_side_by_side(axes: Axes, curves: Sequence[Curve], read: Reading) -> None:
    """Runs with one validation, at the same update, would hide each other at the edge of an empty panel."""
    for place, curve in enumerate(curves):
        values = [read(run)[0] for run in curve.samples]
        style = {"color": GRAY, "marker": "."} if curve.style is None else style_of(curve.style)
        axes.plot(place, np.mean(values), markersize=6, **style)
        axes.vlines(place, min(values), max(values), color=style["color"], alpha=0.4)
    axes.set(xticks=[], xlim=(-1, len(curves)))
    axes.grid(axis="y")


def _leave_out_steep_fall(axes: Axes, runs: Sequence[Points]) -> None:
    """Each run keeps its end in view, however early it was pruned."""
    low = min(point.loss for run in runs for point in run)
    high = max(point.loss for run in runs for point in run[int(STEEP_SHARE * len(run)) :])
    if high > low:
        axes.set_ylim(low - 0.06 * (high - low), high + 0.06 * (high - low))


def _rise(run: Points) -> list[float]:
    """Above the lowest so far. It has a panel of its own, since the levels of the runs can dwarf it."""
    losses = [point.loss for point in run]
    return [loss - lowest for loss, lowest in zip(losses, accumulate(losses, min), strict=True)]


def _updates(run: Points) -> list[int]:
    return [point.update for point in run]


def _vocabulary(recipe: Recipe) -> object:
    """What decides it, beside the main pair's sentences."""
    transfer = recipe.transfer
    return recipe.subwords, transfer.helpers and (transfer.helpers, transfer.temperature)
