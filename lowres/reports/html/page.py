"""A report as one HTML file that loads nothing. Only the page of a followed report runs a script."""

import base64
import re
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from lowres.core.version import __version__
from lowres.reports.charts.layout import render_charts
from lowres.reports.document import Chapter, Chart, Figures, Following

RELOAD_SECONDS = 10


def to_html(title: str, subtitle: str, chapters: Sequence[Chapter], following: Following | None = None) -> str:
    environment = Environment(
        loader=PackageLoader("lowres.reports.html", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["picture"] = _picture
    environment.filters["commands"] = _commands
    environment.tests["figures"] = lambda cell: isinstance(cell, Figures)
    template = environment.get_template("page.html")
    about = {"following": following, "reload_seconds": RELOAD_SECONDS, "version": __version__}
    return template.render(title=title, subtitle=subtitle, chapters=chapters, **about)


def _commands(note: str) -> Markup:
    return Markup(re.sub(r"`(lowres [\w -]+)`", r"<code>\1</code>", str(escape(note))))


def _picture(chart: Chart, narrow: bool = False) -> str:
    """When wide, the very file that `lowres plot` writes. As an image, its ids cannot clash with another's."""
    return "data:image/svg+xml;base64," + base64.b64encode(render_charts([chart], "svg", narrow=narrow)).decode()
