"""A table's cells as plain text, for a page or for W&B."""

from lowres.experiments.tables.cells import Cell, Table
from lowres.reports.document import Figures, Grid
from lowres.reports.tables.columns import flat_headings, joined_rows
from lowres.reports.tables.formats import ARROWS, figure, remarks


def table_grid(*tables: Table) -> Grid:
    rows = [[row.number, row.label, *map(_figures, cells)] for row, cells in joined_rows(tables)]
    return Grid("", ["#", "System", *flat_headings(tables)], rows)


def _figures(cell: Cell) -> Figures:
    deviation = "" if cell.deviation is None else f" ± {cell.deviation:.{cell.metric.decimals}f}"
    return Figures(f"{figure(cell)}{deviation} {ARROWS[cell.significant]}".strip(), cell.best, " ".join(remarks(cell)))
