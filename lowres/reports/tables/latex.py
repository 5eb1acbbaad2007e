"""A table as a LaTeX float that needs only the booktabs package."""

import re

from lowres.experiments.tables.cells import Cell, Table
from lowres.reports.tables.caption import caption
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
LABEL_ROOM = 12


def to_latex(table: Table) -> str:
    """All but the narrowest span both columns of a two-column page. Three sizes or more stack each cell's parts."""
    columns = len(table.sizes)
    wide = columns > 2
    environment = "table*" if columns > 1 or table.published_source else "table"
    wraps = wide or max(len(row.label) for row in table.rows) > LONGEST_UNWRAPPED_LABEL
    has_remarks = wide and any(map(remarks, table.cells))
    taken = r"\figureswidth" if has_remarks else _capped(_figures_width(table, STACKED if wide else INLINE))
    label_column = rf"p{{\dimexpr\linewidth-{taken}-{2 * columns}\tabcolsep\relax}}" if wraps else "l"
    lines = [
        r"% Needs \usepackage{booktabs}",
        rf"\begin{{{environment}}}[t]",
        r"\centering" + (r"\footnotesize\setlength{\tabcolsep}{3pt}" if wide else r"\small"),
        *(_choice_of_size(table) if has_remarks else []),
        rf"\begin{{tabular}}{{@{{}}r@{{\quad}}{label_column}{'l' * columns}@{{}}}}",
        r"\toprule",
        " & ".join(["", "System", *table.sizes]) + r" \\",
        r"\midrule",
    ]
    for row in table.rows:
        label = r"\raggedright " * wraps + escape(row.label).replace(r" $\rightarrow$ ", r"~$\rightarrow$~")
        cells = [_stacked(cell) if wide else _inline(cell) for cell in row.cells]
        lines.append(" & ".join([str(row.number), label, *cells]) + r" \\" + r" \addlinespace[2pt]" * wide)
    signature = [f"Signature: {table.signature}"] if table.signature else []
    text = escape(" ".join([table.title.rstrip(".") + ".", *caption(table), *signature]))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", rf"\caption{{{text}}}", rf"\end{{{environment}}}", ""])


def escape(text: str) -> str:
    return re.sub("-(?=-)", "-{}", " ".join(text.split()).translate(ESCAPES))


def _choice_of_size(table: Table) -> list[str]:
    """Only LaTeX knows the page's width. Remarks are tiny where larger ones would leave the labels too little of it."""
    usual, tiny = _figures_width(table, STACKED), _figures_width(table, STACKED_TINY)
    return [
        rf"\ifdim\linewidth<\dimexpr{usual + LABEL_ROOM:.1f}em+{2 * len(table.sizes)}\tabcolsep\relax",
        rf"  \def\remarksize{{\tiny}}\def\figureswidth{{{_capped(tiny)}}}",
        rf"\else\def\remarksize{{\scriptsize}}\def\figureswidth{{{usual:.1f}em}}\fi",
    ]


def _figures_width(table: Table, widths: tuple[float, float]) -> float:
    columns = zip(*(row.cells for row in table.rows), strict=True)
    return 2.1 + sum(widths[any(map(remarks, column))] for column in columns)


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
