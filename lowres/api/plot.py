"""`lowres.plot`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from lowres.api.arguments import PathArgument, as_path
from lowres.api.results import DataFrame, Result, data_frame
from lowres.api.verb import verb
from lowres.api.view import Shown, view
from lowres.core.errors import InputError
from lowres.core.messages import note
from lowres.reports.document import Topic
from lowres.store.workspace import write_bytes

FORMATS = (".png", ".svg", ".pdf")
FigureName = Literal["size", "curves", "effects", "regularizers", "interaction", "importance", "trials"]
OF_SETTINGS = ("regularizers", "interaction")


@dataclass(frozen=True, repr=False)
class PlotResult(Result):
    path: Path
    caption: str
    notes: list[str]
    estimate_rows: list[dict[str, Any]]

    in_repr = ("path",)

    @property
    def estimates(self) -> DataFrame:
        """Of `regularizers` and `interaction`: a line for each effect, network and size, with its 95% interval."""
        return data_frame(self.estimate_rows)

    def display_parts(self) -> Iterator[str]:
        yield from (str(self.path), self.caption, *self.notes)


@verb
def plot(
    figure: FigureName,
    *shown: Shown,
    output: PathArgument | None = None,
    of: Sequence[str] | str = (),
    narrow: bool = False,
    **options: Any,
) -> PlotResult:
    """Write one of a report's figures as PNG, SVG or PDF. The other options are those of `report`.

    `of` names the settings that `regularizers` or `interaction` draws, each as KEY or KEY=VALUE,VALUE.
    `narrow` fits the figure to one column of two.
    """
    if of and figure not in OF_SETTINGS:
        raise InputError(f"--of would be ignored: it applies to {' and '.join(OF_SETTINGS)}")
    path = as_path(output or f"{figure}.png")
    form = figure_format(path)
    from lowres.reports.charts.layout import render_charts

    chapters = view(*shown, **options).read()
    topics = [chapter.topics[figure] for chapter in chapters if figure in chapter.topics]
    if of:
        topics = _about(topics, [of] if isinstance(of, str) else of)
    topic = next((topic for topic in topics if topic.charts), None)
    if topic is None:
        unbegun = [chapter.topics["trials"] for chapter in chapters if len(chapter.topics) == 1]
        reasons = " ".join(dict.fromkeys(reason for topic in topics + unbegun for reason in topic.notes))
        if chapters[0].kind == "runs":
            reasons = reasons or "Only a sweep has this figure; for runs, try curves."
        raise InputError(f"nothing to draw. {reasons or 'Only a study has this figure; for a table, try effects.'}")
    write_bytes(path, render_charts(topic.charts, form, narrow=narrow))
    for remark in topic.notes:
        note(remark)
    return PlotResult(path, topic.caption, topic.notes, topic.estimates)


def _about(topics: Sequence[Topic], words: Sequence[str]) -> list[Topic]:
    """A sweep's study may vary a setting that its table does not."""
    found, errors = [], []
    for topic in topics:
        try:
            found.append(topic.about(words) if topic.about else topic)
        except InputError as error:
            errors.append(error)
    if errors and not found:
        raise errors[0]
    return found


def figure_format(output: Path) -> str:
    if output.suffix.lower() not in FORMATS:
        raise InputError(f"{output} must end in one of {', '.join(FORMATS)}")
    return output.suffix[1:].lower()
