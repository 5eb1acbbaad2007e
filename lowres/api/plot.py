"""`lowres.plot`, and the map of a translation's attention."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from lowres.api.arguments import PathArgument, as_path, finished_runs
from lowres.api.results import Result
from lowres.api.verb import verb
from lowres.api.view import Shown, view
from lowres.core.errors import InputError
from lowres.core.messages import note
from lowres.core.settings.runtime import Runtime
from lowres.store.identity import Decoding
from lowres.store.runs import RunResult
from lowres.store.workspace import Workspace, write_bytes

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


@dataclass(frozen=True)
class AttentionMap:
    path: Path
    source: list[str]
    target: list[str]
    weights: list[list[float]]
    """[target, source]"""


@verb
def plot(figure: FigureName, *shown: Shown, output: PathArgument | None = None, **options: Any) -> PlotResult:
    """Write one of a report's figures as PNG, SVG or PDF. The options are those of `report`."""
    path = as_path(output or f"{figure}.png")
    form = _format_of(path)
    from lowres.reports.charts.layout import render_charts

    chapters = view(*shown, **options).read()
    topics = [chapter.topics[figure] for chapter in chapters if figure in chapter.topics]
    topic = next((topic for topic in topics if topic.charts), None)
    if topic is None:
        unbegun = [chapter.topics["trials"] for chapter in chapters if len(chapter.topics) == 1]
        reasons = " ".join(reason for topic in topics + unbegun for reason in topic.notes)
        if chapters[0].kind == "runs":
            reasons = reasons or "Only a sweep has this figure; for runs, try curves."
        raise InputError(f"nothing to draw. {reasons or 'Only a study has this figure; for a table, try effects.'}")
    write_bytes(path, render_charts(topic.charts, form))
    for remark in topic.notes:
        note(remark)
    return PlotResult(path, topic.caption, topic.notes)


def plot_attention(
    workspace: Workspace,
    run: str,
    sentence: str,
    output: Path,
    layer: int | None,
    head: int | None,
    decoding: Decoding,
    runtime: Runtime,
) -> AttentionMap:
    """Translate a sentence, and draw where each target token attended. By default, the last layer's mean."""
    form = _format_of(output)
    if any("\ud800" <= character <= "\udfff" for character in sentence):  # how Python passes on undecodable bytes
        raise InputError("the sentence is not UTF-8")
    (folder,) = finished_runs(workspace, run)
    from lowres.reports.charts.drawing.attention import draw_attention
    from lowres.reports.charts.drawing.canvas import render
    from lowres.runs.translator import Translator

    source, target, weights = Translator([folder], runtime).attention(sentence, decoding)
    _, layers, heads, _ = weights.shape
    for name, chosen, count in (("layer", layer, layers), ("head", head, heads)):
        if chosen is not None and not 1 <= chosen <= count:
            raise InputError(f"--{name} is {chosen} but this run's attention has {count}, numbered from 1")
    in_layer = weights[:, (layer or layers) - 1]
    shown = in_layer[:, head - 1] if head else in_layer.mean(1)
    which = f"head {head}" if head else f"mean of {heads} heads"
    title = f"layer {layer or layers}, {which}" if layers * heads > 1 else ""
    languages = RunResult.read(folder.result).corpus.languages
    picture = render(lambda figure: draw_attention(figure, source, target, shown, title, languages), form, 150)
    write_bytes(output, picture)
    return AttentionMap(output, source, target, shown.tolist())


def _format_of(output: Path) -> str:
    if output.suffix.lower() not in FORMATS:
        raise InputError(f"{output} must end in one of {', '.join(FORMATS)}")
    return output.suffix[1:].lower()
