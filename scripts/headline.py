"""Rewrite the README's table of scores and its plot from the committed result records: `make headline`."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
README = ROOT / "README.md"
PLOT = ROOT / "docs/figures/size.png"
TABLE_IN_README = re.compile(r"^\| Test BLEU .*\n(?:\|.*\n)+", re.MULTILINE)
# Published for their system 8 on 100,000 words, about 5,000 pairs. We have it from a text that quotes the paper.
SENNRICH_ZHANG = {"5k": 16.57}

Cell = dict[str, Any]


def lowres(*arguments: str) -> str:
    """In an empty workspace, whose own results would otherwise come before the records."""
    with tempfile.TemporaryDirectory() as workspace:
        command = [sys.executable, "-m", "lowres", *arguments, "--corpus", "iwslt14", "--published"]
        return subprocess.check_output(command, env=os.environ | {"LOWRES_HOME": workspace}, cwd=ROOT, encoding="utf-8")


def cells(sweep: str, row: int) -> dict[str, Cell]:
    table = json.loads(lowres("table", sweep, "--no-train", "--json"))
    return {cell["size"]: cell for cell in table["rows"][row - 1]["cells"]}


def measured(cell: Cell) -> str:
    if cell["mean"] is None:
        sys.exit(f"error: a cell at {cell['size']} has no record; has its recipe changed since it was run?")
    return f"{cell['mean']:.1f}" + ("" if cell["deviation"] is None else f" ± {cell['deviation']:.1f}")


def table() -> str:
    largest = cells("lowres_40k", 1)
    published = cells("lowres_headline", 1) | largest
    systems = {
        "`lowres-5k` to `lowres-40k`": cells("lowres_headline", 2) | largest,
        "`lowres-rnn-5k`": cells("lowres_rnn", 2),
        "Our quarter-width replica of Araabi & Monz": cells("araabi_table2_cpu", 10),
    }
    lines = [["Test BLEU by training pairs", *published], ["---"] * (1 + len(published))]
    for label, row in systems.items():
        lines.append([label, *(measured(row[size]) if size in row else "" for size in published)])
    papers = {
        "Araabi & Monz, tuned at 5k": {size: cell["published"] for size, cell in published.items()},
        "Sennrich & Zhang (2019), an RNN": SENNRICH_ZHANG,
    }
    for label, row in papers.items():
        lines.append([f"*Published: {label}*", *(f"*{row[size]:.1f}*" if size in row else "" for size in published)])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


if __name__ == "__main__":
    before, after = TABLE_IN_README.split(README.read_text(encoding="utf-8"))
    README.write_text(before + table() + after, encoding="utf-8")
    lowres("plot", "size", "lowres_headline", "--output", str(PLOT))
