"""The sentences under a table: what its figures are, and what each mark, or the lack of one, means."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from lowres.core.messages import joined_with_and
from lowres.core.settings.labels import split_name
from lowres.experiments.bias.measures import MIN_FOUND, is_bias
from lowres.experiments.tables.cells import Table
from lowres.experiments.tables.metrics import BALANCE, LOSS_PER_CHARACTER
from lowres.experiments.tables.outside import OutsideRecord
from lowres.metrics.significance import LEVEL
from lowres.reports.tables.columns import metric_heading


class Aside(str):
    """A sentence for the user, and not for the reader of a paper."""


def caption(*tables: Table) -> list[str]:
    """Of tables that stand side by side. Only the marks that occur are explained. The signatures come apart."""
    each = [sentence for describe in (_marks, _differences, _gaps) for table in tables for sentence in describe(table)]
    marks = (*_bold(tables), *dict.fromkeys(each), *_single_systems(tables))
    return [*_subject(tables), *marks, *_smallest_gains(tables), *_by_corpus(tables)]


def signatures(*tables: Table, words: Callable[[str], str] = str, code: Callable[[str], str] = str) -> str:
    """Each once, after the columns that it is of. `words` and `code` mark up the two kinds of text."""
    signed: dict[str, list[Table]] = {}
    for table in tables:
        if table.signature:
            signed.setdefault(table.signature, []).append(table)
    if len(tables) == 1:
        return "".join(f"Signature: {code(signature)}" for signature in signed)
    parts = [f"{words(_columns(some, tables))} {code(signature)}" for signature, some in signed.items()]
    return f"Signatures: {'; '.join(parts)}" if parts else ""


def published_note(table: Table) -> str:
    return table.published_note or "Its data and scoring are not known to be the same as ours."


def _columns(some: Sequence[Table], tables: Sequence[Table]) -> str:
    """Their metric, and their corpora unless those are all."""
    corpora = dict.fromkeys(table.corpus_name for table in some)
    is_all = len(corpora) == len({table.corpus_name for table in tables})
    return some[0].metric.label + ("" if is_all else f" on {joined_with_and(corpora)}")


def _subject(tables: Sequence[Table]) -> Iterator[str]:
    corpora = list({table.corpus_name: table for table in tables}.values())
    by_data: dict[str, list[str]] = {}
    for table in tables:
        data = f"on the {split_name(table.split)} set{'s' * (len(corpora) > 1)} of"
        by_data.setdefault("after training on" if is_bias(table.metric.name) else data, []).append(
            metric_heading(table)
        )
    subject = ", and ".join(f"{joined_with_and(dict.fromkeys(names))} {data}" for data, names in by_data.items())
    titles = [table.corpus.title(table.corpus_name) if table.corpus else table.corpus_name for table in corpora]
    if len({table.corpus and table.corpus.form for table in corpora}) == 1:
        titles[:-1] = [table.corpus_name for table in corpora[:-1]]
    first = tables[0]
    beams = {row.beam for table in tables for row in table.rows if row.beam and table.metric != LOSS_PER_CHARACTER}
    beam = f", beam {min(beams)}" if len(beams) == 1 else ""
    totals = [f"{table.corpus.pairs['train']:,}" for table in corpora if table.corpus]
    everything = (
        f"all {joined_with_and(totals if len(set(totals)) > 1 else totals[:1])} "
        if len(totals) == len(corpora)
        else "all "
    )
    is_whole = all(table.whole_sizes == list(table.sizes) for table in corpora)
    pairs = f"trained on {everything}pairs" if is_whole else "by training pairs"
    outside = [row.number for row in first.rows if row.beam is None]
    training = f", {pairs}; {_replicates(first, is_whole)}" if len(outside) < len(first.rows) else ""
    yield f"{subject} {joined_with_and(titles)}{beam}{training}."
    if outside:
        yield f"Another system's translations: {_rows(outside)}."
    if not is_whole and "full" in first.sizes:
        seeds = ", so its samples differ in their seeds alone" * (len(first.samples) > 1 and first.seed is None)
        yield f"full: {everything}pairs{seeds}."


def _replicates(table: Table, is_whole: bool) -> str:
    def over(name: str, numbers: Sequence[int]) -> str:
        return (f"mean ± standard deviation over {name}s" if len(numbers) > 1 else name) + f" {_listed(numbers)}"

    if is_whole:
        return over("seed", table.seeds or (table.samples if table.seed is None else [table.seed]))
    samples = over("sample", table.samples)
    return f"{over('seed', table.seeds)} on {samples}" if table.seeds else samples


def _bold(tables: Sequence[Table]) -> Iterator[str]:
    meanings = {
        table.metric.label: f"closest to {BALANCE[table.metric.name]}"
        if table.metric.name in BALANCE
        else ("best" if table.metric.higher_is_better else "lowest")
        for table in tables
        if any(cell.best for cell in table.cells)
    }
    if len(set(meanings.values())) > 1:
        others = ", ".join(f"{meaning} for {label}" for label, meaning in meanings.items() if meaning != "best")
        yield f"Bold: best in its column ({others})."
    elif meanings:
        yield f"Bold: {min(meanings.values())} in its column."


def _marks(table: Table) -> Iterator[str]:
    if any(cell.p_adjusted is not None for cell in table.cells):
        yield (
            f"↑ ↓: better or worse than {_baseline_words(table)} at p < {LEVEL} (two-sided moderated t test, paired "
            f"by {table.replicate_name}, with a bootstrap over {_items(table)} added; "
            "Holm-corrected within each column)."
        )
    if sizes := dict.fromkeys(cell.size for cell in table.cells if cell.untested == "one run"):
        where = f" at {_listed(sizes)}" if len(sizes) < len(table.sizes) else ""
        yield f"No arrows{where}: one run a row cannot tell an effect from the randomness of training."
        yield Aside(f"For a test, run lowres table {_way_to_more_runs(table)}.")
    if rows := [row.number for row in table.rows if any(cell.untested == "two systems" for cell in row.cells)]:
        yield f"No arrow between two single systems ({_rows(rows)})."
    if rows := [row.number for row in table.rows if any(cell.untested == "other pairs" for cell in row.cells)]:
        yield f"No arrow where a row trained on other pairs than its baseline ({_rows(rows)})."
        yield Aside("train.max_length = 0 gives every row the same.")


def _single_systems(tables: Sequence[Table]) -> Iterator[str]:
    repeated = (table for table in tables if any(cell.deviation is not None for cell in table.cells))
    rows = (row for table in repeated for row in table.rows)
    if fixed := {row.number for row in rows if any(cell.fixed and cell.records for cell in row.cells)}:
        yield f"Single systems, whose training the test takes as given: {_rows(sorted(fixed))}."


def _smallest_gains(tables: Sequence[Table]) -> Iterator[str]:
    spans = []
    for table in tables:
        column = f" {_columns([table], tables)}" * (len(tables) > 1)
        for size in table.sizes:
            if gains := [cell.detectable for cell in table.cells if cell.size == size and cell.detectable]:
                spans.append(_span(gains) + column + f" at {size}" * (len(table.sizes) > 1))
    if spans:
        by_row = ", depending on the row" * any(" to " in span for span in spans)
        yield f"Smallest gain that could have earned a column's first arrow{by_row}: {'; '.join(spans)}."


def _differences(table: Table) -> Iterator[str]:
    if shown := [cell.difference for cell in table.cells if cell.shows_difference and cell.difference]:
        yield f"Δ: the difference from {_baseline_words(table)}, and its 95% interval before Holm's correction."
        if not all(difference.noise for difference in shown):
            yield f"With one run a row, the interval covers only the choice of {_items(table)}."


def _by_corpus(tables: Sequence[Table]) -> Iterator[str]:
    """A condition that does not hold for every corpus says for which."""
    holding: dict[str, dict[str, None]] = {}
    for table in tables:
        for sentence in _conditions(table):
            holding.setdefault(sentence, {})[table.corpus_name] = None
    for sentence, corpora in holding.items():
        is_all = len(corpora) == len({table.corpus_name for table in tables})
        limited = f"On {joined_with_and(corpora)}, {sentence[0].lower()}{sentence[1:]}"
        yield sentence if is_all else type(sentence)(limited)


def _span(values: list[float]) -> str:
    return " to ".join(dict.fromkeys(f"{float(f'{end:.2g}'):g}" for end in (min(values), max(values))))


def _items(table: Table) -> str:
    return "entities" if is_bias(table.metric.name) else "sentences"


def _gaps(table: Table) -> Iterator[str]:
    if any(cell.collapses for cell in table.cells):
        yield (
            "collapsed: a model's output is nearly constant, loops, or is far too short or long, "
            "so the cell is not ranked, and nothing is tested against it."
        )
    if table.metric.name != "found" and any(cell.found is not None for cell in table.cells):
        yield (
            "[found]: the share of translations in which the entity was found; "
            f"under {MIN_FOUND:.0f}%, the cell is neither ranked nor tested."
        )
    if any(cell.mean is None and cell.records and not cell.collapses for cell in table.cells):
        yield "undefined: a run gave no female translation."
    states = {cell.state for cell in table.cells}
    if "partial" in states:
        yield f"[k/n]: only k of the n {table.replicate_name}s have a score, so the cell is neither ranked nor tested."
    if "n/a" in states:
        yield "n/a: the other system has no such score."
    if "missing" in states:
        yield f"missing: {table.lacking_note or 'not run yet.'}"


def _conditions(table: Table) -> Iterator[str]:
    for key, numbers in table.own_settings.items():
        yield f"The title's {key} does not hold for {_rows(numbers)}."
    if table.tuning_note:
        yield table.tuning_note
    for row in (row for row in table.rows if row.beam is None):
        records = [record for cell in row.cells for record in cell.records if isinstance(record, OutsideRecord)]
        steps = dict.fromkeys(step for record in records for step in record.steps)
        is_repeated = len(row.cells) > 1 and len({record.place for record in records}) == 1
        facts = ["the same at every size"] * is_repeated + [f"{joined_with_and(steps)} for scoring"] * bool(steps)
        if facts:
            yield f"The translations of row {row.number} were {', '.join(facts)}."
    if note := table.overlap_note:
        yield f"{note[0].upper()}{note[1:].rstrip('.')}."
    if any(cell.outside_text and cell.records for cell in table.cells):
        yield "[outside text]: it also learned from other text, so it is never bold beside a row that did not."
    if any(count for cell in table.cells for count in cell.left_out):
        yield f"Training pairs left out for their length: {_left_out(table)}."
    if table.mixes_precisions:
        yield "Some runs trained in bf16 and some in fp32."
    imported = [row.number for row in table.rows if any(cell.imported for cell in row.cells)]
    if imported and any(len(cell.imported) < len(cell.records) for cell in table.cells):
        yield Aside(f"Imported result records, not runs of this workspace, gave scores to {_rows(imported)}.")
    if table.published_source:
        yield f"In parentheses: the figure published by {table.published_source}, and ours minus it."
        yield published_note(table)


def _way_to_more_runs(table: Table) -> str:
    """Under one seed, every sample of a whole corpus is the same run."""
    if table.seeds or (list(table.sizes) == ["full"] and len(table.sweep_samples) == 1 and table.seed is None):
        return "with seeds = [1, 2, 3] in the sweep's [table]"
    changes = ["with samples = [1, 2, 3]"] * (max(len(table.sweep_samples), len(table.samples)) < 2)
    changes += ["with no seed"] * (table.seed is not None)
    steps = [f"{' and '.join(changes)} in the sweep's [table]"] if changes else []
    if len(table.samples) < min(2, len(table.sweep_samples)) or not steps:
        steps.append("without --samples")
    return " and ".join(steps)


def _left_out(table: Table) -> str:
    rows: dict[str, list[int]] = {}
    for row in table.rows:
        if counts := [count for cell in row.cells for count in cell.left_out]:
            amount = " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))
            rows.setdefault(amount, []).append(row.number)
    return "; ".join(f"{amount} in {_rows(numbers)}" for amount, numbers in rows.items())


def _baseline_words(table: Table) -> str:
    tested = [row for row in table.rows if row.baseline]
    if all(row.baseline == row.number - 1 for row in tested):
        return "the preceding row"
    if len({row.baseline for row in tested}) == 1:
        return f"row {tested[0].baseline}"
    return "its baseline (" + ", ".join(f"{row.number} against {row.baseline}" for row in tested) + ")"


def _rows(numbers: list[int]) -> str:
    return f"row{'s' * (len(numbers) > 1)} {_listed(numbers)}"


def _listed(values: Iterable[object]) -> str:
    return ", ".join(map(str, values))
