"""The settings that vary within a group, and the values at which a figure shows them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from lowres.core.errors import InputError, did_you_mean
from lowres.core.settings.labels import format_value, setting_name
from lowres.core.settings.recipe import Recipe
from lowres.experiments.effects.observations import Group

SIDE = re.compile("^(source|target|encoder|decoder) ")


@dataclass(frozen=True)
class Factor:
    """A setting, or several that only ever change together. The first key's values stand for all."""

    keys: tuple[str, ...]
    levels: dict[Any, str]
    """Each value that was tried, lowest first, with its label. Draws from a continuous range are rounded."""
    is_chosen: bool = False
    """A user gave the levels, and their order."""

    @property
    def key(self) -> str:
        return self.keys[0]

    @property
    def name(self) -> str:
        """Both sides of a method go by the method's name."""
        names = [setting_name(key) for key in self.keys]
        methods = [SIDE.sub("", name) for name in names]
        merged = (method if methods.count(method) > 1 else name for name, method in zip(names, methods, strict=True))
        return " and ".join(dict.fromkeys(merged))

    @property
    def is_number(self) -> bool:
        return not any(isinstance(level, str | bool) for level in self.levels)

    @property
    def is_regularizer(self) -> bool:
        return all(map(is_regularizer, self.keys))

    def shown(self, most: int) -> list[Any]:
        """At most so many levels, evenly spread over a number's, with both ends."""
        levels = list(self.levels)
        if self.is_chosen or not self.is_number or len(levels) <= most:
            return levels
        return [levels[index * (len(levels) - 1) // (most - 1)] for index in range(most)]


def is_regularizer(key: str) -> bool:
    is_of_plugin = key.partition(".")[0] not in ("decoding", *Recipe.model_fields)
    return is_of_plugin or key.startswith("regularization.") or key == "train.weight_decay"


def find_factors(groups: Sequence[Group]) -> list[Factor]:
    """In the order of a recipe's settings."""
    keys = dict.fromkeys(key for group in groups for each in group.observations for key in each.settings)
    together: dict[object, list[str]] = {}
    for key in keys:
        if _varying(groups, key):
            together.setdefault(_pattern(groups, key), []).append(key)
    return [_factor(groups, tuple(members)) for members in together.values()]


def choose_factors(factors: Sequence[Factor], words: Sequence[str]) -> list[Factor]:
    """Each word is a key, its last part or a figure's name for it, and may end in =VALUE,VALUE,..."""
    by_name = {
        name.lower(): factor
        for factor in factors
        for key in factor.keys
        for name in (key, key.rpartition(".")[2], setting_name(key), factor.name)
    }
    chosen: list[Factor] = []
    for word in words:
        name, has_values, values = (part.strip() for part in word.partition("="))
        if (factor := by_name.get(name.lower())) is None:
            varied = ", ".join(key for factor in factors for key in factor.keys) or "none"
            hint = did_you_mean(name, list(by_name)) or f"; those that do: {varied}"
            raise InputError(f"--of {name}: no such setting varies among the scores of one network at one size{hint}")
        if factor.keys in (other.keys for other in chosen):
            raise InputError(f"--of names {factor.name} twice")
        chosen.append(_at_values(factor, values) if has_values else factor)
    return chosen


def _at_values(factor: Factor, written: str) -> Factor:
    tried = {format_value(level): level for level in factor.levels}
    tried |= {str(level).lower(): level for level in factor.levels}
    levels = {}
    for word in map(str.strip, written.split(",")):
        try:
            level = tried[word] if word in tried or not factor.is_number else float(word)
        except (KeyError, ValueError):
            level = None
        if level is None or (factor.is_number and not is_near(level, list(factor.levels))):
            labels = list(factor.levels.values())
            offered = f"{labels[0]} to {labels[-1]}" if factor.is_number else ", ".join(labels)
            raise InputError(f"--of has {word!r} for {factor.name}, whose values are {offered}")
        levels[level] = factor.levels.get(level, word)
    if len(levels) < 2:
        raise InputError(f"--of needs two values of {factor.name} or more, between commas; the first is the start")
    return replace(factor, levels=levels, is_chosen=True)


def is_near(value: float, tried: Sequence[float]) -> bool:
    """A search of a continuous range never draws its very ends, so a little beyond them counts."""
    slack = 0.25 * (max(tried) - min(tried))
    return min(tried) - slack <= value <= max(tried) + slack


def _varying(groups: Sequence[Group], key: str) -> list[Group]:
    return [group for group in groups if len(set(group.values(key))) > 1]


def _pattern(groups: Sequence[Group], key: str) -> object:
    """Equal for keys that split every group alike. That all of a search's draws differ does not tie them together."""
    splits = tuple(tuple(map(values.index, values)) for values in (group.values(key) for group in groups))
    repeats = any(1 < len(set(split)) < max(3, len(split)) for split in splits)
    return splits if repeats else key


def _factor(groups: Sequence[Group], keys: tuple[str, ...]) -> Factor:
    labels: dict[Any, str] = {}
    for group in _varying(groups, keys[0]):
        for values in zip(*map(group.values, keys), strict=True):
            if values[0] is not None:
                labels.setdefault(values[0], "/".join(dict.fromkeys(map(_label, values))))
    if _are_draws(groups, list(labels)):
        rounded = _rounded(list(labels), any(keys[0] in group.logarithmic for group in groups))
        labels = {value: _label(value) for value in rounded}
    is_text = any(isinstance(level, str) for level in labels)
    return Factor(keys, labels if is_text else dict(sorted(labels.items())))


def _are_draws(groups: Sequence[Group], values: Sequence[Any]) -> bool:
    """From a study's continuous range."""
    is_study = not groups[0].is_table
    return is_study and len(values) > 2 and any(isinstance(one, float) and float(_label(one)) != one for one in values)


def _rounded(values: Sequence[float], is_logarithmic: bool) -> list[float]:
    """To a round step of a fifth of their range at most, or to one digit."""
    if is_logarithmic and max(values) >= 10 * min(values):
        return [float(f"{value:.1g}") for value in values]
    fifth = (max(values) - min(values)) / 5
    power = 10.0 ** math.floor(math.log10(fifth))
    step = max(digit * power for digit in (1, 2, 5) if digit * power <= fifth)
    return [round(round(value / step) * step, 12) for value in values]


def _label(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else format_value(value)
