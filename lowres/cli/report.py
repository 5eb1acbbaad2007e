"""`lowres report`, and the options that it shares with `lowres plot`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from lowres.api.arguments import choice_words
from lowres.cli.common import JsonFlag, print_json
from lowres.core.errors import InputError
from lowres.experiments.sweep import Sweep, load_sweep
from lowres.experiments.tables.ablation import load_ablation
from lowres.experiments.tables.checks import check_published
from lowres.experiments.tables.making import plan_table
from lowres.experiments.tables.metrics import TableMetric
from lowres.experiments.tables.selection import select
from lowres.reports.document import Chapter
from lowres.store.workspace import Workspace, write_bytes

Section = Literal["table", "study"]
OPTIONS_OF: dict[Section, tuple[str, ...]] = {
    "table": ("rows", "samples", "metric", "split", "baseline", "published", "records"),
    "study": ("name",),
}


@Parameter(name="*", group="What to show")
@dataclass(frozen=True, kw_only=True)
class View:
    section: Annotated[Section | None, Parameter(help="Only this one, of a sweep that has both.")] = None
    corpus: Annotated[str | None, Parameter(help="Use this corpus instead of the sweep's.")] = None
    plugin: Annotated[tuple[str, ...], Parameter(help="A Python file with plug-ins of your own; may be repeated.")] = ()
    sizes: Annotated[str | None, Parameter(help="Sizes, such as 5k,10k.")] = None
    name: Annotated[str | None, Parameter(help="The --name that the study was given.")] = None
    rows: Annotated[str | None, Parameter(help="Row numbers of the table, such as 2,5-7.")] = None
    samples: Annotated[str | None, Parameter(help="Sample numbers of the table, such as 1-2.")] = None
    metric: Annotated[TableMetric | None, Parameter(help="Show this metric instead of the table's.")] = None
    split: Annotated[Literal["test", "valid"] | None, Parameter(help="Show this split instead of the table's.")] = None
    baseline: Annotated[str | None, Parameter(help="Test every row against the row with this number or label.")] = None
    published: Annotated[bool, Parameter(help="Show the table's published figures too.")] = False
    records: Annotated[
        list[Path] | None,
        Parameter(negative="--no-records", help="A folder of result records to use instead of the sweep's own."),
    ] = None

    def chapters(self, workspace: Workspace, sweep: Sweep) -> list[Chapter]:
        sections = [self.section] if self.section else [each for each in OPTIONS_OF if each in sweep.sections]
        if not sections:
            raise InputError(f"{sweep.path} has neither a [study] nor a [table] section")
        for section, options in OPTIONS_OF.items():
            given = [option for option in options if getattr(self, option) not in (None, False)]
            if given and section not in sections:
                raise InputError(f"--{given[0]} would be ignored: it applies to a {section}, and none is shown")
        return [{"table": self._table, "study": self._study}[section](workspace, sweep) for section in sections]

    def _table(self, workspace: Workspace, sweep: Sweep) -> Chapter:
        from lowres.reports.html.table_report import table_chapter

        ablation = load_ablation(sweep, metric=self.metric, split=self.split, baseline=self.baseline)
        if self.published:
            check_published(ablation)
        selection = select(ablation, *map(choice_words, (self.rows, self.sizes, self.samples)))
        plan = plan_table(workspace, ablation, selection, training=False, records=self.records)
        return table_chapter(plan, self.published)

    def _study(self, workspace: Workspace, sweep: Sweep) -> Chapter:
        from lowres.experiments.studies.design import load_design
        from lowres.reports.html.study_report import study_chapter

        return study_chapter(workspace, load_design(sweep), choice_words(self.sizes), self.name)


EVERYTHING = View()


def report(sweep: str, /, *, output: Path | None = None, view: View = EVERYTHING, as_json: JsonFlag = False) -> None:
    """Write one HTML page with what a study or a table has found so far. It trains and downloads nothing.

    Parameters
    ----------
    sweep
        A TOML file, or the name of a shipped sweep.
    output
        An .html file; by default the sweep's name in the current folder.
    """
    if output and output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output} must end in .html; `lowres plot` writes figures as PNG, SVG or PDF")
    from lowres.reports.html.page import to_html

    loaded = load_sweep(sweep, view.corpus, plugins=view.plugin)
    chapters = view.chapters(Workspace(), loaded)
    output = output or Path(f"{loaded.name}.html")
    write_bytes(output, to_html(loaded.title, f"Sweep {loaded.name} on corpus {loaded.corpus}", chapters).encode())
    if as_json:
        notes = [note for chapter in chapters for topic in chapter.topics.values() for note in topic.notes]
        print_json({"report": str(output), "notes": notes})
    else:
        print(output)
