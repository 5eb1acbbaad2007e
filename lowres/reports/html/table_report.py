"""A table's chapter of a report, from its result records and whatever else the workspace holds."""

from collections.abc import Sequence
from dataclasses import replace

from lowres.core.settings.labels import split_name
from lowres.data.corpora.subsets import parse_size
from lowres.experiments.bias.measures import MIN_FOUND, is_bias
from lowres.experiments.effects.observations import table_groups
from lowres.experiments.tables.assembly import assemble_tables
from lowres.experiments.tables.cells import Cell, Table, TableRow
from lowres.experiments.tables.metrics import UNTESTED
from lowres.experiments.tables.plan import Entry, TablePlan
from lowres.experiments.tables.rows import Row
from lowres.reports.charts.curves import Curve, curves_topic
from lowres.reports.charts.effects import Gain, gains_chart
from lowres.reports.charts.layout import Styles
from lowres.reports.charts.size import Score, System, size_chart
from lowres.reports.document import Chapter, Topic
from lowres.reports.html.adjusted_effects import Evidence, adjusted_topics
from lowres.reports.html.translations import translations_topic
from lowres.reports.tables.caption import caption
from lowres.reports.tables.grid import table_grid
from lowres.runs.evaluate import hypotheses_path
from lowres.store.run_records import Evaluation, Validation
from lowres.store.runs import run_folder, run_state

NOISE_LEFT_OUT = f"A cell whose entities were found in under {MIN_FOUND:.0f}% of the translations is left out."


def table_chapter(plan: TablePlan, with_published: bool, styles: Styles) -> Chapter:
    """It comes first on a page, so a row's style is its number less one."""
    for row in plan.ablation.rows:
        styles.new(recipes[0] for recipes in row.recipes.values() if len(recipes) == 1)
    table, *further = assemble_tables(plan, with_published)
    return Chapter(
        "table",
        {
            "table": _table(plan, table, further),
            "size": _size(plan, table),
            "curves": _curves(plan, table),
            "effects": _effects(table),
            **adjusted_topics(_evidence(table)),
            "translations": _translations(plan),
        },
        has_ended=not any("missing" in cell.outcomes.values() for cell in table.cells),
    )


def _table(plan: TablePlan, table: Table, further: list[Table]) -> Topic:
    signature = [f"Signature: {table.signature}"] if table.signature else []
    topic = Topic("Scores", " ".join([*caption(table), *signature]), grids=[table_grid(table)])
    for other in further:
        topic.grids.append(replace(table_grid(other), title=_metric(other)))
        topic.notes.append(f"{' '.join(caption(other))} Signature: {other.signature or 'none yet'}")
    if unscored := plan.unscored():
        total = len(unscored) + len(plan.records())
        verb, pronoun = ("is", "it") if len(unscored) == 1 else ("are", "them")
        topic.notes.append(f"{len(unscored)} of the {total} scores {verb} missing; `lowres table` makes {pronoun}.")
    return topic


def _unfit_notes(table: Table) -> list[str]:
    notes = [NOISE_LEFT_OUT] * any(cell.is_noise for cell in table.cells)
    return notes + ["A cell with a collapsed model is left out."] * any(cell.collapses for cell in table.cells)


def _size(plan: TablePlan, table: Table) -> Topic:
    has_bars = any(cell.deviation for cell in table.cells)
    bars = f"Bars are the standard deviation over {table.replicate_name}s." if has_bars else ""
    topic = Topic(f"{table.metric.label} against corpus size", bars)
    whole = table.corpus.pairs["train"] if table.corpus else None
    systems = []
    for row in table.rows:
        cells = {pairs: cell for cell in row.cells if (pairs := parse_size(cell.size) or whole)}
        scores = {
            pairs: Score(cell.mean, cell.deviation, cell.state == "partial")
            for pairs, cell in cells.items()
            if cell.mean is not None and not cell.is_noise and not cell.collapses
        }
        published = {pairs: cell.published for pairs, cell in cells.items() if cell.published is not None}
        if scores or published:
            systems.append(System(_name(row), row.number - 1, scores, published))
    measured = {pairs for system in systems for pairs in system.scores}
    topic.notes += (unfit := _unfit_notes(table))
    if not measured:
        lack = "No other cell has a score" if unfit else "No cell has a score yet"
        topic.notes.append(lack + (", so every figure here is published." if systems else "."))
    elif len(measured) == 1:
        topic.notes.append("Only one size has scores, so no trend is measured.")
    offered = plan.ablation.settings.published
    if offered and (offered.metric, "test") == (table.metric.name, table.split) and not table.published_source:
        topic.notes.append("The sweep has published figures; --published adds them.")
    if systems:
        title = _corpus(table) if measured else f"Figures published by {table.published_source}"
        chart = size_chart(title, _metric(table), systems, table.published_source)
        topic.charts.append(replace(chart, footnote=table.published_note))
    return topic


def _curves(plan: TablePlan, table: Table) -> Topic:
    groups = {f"{_corpus(table)}, size {size}": _curves_at(plan, size) for size in table.sizes}
    return curves_topic(groups, table.metric)


def _curves_at(plan: TablePlan, size: str) -> list[Curve]:
    """Each run once: a row that only decodes differently, or an ensemble, trains nothing of its own."""
    rows: dict[int, dict[str, Entry]] = {}
    for entry in plan.entries:
        if entry.size == size and len(entry.run_ids) == 1:
            (run_id,) = entry.run_ids
            if not any(run_id in runs for runs in rows.values()):
                rows.setdefault(entry.row.number, {})[run_id] = entry
    return [_curve(plan, list(runs.values())) for runs in rows.values()]


def _curve(plan: TablePlan, entries: Sequence[Entry]) -> Curve:
    row, runs = entries[0].row, [run for entry in entries if (run := _progress(plan, entry))[0]]
    remarks = [f"{len(runs)} of {len(entries)} runs"] * (len(runs) < len(entries))
    remarks += dict.fromkeys(state for _, state in runs if state != "finished")
    label = _name(row) + (f" ({', '.join(remarks)})" if remarks else "")
    return Curve(label, row.number - 1, [points for points, _ in runs], entries[0].recipes[0])


def _progress(plan: TablePlan, entry: Entry) -> tuple[list[Validation], str]:
    (run_id,), record = entry.run_ids, plan.record(entry)
    folder = run_folder(plan.workspace, run_id)
    if result := record.runs[0] if record else folder.read_result():
        return result.curve, "finished"
    points = folder.read_progress().curve
    return points, run_state(plan.workspace, run_id) if points else "missing"


def _effects(table: Table) -> Topic:
    topic = Topic(
        "Effect of each change",
        "Each bar is a row's score minus its baseline's, before rounding, and is tested as in the table. It holds "
        "beside the baseline's other settings; in another order or company the change may gain more or less.",
    )
    if table.metric.name in UNTESTED:
        topic.notes.append(f"{table.metric.label} is not tested, so it has no bars; try --metric delta_g.")
        return topic
    topic.notes += (unfit := _unfit_notes(table))
    rows = [row for row in table.rows if row.baseline]
    shown = {row.number: row for row in table.rows}
    gains = {
        size: [_gain(row.cells[column], shown.get(row.baseline or 0), column) for row in rows]
        for column, size in enumerate(table.sizes)
    }
    gains = {size: column for size, column in gains.items() if any(column)}
    if not gains:
        lack = f"No {'other ' * bool(unfit)}row and its baseline both have all their scores yet."
        topic.notes.append(lack if rows else "No row has a baseline.")
        return topic
    if not all(gain for column in gains.values() for gain in column) or len(gains) < len(table.sizes):
        topic.notes.append("Where a row or its baseline lacks a score, there is no bar.")
    if any(cell.untested for cell in table.cells):
        topic.notes.append("Some bars are not tested; the table's caption says why.")
    labels = [f"{_name(row)}{_against(row)}" for row in rows]
    topic.charts.append(
        gains_chart(_corpus(table), f"change in {_metric(table)}", labels, gains, table.metric.decimals)
    )
    return topic


def _evidence(table: Table) -> Evidence:
    groups = [] if table.metric.name in UNTESTED else table_groups(table)
    notes = _unfit_notes(table) + [f"{table.metric.label} is not tested."] * (table.metric.name in UNTESTED)
    if any(cell.state != "complete" for cell in table.cells):
        notes.append("A cell that lacks a score is left out.")
    scope = "They include the choice of sentences"
    if any(len(group.observations[0].replicates) == 1 for group in groups):
        scope += ", but hold only for the one sample and seed that the rows share"
    return Evidence(_corpus(table), _metric(table), table.metric.decimals, groups, f"{scope}.", notes)


def _against(row: TableRow) -> str:
    """Nothing where the label names the baseline, as in "4 + dropout"."""
    return "" if row.label.startswith((f"{row.baseline} +", f"{row.baseline} −")) else f", against {row.baseline}"


def _gain(cell: Cell, baseline: TableRow | None, column: int) -> Gain | None:
    if cell.difference is None:
        return None
    by_sample = []
    if baseline and len(cell.scores) > 1:
        pairs = zip(cell.records, baseline.cells[column].records, strict=True)
        by_sample = [ours.measure(cell.metric).score - theirs.measure(cell.metric).score for ours, theirs in pairs]
    if cell.untested:
        return Gain(cell.difference.value, "untested", by_sample)
    return Gain(cell.difference.value, cell.significant or "neither", by_sample, cell.difference.interval)


def _translations(plan: TablePlan) -> Topic:
    """From the first size and sample at which most rows are scored."""
    groups: dict[tuple[str, int, int], list[tuple[str, Evaluation]]] = {}
    for entry in plan.entries:
        if record := plan.record(entry):
            groups.setdefault((entry.size, entry.sample, entry.seed), []).append((_name(entry.row), record.evaluation))
    if not groups:
        return translations_topic(plan.workspace, [], "No row has been scored yet.")

    def held(place: tuple[str, int, int]) -> int:
        return sum(hypotheses_path(plan.workspace, evaluation).exists() for _, evaluation in groups[place])

    size, sample, seed = max(groups, key=held)
    if_none = "Result records hold no text, and this workspace has none of the table's translations."
    topic = translations_topic(plan.workspace, groups[size, sample, seed], if_none)
    topic.caption += f" The systems are those of size {size}, sample {sample}, seed {seed}."
    return topic


def _name(row: Row | TableRow) -> str:
    return f"{row.number}: {row.label}"


def _metric(table: Table) -> str:
    scored_on = "WinoMT" if is_bias(table.metric.name) else split_name(table.split)
    return f"{scored_on} {table.metric.label}"


def _corpus(table: Table) -> str:
    return table.corpus.title(table.corpus_name) if table.corpus else table.corpus_name
