"""The part of a table that a user asks for."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from lowres.core.errors import InputError
from lowres.experiments.tables.ablation import Ablation
from lowres.experiments.tables.plan import Selection
from lowres.experiments.tables.table_settings import size_name

Choice = TypeVar("Choice")
Words = Sequence[str] | None


def select(ablation: Ablation, rows: Words = None, sizes: Words = None, samples: Words = None) -> Selection:
    """None chooses all. A word for rows or samples is a number or a range, such as 5-7."""
    return Selection(
        rows=_choose("rows", rows, [row.number for row in ablation.rows], _numbers),
        sizes=_choose("sizes", sizes, ablation.settings.sizes, lambda size: [size_name(size)]),
        samples=_choose("samples", samples, ablation.settings.samples, _numbers),
    )


def _choose(
    option: str, words: Words, offered: Sequence[Choice], parse: Callable[[str], Sequence[Choice]]
) -> list[Choice]:
    if words is None:
        return list(offered)
    chosen: set[Choice] = set()
    for word in words:
        values = parse(word)
        if not values or any(value not in offered for value in values):
            raise InputError(f"--{option} has {word!r} but the table's {option} are {', '.join(map(str, offered))}")
        chosen.update(values)
    return [value for value in offered if value in chosen]


def _numbers(word: str) -> Sequence[int]:
    match = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", word)
    return range(int(match[1]), int(match[2] or match[1]) + 1) if match else []
