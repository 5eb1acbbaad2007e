"""A table as Markdown, CSV or JSON. Whatever a user wrote stays text in each."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from typing import Any

from lowres.experiments.bias.measures import is_bias
from lowres.experiments.tables.cells import Cell, Table
from lowres.experiments.tables.result_records import ResultRecord
from lowres.reports.tables.caption import caption, published_note, signatures
from lowres.reports.tables.columns import flat_headings, joined_rows
from lowres.reports.tables.spreadsheets import inert

ARROWS = {"better": "↑", "worse": "↓", None: ""}
CSV_COLUMNS = (
    *("size", "state", "mean", "deviation", "best", "difference", "p_value", "p_two_sided", "p_adjusted"),
    *("significant", "published", "from_published"),
)
SIZE_COLUMNS = ("low", "high", "detectable")


def figure(cell: Cell) -> str:
    """The mean, or a word for why there is none."""
    if cell.mean is None:
        return "collapsed" if cell.collapses else "undefined" if cell.records else cell.state
    return f"{cell.mean:z.{cell.metric.decimals}f}".replace("-", "−")


def remarks(cell: Cell) -> list[str]:
    """What follows a cell's figure: its difference, the found share, collapses, gaps, and the published figure."""
    texts = _difference_remarks(cell) + _found_remark(cell)
    if cell.outside_text and cell.records:
        texts.append("[outside text]")
    if 0 < cell.collapses < len(cell.records):
        texts.append(f"[{cell.collapses} collapsed]")
    elif cell.collapses and cell.mean is not None:
        texts.append("[collapsed]")
    if cell.state == "partial":
        texts.append(f"[{len(cell.records)}/{len(cell.outcomes)}]")
        if cell.failures:
            texts.append(f"[{cell.failures} failed]")
    if cell.published is not None:
        # Of the printed figures, so that a reader's own subtraction agrees.
        places = cell.metric.decimals
        gap = "" if cell.mean is None else f", {round(cell.mean, places) - round(cell.published, places):+.{places}f}"
        texts.append(f"({cell.published:.{places}f}{gap})".replace("-", "−"))
    return texts


def to_markdown(*tables: Table) -> str:
    lines = [["#", "System", *map(_markdown, flat_headings(tables))]]
    lines += [
        [str(row.number), _markdown(row.label), *map(_markdown_cell, cells)] for row, cells in joined_rows(tables)
    ]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    grid = ["| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines]
    signed = signatures(*tables, words=_markdown, code="`{}`".format)
    notes = f"{_markdown(' '.join(caption(*tables)))} {signed}".rstrip()
    return "\n".join([f"**{_markdown(tables[0].title)}**", "", *grid, "", notes, ""])


def to_csv(*tables: Table) -> str:
    """One line for each cell."""
    output = io.StringIO()
    columns = [*CSV_COLUMNS, "found"] if any(is_bias(table.metric.name) for table in tables) else CSV_COLUMNS
    for index, table in enumerate(tables):
        csv.writer(output, lineterminator="\n").writerows(list(_csv_lines(table, columns))[bool(index) :])
    return output.getvalue()


def _csv_lines(table: Table, columns: Sequence[str]) -> Iterator[list[object]]:
    """The header comes first."""
    flags = ("collapsed", "untested", "imported", "left_out", *SIZE_COLUMNS, "outside_text")
    about = {
        "metric": table.metric.name,
        "split": table.split,
        "signature": table.signature and inert(table.signature),
    }
    about |= {"corpus": inert(table.corpus_name), "published_source": inert(table.published_source)}
    about["published_note"] = inert(published_note(table)) if table.published_source else ""
    about["overlap"] = inert(table.overlap_note or "")
    yield ["row", "label", "baseline", "samples", *columns, *about, *flags]
    for row in table.rows:
        for cell in row.cells:
            values = _cell_json(table, cell)
            values = {key: f"{value:.6g}" if isinstance(value, float) else value for key, value in values.items()}
            figures = [values[column] for column in columns]
            line = [row.number, inert(row.label), row.baseline, len(cell.records), *figures, *about.values()]
            yield [*line, *(values[flag] for flag in flags)]


def to_json(table: Table) -> dict[str, Any]:
    return {
        "title": table.title,
        "corpus": table.corpus_name,
        "split": table.split,
        "metric": table.metric.name,
        "signature": table.signature,
        "caption": " ".join(caption(table)),
        "overlap": table.overlap_note,
        "sizes": list(table.sizes),
        "samples": list(table.samples),
        "seeds": list(table.seeds),
        "rows": [
            {
                "number": row.number,
                "label": row.label,
                "baseline": row.baseline,
                "cells": [_cell_json(table, cell) for cell in row.cells],
            }
            for row in table.rows
        ],
    }


def _cell_json(table: Table, cell: Cell) -> dict[str, Any]:
    def replicate(number: int) -> dict[str, int]:
        return {"sample": table.samples[0], "seed": number} if table.seeds else {"sample": number}

    samples: list[dict[str, Any]] = [
        {
            **replicate(sample),
            "state": "finished",
            "score": outcome.score(cell.metric),
            "runs": [run.id for run in outcome.runs],
            "collapsed": outcome.is_collapsed(cell.metric),
            "imported": sample in cell.imported,
        }
        if isinstance(outcome, ResultRecord)
        else {**replicate(sample), "state": outcome, "score": None, "runs": []}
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
        "low": difference and difference.interval[0],
        "high": difference and difference.interval[1],
        "detectable": cell.detectable,
        "p_value": difference and difference.p_value,
        "p_two_sided": difference and difference.p_two_sided,
        "p_adjusted": cell.p_adjusted,
        "significant": cell.significant,
        "untested": cell.untested,
        "collapsed": bool(cell.collapses),
        "imported": bool(cell.imported),
        "left_out": max(cell.left_out, default=None),
        "outside_text": cell.outside_text,
        "published": cell.published,
        "from_published": cell.from_published,
        "samples": samples,
    }


def _difference_remarks(cell: Cell) -> list[str]:
    if not (cell.shows_difference and cell.difference):
        return []
    low, high = cell.difference.interval
    form = f"z.{cell.metric.decimals + 1}f"
    texts = f"Δ {cell.difference.value:+{form}}", f"[{low:{form}}, {high:{form}}]"
    return [text.replace("-", "−") for text in texts]


def _found_remark(cell: Cell) -> list[str]:
    # Rounded down, so that a share just under the bar does not print as the bar.
    return [] if cell.found is None or cell.metric.name == "found" else [f"[found {int(cell.found)}%]"]


def _markdown_cell(cell: Cell) -> str:
    deviation = "" if cell.deviation is None else f"± {cell.deviation:.{cell.metric.decimals}f}"
    parts = [f"**{figure(cell)}**" if cell.best else figure(cell), deviation, ARROWS[cell.significant]]
    return " ".join(filter(None, [*parts, *remarks(cell)]))


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_|~$]|&(?! )|<(?! )|\](?=[(\[])", r"\\\g<0>", " ".join(text.split()))
