"""A search's progress, or its Pareto front."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import SubFigure
from matplotlib.ticker import MaxNLocator

from lowres.reports.charts.layout import (
    BLUE,
    DARK,
    RED,
    Legend,
    add_legend,
)
from lowres.reports.document import Chart


def trials_chart(
    title: str,
    names: tuple[str, str],
    points: Sequence[tuple[float, float]],
    front: Sequence[tuple[float, float]],
    front_name: str,
    marks: Mapping[str, Sequence[int]],
) -> Chart:
    """Complete trials as points, and a staircase through `front`. `marks` are trial numbers, by state."""

    def draw(figure: SubFigure) -> None:
        axes = figure.subplots()
        (stairs,) = axes.step(*zip(*front, strict=True), where="post", color=DARK, linewidth=1)
        (dots,) = axes.plot(*zip(*points, strict=True), "o", color=BLUE)
        key: Legend = [(dots, "complete"), (stairs, front_name)]
        for (state, numbers), (marker, color) in zip(marks.items(), (("v", "#888888"), ("x", RED)), strict=False):
            if numbers:
                floor = axes.get_xaxis_transform()
                (row,) = axes.plot(numbers, [0] * len(numbers), marker, color=color, transform=floor, clip_on=False)
                key.append((row, state))
        axes.set(xlabel=names[0], ylabel=names[1])
        axes.margins(y=0.12)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        axes.grid()
        add_legend(axes, key, 44, loc="center left", bbox_to_anchor=(1.01, 0.5))

    return Chart(title, 2.4, draw, narrow_height=3.0)
