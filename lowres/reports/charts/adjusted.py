"""Adjusted effects against corpus size, and the interaction of two settings. Both can be read in gray."""

import math
from collections.abc import Sequence
from itertools import chain, groupby, pairwise, zip_longest
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from lowres.experiments.effects.estimates import Crossing, Effect, Interaction
from lowres.experiments.effects.regression import Estimate
from lowres.reports.charts.layout import (
    DARK,
    MARKERS,
    Legend,
    add_legend,
    is_narrow,
    legend_height,
    list_down,
    list_height,
    wrapped,
)
from lowres.reports.document import Chart

NETWORK_STYLES: dict[str, dict[str, Any]] = {
    "Transformer": {"color": "#0060a0", "marker": "o", "linestyle": "-"},
    "RNN": {"color": "#e07000", "marker": "s", "linestyle": "--"},
}
LINE_COLORS = ("#707070", "#7b2d8e", "#00906a", "#b8860b", "#c0392b")
NO_BREAK = "\u00a0"
DASHES = ("--", "-", ":", "-.")


def signed(value: float, decimals: int) -> str:
    return f"{value:+z.{decimals}f}".replace("-", "−")


def with_interval(estimate: Estimate, decimals: int) -> str:
    ends = ", ".join(signed(end, decimals) for end in estimate.interval or ())
    return signed(estimate.value, decimals) + (f" [{ends}]" if ends else "")


def effects_chart(title: str, axis: str, effects: Sequence[Effect]) -> Chart:
    """A panel for each effect, with a line for each network. With one size the effects are listed."""
    drawn = [each for effect in effects for each in effect.estimates]
    sizes = sorted({group.pairs for group, _ in drawn})
    networks = [name for name in NETWORK_STYLES if any(group.network == name for group, _ in drawn)]
    key: Legend = [(Line2D([], [], **NETWORK_STYLES[name]), name) for name in networks]
    key += _interval_key([estimate for _, estimate in drawn])
    key_height = legend_height([text for _, text in key])
    columns = min(len(effects), 3 if len(effects) in (5, 6, 9) else 4)
    wide, narrow = ((math.ceil(len(effects) / across), across) for across in (columns, min(columns, 2)))
    labels = [f"{effect.factor.name} ({effect.change.replace(' ', NO_BREAK)})" for effect in effects]

    def draw_lines(figure: SubFigure) -> None:
        panels = figure.subplots(*(narrow if is_narrow(figure) else wide), sharey=True, squeeze=False)
        for axes, effect in zip(panels.flat, effects, strict=False):
            _draw_effect(axes, effect, sizes, networks)
        for axes in panels.flat[len(effects) :]:
            axes.set_axis_off()
        for axes in panels[:, 0]:
            axes.set_ylabel(wrapped(axis, 26))
        add_legend(figure, key, 44, loc="outside lower center", ncols=4, handlelength=3)

    def draw_list(figure: SubFigure) -> None:
        axes = figure.subplots()
        for place, effect in enumerate(effects):
            for group, estimate in effect.estimates:
                beside = place + 0.3 * _offset(networks.index(group.network), len(networks))
                style = NETWORK_STYLES[group.network] | _marks(estimate)
                axes.errorbar(estimate.value, beside, xerr=_reach(estimate), **style)
        list_down(axes, labels)
        axes.axvline(0, color=DARK, linewidth=0.8)
        axes.set(xlabel=wrapped(axis, 28 if is_narrow(axes) else 60), title=f"{sizes[0]:,} training pairs")
        axes.grid(axis="x")
        add_legend(figure, key, 44, loc="outside lower center", ncols=4, handlelength=3)

    if len(sizes) == 1:
        narrow_height = 1.2 + key_height + list_height(labels, narrow=True)
        return Chart(title, 1.4 + list_height(labels), draw_list, narrow_height=narrow_height)
    return Chart(title, 0.6 + 2.1 * wide[0], draw_lines, narrow_height=0.5 + key_height + 1.9 * narrow[0])


def interaction_chart(title: str, axis: str, interaction: Interaction, decimals: int) -> Chart:
    """A panel for each network and size: the first setting along its axis, and a line for each value of the second."""
    first, second, crossings = interaction.first, interaction.second, interaction.crossings
    along = [level for level in first.levels if any(level == a for each in crossings for a, _ in each.changes)]
    lines = [level for level in second.levels if any(level == b for each in crossings for _, b in each.changes)]
    key: Legend = [
        (Line2D([], [], **_line_style(index)), f"{second.name} {second.levels[level]}")
        for index, level in enumerate(lines)
    ]
    key += _interval_key([each.excess for each in crossings])
    labels = [text for _, text in key]
    wide, narrow = _arranged(crossings, 4), _arranged(crossings, 2)

    def draw(figure: SubFigure) -> None:
        rows, gap = (narrow, "\n") if is_narrow(figure) else (wide, " " if len(wide[0]) < 4 else "\n")
        panels = figure.subplots(len(rows), len(rows[0]), sharey=True, squeeze=False)
        for axes, crossing in zip_longest(panels.flat, chain.from_iterable(rows)):
            if crossing is None:
                axes.set_axis_off()
                continue
            _draw_crossing(axes, crossing, along, lines)
            axes.set_xticks(range(len(along)), [wrapped(first.levels[level], 12) for level in along])
            axes.set_xlabel(wrapped(first.name, 26))
            heading = f"{crossing.group.network}, {_size(crossing.group.pairs)} pairs"
            axes.set_title(f"{heading}\ninteraction{gap}{with_interval(crossing.excess, decimals)}", fontsize=8)
        for axes in panels[:, 0]:
            axes.set_ylabel(wrapped(axis, 26))
        across = max(1, min(len(key), 100 // (10 + max(map(len, labels)))))
        add_legend(figure, key, 44, loc="outside lower center", ncols=across, handlelength=3)

    height = 0.7 + (3 if len(crossings) == 1 else 1.9 * len(wide))  # slopes are hard to compare in a flat panel
    return Chart(title, height, draw, narrow_height=0.5 + legend_height(labels) + 1.9 * len(narrow))


def _arranged(crossings: Sequence[Crossing], most: int) -> list[list[Crossing]]:
    """Rows of at most so many: one for each network if they fit and are alike, or else the smallest sizes first."""
    by_network = [list(row) for _, row in groupby(crossings, lambda each: each.group.network)]
    sizes = {tuple(each.group.pairs for each in row) for row in by_network}
    if len(sizes) == 1 and 1 < len(by_network[0]) <= most:
        return by_network
    by_size, across = (
        sorted(crossings, key=lambda each: each.group.pairs),
        most if len(by_network) > 1 else min(most, 3),
    )
    return [by_size[start : start + across] for start in range(0, len(by_size), across)]


def _size(pairs: int) -> str:
    """A whole corpus of 160,239 pairs is 160k."""
    return f"{float(f'{pairs / 1000:.3g}'):g}k" if pairs >= 1000 else str(pairs)


def _draw_effect(axes: Axes, effect: Effect, sizes: Sequence[int], networks: Sequence[str]) -> None:
    """Sizes lie on a logarithmic scale, and the networks a little apart, so that their bars do not cover each other."""
    places = {pairs: math.log(pairs / sizes[0]) / math.log(sizes[-1] / sizes[0]) for pairs in sizes}
    for index, network in enumerate(networks):
        found = {group.pairs: estimate for group, estimate in effect.estimates if group.network == network}
        points = [(places[pairs] + 0.06 * _offset(index, len(networks)), found.get(pairs)) for pairs in sizes]
        _draw_line(axes, points, NETWORK_STYLES[network])
    crowded = len(sizes) > 4 or min(places[b] - places[a] for a, b in pairwise(sizes)) < 0.25
    axes.set_xticks(list(places.values()), [_size(pairs) for pairs in sizes], rotation=90 * crowded)
    axes.set(xlim=(-0.15, 1.15), xlabel="training pairs", title=f"{wrapped(effect.factor.name, 22)}\n{effect.change}")
    _draw_scale(axes)


def _draw_crossing(axes: Axes, crossing: Crossing, along: Sequence[Any], lines: Sequence[Any]) -> None:
    for index, line in enumerate(lines):
        shift = 0.03 * len(along) * _offset(index, len(lines))
        points = [(place + shift, crossing.changes.get((level, line))) for place, level in enumerate(along)]
        _draw_line(axes, points, _line_style(index), is_exact=index == 0 and bool(crossing.excess.interval))
    axes.set_xlim(-0.3, len(along) - 0.7)
    _draw_scale(axes)


def _draw_line(
    axes: Axes, points: Sequence[tuple[float, Estimate | None]], style: dict[str, Any], is_exact: bool = False
) -> None:
    """`is_exact`: the first point is what the others are measured from, so it lacks no interval."""
    heights = [estimate.value if estimate else math.nan for _, estimate in points]
    line: dict[str, Any] = style | {"marker": "none"}
    axes.plot([place for place, _ in points], heights, **line)
    for index, (place, estimate) in enumerate(points):
        if estimate:
            marks: dict[str, Any] = _marks(estimate) | ({"markerfacecolor": None} if is_exact and not index else {})
            axes.errorbar(place, estimate.value, _reach(estimate), **style | marks)


def _draw_scale(axes: Axes) -> None:
    axes.axhline(0, color=DARK, linewidth=0.6, zorder=1)
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.grid(axis="y")


def _marks(estimate: Estimate) -> dict[str, Any]:
    fill = None if estimate.interval else "white"
    return {"linestyle": "none", "markersize": 4, "markerfacecolor": fill, "capsize": 2, "elinewidth": 0.9}


def _reach(estimate: Estimate) -> float | None:
    return estimate.interval[1] - estimate.value if estimate.interval else None


def _offset(index: int, count: int) -> float:
    return index - (count - 1) / 2


def _line_style(index: int) -> dict[str, Any]:
    choices = {"color": LINE_COLORS, "marker": MARKERS, "linestyle": DASHES}
    return {name: values[index % len(values)] for name, values in choices.items()}


def _interval_key(estimates: Sequence[Estimate]) -> Legend:
    key: Legend = []
    if any(estimate.interval for estimate in estimates):
        key.append((Line2D([], [], color=DARK, linestyle="none", marker="|", markersize=9), "95% interval"))
    if not all(estimate.interval for estimate in estimates):
        hollow = Line2D([], [], color=DARK, linestyle="none", marker="o", markerfacecolor="white")
        key.append((hollow, "too few runs for an interval"))
    return key
