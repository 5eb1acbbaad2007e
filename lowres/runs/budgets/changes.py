"""The changes that lead from one recipe to another."""

from collections.abc import Iterable, Mapping
from typing import Any

from lowres.core.settings.recipe import Recipe, full_keys

Changes = dict[str, Any]


def differences(before: Recipe, after: Recipe) -> Changes:
    old = before.flat()
    return {key: value for key, value in after.flat().items() if key in old and old[key] != value}


def as_arguments(changes: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={str(held).lower() if isinstance(held, bool) else held}" for key, held in changes.items())


def expanded(keys: Iterable[str]) -> set[str]:
    return {part for key in keys for part in full_keys(key)}
