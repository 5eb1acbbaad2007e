"""Rewrite the README's table of scores and its plot from the committed result records: `make headline`."""

import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from lowres.data.corpora.subsets import parse_size
from lowres.reports.charts.layout import render_charts
from lowres.reports.charts.size import Score, System, size_chart

ROOT = Path(__file__).resolve().parents[1]
README = ROOT / "README.md"
PLOT = ROOT / "docs/figures/size.png"
TABLE_IN_README = re.compile(r"^\| Test BLEU .*\n(?:\|.*\n)+", re.MULTILINE)
# Published for their system 8 on 100,000 words, about 5,000 pairs. We have it from a text that quotes the paper.
SENNRICH_ZHANG = {"5k": 16.57}
NOT_ALIKE = "The paper used other samples, and its casing and scoring are not known to be the same as ours."

Cell = dict[str, Any]


@cache
def lowres(*arguments: str) -> str:
    """In an empty workspace, whose own results would otherwise come before the records."""
    with tempfile.TemporaryDirectory() as workspace:
        command = [sys.executable, "-m", "lowres", *arguments, "--corpus", "iwslt14", "--published"]
        return subprocess.check_output(command, env=os.environ | {"LOWRES_HOME": workspace}, cwd=ROOT, encoding="utf-8")


def cells(sweep: str, row: int, *options: str) -> dict[str, Cell]:
    table = json.loads(lowres("table", sweep, "--no-train", "--json", *options))
    return {cell["size"]: cell for cell in table["rows"][row - 1]["cells"]}


def measured(cell: Cell) -> str:
    if cell["mean"] is None:
        sys.exit(f"error: a cell at {cell['size']} has no record; has its recipe changed since it was run?")
    return f"{cell['mean']:.1f}" + ("" if cell["deviation"] is None else f" ± {cell['deviation']:.1f}")


def our_recipes() -> dict[str, Cell]:
    return cells("lowres_headline", 2) | cells("lowres_40k", 1)


def published_by_araabi_monz() -> dict[str, float]:
    return {size: cell["published"] for size, cell in (cells("lowres_headline", 1) | cells("lowres_40k", 1)).items()}


def their_recipe() -> dict[str, Cell]:
    """It has run at one size."""
    return {"5k": cells("lowres_headline", 1)["5k"]}


def table() -> str:
    published = published_by_araabi_monz()
    baseline = cells("araabi_table2", 2, "--sizes", ",".join(published), "--samples", "1")
    systems = {
        "`lowres-5k` to `lowres-40k`": our_recipes(),
        "`lowres-rnn-5k`": cells("lowres_rnn", 2),
        "`araabi-5k`, the tuned Transformer of Araabi & Monz": their_recipe(),
        "`araabi-base`, their Transformer-base": {"5k": baseline["5k"]},
    }
    lines = [["Test BLEU by training pairs", *published], ["---"] * (1 + len(published))]
    for label, row in systems.items():
        lines.append([label, *(measured(row[size]) if size in row else "" for size in published)])
    papers = {
        "Araabi & Monz, tuned at 5k": published,
        "Araabi & Monz, Transformer-base": {size: cell["published"] for size, cell in baseline.items()},
        "Sennrich & Zhang (2019), an RNN": SENNRICH_ZHANG,
    }
    for label, row in papers.items():
        lines.append([f"*Published: {label}*", *(f"*{row[size]:.1f}*" if size in row else "" for size in published)])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def by_pairs(by_size: dict[str, Any]) -> dict[int, Any]:
    return {pairs: value for size, value in by_size.items() if (pairs := parse_size(size))}


def plot() -> bytes:
    """`lowres plot size` draws one sweep, and these scores come from two."""

    def scores(row: dict[str, Cell]) -> dict[int, Score]:
        return by_pairs({size: Score(cell["mean"], cell["deviation"]) for size, cell in row.items()})

    published = by_pairs(published_by_araabi_monz())
    systems = [
        System("lowres-5k to lowres-40k", 1, scores(our_recipes())),
        System("the paper's recipe", 0, scores(their_recipe()), published),
    ]
    chart = size_chart(
        "IWSLT14 German-English (tokenized, lower-cased text)", "test BLEU", systems, "Araabi & Monz (2020)"
    )
    return render_charts([replace(chart, footnote=NOT_ALIKE)], "png")


if __name__ == "__main__":
    before, after = TABLE_IN_README.split(README.read_text(encoding="utf-8"))
    README.write_text(before + table() + after, encoding="utf-8")
    PLOT.write_bytes(plot())
