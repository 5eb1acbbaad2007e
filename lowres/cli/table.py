"""`lowres table`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import lowres
from lowres.cli.common import AUTOMATIC, HardwareOptions, JsonFlag, print_columns, print_json, sweep_changes
from lowres.cli.workers import ONE_WORKER, Workers, print_budget
from lowres.core.errors import InputError, RunFailed


@Parameter(name="*", group="Part of the table")
@dataclass(frozen=True, kw_only=True)
class Part:
    rows: Annotated[str | None, Parameter(help="Row numbers, such as 2,5-7.")] = None
    sizes: Annotated[str | None, Parameter(help="Sizes, such as 5k,full. They need not be in the sweep.")] = None
    samples: Annotated[str | None, Parameter(help="Sample numbers, such as 1-2.")] = None


WHOLE = Part()


def table(
    sweep: str,
    /,
    *settings: str,
    corpus: tuple[str, ...] = (),
    plugin: tuple[str, ...] = (),
    dry_run: bool = False,
    no_train: bool = False,
    format: Literal["md", "latex", "csv", "json"] = "md",
    metric: tuple[str, ...] = (),
    split: Literal["test", "valid"] | None = None,
    baseline: str | None = None,
    published: bool = False,
    intervals: bool = False,
    records: Annotated[list[Path] | None, Parameter(negative="--no-records")] = None,
    export: Path | None = None,
    winomt: Path | None = None,
    part: Part = WHOLE,
    workers: Workers = ONE_WORKER,
    hardware: HardwareOptions = AUTOMATIC,
    as_json: JsonFlag = False,
) -> None:
    """Train what an ablation table lacks, and print it.

    Parameters
    ----------
    sweep
        A TOML file with a table section, or the name of a shipped one.
    settings
        KEY=VALUE changes to the sweep's recipe, as if they stood in its set section.
    corpus
        Use this corpus instead of the sweep's. Repeat it to show several side by side.
    plugin
        A Python file with plug-ins of your own; may be repeated.
    dry_run
        List the runs with their states, and estimate the time and disk space for the given device and workers.
    no_train
        Print what there is, and mark the rest as missing.
    format
        The form of the table.
    metric
        Show this instead of the sweep's metric: ter, loss, a plug-in's, or accuracy on WinoMT. May be repeated.
    split
        Score this split instead of the sweep's.
    baseline
        Test every row against the row with this number or label.
    published
        Show the published figure and our difference from it in each cell.
    intervals
        Show each row's difference from its baseline, with a 95% interval.
    records
        A folder of result records to use instead of records/SWEEP beside the sweep file. Repeat to merge several.
    export
        Add the result records to a folder. Unless that is records/SWEEP beside the sweep, it also gets the sweep,
        its recipes and plug-ins, and a page of versions and cost.
    winomt
        The folder with WinoMT's en.txt, en_pro.txt and en_anti.txt. Without it they are downloaded when needed.
    """
    as_json = as_json or format == "json"
    if as_json and format in ("latex", "csv"):
        raise InputError(f"--json and --format {format} ask for different output; give one")
    result = lowres.table(
        sweep,
        settings=sweep_changes(settings),
        plugins=plugin,
        corpus=corpus or None,
        dry_run=dry_run,
        no_train=no_train,
        metric=metric,
        split=split,
        baseline=baseline,
        published=published,
        intervals=intervals,
        records=records,
        export=export,
        winomt=winomt,
        **asdict(part),
        **asdict(workers),
        **asdict(hardware),
    )
    if dry_run:
        _print_runs(result, as_json)
    elif as_json:
        print_json(result.to_dict())
    else:
        print({"md": result.to_markdown, "latex": result.to_latex, "csv": result.to_csv}[format](), end="")
    if result.failure:
        raise RunFailed(result.failure)


def _print_runs(result: "lowres.TableResult", as_json: bool) -> None:
    cost = result.cost
    if as_json:
        print_json(cost.to_dict())
        return
    labels = {row.number: row.label for row in result.plan.ablation.rows}
    lines = []
    for run in cost.runs:
        time_left = run.span.as_duration() if run.seconds else ""
        lines.append([run.row, run.size, run.sample, run.seed, run.run or "", run.state, time_left, labels[run.row]])
    header = ["row", "size", "sample", "seed", "run", "state", "time", "system"]
    if len(result.plans) > 1:
        header, lines = ["corpus", *header], [[run.corpus, *line] for run, line in zip(cost.runs, lines, strict=True)]
    print_columns(header, lines)
    print_budget(cost.budget, cost.summary())
