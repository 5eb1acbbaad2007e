"""Scores against the size of the training set."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from lowres.data.corpora.subsets import format_size
from lowres.reports.charts.layout import (
    DARK,
    Legend,
    add_legend,
    is_narrow,
    legend_height,
    list_down,
    list_height,
    style_of,
)
from lowres.reports.document import Chart


@dataclass(frozen=True)
class Score:
    mean: float
    deviation: float | None = None
    partial: bool = False


@dataclass(frozen=True)
class System:
    label: str
    style: int
    """Picks the color and the marker, so that a system keeps them in every figure."""
    scores: Mapping[int, Score]
    """By training pairs, as is `published`."""
    published: Mapping[int, float] = field(default_factory=dict)


def size_chart(title: str, metric: str, systems: Sequence[System], source: str) -> Chart:
    """A line for each system. With one size there is no line to draw, so the systems are listed."""
    sizes = sorted({pairs for system in systems for pairs in (*system.scores, *system.published)})
    key = _size_key(systems, source, "none" if len(sizes) == 1 else "-")

    def draw_lines(figure: SubFigure) -> None:
        axes = figure.subplots()
        for system in systems:
            style = style_of(system.style)
            means = [system.scores[pairs].mean if pairs in system.scores else math.nan for pairs in sizes]
            published = [system.published.get(pairs, math.nan) for pairs in sizes]
            axes.plot(sizes, published, linestyle="--", linewidth=0.9, markerfacecolor="white", **style)
            axes.plot(sizes, means, color=style["color"])
            for pairs, score in system.scores.items():
                axes.errorbar(pairs, score.mean, score.deviation, capsize=2, fillstyle=_fill(score), **style)
        axes.set(xscale="log", xlabel="training pairs", ylabel=metric)
        axes.set_xticks(sizes, [format_size(pairs) for pairs in sizes])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.grid()
        names = [(_marker(system), system.label) for system in systems]
        add_legend(axes, names + key, 44, loc="center left", bbox_to_anchor=(1.01, 0.5), handlelength=3)

    def draw_list(figure: SubFigure) -> None:
        axes, (pairs,) = figure.subplots(), sizes
        for place, system in enumerate(systems):
            _draw_pair(axes, place, style_of(system.style), system.scores.get(pairs), system.published.get(pairs))
        list_down(axes, [system.label for system in systems])
        axes.set(xlabel=metric, title=f"{pairs:,} training pairs")
        axes.update_datalim([(0, 0)])  # or a small gap would fill the figure
        axes.margins(x=0.25 if is_narrow(axes) else 0.08)
        axes.grid(axis="x")
        add_legend(figure, key, 44, loc="outside lower center", ncols=3)

    labels, key_height = [system.label for system in systems], legend_height([text for _, text in key])
    if len(sizes) == 1:
        narrow = 1.2 + key_height + list_height(labels, narrow=True)
        return Chart(title, 1.2 + 0.3 * bool(key) + list_height(labels), draw_list, narrow_height=narrow)
    key_height += legend_height(labels)
    return Chart(title, max(3.2, 1.1 + key_height), draw_lines, narrow_height=3.0 + key_height)


def _size_key(systems: Sequence[System], source: str, line: Any) -> Legend:
    scores = [score for system in systems for score in system.scores.values()]
    dot: dict[str, Any] = {"marker": "o", "color": DARK}
    key: Legend = []
    if any(system.published for system in systems):
        hollow: dict[str, Any] = dot | {"markerfacecolor": "white", "linestyle": line.replace("-", "--")}
        key += [(Line2D([], [], linestyle=line, **dot), "measured with lowres")] * bool(scores)
        key.append((Line2D([], [], **hollow), f"published by {source}"))
    if any(score.partial for score in scores):
        key.append((Line2D([], [], linestyle="none", fillstyle="left", **dot), "some samples are missing"))
    return key


def _marker(system: System) -> Line2D:
    return Line2D([], [], linestyle="none", fillstyle="full" if system.scores else "none", **style_of(system.style))


def _fill(score: Score) -> Any:
    return "left" if score.partial else "full"


def _draw_pair(axes: Axes, place: int, style: dict[str, Any], score: Score | None, published: float | None) -> None:
    """Each figure is written on its outer side, so the two never overlap."""
    ours_first = bool(score and published is not None and score.mean < published)
    if published is not None:
        axes.plot(published, place, "o", color=DARK, markerfacecolor="white")
        _write(axes, published, published, place, "#666666", on_left=bool(score) and not ours_first)
    if score:
        axes.errorbar(score.mean, place, xerr=score.deviation, fillstyle=_fill(score), **style)
        end = score.mean + (score.deviation or 0) * (-1 if ours_first else 1)
        _write(axes, score.mean, end, place, DARK, on_left=ours_first)


def _write(axes: Axes, value: float, x: float, y: float, color: str, on_left: bool) -> None:
    offset, side = ((-5, 0), "right") if on_left else ((5, 0), "left")
    axes.annotate(f"{value:.1f}", (x, y), offset, textcoords="offset points", ha=side, va="center", color=color, size=7)
