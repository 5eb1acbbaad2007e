"""The sentences under a table: what its figures are, and what each mark, or the lack of one, means."""

from collections.abc import Iterable, Iterator

from lowres.core.settings.labels import split_name
from lowres.experiments.bias.measures import MIN_FOUND, is_bias
from lowres.experiments.tables.cells import Table
from lowres.experiments.tables.metrics import BALANCE, LOSS_PER_CHARACTER
from lowres.metrics.significance import LEVEL


def caption(table: Table) -> list[str]:
    """Only the marks that occur are explained. The signature is not among the sentences."""
    return [_subject(table), *_marks(table), *_sizes_of_gains(table), *_gaps(table), *_conditions(table)]


def published_note(table: Table) -> str:
    return table.published_note or "Its data and scoring are not known to be the same as ours."


def _subject(table: Table) -> str:
    corpus = table.corpus.title(table.corpus_name) if table.corpus else table.corpus_name
    beams = {row.beam for row in table.rows}
    beam = f", beam {min(beams)}" if len(beams) == 1 and table.metric != LOSS_PER_CHARACTER else ""
    samples = _listed(table.samples)
    over = f"mean ± standard deviation over samples {samples}" if len(table.samples) > 1 else f"sample {samples}"
    if table.seeds:
        spread = "mean ± standard deviation over seeds" if len(table.seeds) > 1 else "seed"
        over = f"{spread} {_listed(table.seeds)}" + (f" on {over}" if list(table.sizes) != ["full"] else "")
    name, bias = table.metric.label, is_bias(table.metric.name)
    subject = f"WinoMT {name} after training on" if bias else f"{name} on the {split_name(table.split)} set of"
    return f"{subject} {corpus}{beam}, by training pairs; {over}."


def _marks(table: Table) -> Iterator[str]:
    if any(cell.best for cell in table.cells):
        best = "best" if table.metric.higher_is_better else "lowest"
        best = f"closest to {BALANCE[table.metric.name]}" if table.metric.name in BALANCE else best
        yield f"Bold: {best} in its column."
    if any(cell.p_adjusted is not None for cell in table.cells):
        yield (
            f"↑ ↓: better or worse than {_baseline_words(table)} at p < {LEVEL} (two-sided moderated t test, paired "
            f"by {table.replicate_name}, with a bootstrap over {_items(table)} added; "
            "Holm-corrected within each column)."
        )
    if sizes := dict.fromkeys(cell.size for cell in table.cells if cell.untested == "one run"):
        where = f" at {_listed(sizes)}" if len(sizes) < len(table.sizes) else ""
        yield (
            f"No arrows{where}: one run a row cannot tell an effect from the randomness of training. "
            f"For a test, run lowres table {_way_to_more_runs(table)}."
        )
    fixed = [row.number for row in table.rows if any(cell.fixed for cell in row.cells)]
    if fixed and any(cell.deviation is not None for cell in table.cells):
        yield f"One system stands in {'each of ' * (len(fixed) > 1)}{_rows(fixed)}; tests take its training as given."
    if rows := [row.number for row in table.rows if any(cell.untested == "other pairs" for cell in row.cells)]:
        yield (
            f"No arrow where a row trained on other pairs than its baseline ({_rows(rows)}); "
            "train.max_length = 0 gives every row the same."
        )


def _sizes_of_gains(table: Table) -> Iterator[str]:
    needed = {
        size: [cell.detectable for cell in table.cells if cell.size == size and cell.detectable] for size in table.sizes
    }
    if spans := [_span(gains) + f" at {size}" * (len(needed) > 1) for size, gains in needed.items() if gains]:
        by_row = ", depending on the row" * any(" to " in span for span in spans)
        yield f"Smallest gain that could have earned a column's first arrow{by_row}: {'; '.join(spans)}."
    if shown := [cell.difference for cell in table.cells if cell.shows_difference and cell.difference]:
        yield f"Δ: the difference from {_baseline_words(table)}, and its 95% interval before Holm's correction."
        if not all(difference.noise for difference in shown):
            yield f"With one run a row, the interval covers only the choice of {_items(table)}."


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
    if "missing" in states:
        yield f"missing: {table.lacking_note or 'not run yet.'}"


def _conditions(table: Table) -> Iterator[str]:
    if note := table.overlap_note:
        yield f"{note[0].upper()}{note[1:].rstrip('.')}."
    if any(count for cell in table.cells for count in cell.left_out):
        yield f"Training pairs left out for their length: {_left_out(table)}."
    if table.mixes_precisions:
        yield "Some runs trained in bf16 and some in fp32."
    imported = [row.number for row in table.rows if any(cell.imported for cell in row.cells)]
    if imported and any(len(cell.imported) < len(cell.records) for cell in table.cells):
        yield f"Imported result records, not runs of this workspace, gave scores to {_rows(imported)}."
    if table.published_source:
        yield f"In parentheses: the figure published by {table.published_source}, and ours minus it."
        yield published_note(table)


def _way_to_more_runs(table: Table) -> str:
    """Under one seed, every sample of a whole corpus is the same run."""
    if table.seeds:
        return "with seeds = [1, 2, 3] in the sweep's [table]"
    changes = ["with samples = [1, 2, 3]"] * (max(len(table.sweep_samples), len(table.samples)) < 2)
    changes += ["with no seed"] * table.has_fixed_seed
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
