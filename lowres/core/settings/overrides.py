"""Reading KEY=VALUE arguments, and guessing what a mistyped key means."""

import difflib
import re
import tomllib
from collections.abc import Iterable
from typing import Any

from lowres.core.errors import InputError


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    """KEY=VALUE arguments. A value is read as TOML, or else taken as text, so words need no quotes."""
    overrides = {}
    for argument in arguments:
        key, equals, text = (part.strip() for part in argument.partition("="))
        if not (key and equals):
            raise InputError(f"{argument!r} is not of the form KEY=VALUE, such as regularization.dropout=0.3")
        try:
            overrides[key] = tomllib.loads(f"value = {'0' if text.startswith('.') else ''}{text}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key] = text
        if key == "transfer.parent" and not isinstance(overrides[key], str):  # an id may look like a number
            overrides[key] = text
    return overrides


def suggest_key(wrong: str, known: Iterable[str]) -> str:
    """As `did_you_mean`. A method with a setting for each side is known by its own name too, not taken for another."""
    by_name: dict[str, list[str]] = {}
    for key in known:
        name = key.rpartition(".")[2]
        by_name.setdefault(name, []).append(key)
        if sideless := re.fullmatch("(?:source|target|encoder|decoder)_(.*drop.*)", name):
            by_name.setdefault(sideless[1], []).append(key)
    nearest = difflib.get_close_matches(wrong.rpartition(".")[2], by_name, n=1)
    return f"; did you mean {' or '.join(by_name[nearest[0]])}?" if nearest else ""
