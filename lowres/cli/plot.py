"""`lowres plot`."""

import inspect
from pathlib import Path

from cyclopts import App

from lowres.cli.common import AUTOMATIC, Hardware, JsonFlag, print_json
from lowres.cli.report import EVERYTHING, View
from lowres.cli.translate import DEFAULT_SEARCH, Search
from lowres.core.errors import InputError
from lowres.core.messages import note
from lowres.experiments.sweep import load_sweep
from lowres.reports.document import TopicName
from lowres.store.runs import RunResult, find_finished_run
from lowres.store.workspace import Workspace, write_bytes

FORMATS = (".png", ".svg", ".pdf")

SWEEP_FIGURES: dict[TopicName, str] = {
    "size": "Draw the score against the size of the training set.",
    "curves": "Draw learning curves, which show over-fitting.",
    "effects": "Draw what each row of a table or each setting of a study does to the score.",
    "importance": "Draw the importance of a study's settings.",
    "trials": "Draw a study's progress, or its Pareto front.",
}

plot = App(name="plot", help="Draw a figure for a paper.")


def _add_sweep_figure(topic_name: TopicName, summary: str) -> None:
    def draw(
        sweep: str, /, *, output: Path = Path(f"{topic_name}.png"), view: View = EVERYTHING, as_json: JsonFlag = False
    ) -> None:
        """
        Parameters
        ----------
        sweep
            A TOML file, or the name of a shipped sweep.
        output
            A .png, .svg or .pdf file.
        """
        form = _format_of(output)
        from lowres.reports.charts.layout import render_charts

        chapters = view.chapters(Workspace(), load_sweep(sweep, view.corpus, plugins=view.plugin))
        topics = [chapter.topics[topic_name] for chapter in chapters if topic_name in chapter.topics]
        topic = next((topic for topic in topics if topic.charts), None)
        if topic is None:
            unbegun = [chapter.topics["trials"] for chapter in chapters if len(chapter.topics) == 1]
            reasons = " ".join(reason for topic in topics + unbegun for reason in topic.notes)
            raise InputError(f"nothing to draw. {reasons or 'Only a study has this figure; for a table, try effects.'}")
        write_bytes(output, render_charts(topic.charts, form))
        for remark in topic.notes:
            note(remark)
        if as_json:
            print_json({"figure": str(output), "caption": topic.caption, "notes": topic.notes})
        else:
            print(output)

    draw.__doc__ = f"{summary}\n\n{inspect.getdoc(draw)}"
    plot.command(draw, name=topic_name)


for _name, _summary in SWEEP_FIGURES.items():
    _add_sweep_figure(_name, _summary)


@plot.command
def attention(
    run: str,
    sentence: str,
    /,
    *,
    output: Path = Path("attention.png"),
    layer: int | None = None,
    head: int | None = None,
    search: Search = DEFAULT_SEARCH,
    hardware: Hardware = AUTOMATIC,
    as_json: JsonFlag = False,
) -> None:
    """Translate a sentence, and draw where each of its target tokens attended.

    Parameters
    ----------
    run
        A run id, a unique prefix of one, or an exported folder.
    sentence
        Source text, of at most 100 subwords.
    output
        A .png, .svg or .pdf file.
    layer
        A Transformer's decoder layer, from 1; by default the last.
    head
        One of its heads, from 1; by default their mean.
    """
    form = _format_of(output)
    if any("\ud800" <= character <= "\udfff" for character in sentence):  # how Python passes on undecodable bytes
        raise InputError("the sentence is not UTF-8")
    folder = find_finished_run(Workspace(), run)
    from lowres.reports.charts.drawing.attention import draw_attention
    from lowres.reports.charts.drawing.canvas import render
    from lowres.runs.translator import Translator

    source, target, weights = Translator([folder], hardware.runtime()).attention(sentence, search.decoding())
    _, layers, heads, _ = weights.shape
    for name, chosen, count in (("layer", layer, layers), ("head", head, heads)):
        if chosen is not None and not 1 <= chosen <= count:
            raise InputError(f"--{name} is {chosen} but this run's attention has {count}, numbered from 1")
    in_layer = weights[:, (layer or layers) - 1]
    shown = in_layer[:, head - 1] if head else in_layer.mean(1)
    which = f"head {head}" if head else f"mean of {heads} heads"
    title = f"layer {layer or layers}, {which}" if layers * heads > 1 else ""
    languages = RunResult.read(folder.result).corpus.languages
    write_bytes(
        output, render(lambda figure: draw_attention(figure, source, target, shown, title, languages), form, 150)
    )
    if as_json:
        print_json({"figure": str(output), "source": source, "target": target, "weights": shown.tolist()})
    else:
        print(output)


def _format_of(output: Path) -> str:
    if output.suffix.lower() not in FORMATS:
        raise InputError(f"{output} must end in one of {', '.join(FORMATS)}")
    return output.suffix[1:].lower()
