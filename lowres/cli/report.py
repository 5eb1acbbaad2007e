"""`lowres report`, and the options that it shares with `lowres plot`."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import lowres
from lowres.cli.common import JsonFlag, print_json
from lowres.core.errors import until_stopped
from lowres.core.settings.overrides import parse_overrides

Section = Literal["table", "study"]


@Parameter(name="*", group="What to show")
@dataclass(frozen=True, kw_only=True)
class View:
    section: Annotated[
        Section | None, Parameter(help="Only this one, of a sweep with both; plot prefers the table.")
    ] = None
    corpus: Annotated[str | None, Parameter(help="Use this corpus instead of the sweep's.")] = None
    plugin: Annotated[tuple[str, ...], Parameter(help="A Python file with plug-ins of your own; may be repeated.")] = ()
    sizes: Annotated[str | None, Parameter(help="Sizes, such as 5k,10k.")] = None
    name: Annotated[str | None, Parameter(help="The --name that the study was given.")] = None
    rows: Annotated[str | None, Parameter(help="Row numbers of the table, such as 2,5-7.")] = None
    samples: Annotated[str | None, Parameter(help="Sample numbers of the table, such as 1-2.")] = None
    metric: Annotated[str | None, Parameter(help="Show this metric instead of the table's or the runs'.")] = None
    split: Annotated[Literal["test", "valid"] | None, Parameter(help="Show this split instead of the table's.")] = None
    baseline: Annotated[str | None, Parameter(help="Test every row against the row with this number or label.")] = None
    published: Annotated[bool, Parameter(help="Show the table's published figures too.")] = False
    records: Annotated[
        list[Path] | None,
        Parameter(negative="--no-records", help="A folder of result records to use instead of the sweep's own."),
    ] = None

    def arguments(self, first: str, more: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
        """The sweep or the runs, and the options, with KEY=VALUE among them."""
        changes = [word for word in more if "=" in word and not Path(word).is_dir()]
        options = asdict(self) | {"settings": parse_overrides(changes)}
        options["plugins"] = options.pop("plugin")
        return [first, *(word for word in more if word not in changes)], options


EVERYTHING = View()


def report(
    sweep_or_run: str,
    /,
    *more: str,
    output: Path | None = None,
    follow: bool = False,
    view: View = EVERYTHING,
    as_json: JsonFlag = False,
) -> None:
    """Write one HTML page with what a study, a table or some runs have found so far. It trains and downloads nothing.

    Parameters
    ----------
    sweep_or_run
        A TOML file or the name of a shipped sweep; or a run's name, id, id prefix or exported folder.
    more
        Further runs, or the KEY=VALUE changes that the sweep ran with.
    output
        An .html file; by default the sweep's name, or runs.html, in the current folder.
    follow
        Keep the page current until the work ends, or until nothing has run for two minutes.
    """
    shown, options = view.arguments(sweep_or_run, more)
    with until_stopped() if follow else nullcontext():
        result = lowres.report(*shown, output=output, follow=follow, **options)
    if as_json:
        print_json({"report": str(result.path), "notes": result.notes})
    else:
        print(result.path)
