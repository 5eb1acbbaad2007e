"""`lowres plot`."""

from pathlib import Path

from cyclopts import App

from lowres.cli.common import AUTOMATIC, Hardware, JsonFlag, print_json
from lowres.cli.translate import DEFAULT_SEARCH, Search
from lowres.errors import InputError
from lowres.records import find_finished_run
from lowres.workspace import Workspace

FORMATS = (".png", ".svg", ".pdf")

plot = App(name="plot", help="Draw a figure.")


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
    if output.suffix.lower() not in FORMATS:
        raise InputError(f"{output} must end in one of {', '.join(FORMATS)}")
    if any("\ud800" <= character <= "\udfff" for character in sentence):  # how Python passes on undecodable bytes
        raise InputError("the sentence is not UTF-8")
    folder = find_finished_run(Workspace(), run)
    from lowres.reports.attention_plot import draw_attention
    from lowres.translator import Translator

    source, target, weights = Translator([folder], hardware.runtime())._attention(sentence, search.decoding())
    _, layers, heads, _ = weights.shape
    for name, chosen, count in (("layer", layer, layers), ("head", head, heads)):
        if chosen is not None and not 1 <= chosen <= count:
            raise InputError(f"--{name} is {chosen} but this run's attention has {count}, numbered from 1")
    in_layer = weights[:, (layer or layers) - 1]
    shown = in_layer[:, head - 1] if head else in_layer.mean(1)
    which = f"head {head}" if head else f"mean of {heads} heads"
    draw_attention(source, target, shown, f"layer {layer or layers}, {which}" if layers * heads > 1 else "", output)
    if as_json:
        print_json({"figure": str(output), "source": source, "target": target, "weights": shown.tolist()})
    else:
        print(output)
