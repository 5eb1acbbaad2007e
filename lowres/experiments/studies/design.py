"""The `[study]` section of a sweep, checked in full before any data is read or any run trained."""

import random
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from lowres.core.errors import InputError
from lowres.core.settings.loading import Settings, flatten
from lowres.core.settings.recipe import NETWORKS, SHORTHANDS, Recipe, full_keys
from lowres.core.settings.sections import Count, TransferSettings
from lowres.data.corpora.subsets import parse_size
from lowres.experiments.studies.pruners import PrunerSettings
from lowres.experiments.studies.samplers import SamplerSettings
from lowres.experiments.studies.space import NETWORK, Dimension, Point, Space, parse_space
from lowres.experiments.sweep import Sweep
from lowres.metrics.catalog import BLEU, LOSS, find_metric
from lowres.store.studies import COSTS, Objective, find_objective

MAX_TRIALS = 100_000
Few = Annotated[int, Field(ge=0, le=100, strict=True)]


class StudySettings(Settings):
    sizes: Annotated[list[Any], Field(min_length=1)] = Field(default=["full"])
    """Training pairs. Each size is a study of its own."""
    sample: Count = 1
    seed: Annotated[int, Field(ge=0, lt=2**31, strict=True)] = 1
    """Of every trial's run, and of the sampler."""
    trials: Annotated[Count, Field(le=MAX_TRIALS)] | None = None
    """Per size, pruned and failed ones included. A grid or a greedy search needs no number."""
    objectives: Annotated[list[Objective], Field(min_length=1)] = Field(default=[BLEU])
    """Where the sweep states none, `settle` chooses."""
    sampler: SamplerSettings = SamplerSettings()
    pruner: PrunerSettings = PrunerSettings()
    finalists: Few = 3
    """The best trials of each network, which are trained again to choose the winner."""
    reruns: Annotated[Few, Field(gt=0)] = 2
    """Of each finalist, each on the next sample with the next seed."""
    space: dict[str, Any] | None = None
    enqueue: list[dict[str, Any]] = Field(default=[])
    """The first trials: values for keys of the space, and a `recipe` to take the others from."""
    steps: Annotated[list[dict[str, Any]], Field(min_length=1)] | None = None
    """A greedy search: small spaces, tried one after another."""

    @field_validator("sampler", "pruner", mode="before")
    @classmethod
    def _name_alone(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Settings) else {"kind": value}

    @field_validator("sizes", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return value if isinstance(value, list) else [value]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.space is None) == (self.steps is None):
            raise ValueError("give either [study.space], or [[study.steps]] for a greedy search")
        if len(set(self.objectives)) < len(self.objectives):
            raise ValueError("an objective is repeated")
        for size in self.sizes:
            parse_size(size)
        if self.steps and len(self.objectives) > 1:
            raise ValueError("a greedy search keeps one winner, so it takes one objective")
        ignored = {}
        if self.steps:
            ignored = dict.fromkeys(("sampler", "pruner", "enqueue", "finalists", "reruns"), "in a greedy search")
        elif len(self.objectives) > 1:
            ignored = dict.fromkeys(("pruner", "finalists", "reruns"), "with several objectives")
        elif not self.has_learning_curve:
            ignored = {"pruner": f"with the objective {self.objectives[0]}"}
        if self.finalists == 0:
            ignored["reruns"] = "with finalists = 0"
        switched_off = {"pruner": self.pruner.kind == "none", "finalists": self.finalists == 0}
        for key, reason in ignored.items():
            if key in self.model_fields_set and not switched_off.get(key):
                raise ValueError(f"{key} would be ignored {reason}")
        return self

    @property
    def has_one_ranking(self) -> bool:
        """Whether all trials compete on one number, as pruning and finalists need."""
        return not self.steps and len(self.objectives) == 1

    @property
    def has_learning_curve(self) -> bool:
        return self.has_one_ranking and self.objectives[0] not in COSTS


@dataclass(frozen=True)
class Design:
    sweep: Sweep
    settings: StudySettings
    space: Space
    """In a greedy search, all its steps together."""
    enqueued: list[Point]
    grid: list[Point]
    """Empty unless the sampler is `grid`."""
    steps: list[list[Point]]
    """The candidates of each greedy step."""
    implied: Point = field(default_factory=dict)
    """What `settle` added to the sweep's recipe."""
    earlier_defaults: Point = field(default_factory=dict)
    """Those of `network_defaults` that were different when the study began."""

    def recipe(self, point: Point) -> Recipe:
        return self.sweep.recipe.override(self.changes(point))

    def changes(self, point: Point) -> Point:
        """All that its recipe has in place of the sweep's."""
        return point if self.network_of(point) == self.network_of({}) else self.earlier_defaults | point

    @property
    def network_defaults(self) -> Point:
        """What a trial with the other network has for the settings that the sweep's recipe lacks."""
        own = self.sweep.recipe.flat()
        others = (Recipe.model_validate({"model": {"kind": kind}}) for kind in NETWORKS if kind in self.networks)
        return {key: value for recipe in others for key, value in recipe.flat().items() if key not in own}

    def searched_settings(self, point: Point) -> Point:
        """With the base recipe's value where a greedy step has kept it."""
        flat = self.recipe(point).flat() if self.steps else {}
        values = {key: {flat.get(part) for part in full_keys(key)} for key in self.space.distributions}
        kept = {key: held.pop() for key, held in values.items() if len(held) == 1 and None not in held}
        return {key: (kept | point)[key] for key in values if key in kept | point}

    def network_of(self, point: Point) -> str:
        return str(point.get(NETWORK, self.sweep.recipe.model.kind))

    @property
    def networks(self) -> list[str]:
        """Those that a trial may have. Each has its own finalists and winner."""
        searched = next((one for one in self.space.dimensions if one.key == NETWORK), None)
        kept = [self.network_of({})] if self.steps or not searched or searched.when else []
        return list(dict.fromkeys([*kept, *(searched.values() if searched else ())]))

    @property
    def pruned_by(self) -> Objective:
        name, origin = self.settings.pruner.metric, f"{self.sweep.path}: [study]: pruner.metric"
        return find_metric(name, self.sweep.recipe.metrics, [LOSS], origin) if name else self.settings.objectives[0]

    @property
    def measured(self) -> list[Objective]:
        """What its runs' validations must measure."""
        return [one for one in dict.fromkeys([*self.settings.objectives, self.pruned_by]) if one not in COSTS]

    def transfers(self) -> list[TransferSettings]:
        """Settings that between them name every text and parent that a trial may borrow from."""
        named = [
            TransferSettings.model_validate({dimension.key.removeprefix("transfer."): value})
            for dimension in self.space.dimensions
            if dimension.key in ("transfer.helpers", "transfer.parent", "transfer.parent_corpus")
            for value in dimension.values()
        ]
        if any(dimension.key == "transfer.back_translation" for dimension in self.space.dimensions):
            named.append(TransferSettings(back_translation=1))
        return [self.sweep.recipe.transfer, *named]

    @property
    def everything(self) -> int:
        """The trials of a whole grid or greedy search; 0 for any other."""
        return 1 + sum(map(len, self.steps)) if self.steps else len(self.grid)

    def total(self, trials: int | None) -> int:
        """The most trials that one size gets, when `trials` is what the command line asked for."""
        if trials is not None and not 1 <= trials <= MAX_TRIALS:
            raise InputError(f"--trials is {trials} but must be from 1 to {MAX_TRIALS:,}")
        limits = [limit for limit in (trials or self.settings.trials, self.everything) if limit]
        if not limits:
            raise InputError(f"{self.sweep.path}: [study]: trials is missing; set it, or pass --trials")
        return min(limits)


def load_design(sweep: Sweep) -> Design:
    design = _read_design(sweep)
    # A greedy search begins with the recipe's value, and a conditional setting keeps it where it is not drawn.
    always = [one.key for one in design.space.dimensions if not (design.steps or one.when)]
    searched = {part for key in always for part in full_keys(key)}
    for key in sweep.settings:
        if searched.issuperset(full_keys(key)):
            raise InputError(
                f"{key} would be ignored: the study searches it; change [study.space] in a copy of the sweep"
            )
    return design


def _read_design(sweep: Sweep) -> Design:
    settings = _with_found_objectives(sweep).section("study", StudySettings)
    if settings.steps:
        return _greedy_design(sweep, settings, settings.steps)
    origin = f"{sweep.path}: [study.space]"
    space = parse_space(settings.space or {}, origin, sweep.recipe)
    space.check(sweep.recipe, origin)
    enqueued = [
        _enqueued_point(sweep, space, entry, f"{sweep.path}: [study]: enqueue.{number}")
        for number, entry in enumerate(settings.enqueue, 1)
    ]
    grid = space.grid(origin) if settings.sampler.kind == "grid" else []
    random.Random(settings.seed).shuffle(grid)  # so that a part of the grid is a fair sample of it
    return Design(sweep, settings, space, enqueued, grid, [])


def _with_found_objectives(sweep: Sweep) -> Sweep:
    section, origin = sweep.sections.get("study", {}), f"{sweep.path}: [study]: an objective"
    if (names := section.get("objectives")) is None:
        return sweep
    found = [find_objective(name, sweep.recipe, origin) for name in (names if isinstance(names, list) else [names])]
    return replace(sweep, sections={"study": section | {"objectives": found}})


def _greedy_design(sweep: Sweep, settings: StudySettings, tables: list[dict[str, Any]]) -> Design:
    dimensions: dict[str, Dimension] = {}
    steps = []
    for number, table in enumerate(tables, 1):
        origin = f"{sweep.path}: [study]: steps.{number}"
        step = parse_space(table, origin, sweep.recipe)
        for dimension in step.dimensions:
            for key in dimensions.keys() & {dimension.key, *SHORTHANDS.get(dimension.key, ())}:
                raise InputError(f"{origin}: {key} is already settled by an earlier step")
        dimensions |= {dimension.key: dimension for dimension in step.dimensions}
        # Any earlier step may have kept the base recipe's value, or won with one of its own.
        step.check(sweep.recipe, origin)
        Space(tuple(dimensions.values())).check(sweep.recipe, origin)
        steps.append(step.grid(origin))
    return Design(sweep, settings, Space(tuple(dimensions.values())), [], [], steps)


def _enqueued_point(sweep: Sweep, space: Space, entry: dict[str, Any], origin: str) -> Point:
    changes = flatten(entry)
    start = sweep.recipe
    if "recipe" in changes:
        start = sweep.recipe_named(str(changes.pop("recipe")), origin)
    wanted = start.override(changes, origin).flat()

    def value_of(dimension: Dimension) -> Any:
        value = changes.get(dimension.key, wanted.get(full_keys(dimension.key)[0]))
        if not dimension.holds(value):
            raise InputError(f"{origin}: {dimension.key} is {value}, outside the space ({dimension})")
        return value

    point = space.point(value_of)
    reached = sweep.recipe.override(point, origin).flat()
    for key, value in wanted.items():
        if reached.get(key) != value and key != "train.checkpoint_every":
            raise InputError(f"{origin}: {key} is {value}, but the space leaves it at {reached.get(key)}")
    return point
