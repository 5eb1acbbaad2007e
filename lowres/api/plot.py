"""`lowres.plot`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from lowres.api.arguments import PathArgument, as_path
from lowres.api.results import Result
from lowres.api.verb import verb
from lowres.api.view import Shown, view
from lowres.core.errors import InputError
from lowres.core.messages import note
from lowres.store.workspace import write_bytes

FORMATS = (".png", ".svg", ".pdf")
FigureName = Literal["size", "curves", "effects", "importance", "trials"]


@dataclass(frozen=True, repr=False)
class PlotResult(Result):
    path: Path
    caption: str
    notes: list[str]

    in_repr = ("path",)

    def display_parts(self) -> Iterator[str]:
        yield from (str(self.path), self.caption, *self.notes)


@verb
def plot(figure: FigureName, *shown: Shown, output: PathArgument | None = None, **options: Any) -> PlotResult:
    """Write one of a report's figures as PNG, SVG or PDF. The options are those of `report`."""
    path = as_path(output or f"{figure}.png")
    form = figure_format(path)
    from lowres.reports.charts.layout import render_charts

    chapters = view(*shown, **options).read()
    topics = [chapter.topics[figure] for chapter in chapters if figure in chapter.topics]
    topic = next((topic for topic in topics if topic.charts), None)
    if topic is None:
        unbegun = [chapter.topics["trials"] for chapter in chapters if len(chapter.topics) == 1]
        reasons = " ".join(dict.fromkeys(reason for topic in topics + unbegun for reason in topic.notes))
        if chapters[0].kind == "runs":
            reasons = reasons or "Only a sweep has this figure; for runs, try curves."
        raise InputError(f"nothing to draw. {reasons or 'Only a study has this figure; for a table, try effects.'}")
    write_bytes(path, render_charts(topic.charts, form))
    for remark in topic.notes:
        note(remark)
    return PlotResult(path, topic.caption, topic.notes)


def figure_format(output: Path) -> str:
    if output.suffix.lower() not in FORMATS:
        raise InputError(f"{output} must end in one of {', '.join(FORMATS)}")
    return output.suffix[1:].lower()
