"""Users' names and labels in Markdown, where they must stay text."""

import re
from collections.abc import Sequence


def as_text(label: str) -> str:
    return re.sub(r"[\\`*_|~$<&\[]", r"\\\g<0>", " ".join(label.split()))


def as_code(text: str, in_table: bool = True) -> str:
    """A code span, where underscores and brackets mean nothing. In a table a bar would still end the cell."""
    return "`" + re.sub(r"[`|\s]+" if in_table else r"[`\s]+", " ", text) + "`"


def as_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
