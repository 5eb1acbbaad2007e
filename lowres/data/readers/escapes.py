"""TSV in which a backslash escapes tabs, line breaks, quotes and itself, as databases and R write it."""

import re

QUOTE = "\0"
"""Stands for an escaped quote until the cells are cut. No text holds a NUL."""
BACKSLASH = "\0b"
SPACE_ESCAPE = re.compile(r"\\[tnr]")
NULL_CELL = re.compile(r"(?<![^\t\n])\\N(?![^\t\n])")
NO_ESCAPE = re.compile(r"""\\(?![tnr"'\t\n])|\b[A-Z]:\\[a-z]{2}""")
DOUBLED_QUOTE = re.compile(r'(?<![^\t\n])"[^"\t\n\\]*+""')
INNER_QUOTE = re.compile(r'[^\\\t\n]"[^\t\n]')
CONTINUED_ROW = re.compile(r"\\\n(?:.*\\\n)*.*")


def may_be_escaped(text: str) -> bool:
    """Whether every backslash starts an escape, and no quote was written in another way."""
    if "\\" not in text or DOUBLED_QUOTE.search(text):
        return False
    single = NULL_CELL.sub("", text.replace("\\\\", BACKSLASH))
    return not NO_ESCAPE.search(single) and not ('\\"' in single and INNER_QUOTE.search(single))


def unescape(text: str) -> str | None:
    r"""The text with its rows on the same lines, or None where only `\n` or `\t` speak for escapes."""
    single = text.replace("\\\\", BACKSLASH)
    joined = CONTINUED_ROW.sub(lambda row: row[0].replace("\\\n", " ") + "\n" * row[0].count("\n"), single)
    joined = joined.replace("\\\t", " ")
    # A sentence may end in a backslash, and joining its row to the next would spoil the table's shape.
    gain = _widths(single) - _widths(joined)
    marked = BACKSLASH in single or '\\"' in single or "\\'" in single or NULL_CELL.search(single)
    if gain < 0 or not (gain or marked):
        return None
    joined = SPACE_ESCAPE.sub(" ", NULL_CELL.sub("", joined)).replace("\\'", "'")
    return joined.replace('\\"', "\0q").replace(BACKSLASH, "\\").replace("\0q", QUOTE)


def _widths(text: str) -> int:
    return len({row.count("\t") for row in text.split("\n") if row.strip()})
