"""From a plan's records to the cells of its tables, with their marks."""

from collections import defaultdict
from collections.abc import Sequence

from lowres.core.messages import counted
from lowres.core.settings.metric_info import MetricInfo
from lowres.experiments.tables.cells import (
    Cell,
    Outcome,
    Table,
    TableRow,
    check_comparable,
    mark_best,
    mark_significance,
)
from lowres.experiments.tables.given_settings import rows_with_their_own
from lowres.experiments.tables.metrics import LOSS_PER_CHARACTER
from lowres.experiments.tables.plan import Entry, TablePlan
from lowres.experiments.tables.tuned_rows import tuning_note
from lowres.store.runs import run_folder, run_state


def assemble_tables(plan: TablePlan, with_published: bool = False, with_intervals: bool = False) -> list[Table]:
    """One for each metric."""
    return [_table(plan, metric, with_published, with_intervals) for metric in plan.ablation.metrics]


def _table(plan: TablePlan, metric: MetricInfo, with_published: bool, with_intervals: bool) -> Table:
    """Rows outside the selection are not shown but still count, so selecting rows changes no mark."""
    ablation, settings, selection = plan.ablation, plan.ablation.settings, plan.selection
    records = [found.record for found in plan.every_found()] + plan.outside.records()
    check_comparable([record for record in records if record.has(metric)], metric)
    published = settings.published if with_published else None
    if published and published.metric != metric.name:
        published, with_published = None, False
    rows = _rows(plan, metric, with_published, with_intervals)
    mark_significance(rows)
    shown = [row for row in rows if row.number in selection.rows]
    mark_best(shown)
    tunings = {
        row.number: [one for size in selection.sizes for one in row.tunings[size]]
        for row in ablation.rows
        if row.number in selection.rows
    }
    return Table(
        title=ablation.sweep.title,
        metric=metric,
        split="valid" if metric == LOSS_PER_CHARACTER else settings.split,
        corpus_name=ablation.sweep.corpus,
        corpus=plan.info,
        sizes=selection.sizes,
        samples=selection.samples,
        rows=shown,
        published_source=published.source if published else "",
        published_note=published.note if published else "",
        sweep_samples=settings.samples,
        seed=settings.seed,
        label=ablation.label,
        seeds=settings.seeds,
        lacking_note=lacking_note(plan, metric),
        tuning_note=tuning_note(tunings),
        own_settings=rows_with_their_own(plan),
    )


def _rows(plan: TablePlan, metric: MetricInfo, with_published: bool, with_intervals: bool) -> list[TableRow]:
    entries: dict[tuple[int, str], list[Entry]] = defaultdict(list)
    for entry in plan.every_entry:
        entries[entry.row.number, entry.size].append(entry)
    rows = []
    for row in plan.ablation.rows:
        is_ours = row.translations is None
        cells = [
            _cell(plan, entries[row.number, size], metric) if is_ours else plan.outside.cell(row, size, metric)
            for size in plan.selection.sizes
        ]
        for cell in cells:
            cell.published = row.published.get(cell.size) if with_published else None
            cell.shows_difference = with_intervals
        beam = row.decoding.beam if is_ours else None
        rows.append(TableRow(row.number, row.label, row.baseline, beam, cells, row.latex_label))
    return rows


def _cell(plan: TablePlan, entries: Sequence[Entry], metric: MetricInfo) -> Cell:
    row, size = entries[0].row, entries[0].size
    replicates = {entry.seed if plan.ablation.settings.seeds else entry.sample: entry for entry in entries}
    outcomes = {number: _outcome(plan, entry, metric) for number, entry in replicates.items()}
    imported = [number for number, entry in replicates.items() if (found := plan.find(entry)) and found.imported]
    outside = any(recipe.transfer.uses_outside_text for recipe in entries[0].recipes)
    return Cell(size, metric, outcomes, imported=imported, fixed=bool(row.seeds), outside_text=outside)


def _outcome(plan: TablePlan, entry: Entry, metric: MetricInfo) -> Outcome:
    if record := plan.record(entry):
        return record if record.has(metric) else "missing"
    needed = entry.run_ids + entry.parent_ids
    started = (run_id for run_id in needed if run_folder(plan.workspace, run_id).progress.exists())
    return "failed" if any(run_state(plan.workspace, run_id) == "failed" for run_id in started) else "missing"


def lacking_note(plan: TablePlan, metric: MetricInfo) -> str:
    """Why some of the selection's records have no score of this metric, and the way out; or nothing."""
    found = {entry.evaluation_id: (entry, one) for entry in plan.entries if (one := plan.find(entry))}
    lacking = [(entry, one) for entry, one in found.values() if not one.record.has(metric)]
    if not lacking:
        return ""
    start = f"{counted(len(lacking), 'result record')} lack{'s' * (len(lacking) == 1)} {metric.label}"
    if not metric.can_compute:
        return f"{start}; name its file with --plugin."
    if all(plan.is_trained(entry) for entry, _ in lacking):
        first = "" if plan.corpus else f", once the corpus {plan.ablation.sweep.corpus} is prepared"
        return f"{start}; lowres table --metric {metric} adds it without training{first}."
    needed = "weights" if metric == LOSS_PER_CHARACTER else "translations or weights"
    anew = "pass --no-records" if any(one.imported for _, one in lacking) else "remove those records"
    return (
        f"{start}, which needs {needed} that this workspace does not have. Run lowres table --metric {metric} "
        f"--export where the runs are, or {anew} to train them here."
    )
