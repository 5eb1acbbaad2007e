"""Tables of the same rows side by side: by corpus, then by metric, then by size."""

from collections.abc import Sequence
from itertools import groupby

from lowres.experiments.bias.measures import is_bias
from lowres.experiments.tables.cells import Cell, Table, TableRow


def corpus_heading(table: Table) -> str:
    """With its direction, unless its name gives that."""
    if table.corpus is None or "-".join(table.corpus.languages) in table.corpus_name:
        return table.corpus_name
    return f"{table.corpus_name} {'→'.join(table.corpus.languages)}"


def metric_heading(table: Table) -> str:
    return "WinoMT " * is_bias(table.metric.name) + table.metric.label


def by_corpus(tables: Sequence[Table]) -> list[list[Table]]:
    return [list(part) for _, part in groupby(tables, lambda table: table.corpus_name)]


def has_several_corpora(tables: Sequence[Table]) -> bool:
    return len(by_corpus(tables)) > 1


def flat_headings(tables: Sequence[Table]) -> list[str]:
    """One for each column, for a header of one line."""
    return [
        f"{corpus_heading(table)}: " * has_several_corpora(tables)
        + metric_heading(table)
        + f", {size}" * (list(table.sizes) != ["full"])
        for table in tables
        for size in table.sizes
    ]


def joined_rows(tables: Sequence[Table]) -> list[tuple[TableRow, list[Cell]]]:
    """Each row with its cells in every column."""
    by_row = zip(*(table.rows for table in tables), strict=True)
    return [(rows[0], [cell for row in rows for cell in row.cells]) for rows in by_row]
