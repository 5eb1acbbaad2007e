"""A table's cells as plain text, for a page or for W&B."""

from lowres.experiments.tables.cells import Cell, Table
from lowres.reports.document import Figures, Grid
from lowres.reports.tables.formats import ARROWS, figure, remarks


def table_grid(table: Table) -> Grid:
    rows = [[row.number, row.label, *map(_figures, row.cells)] for row in table.rows]
    return Grid("", ["#", "System", *(f"{table.metric.label}, {size}" for size in table.sizes)], rows)


def _figures(cell: Cell) -> Figures:
    deviation = "" if cell.deviation is None else f" ± {cell.deviation:.{cell.metric.decimals}f}"
    return Figures(f"{figure(cell)}{deviation} {ARROWS[cell.significant]}".strip(), cell.best, " ".join(remarks(cell)))
