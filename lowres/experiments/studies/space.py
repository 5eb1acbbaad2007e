"""Search spaces: the values that a study may give to recipe settings."""

import graphlib
import itertools
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from pydantic import Field, model_validator

from lowres.core.errors import InputError, did_you_mean
from lowres.core.settings.loading import Settings, flatten, validate
from lowres.core.settings.recipe import NETWORKS, SHORTHANDS, Recipe, full_keys

Point = dict[str, Any]
"""A value for each setting of a space whose condition holds, under its dotted key."""

NETWORK = "model.kind"
MAX_GRID = 10_000
NEEDED_ABOVE_ZERO = {f"regularization.{name}" for name in ("source_word_dropout", "target_word_dropout", "simcut")}
MAX_CHECKED_COMBINATIONS = 3_000

Number = Annotated[float, Field(strict=True, gt=-1e12, lt=1e12)]


class _Entry(Settings):
    low: Number | None = None
    high: Number | None = None
    step: Annotated[Number, Field(ge=1e-12)] | None = None
    log: bool = False
    choices: list[Any] | None = None
    when: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.choices is not None:
            if self.log or (self.low, self.high, self.step) != (None, None, None):
                raise ValueError("give either choices or a range, not both")
            if not self.choices or not all(isinstance(choice, str | int | float) for choice in self.choices):
                raise ValueError("choices must be one or more numbers, words or booleans")
            if len(set(self.choices)) < len(self.choices):
                raise ValueError("a choice is repeated")
        elif self.low is None or self.high is None:
            raise ValueError("give choices, or both low and high")
        elif self.low >= self.high:
            raise ValueError(f"low ({self.low:g}) must be below high ({self.high:g})")
        elif self.log and (self.low <= 0 or self.step):
            raise ValueError("a log range needs low above 0, and no step")
        elif self.step and not math.isclose(steps := (self.high - self.low) / self.step, round(steps)):
            raise ValueError(f"steps of {self.step:g} from {self.low:g} do not reach {self.high:g}")
        return self


@dataclass(frozen=True)
class Dimension:
    key: str
    distribution: CategoricalDistribution | FloatDistribution | IntDistribution
    when: dict[str, list[Any]]
    """It is searched only while each of these keys has one of the listed values."""

    def applies_to(self, point: Point) -> bool:
        return all(key in point and point[key] in values for key, values in self.when.items())

    @property
    def count(self) -> float:
        """Infinite for a continuous range."""
        range_ = self.distribution
        if isinstance(range_, CategoricalDistribution):
            return len(range_.choices)
        return round((range_.high - range_.low) / range_.step) + 1 if range_.step else math.inf

    def values(self) -> list[Any]:
        """All values, or for a long range a few that stand for it."""
        range_ = self.distribution
        if isinstance(range_, CategoricalDistribution):
            return list(range_.choices)
        if not range_.step:
            return [range_.low, range_.high]
        last = int(self.count) - 1
        indices = range(last + 1) if last < MAX_GRID else (0, 1, last)
        return [self.tidy(range_.low + index * range_.step) for index in indices]

    def random_value(self, draw: random.Random) -> Any:
        range_ = self.distribution
        if isinstance(range_, CategoricalDistribution):
            return draw.choice(range_.choices)
        if range_.log:
            value = math.exp(draw.uniform(math.log(range_.low), math.log(range_.high)))
            return self.tidy(round(value) if range_.step else value)
        if range_.step:
            return self.tidy(range_.low + draw.randrange(int(self.count)) * range_.step)
        return self.tidy(draw.uniform(range_.low, range_.high))

    def tidy(self, value: Any) -> Any:
        """A sampled value as one would write it: 0.3 for 0.30000000000000004, and four digits in a free range."""
        range_ = self.distribution
        if not isinstance(range_, FloatDistribution):
            return value
        return min(max(float(f"{value:.{10 if range_.step else 4}g}"), range_.low), range_.high)

    def holds(self, value: Any) -> bool:
        range_ = self.distribution
        if isinstance(range_, CategoricalDistribution):
            return value in range_.choices
        if not isinstance(value, int | float) or not range_.low <= value <= range_.high:
            return False
        return not range_.step or math.isclose(steps := (value - range_.low) / range_.step, round(steps), abs_tol=1e-9)

    def __str__(self) -> str:
        """Also what a study stores, to notice a changed space; so the wording must stay."""
        range_ = self.distribution
        if isinstance(range_, CategoricalDistribution):
            text = f"one of {_listed(range_.choices)}"
        else:
            manner = " (log)" if range_.log else f" by {range_.step}" if range_.step else ""
            text = f"{range_.low} to {range_.high}{manner}"
        return text + "".join(f" when {key} is {_listed(values)}" for key, values in sorted(self.when.items()))


@dataclass(frozen=True)
class Space:
    dimensions: tuple[Dimension, ...]
    """Each comes after those that its condition names."""

    @property
    def distributions(self) -> dict[str, BaseDistribution]:
        return {dimension.key: dimension.distribution for dimension in self.dimensions}

    def point(self, choose: Callable[[Dimension], Any]) -> Point:
        point: Point = {}
        for dimension in self.dimensions:
            if dimension.applies_to(point):
                point[dimension.key] = choose(dimension)
        return point

    def grid(self, origin: str) -> list[Point]:
        for dimension in self.dimensions:
            if dimension.count > MAX_GRID:
                raise InputError(f"{origin}: {dimension.key} needs choices or a coarser step, to try every value")
        points = list(itertools.islice(_combinations(self.dimensions, Dimension.values, {}), MAX_GRID + 1))
        if len(points) > MAX_GRID:
            raise InputError(f"{origin}: the grid has more than {MAX_GRID:,} points; sample it with tpe instead")
        return points

    def check(self, base: Recipe, origin: str) -> None:
        """Refuse a space that holds a point with no valid recipe."""
        for point in self._points_to_check():
            try:
                base.override(point)
            except InputError as error:
                hint = "; narrow the space, or add a `when`" if "ignored" in str(error) else ""
                raise InputError(f"{origin}: {error} (at {describe(point)}){hint}") from None

    def _points_to_check(self) -> Iterator[Point]:
        # Every value of the network's shape, and of a choice among words, is combined with every other. A number
        # stays at its largest, where it is most likely to be refused, unless another setting needs it above zero.
        conditions = {key for dimension in self.dimensions for key in dimension.when}

        def probes(dimension: Dimension) -> list[Any]:
            values = dimension.values()
            is_number = all(isinstance(value, int | float) for value in values)
            if dimension.key.startswith("model.") or dimension.key in conditions or not is_number:
                return values if len(values) <= 50 or dimension.key in conditions else [*values[:2], values[-1]]
            return [max(values), min(values)] if dimension.key in NEEDED_ABOVE_ZERO else [max(values)]

        points = list(itertools.islice(_combinations(self.dimensions, probes, {}), MAX_CHECKED_COMBINATIONS + 1))
        if len(points) > MAX_CHECKED_COMBINATIONS:
            draw, options = random.Random(0), {dimension.key: probes(dimension) for dimension in self.dimensions}
            points = [self.point(lambda each: draw.choice(options[each.key])) for _ in points]
        for dimension in self.dimensions:
            host = next((point for point in points if dimension.key in point), None)
            if host is None:
                raise InputError(f"the condition of {dimension.key} can never hold")
            values = dimension.values()
            for value in values if len(values) <= 50 else (values[0], values[-1]):
                if dimension.key not in conditions:
                    yield host | {dimension.key: value}
        yield from points


def parse_space(table: Mapping[str, Any], origin: str, base: Recipe | None = None) -> Space:
    """`base` adds the settings of its plug-ins."""
    dimensions = {key: _dimension(key, entry, f"{origin}: {key}", base) for key, entry in _entries(table, "")}
    if not dimensions:
        raise InputError(f'{origin} is empty; add a line such as "regularization.dropout" = [0.1, 0.3]')
    for dimension in dimensions.values():
        for key, values in dimension.when.items():
            problem = f"{origin}: {dimension.key}: `when` names {key}"
            if key not in dimensions:
                raise InputError(f"{problem}, which is not searched here{did_you_mean(key, dimensions)}")
            if dimensions[key].count > MAX_GRID or not (values and all(map(dimensions[key].holds, values))):
                raise InputError(f"{problem} = {_listed(values)}, but that is {dimensions[key]}")
    try:
        order = list(graphlib.TopologicalSorter({key: each.when for key, each in dimensions.items()}).static_order())
    except graphlib.CycleError as error:
        raise InputError(f"{origin}: conditions go in a circle: {' -> '.join(error.args[1])}") from None
    for short, keys in SHORTHANDS.items():
        if short in dimensions and set(keys) <= set(dimensions):
            raise InputError(f"{origin}: {short} would be ignored: {' and '.join(keys)} replace it")
    return Space(tuple(dimensions[key] for key in order))


def describe(point: Point) -> str:
    """As KEY=VALUE arguments of `lowres train`."""
    return " ".join(f"{key}={_listed([value])}" for key, value in point.items()) or "the base recipe"


def _entries(table: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """TOML nests a dotted key unless it is quoted; both spellings mean the same here."""
    for name, value in table.items():
        key = prefix + name
        if isinstance(value, Mapping) and "." not in key and not value.keys() & _Entry.model_fields.keys():
            yield from _entries(value, f"{key}.")
        else:
            yield key, value


def _dimension(key: str, written: Any, origin: str, base: Recipe | None) -> Dimension:
    if not isinstance(written, list | Mapping):
        raise InputError(f"{origin} must be a list of choices or a range; a fixed value goes under [set]")
    entry = validate(_Entry, {"choices": written} if isinstance(written, list) else written, origin)
    when = {name: value if isinstance(value, list) else [value] for name, value in flatten(entry.when or {}).items()}
    kind = _type_of(key, base)
    if entry.choices is not None:
        choices = [float(value) if kind is float and type(value) is int else value for value in entry.choices]
        return Dimension(key, CategoricalDistribution(choices), when)
    assert entry.low is not None and entry.high is not None
    if kind in (str, bool):
        raise InputError(f"{origin} is not a number, so it needs a list of choices")
    if kind is not int:
        return Dimension(key, FloatDistribution(entry.low, entry.high, entry.log, entry.step), when)
    if not all(bound.is_integer() for bound in (entry.low, entry.high, entry.step or 1.0)):
        raise InputError(f"{origin} takes whole numbers, so low, high and step must be whole")
    return Dimension(key, IntDistribution(int(entry.low), int(entry.high), entry.log, int(entry.step or 1)), when)


def _type_of(key: str, base: Recipe | None) -> type | None:
    """None for an unknown key, which `Space.check` reports with the recipe's own message."""
    key = full_keys(key)[0]
    defaults = [Recipe.model_validate({"model": {"kind": kind}}).flat() for kind in NETWORKS]
    defaults += [base.flat()] if base else []
    return next((type(flat[key]) for flat in defaults if key in flat), None)


def _combinations(
    dimensions: Sequence[Dimension], values_of: Callable[[Dimension], list[Any]], point: Point
) -> Iterator[Point]:
    if not dimensions:
        yield point
    elif not dimensions[0].applies_to(point):
        yield from _combinations(dimensions[1:], values_of, point)
    else:
        for value in values_of(dimensions[0]):
            yield from _combinations(dimensions[1:], values_of, point | {dimensions[0].key: value})


def _listed(values: Sequence[Any]) -> str:
    return ", ".join(str(value).lower() if isinstance(value, bool) else str(value) for value in values)
