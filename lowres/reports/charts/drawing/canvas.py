"""From a drawing to the bytes of a PNG, SVG or PDF file. Every figure goes through here."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.text import Text

from lowres.core.messages import warn
from lowres.reports.charts.drawing.fonts import are_truetype, fonts_for

STYLE: Any = {
    "text.parse_math": False,  # a dollar sign in a label is a dollar sign
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "svg.hashsalt": "lowres",
    "font.size": 8,
    "axes.titlesize": 8.5,
    "figure.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
    "legend.frameon": False,
}
UNDATED: dict[str, Any] = {"png": None, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def render(draw: Callable[[Figure], None], form: str, dpi: int = 300) -> bytes:
    """The same drawing always gives the same bytes."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure()
        draw(figure)
        # Publishers refuse Type 3 fonts, but any other embedding of an OpenType font, as Noto CJK is, is malformed.
        matplotlib.rcParams["pdf.fonttype"] = 42 if are_truetype(_choose_fonts(figure)) else 3
        output = io.BytesIO()
        figure.savefig(output, format=form, dpi=dpi, bbox_inches="tight", pad_inches=0.05, metadata=UNDATED[form])
    return output.getvalue()


def _choose_fonts(figure: Figure) -> list[str]:
    labels = figure.findobj(Text)
    families, missing = fonts_for("".join(label.get_text() for label in labels))
    if missing:
        warn(f"no installed font has {' '.join(sorted(missing)[:10])}; install one that does, such as Noto")
    for label in labels:
        label.set_fontfamily(families)
    return families
