"""A table as Markdown, CSV or JSON. Whatever a user wrote stays text in each."""

import csv
import io
import re
from typing import Any

from lowres.bias.measures import MIN_FOUND, is_bias
from lowres.reports.labels import split_name
from lowres.reports.result_records import ResultRecord
from lowres.reports.table import Cell, Table
from lowres.reports.table_metrics import BALANCE, TABLE_METRICS
from lowres.significance import LEVEL

ARROWS = {"better": "↑", "worse": "↓", None: ""}
CSV_COLUMNS = (
    *("size", "state", "mean", "deviation", "best", "difference", "p_value", "p_two_sided", "p_adjusted"),
    *("significant", "published", "from_published"),
)


def caption(table: Table) -> list[str]:
    """Sentences that say what the figures are and explain the marks that occur. The signature is not among them."""
    form = f" ({table.corpus.form} text)" if table.corpus else ""
    beams = {row.beam for row in table.rows}
    beam = f", beam {min(beams)}" if len(beams) == 1 else ""
    samples = ", ".join(map(str, table.samples))
    over = f"mean ± standard deviation over samples {samples}" if len(table.samples) > 1 else f"sample {samples}"
    name, bias = TABLE_METRICS[table.metric], is_bias(table.metric)
    subject = f"WinoMT {name} after training on" if bias else f"{name} on the {split_name(table.split)} set of"
    scored = f"{subject} {table.corpus_name}{form}{beam}"
    sentences = [f"{scored}, by training pairs; {over}."]
    if any(cell.best for cell in table.cells):
        best = f"closest to {BALANCE[table.metric]}" if table.metric in BALANCE else "best"
        sentences.append(f"Bold: {best} in its column.")
    if any(cell.difference for cell in table.cells):
        several = len(table.samples) > 1
        sentences.append(
            f"↑ ↓: better or worse than {_baseline_words(table)} at p < {LEVEL} (two-sided paired bootstrap over "
            f"{'entities' if bias else 'sentences'}, "
            f"{'with the variation between samples added' if several else 'blind to training randomness'}; "
            "Holm-corrected within each column)."
        )
    if any(map(_found_remark, table.cells)):
        sentences.append(
            "[found]: the share of translations in which the entity was found; "
            f"under {MIN_FOUND:.0f}%, the cell is neither ranked nor tested."
        )
    if any(figure(cell) == "undefined" for cell in table.cells):
        sentences.append("undefined: a run gave no female translation.")
    states = {cell.state for cell in table.cells}
    if "partial" in states:
        sentences.append("[k/n]: only k of the n samples have a score, so the cell is neither ranked nor tested.")
    if "missing" in states:
        sentences.append("missing: not run yet.")
    if table.mixes_precisions:
        sentences.append("Some runs trained in bf16 and some in fp32.")
    if table.published_source:
        sentences.append(f"In parentheses: the figure published by {table.published_source}, and ours minus it.")
        sentences.append(_published_note(table))
    return sentences


def figure(cell: Cell) -> str:
    """The mean, or a word for why there is none."""
    if cell.mean is None:
        return "undefined" if cell.records else cell.state
    return f"{cell.mean:z.1f}".replace("-", "−")


def remarks(cell: Cell) -> list[str]:
    """What follows a cell's figure: the found share, how many samples it lacks, and the published figure."""
    texts = _found_remark(cell)
    if cell.state == "partial":
        texts.append(f"[{len(cell.records)}/{len(cell.outcomes)}]")
        if cell.failures:
            texts.append(f"[{cell.failures} failed]")
    if cell.published is not None:
        # Of the printed figures, so that a reader's own subtraction agrees.
        gap = "" if cell.mean is None else f", {round(cell.mean, 1) - round(cell.published, 1):+.1f}"
        texts.append(f"({cell.published:.1f}{gap})".replace("-", "−"))
    return texts


def to_markdown(table: Table) -> str:
    lines = [["#", "System", *table.sizes]]
    lines += [[str(row.number), _markdown(row.label), *map(_markdown_cell, row.cells)] for row in table.rows]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    grid = ["| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines]
    signature = f" Signature: `{table.signature}`" if table.signature else ""
    notes = _markdown(" ".join(caption(table))) + signature
    return "\n".join([f"**{_markdown(table.title)}**", "", *grid, "", notes, ""])


def to_csv(table: Table) -> str:
    """One line for each cell."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    columns = [*CSV_COLUMNS, "found"] if is_bias(table.metric) else CSV_COLUMNS
    about = {"metric": table.metric, "split": table.split, "signature": table.signature}
    about |= {"corpus": _inert(table.corpus_name), "published_source": _inert(table.published_source)}
    about["published_note"] = _inert(_published_note(table)) if table.published_source else ""
    writer.writerow(["row", "label", "baseline", "samples", *columns, *about])
    for row in table.rows:
        for cell in row.cells:
            values = _cell_json(cell)
            figures = [values[column] for column in columns]
            figures = [f"{value:.6g}" if isinstance(value, float) else value for value in figures]
            writer.writerow([row.number, _inert(row.label), row.baseline, len(cell.records), *figures, *about.values()])
    return output.getvalue()


def to_json(table: Table) -> dict[str, Any]:
    return {
        "title": table.title,
        "corpus": table.corpus_name,
        "split": table.split,
        "metric": table.metric,
        "signature": table.signature,
        "caption": " ".join(caption(table)),
        "sizes": list(table.sizes),
        "samples": list(table.samples),
        "rows": [
            {"number": row.number, "label": row.label, "baseline": row.baseline, "cells": [*map(_cell_json, row.cells)]}
            for row in table.rows
        ],
    }


def _cell_json(cell: Cell) -> dict[str, Any]:
    samples: list[dict[str, Any]] = [
        {
            "sample": sample,
            "state": "finished",
            "score": outcome.score(cell.metric),
            "runs": [run.id for run in outcome.runs],
        }
        if isinstance(outcome, ResultRecord)
        else {"sample": sample, "state": outcome, "score": None, "runs": []}
        for sample, outcome in cell.outcomes.items()
    ]
    difference = cell.difference
    return {
        "size": cell.size,
        "state": cell.state,
        "mean": cell.mean,
        "deviation": cell.deviation,
        "found": cell.found,
        "best": cell.best,
        "difference": difference and difference.value,
        "p_value": difference and difference.p_value,
        "p_two_sided": difference and difference.p_two_sided,
        "p_adjusted": cell.p_adjusted,
        "significant": cell.significant,
        "published": cell.published,
        "from_published": cell.from_published,
        "samples": samples,
    }


def _published_note(table: Table) -> str:
    return table.published_note or "Its data and scoring are not known to be the same as ours."


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts with one of these as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def _found_remark(cell: Cell) -> list[str]:
    # Rounded down, so that a share just under the bar does not print as the bar.
    return [] if cell.found is None or cell.metric == "found" else [f"[found {int(cell.found)}%]"]


def _baseline_words(table: Table) -> str:
    tested = [row for row in table.rows if row.baseline]
    if all(row.baseline == row.number - 1 for row in tested):
        return "the preceding row"
    if len({row.baseline for row in tested}) == 1:
        return f"row {tested[0].baseline}"
    return "its baseline (" + ", ".join(f"{row.number} against {row.baseline}" for row in tested) + ")"


def _markdown_cell(cell: Cell) -> str:
    deviation = "" if cell.deviation is None else f"± {cell.deviation:.1f}"
    parts = [f"**{figure(cell)}**" if cell.best else figure(cell), deviation, ARROWS[cell.significant]]
    return " ".join(filter(None, [*parts, *remarks(cell)]))


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_|~$]|&(?! )|<(?! )|\](?=[(\[])", r"\\\g<0>", " ".join(text.split()))
