"""What all charts share: colors, legends, labels, and the way to a file."""

import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lowres.reports.charts.drawing.canvas import render
from lowres.reports.document import Chart

WIDTH = 7.0  # inches: both columns of a paper
COLORS = ("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#7f7f7f", "#bcbd22", "#17becf")
MARKERS = "osD^vP<>Xhp"  # one more than the colors, so that pairs of them repeat late
BLUE, RED, GRAY, DARK = "#1f77b4", "#d62728", "#b8bec6", "#333333"
LINE_HEIGHT = 0.15

Legend = list[tuple[Any, str]]


def render_charts(charts: Sequence[Chart], form: str, dpi: int = 300) -> bytes:
    """One figure with the charts below each other."""

    def draw(figure: Figure) -> None:
        footnote = textwrap.fill(" ".join(dict.fromkeys(chart.footnote for chart in charts)).strip(), 125)
        heights = [chart.height for chart in charts]
        figure.set_size_inches(WIDTH, sum(heights) + LINE_HEIGHT * len(footnote.splitlines()))
        figure.set_layout_engine("constrained")
        if footnote:
            figure.supxlabel(footnote, fontsize=7, color="#555555")
        parts = figure.add_gridspec(len(charts), 1, height_ratios=heights)
        for index, chart in enumerate(charts):
            part = figure.add_subfigure(parts[index])
            part.suptitle(wrapped(chart.title, 105))
            chart.draw(part)

    return render(draw, form, dpi)


def style_of(index: int) -> dict[str, Any]:
    return {"color": COLORS[index % len(COLORS)], "marker": MARKERS[index % len(MARKERS)]}


def add_legend(parent: Any, key: Legend, width: int, **placing: Any) -> None:
    if key:
        parent.legend([handle for handle, _ in key], [wrapped(text, width) for _, text in key], **placing)


def list_down(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), [wrapped(label, 46) for label in labels])
    axes.set_ylim(len(labels) - 0.5, -0.5)


def list_height(labels: Sequence[str]) -> float:
    return len(labels) * (0.13 + LINE_HEIGHT * max(line_count(label, 46) for label in labels))


def wrapped(text: str, width: int) -> str:
    return textwrap.fill(text, width, max_lines=3, placeholder=" …")


def line_count(text: str, width: int) -> int:
    return wrapped(text, width).count("\n") + 1


def short_number(number: float) -> str:
    return f"{number / 1000:g}k" if number >= 1000 and number % 100 == 0 else f"{number:.5g}"
