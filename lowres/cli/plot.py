"""`lowres plot`."""

import inspect
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

import lowres
from lowres.api.attention import plot_attention
from lowres.api.plot import OF_SETTINGS, FigureName
from lowres.cli.common import AUTOMATIC, HardwareOptions, JsonFlag, print_json
from lowres.cli.report import EVERYTHING, View
from lowres.cli.search import DEFAULT_SEARCH, Search
from lowres.store.workspace import Workspace

SWEEP_FIGURES: dict[FigureName, str] = {
    "size": "Draw the score against the size of the training set.",
    "curves": "Draw the learning curves of a sweep or of runs, which show over-fitting.",
    "effects": "Draw what each row of a table or each setting of a study does to the score.",
    "regularizers": "Draw each regularizer's effect against corpus size, with intervals and a line for each network.",
    "interaction": "Draw how the effect of one setting depends on another; by default the two strongest regularizers.",
    "importance": "Draw the importance of a study's settings.",
    "trials": "Draw a study's progress, or its Pareto front.",
}

plot = App(name="plot", help="Draw a figure for a paper.")


def _add_sweep_figure(topic_name: FigureName, summary: str) -> None:
    def draw(
        sweep_or_run: str,
        /,
        *more: str,
        output: Path = Path(f"{topic_name}.png"),
        of: Annotated[tuple[str, ...], Parameter(show=topic_name in OF_SETTINGS)] = (),
        narrow: bool = False,
        view: View = EVERYTHING,
        as_json: JsonFlag = False,
    ) -> None:
        """
        Parameters
        ----------
        sweep_or_run
            A TOML file or the name of a shipped sweep; for curves, also a run.
        more
            Further runs, or the KEY=VALUE changes that the sweep ran with.
        output
            A .png, .svg or .pdf file.
        of
            A setting to draw, such as dropout, or with its values, dropout=0,0.3; may be repeated.
        narrow
            Fit one column of a two-column paper.
        """
        shown, options = view.arguments(sweep_or_run, more)
        result = lowres.plot(topic_name, *shown, output=output, of=of, narrow=narrow, **options)
        if as_json:
            estimates = {"estimates": result.estimate_rows} if topic_name in OF_SETTINGS else {}
            print_json({"figure": str(output), "caption": result.caption, "notes": result.notes} | estimates)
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
    hardware: HardwareOptions = AUTOMATIC,
    as_json: JsonFlag = False,
) -> None:
    """Translate a sentence, and draw where each of its target tokens attended.

    Parameters
    ----------
    run
        A run's name, id, id prefix or exported folder.
    sentence
        Source text, of at most 100 subwords.
    output
        A .png, .svg or .pdf file.
    layer
        A Transformer's decoder layer, from 1; by default the last.
    head
        One of its heads, from 1; by default their mean.
    """
    drawn = plot_attention(Workspace(), run, sentence, output, layer, head, search.decoding(), hardware.runtime())
    if as_json:
        print_json({"figure": str(output), "source": drawn.source, "target": drawn.target, "weights": drawn.weights})
    else:
        print(output)
