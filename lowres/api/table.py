"""`lowres.table`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

from lowres.api.arguments import (
    Changes,
    Choices,
    PathArgument,
    Plugins,
    SweepArgument,
    choice_words,
    make_launch,
    make_runtime,
    open_sweep,
    open_workspace,
    optional_path,
    record_folders,
    sweep_call,
)
from lowres.api.results import DataFrame, SweepCall, SweepResult, data_frame
from lowres.api.sweep_export import export_table, prepare_export
from lowres.api.verb import verb
from lowres.core.settings.runtime import Precision, Runtime
from lowres.data.corpora.transfer import warn_of_missing
from lowres.experiments.tables.ablation import load_ablation
from lowres.experiments.tables.assembly import assemble_tables, lacking_note
from lowres.experiments.tables.cells import Table
from lowres.experiments.tables.checks import check_published
from lowres.experiments.tables.cost import TableCost, table_cost
from lowres.experiments.tables.making import fill_table, plan_table
from lowres.experiments.tables.plan import TablePlan
from lowres.experiments.tables.selection import select
from lowres.experiments.workers.resources import Resources, planned_resources
from lowres.reports.dashboards.wandb.summary import log_table
from lowres.reports.tables import formats, latex
from lowres.reports.tables.caption import caption, signatures
from lowres.reports.tables.columns import by_corpus
from lowres.reports.tables.grid import table_grid

FIGURES = (
    *("mean", "deviation", "found", "difference", "low", "high", "detectable"),
    *("p_value", "p_two_sided", "p_adjusted", "published", "from_published"),
)


@dataclass(frozen=True, repr=False)
class TableResult(SweepResult):
    """An ablation table. A notebook shows its grid, or after a dry run its runs."""

    call: SweepCall
    plans: Sequence[TablePlan]
    """One for each corpus."""
    published: bool = False
    dry_run: bool = False
    failure: str = ""
    """Why some cells are still empty after training, or nothing."""
    intervals: bool = False
    resources: Resources | None = None
    """What a dry run estimates for."""

    in_repr = ("title", "corpus")

    @property
    def plan(self) -> TablePlan:
        return self.plans[0]

    @property
    def title(self) -> str:
        return self.plan.ablation.sweep.title

    @property
    def corpus(self) -> str:
        return ", ".join(self.plan.ablation.sweep.corpora)

    @cached_property
    def tables(self) -> list[Table]:
        """One for each corpus and metric."""
        return [table for plan in self.plans for table in assemble_tables(plan, self.published, self.intervals)]

    @cached_property
    def cost(self) -> TableCost:
        return table_cost(self.plans, self.resources or planned_resources(self.plan.workspace, Runtime()))

    @property
    def cells(self) -> DataFrame:
        """A line for each corpus, metric, row, size and sample."""
        return data_frame(
            about | {"size": cell["size"], **sample} for about, cell in self._cells() for sample in cell["samples"]
        ).astype({"score": float})

    @property
    def means(self) -> DataFrame:
        """A line for each corpus, metric, row and size: its mean, and the test against its baseline."""
        means = data_frame(about | cell for about, cell in self._cells())
        return means.drop(columns="samples").astype(dict.fromkeys(FIGURES, float))

    @property
    def runs(self) -> DataFrame:
        """A line for each distinct run, with its state and the seconds that it still needs."""
        return data_frame(map(asdict, self.cost.runs))

    def to_markdown(self) -> str:
        return formats.to_markdown(*self.tables)

    def to_latex(self) -> str:
        return latex.to_latex(*self.tables)

    def to_csv(self) -> str:
        return formats.to_csv(*self.tables)

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with --json."""
        corpora = (map(formats.to_json, tables) for tables in by_corpus(self.tables))
        first, *others = (main | {"further_metrics": further} for main, *further in corpora)
        return first | {"further_corpora": others}

    def display_parts(self) -> Iterator["str | DataFrame"]:
        yield self.title
        if self.dry_run:
            yield self.runs
            yield from self.cost.summary()
            return
        grid = table_grid(*self.tables)
        yield data_frame(dict(zip(grid.header, map(str, row), strict=True)) for row in grid.rows)
        yield from (" ".join(caption(*self.tables)), signatures(*self.tables))
        yield self.failure

    def _cells(self) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        for table in map(formats.to_json, self.tables):
            for row in table["rows"]:
                for cell in row["cells"]:
                    yield (
                        {
                            "row": row["number"],
                            "label": row["label"],
                            "metric": table["metric"],
                            "corpus": table["corpus"],
                        },
                        cell,
                    )


@verb
def table(
    sweep: SweepArgument,
    *,
    settings: Changes = None,
    corpus: Sequence[str] | str | None = None,
    plugins: Plugins = (),
    dry_run: bool = False,
    no_train: bool = False,
    metric: Sequence[str] | str | None = None,
    split: Literal["test", "valid"] | None = None,
    baseline: int | str | None = None,
    published: bool = False,
    intervals: bool = False,
    records: Sequence[PathArgument] | PathArgument | None = None,
    export: PathArgument | None = None,
    winomt: PathArgument | None = None,
    rows: Choices = None,
    sizes: Choices = None,
    samples: Choices = None,
    workers: int = 1,
    slurm: bool = False,
    sbatch: Sequence[str] | str = (),
    device: str = "auto",
    precision: Precision = "auto",
    threads: int | None = None,
    workspace: PathArgument | None = None,
) -> TableResult:
    """Train what an ablation table lacks, and return it. `lowres table --help` explains the options.

    `sweep` is a shipped sweep's name, a TOML file, or a dict with what such a file would hold.
    `records=[]` leaves out the sweep's own result records.
    """
    home = open_workspace(workspace)
    loaded = open_sweep(home, sweep, corpus, settings, plugins)
    folders = record_folders(records)
    ablations = [
        load_ablation(each, metric, choice_words(sizes), home, folders, split=split, baseline=baseline)
        for each in loaded.for_each_corpus()
    ]
    ablation = ablations[0]
    runtime = make_runtime(device, precision, threads, wandb_group=loaded.variant)
    launch, destination = make_launch(workers, slurm, sbatch), optional_path(export)
    if published:
        check_published(ablation)
    training = not (dry_run or no_train)
    selection = select(ablation, *map(choice_words, (rows, sizes, samples)))
    if destination:
        prepare_export(home, destination, dry_run)
    sources: dict[str, Any] = {"records": folders, "winomt": optional_path(winomt), "precision": precision}
    plans = [plan_table(home, each, selection, training=training, **sources) for each in ablations]
    scoring = {"metric": ablation.metrics[0].name if metric else None, "split": split, "baseline": baseline}
    part = {"rows": rows, "sizes": sizes, "samples": samples, "records": folders, "published": published}
    call = sweep_call(home, sweep, settings, section="table", corpus=corpus, plugins=plugins, **scoring, **part)
    if dry_run:
        for plan in plans:
            if transfers := [recipe.transfer for entry in plan.unscored() for recipe in entry.recipes]:
                warn_of_missing(home, plan.ablation.sweep.corpus, transfers)
        return TableResult(call, plans, published, dry_run=True, resources=planned_resources(home, runtime, launch))

    for plan in plans:
        fill_table(plan, runtime, launch, training=training)
    failed = sum(len(plan.unscored()) for plan in plans) if training else 0
    failure = f"{failed} of the table's scores could not be made; the same command tries them again" if failed else ""
    if training and not failure:
        notes = (lacking_note(plan, each) for plan in plans for each in ablation.metrics)
        failure = " ".join(filter(None, notes)).rstrip(".")
    result = TableResult(call, plans, published, failure=failure, intervals=intervals)
    tables = result.tables  # now, so that scores which cannot stand side by side are refused by this call
    if destination:
        export_table(plans, loaded, destination)
    for figures in tables if training and not failure else ():
        log_table(home, runtime, loaded.variant, figures)
    return result
