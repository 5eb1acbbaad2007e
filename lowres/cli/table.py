"""`lowres table`."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from cyclopts import Parameter

from lowres.cli.common import AUTOMATIC, Hardware, JsonFlag, print_columns, print_json
from lowres.cli.workers import ONE_WORKER, Workers
from lowres.core.errors import InputError, RunFailed
from lowres.core.messages import counted, format_duration, note
from lowres.data.corpora.transfer import warn_of_missing
from lowres.experiments.sweep import load_sweep
from lowres.experiments.tables.ablation import Ablation, load_ablation, size_name
from lowres.experiments.tables.checks import check_published
from lowres.experiments.tables.making import fill_table, plan_table
from lowres.experiments.tables.metrics import TableMetric
from lowres.experiments.tables.plan import Selection, TablePlan
from lowres.experiments.tables.result_records import export_records
from lowres.reports.dashboards.wandb.summary import log_table
from lowres.reports.tables import formats as table_formats
from lowres.reports.tables.latex import to_latex
from lowres.runs.estimate import Estimator
from lowres.store.workspace import Workspace

Choice = TypeVar("Choice")
FORMATS = {"md": table_formats.to_markdown, "latex": to_latex, "csv": table_formats.to_csv}


@Parameter(name="*", group="Part of the table")
@dataclass(frozen=True, kw_only=True)
class Part:
    rows: Annotated[str | None, Parameter(help="Row numbers, such as 2,5-7.")] = None
    sizes: Annotated[str | None, Parameter(help="Sizes, such as 5k,10k.")] = None
    samples: Annotated[str | None, Parameter(help="Sample numbers, such as 1-2.")] = None

    def select(self, ablation: Ablation) -> Selection:
        return Selection(
            rows=_choose("rows", self.rows, [row.number for row in ablation.rows], _numbers),
            sizes=_choose("sizes", self.sizes, ablation.settings.sizes, lambda size: [size_name(size)]),
            samples=_choose("samples", self.samples, ablation.settings.samples, _numbers),
        )


WHOLE = Part()


def table(
    sweep: str,
    /,
    *,
    corpus: str | None = None,
    plugin: tuple[str, ...] = (),
    dry_run: bool = False,
    no_train: bool = False,
    format: Literal["md", "latex", "csv", "json"] = "md",
    metric: TableMetric | None = None,
    split: Literal["test", "valid"] | None = None,
    baseline: str | None = None,
    published: bool = False,
    records: Annotated[list[Path] | None, Parameter(negative="--no-records")] = None,
    export: Path | None = None,
    winomt: Path | None = None,
    part: Part = WHOLE,
    workers: Workers = ONE_WORKER,
    hardware: Hardware = AUTOMATIC,
    as_json: JsonFlag = False,
) -> None:
    """Train what an ablation table lacks, and print it.

    Parameters
    ----------
    sweep
        A TOML file with a table section, or the name of a shipped one.
    corpus
        Use this corpus instead of the one that the sweep names.
    plugin
        A Python file with plug-ins of your own; may be repeated.
    dry_run
        List the runs with their states, and estimate the time left.
    no_train
        Print what there is, and mark the rest as missing.
    format
        The form of the table.
    metric
        Show this metric instead of the sweep's. All but bleu and chrf measure gender bias on WinoMT.
    split
        Score this split instead of the sweep's.
    baseline
        Test every row against the row with this number or label.
    published
        Show the published figure and our difference from it in each cell.
    records
        A folder of result records to use instead of records/SWEEP beside the sweep file. Repeat to merge several.
    export
        Add this table's result records to a folder.
    winomt
        The folder with WinoMT's en.txt, en_pro.txt and en_anti.txt. Without it they are downloaded when needed.
    """
    workspace = Workspace()
    ablation = load_ablation(load_sweep(sweep, corpus, plugins=plugin), metric=metric, split=split, baseline=baseline)
    runtime, launch = hardware.runtime(wandb_group=ablation.sweep.name), workers.launch()
    as_json = as_json or format == "json"
    if as_json and format in ("latex", "csv"):
        raise InputError(f"--json and --format {format} ask for different output; give one")
    if export and dry_run:
        raise InputError("--dry-run writes nothing; to export without training, use --no-train")
    if published:
        check_published(ablation)
    training, selection = not (dry_run or no_train), part.select(ablation)
    if export:
        export.mkdir(parents=True, exist_ok=True)
    plan = plan_table(
        workspace, ablation, selection, training=training, records=records, winomt=winomt, precision=runtime.precision
    )
    if dry_run:
        _print_runs(plan, as_json)
        return

    fill_table(plan, runtime, launch, training=training)
    result = plan.table(published)
    if export:
        export_records(plan.records(), export)
        note(f"{export} has the table's {counted(len(plan.records()), 'result record')}")
    if as_json:
        print_json(table_formats.to_json(result))
    else:
        print(FORMATS[format](result), end="")
    if training and not plan.unscored():
        log_table(workspace, runtime, ablation.sweep.name, result)
    if training and (failed := plan.unscored()):
        raise RunFailed(f"{len(failed)} of the table's scores could not be made; the same command tries them again")


def _choose(
    option: str, text: str | None, offered: Sequence[Choice], parse: Callable[[str], Sequence[Choice]]
) -> list[Choice]:
    if text is None:
        return list(offered)
    chosen: set[Choice] = set()
    for word in text.replace(",", " ").split() or [text]:
        values = parse(word)
        if not values or any(value not in offered for value in values):
            raise InputError(f"--{option} has {word!r} but the table's {option} are {', '.join(map(str, offered))}")
        chosen.update(values)
    return [value for value in offered if value in chosen]


def _numbers(word: str) -> Sequence[int]:
    match = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", word)
    return range(int(match[1]), int(match[2] or match[1]) + 1) if match else []


def _print_runs(plan: TablePlan, as_json: bool) -> None:
    if transfers := [recipe.transfer for entry in plan.unscored() for recipe in entry.recipes]:
        warn_of_missing(plan.workspace, plan.ablation.sweep.corpus, transfers)
    estimator = Estimator(plan.workspace)
    runs = plan.run_statuses(estimator)
    states = Counter(run.state for run in runs)
    finished, recorded = states["finished"], states["recorded"]
    missing, seconds = len(runs) - finished - recorded, sum(run.seconds for run in runs)
    if as_json:
        counts = {"runs": len(runs), "finished": finished, "recorded": recorded, "missing": missing}
        estimate = {"estimated_seconds": seconds, "estimate_basis": estimator.basis}
        print_json(counts | estimate | {"plan": [asdict(run) for run in runs]})
        return
    labels = {row.number: row.label for row in plan.ablation.rows}
    lines = []
    for run in runs:
        time_left = format_duration(run.seconds) if run.seconds else ""
        lines.append([run.row, run.size, run.sample, run.run or "", run.state, time_left, labels[run.row]])
    print_columns(["row", "size", "sample", "run", "state", "time", "system"], lines)
    total = counted(len(runs), "run")
    print(f"\n{total}: {finished} finished here, {recorded} known from result records, {missing} to train")
    if missing:
        print(f"about {format_duration(seconds)} of training if no run stops early, {estimator.basis}")
