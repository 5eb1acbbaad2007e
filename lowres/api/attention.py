"""What `lowres plot attention` does."""

from dataclasses import dataclass
from pathlib import Path

from lowres.api.arguments import finished_runs
from lowres.api.plot import figure_format
from lowres.core.errors import InputError
from lowres.core.settings.runtime import Runtime
from lowres.store.identity import Decoding
from lowres.store.run_records import RunResult
from lowres.store.workspace import Workspace, write_bytes


@dataclass(frozen=True)
class AttentionPlot:
    path: Path
    source: list[str]
    target: list[str]
    weights: list[list[float]]
    """[target, source]"""


def plot_attention(
    workspace: Workspace,
    run: str,
    sentence: str,
    output: Path,
    layer: int | None,
    head: int | None,
    decoding: Decoding,
    runtime: Runtime,
) -> AttentionPlot:
    """Translate a sentence, and draw where each target token attended. By default, the last layer's mean."""
    form = figure_format(output)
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
    return AttentionPlot(output, source, target, shown.tolist())
