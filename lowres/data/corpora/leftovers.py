"""What other tools leave around the sentences of a file that should hold one a line."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from lowres.core.errors import InputError

LEFTOVERS = {
    "holds subword marks; join the pieces": re.compile("@@( |$)|▁"),
    "holds special tokens; decode with skip_special_tokens=True": re.compile(
        r"</?s>|<pad>|^[a-z]{3}_[A-Z][a-z]{3}\b|^__[a-z]{2,3}__|^[a-z]{2}_[A-Z]{2}\b"
    ),
    "has several columns; keep the text alone": re.compile(r"\S\s*\t\s*\S| \|\|\| "),
    "is numbered; keep the text alone": re.compile(r"^\d+[.,:) ]"),
    "is JSON; write it as plain text": re.compile(r"""^\s*(\{\s*["']|\[\s*["'{])"""),
    "is quoted as in CSV or JSON; write it as plain text": re.compile(r'^\s*"\S.*[,"].*\S",?\s*$'),
}


def refuse_leftovers(path: Path, lines: Sequence[str], allowed: float, references: Sequence[str] = ()) -> None:
    """A sentence may look like one by itself, so a share of the lines is `allowed`, and more if the references do."""
    for problem, pattern in LEFTOVERS.items():
        if share_of(lines, pattern.search) > allowed + 2 * share_of(references, pattern.search):
            first = next(number for number, line in enumerate(lines, 1) if pattern.search(line))
            raise InputError(f"{path}, line {first:,}: {problem}")


def share_of(lines: Sequence[str], holds: Callable[[str], object]) -> float:
    return sum(bool(holds(line)) for line in lines) / max(1, len(lines))
