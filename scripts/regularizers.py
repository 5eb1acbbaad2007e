"""Rewrite the table and figures of regularizers_by_size in docs/ from the committed records: `make regularizers`."""

import re
import tempfile
from pathlib import Path

import lowres

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/results.md"
TABLE_IN_PAGE = re.compile(r"^\| Regularizers \|.*\n(?:\|.*\n)+", re.MULTILINE)
SWEEP, CORPUS = "regularizers_by_size", "iwslt14"
ROWS_OF_A_NETWORK = 10


def table(workspace: str) -> str:
    """The two networks side by side."""
    cells = lowres.table(SWEEP, corpus=CORPUS, no_train=True, workspace=workspace).cells
    if cells.score.isna().any():
        raise SystemExit("error: a cell has no record; has its recipe changed since it was run?")
    rows = [row for _, row in cells.groupby("row")]
    networks = rows[:ROWS_OF_A_NETWORK], rows[ROWS_OF_A_NETWORK:]
    lines = [["Regularizers"]]
    for first, *_ in networks:
        smallest, *larger = first["size"]
        lines[0] += [f"{first.label.iloc[0]}, {smallest}", *larger]
    lines.append(["---"] * len(lines[0]))
    for place, pair in enumerate(zip(*networks, strict=True)):
        label = pair[0].label.iloc[0].removeprefix("+ ") if place else "none"
        lines.append([label, *(f"{score:.1f}" for row in pair for score in row.score)])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:  # a workspace's own results would come before the records
        before, after = TABLE_IN_PAGE.split(PAGE.read_text(encoding="utf-8"))
        PAGE.write_text(before + table(empty) + after, encoding="utf-8")
        for figure in ("regularizers", "interaction"):
            lowres.plot(figure, SWEEP, corpus=CORPUS, workspace=empty, output=ROOT / f"docs/figures/{figure}.png")
