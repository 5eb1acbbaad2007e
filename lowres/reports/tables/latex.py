"""A table as a LaTeX float that needs only the booktabs package."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, groupby, pairwise
from operator import attrgetter

from lowres.experiments.tables.cells import Cell, Table
from lowres.experiments.tables.table_settings import NOT_IN_LABEL
from lowres.reports.tables.caption import Aside, caption, signatures
from lowres.reports.tables.columns import by_corpus, corpus_heading, has_several_corpora, joined_rows, metric_heading
from lowres.reports.tables.formats import ARROWS, figure, remarks

ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}\allowbreak{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "→": r"$\rightarrow$",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
        "−": "$-$",
        "Δ": r"$\Delta$",
        "±": r"$\pm$",
    }
)
LONGEST_UNWRAPPED_LABEL = 40
# The widest that each kind of cell gets, in em: without remarks, and with them.
INLINE, STACKED, STACKED_TINY = (5.0, 12.0), (3.1, 5.5), (3.1, 4.6)
USUAL_REMARK = 13  # characters, which those widths hold
LABEL_ROOM = 12
MOST_COLUMNS, MOST_INLINE = 8, 4
NARROWEST_PAGE = 43  # em of \footnotesize in the 12.2 cm of LaTeX's article class
LETTER = 0.55  # em


def to_latex(*tables: Table) -> str:
    """One float. Columns that no page holds are parted by corpus, and then by metric."""
    for part_of in (attrgetter("corpus_name"), attrgetter("metric.name")):
        parts = {name: list(part) for name, part in groupby(tables, part_of)}
        if sum(len(table.sizes) for table in tables) > MOST_COLUMNS and len(parts) > 1:
            return "\n".join(to_latex(*(_named(table, name) for table in part)) for name, part in parts.items())
    return _float(tables)


def escape(text: str) -> str:
    return re.sub("-(?=-)", "-{}", " ".join(text.split()).translate(ESCAPES))


def _named(table: Table, part: str) -> Table:
    return replace(table, label=table.label and f"{table.label}-{NOT_IN_LABEL.sub('-', part)}")


def _float(tables: Sequence[Table]) -> str:
    """All but the narrowest span both columns of a two-column page. Many columns stack each cell's parts."""
    first, rows = tables[0], joined_rows(tables)
    columns = list(zip(*(cells for _, cells in rows), strict=True))
    count, longest = len(columns), max(len(row.label) for row, _ in rows)
    wide = count > 2
    has_remarks = wide and any(remarks(cell) for column in columns for cell in column)
    stacks = has_remarks or count > MOST_INLINE
    environment = "table*" if count > 1 or first.published_source else "table"
    width = _figures_width(tables, STACKED if stacks else INLINE)
    is_crowded = wide and LETTER * longest + width + count > NARROWEST_PAGE
    wraps = has_remarks or is_crowded or longest > LONGEST_UNWRAPPED_LABEL
    gap = 3 if stacks or wraps else 5
    taken = r"\figureswidth" if has_remarks else _capped(width)
    label_column = rf"p{{\dimexpr\linewidth-{taken}-{2 * count}\tabcolsep\relax}}" if wraps else "l"
    lines = [
        r"% Needs \usepackage{booktabs}",
        rf"\begin{{{environment}}}[t]",
        r"\centering" + (rf"\footnotesize\setlength{{\tabcolsep}}{{{gap}pt}}" if wide else r"\small"),
        *(_choice_of_size(tables, count) if has_remarks else []),
        rf"\begin{{tabular}}{{@{{}}r@{{\quad}}{label_column}{'l' * count}@{{}}}}",
        r"\toprule",
        *_header(tables),
        r"\midrule",
    ]
    for row, cells in rows:
        label = row.latex_label or escape(row.label).replace(r" $\rightarrow$ ", r"~$\rightarrow$~")
        figures = map(_stacked if stacks else _inline, cells)
        line = " & ".join([str(row.number), r"\raggedright " * wraps + label, *figures])
        lines.append(line + r" \\" + r" \addlinespace[2pt]" * stacks)
    lines += [r"\bottomrule", r"\end{tabular}", *_caption(tables)]
    lines += [rf"\label{{{first.label}}}"] * bool(first.label)
    return "\n".join([*lines, rf"\end{{{environment}}}", ""])


def _caption(tables: Sequence[Table]) -> list[str]:
    sentences = [tables[0].title.rstrip(".") + ".", *caption(*tables), signatures(*tables)]
    text = escape(" ".join(sentence for sentence in sentences if not isinstance(sentence, Aside)))
    return [rf"\caption{{{text}}}", *(f"% {sentence}" for sentence in sentences if isinstance(sentence, Aside))]


def _header(tables: Sequence[Table]) -> list[str]:
    """A line each for corpora, metrics and sizes, as far as there are several."""
    columns = [(table, size) for table in tables for size in table.sizes]
    corpora = [(corpus_heading(part[0]), len(part) * len(part[0].sizes)) for part in by_corpus(tables)]
    levels = [corpora] * has_several_corpora(tables)
    if len(tables[0].sizes) > 1:
        by_size = ", by training pairs" * (len(tables) == 1 and len(columns) > 2)
        levels.append([(metric_heading(table) + by_size, len(table.sizes)) for table in tables])
    lines = []
    for level in levels:
        spans = (rf"\multicolumn{{{span}}}{{c}}{{{escape(text)}}}" for text, span in level)
        ends = accumulate((span for _, span in level), initial=2)
        rules = "".join(rf"\cmidrule(lr){{{start + 1}-{end}}}" for start, end in pairwise(ends))
        lines.append(" & ".join(["", "", *spans]) + rf" \\ {rules}")
    return [*lines, " & ".join(["", "System", *(escape(_lowest_heading(*column)) for column in columns)]) + r" \\"]


def _lowest_heading(table: Table, size: str) -> str:
    return size if len(table.sizes) > 1 else metric_heading(table) + f", {size}" * (size != "full")


def _choice_of_size(tables: Sequence[Table], columns: int) -> list[str]:
    """Only LaTeX knows the page's width. Remarks are tiny where larger ones would leave the labels too little of it."""
    usual, tiny = _figures_width(tables, STACKED), _figures_width(tables, STACKED_TINY)
    return [
        rf"\ifdim\linewidth<\dimexpr{usual + LABEL_ROOM:.1f}em+{2 * columns}\tabcolsep\relax",
        rf"  \def\remarksize{{\tiny}}\def\figureswidth{{{_capped(tiny)}}}",
        rf"\else\def\remarksize{{\scriptsize}}\def\figureswidth{{{usual:.1f}em}}\fi",
    ]


def _figures_width(tables: Sequence[Table], widths: tuple[float, float]) -> float:
    """Of the row numbers and the cells. A heading may be wider than what stands under it."""

    def of_cell(cell: Cell) -> float:
        return widths[1] * max(1, max(map(len, texts)) / USUAL_REMARK) if (texts := remarks(cell)) else widths[0]

    def of_table(table: Table) -> float:
        columns = zip(table.sizes, *(row.cells for row in table.rows), strict=True)
        own = (max(*map(of_cell, cells), LETTER * len(_lowest_heading(table, size))) for size, *cells in columns)
        return max(sum(own), LETTER * len(metric_heading(table)))

    def of_corpus(part: list[Table]) -> float:
        return max(sum(map(of_table, part)), LETTER * len(corpus_heading(part[0])) * has_several_corpora(tables))

    return 2.1 + sum(map(of_corpus, by_corpus(tables)))


def _capped(width: float) -> str:
    """Too many sizes may overrun the margin, but must leave the labels some room."""
    return f"{min(width, 30.0):.1f}em"


def _figure(cell: Cell) -> str:
    if cell.mean is None:
        return rf"\textit{{{figure(cell)}}}"
    digits = escape(figure(cell))
    return r"\phantom{0}" * (len(digits) < 4) + (rf"\textbf{{{digits}}}" if cell.best else digits)


def _deviation(cell: Cell) -> str:
    return "" if cell.deviation is None else rf"{{\scriptsize$\pm${cell.deviation:.{cell.metric.decimals}f}}}"


def _inline(cell: Cell) -> str:
    marked = _figure(cell) + _deviation(cell) + escape(ARROWS[cell.significant])
    return " ".join([marked, *(rf"{{\scriptsize {escape(text)}}}" for text in remarks(cell))])


def _stacked(cell: Cell) -> str:
    marked = _figure(cell) + escape(ARROWS[cell.significant])
    below = [*filter(None, [_deviation(cell)]), *(rf"{{\remarksize {escape(text)}}}" for text in remarks(cell))]
    return r"\begin{tabular}[t]{@{}l@{}}" + r"\\[-0.5ex]".join([marked, *below]) + r"\end{tabular}" if below else marked
