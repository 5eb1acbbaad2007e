"""What all charts share: colors, legends, labels, and the way to a file, wide for a page or narrow for a phone."""

import colorsys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure, SubFigure

from lowres.core.settings.recipe import Recipe
from lowres.reports.charts.drawing.canvas import render
from lowres.reports.document import Chart

WIDE, NARROW = 7.0, 3.3  # inches: both columns of a paper, and what gives 8 points 12 pixels on a phone
SYSTEM_COLORS = (
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#bcbd22", "#17becf", "#000000"),
    *("#0000e0", "#f2c200", "#005c3a", "#ff00a8", "#5a0a8c", "#7fdc6a", "#ff9c8c", "#8cb8ff", "#6b6b00", "#c9a26b"),
)
MARKERS = "osD^vP<>Xhp"
BLUE, RED, GRAY, DARK = "#3d5573", "#a0485a", "#b8bec6", "#333333"  # for marks that stand for no system
LINE_HEIGHT = 0.15

Legend = list[tuple[Any, str]]


def render_charts(charts: Sequence[Chart], form: str, dpi: int = 300, narrow: bool = False) -> bytes:
    """One figure with the charts below each other."""

    def draw(figure: Figure) -> None:
        footnotes = " ".join(dict.fromkeys(chart.footnote for chart in charts)).strip()
        footnote = textwrap.fill(footnotes, 58 if narrow else 125)
        heights = [(narrow and chart.narrow_height) or chart.height for chart in charts]
        figure.set_size_inches(NARROW if narrow else WIDE, sum(heights) + LINE_HEIGHT * len(footnote.splitlines()))
        figure.set_layout_engine("constrained")
        if footnote:
            figure.supxlabel(footnote, fontsize=7, color="#555555")
        parts = figure.add_gridspec(len(charts), 1, height_ratios=heights)
        for index, chart in enumerate(charts):
            part = figure.add_subfigure(parts[index])
            part.suptitle(wrapped(chart.title, 48 if narrow else 105))
            chart.draw(part)

    return render(draw, form, dpi)


def is_narrow(part: SubFigure | Axes) -> bool:
    figure = part.get_figure(root=True)
    return figure is not None and figure.get_figwidth() < WIDE


def style_of(index: int) -> dict[str, Any]:
    """No two indices share a color. Past the listed ones, hues advance by the golden angle."""
    further = colorsys.hls_to_rgb(index * 0.618034 % 1, 0.3 + index * 0.414214 % 0.35, 0.65)
    color = SYSTEM_COLORS[index] if index < len(SYSTEM_COLORS) else to_hex(further)
    return {"color": color, "marker": MARKERS[index % len(MARKERS)]}


class Styles:
    """Hands out a page's indices for `style_of`, so that a recipe has the same one in a table and in a study."""

    def __init__(self) -> None:
        self._given: dict[str, int] = {}
        self._count = 0

    def new(self, recipes: Iterable[Recipe] = ()) -> int:
        for recipe in recipes:
            self._given.setdefault(repr(recipe.flat()), self._count)
        self._count += 1
        return self._count - 1

    def of(self, recipe: Recipe) -> int:
        known = self._given.get(repr(recipe.flat()))
        return self.new([recipe]) if known is None else known


def add_legend(parent: Any, key: Legend, width: int, **placing: Any) -> None:
    """In a narrow chart every legend is one column under it."""
    if is_narrow(parent):
        parent = parent.figure if isinstance(parent, Axes) else parent
        placing |= {"loc": "outside lower center", "ncols": 1, "bbox_to_anchor": None}
        width = min(width, 46)
    if key:
        parent.legend([handle for handle, _ in key], [wrapped(text, width) for _, text in key], **placing)


def legend_height(labels: Sequence[str], width: int = 44) -> float:
    """Of one column."""
    return LINE_HEIGHT * sum(line_count(label, width) + 0.2 for label in labels)


def list_down(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), [_listed(label, is_narrow(axes)) for label in labels])
    axes.set_ylim(len(labels) - 0.5, -0.5)


def list_height(labels: Sequence[str], narrow: bool = False) -> float:
    lines = max(_listed(label, narrow).count("\n") + 1 for label in labels)
    return len(labels) * (0.13 + (0.125 if narrow else LINE_HEIGHT) * lines)


def _listed(label: str, narrow: bool) -> str:
    return wrapped(label, 25, lines=6) if narrow else wrapped(label, 46)


def wrapped(text: str, width: int, lines: int = 3) -> str:
    return textwrap.fill(text, width, max_lines=lines, placeholder=" …")


def line_count(text: str, width: int) -> int:
    return wrapped(text, width).count("\n") + 1


def short_number(number: float) -> str:
    return f"{number / 1000:g}k" if number >= 1000 and number % 100 == 0 else f"{number:.5g}"
