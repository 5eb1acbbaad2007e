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
    """The two networks side by side, with a column for each size that has a score."""
    cells = lowres.table(SWEEP, corpus=CORPUS, no_train=True, workspace=workspace).cells
    networks = cells[cells.row <= ROWS_OF_A_NETWORK], cells[cells.row > ROWS_OF_A_NETWORK]
    columns = {
        f"{network.label.iloc[0]}, {size}": column.score.map("{:.1f}".format, na_action="ignore").fillna("")
        for network in networks
        for size, column in network.groupby("size", sort=False)
        if column.score.notna().any()
    }
    if not columns:
        raise SystemExit("error: no cell has a record; has the sweep changed since it was run?")
    labels = ["none", *(label.partition("+ ")[2] for label in networks[0].label.unique()[1:])]
    lines = [["Regularizers", *columns], ["---"] * (1 + len(columns)), *zip(labels, *columns.values(), strict=True)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:  # a workspace's own results would come before the records
        before, after = TABLE_IN_PAGE.split(PAGE.read_text(encoding="utf-8"))
        PAGE.write_text(before + table(empty) + after, encoding="utf-8")
        for figure in ("regularizers", "interaction"):
            lowres.plot(figure, SWEEP, corpus=CORPUS, workspace=empty, output=ROOT / f"docs/figures/{figure}.png")
