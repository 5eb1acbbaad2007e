"""What each setting does: gains over a baseline, slices through a search, and importances."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, NullLocator

from lowres.core.settings.labels import format_value
from lowres.reports.charts.layout import (
    BLUE,
    DARK,
    GRAY,
    RED,
    Legend,
    add_legend,
    is_narrow,
    legend_height,
    list_down,
    list_height,
    short_number,
    wrapped,
)
from lowres.reports.document import Chart

MOST_TICKED_VALUES = 8
BAR_COLORS = {"better": BLUE, "worse": RED, "neither": GRAY, "untested": BLUE}


@dataclass(frozen=True)
class Gain:
    value: float
    verdict: Literal["better", "worse", "neither", "untested"]
    by_sample: Sequence[float] = ()
    interval: tuple[float, ...] = ()
    """Of 95%, if it has one."""


@dataclass(frozen=True)
class Slice:
    """Complete trials' values of one setting, each with the trial's score."""

    label: str
    points: Sequence[tuple[Any, float]]
    log: bool = False


def gains_chart(
    title: str, metric: str, labels: Sequence[str], gains: Mapping[str, Sequence[Gain | None]], decimals: int
) -> Chart:
    """A panel for each key of `gains`, with a bar for each label."""
    drawn = [gain for column in gains.values() for gain in column if gain]
    key: Legend = []
    if any(gain.verdict != "untested" for gain in drawn):
        kinds = {BLUE: "significantly better", RED: "significantly worse", GRAY: "not significant"}
        key = [(Patch(color=color), text) for color, text in kinds.items()]
    if any(gain.by_sample for gain in drawn):
        key.append((Line2D([], [], linestyle="none", marker=".", color=DARK), "one replicate"))
    if any(gain.interval for gain in drawn):
        key.append((Line2D([], [], color=DARK, linewidth=1), "95% interval"))

    def draw(figure: SubFigure) -> None:
        stacked = is_narrow(figure)
        shape = (len(gains), 1) if stacked else (1, len(gains))
        panels = figure.subplots(*shape, sharex=True, sharey=True, squeeze=False).flatten()
        for axes, (name, column) in zip(panels, gains.items(), strict=True):
            for place, gain in enumerate(column):
                if gain is None:
                    _beside(axes, "n/a", 0, place, "#888888")
                    continue
                axes.barh(place, gain.value, 0.62, color=BAR_COLORS[gain.verdict])
                axes.plot(gain.by_sample, [place] * len(gain.by_sample), ".", color=DARK, markersize=3)
                axes.plot(gain.interval, [place] * len(gain.interval), "|-", color=DARK, linewidth=1, markersize=5)
                end = max(0, gain.value, *gain.by_sample, *gain.interval)
                _beside(axes, f"{gain.value:+z.{decimals}f}".replace("-", "−"), end, place)
            axes.axvline(0, color=DARK, linewidth=0.8)
            axes.set(title=name, xlabel=metric if len(gains) < 3 and not stacked else "")
            axes.use_sticky_edges = False
            axes.margins(x=0.08 if len(gains) < 3 and not stacked else 0.25)
            axes.spines["left"].set_visible(False)
            axes.tick_params(axis="y", length=0)
        list_down(panels[0], labels)
        panels[-1 if stacked else len(panels) // 2].set_xlabel(wrapped(metric, 28 if stacked else 60))
        add_legend(figure, key, 44, loc="outside lower center", ncols=5)

    narrow = 0.7 + legend_height([text for _, text in key]) + len(gains) * (0.3 + list_height(labels, narrow=True))
    return Chart(title, 1.0 + 0.3 * bool(key) + list_height(labels), draw, narrow_height=narrow)


def importance_chart(title: str, shares: Sequence[tuple[str, float]]) -> Chart:
    labels, values = zip(*shares, strict=True)

    def draw(figure: SubFigure) -> None:
        axes = figure.subplots()
        axes.bar_label(axes.barh(range(len(shares)), values, 0.62, color=BLUE), fmt="%.2f", padding=3)
        list_down(axes, labels)
        axes.set(xlabel="importance", xlim=(0, 1.06))

    return Chart(title, 0.9 + list_height(labels), draw, narrow_height=0.9 + list_height(labels, narrow=True))


def slices_chart(title: str, metric: str, slices: Sequence[Slice]) -> Chart:
    columns = min(len(slices), 3 if len(slices) in (5, 6, 9) else 4)
    wide, narrow = ((math.ceil(len(slices) / across), across) for across in (columns, min(columns, 2)))

    def draw(figure: SubFigure) -> None:
        panels = figure.subplots(*(narrow if is_narrow(figure) else wide), sharey=True, squeeze=False)
        for axes, each in zip(panels.flat, slices, strict=False):
            _draw_slice(axes, each)
        for axes in panels.flat[len(slices) :]:
            axes.set_axis_off()
        for axes in panels[:, 0]:
            axes.set_ylabel(metric)

    return Chart(title, 0.5 + 1.8 * wide[0], draw, narrow_height=0.5 + 1.8 * narrow[0])


def _draw_slice(axes: Axes, each: Slice) -> None:
    """Few values stand evenly apart, with their means; many lie on a scale."""
    values = sorted({value for value, _ in each.points})
    if len(values) <= MOST_TICKED_VALUES or isinstance(values[0], str):
        places = [values.index(value) for value, _ in each.points]
        means = [statistics.fmean(score for value, score in each.points if value == wanted) for wanted in values]
        ordered = not isinstance(values[0], str | bool)
        axes.plot(means, color=DARK, marker="_", markersize=12, linewidth=1, linestyle="-" if ordered else "none")
        ticks = [short_number(value) if ordered else wrapped(format_value(value), 24) for value in values]
        tilt: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(range(len(values)), ticks, **(tilt if len("".join(ticks)) > 17 else {}))
        axes.set_xlim(-0.5, len(values) - 0.5)
    else:
        places = [value for value, _ in each.points]
        if each.log:
            axes.set_xscale("log")
            ends = [float(f"{end:.1g}") for end in (values[0], math.sqrt(values[0] * values[-1]), values[-1])]
            axes.set_xticks(ends)
            axes.set_xlim(min(ends[0], values[0]) / 1.2, max(ends[-1], values[-1]) * 1.2)
            axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: short_number(value)))
    axes.plot(places, [score for _, score in each.points], "o", color=BLUE, alpha=0.6, markeredgewidth=0)
    axes.set_title(wrapped(each.label, 24))
    axes.grid(axis="y")


def _beside(axes: Axes, text: str, x: float, y: float, color: str = DARK) -> None:
    axes.annotate(text, (x, y), (3, 0), textcoords="offset points", va="center", color=color, fontsize=7)
