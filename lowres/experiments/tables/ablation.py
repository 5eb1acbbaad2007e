"""The `[table]` section of a sweep file, and the recipe, decoding and label that each of its rows stands for."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, ValidationInfo, field_validator, model_validator

from lowres.core.errors import InputError, did_you_mean
from lowres.core.settings.labels import describe_changes
from lowres.core.settings.loading import Settings, flatten, validate
from lowres.core.settings.metric_info import MetricInfo
from lowres.core.settings.recipe import Recipe
from lowres.core.settings.sections import Count
from lowres.data.corpora.subsets import format_size, parse_size
from lowres.experiments.sweep import Sweep
from lowres.experiments.tables.metrics import table_metric
from lowres.experiments.tables.tuned_rows import Tuning, WinnerFinder
from lowres.store.identity import Decoding
from lowres.store.origins import Origin, recipe_name
from lowres.store.workspace import Workspace

RowName = Any  # a number from 1, or a label; `find_row` checks it
Value = TypeVar("Value")
Seed = Annotated[int, Field(ge=0, lt=2**32, strict=True)]
MAX_SAMPLES = 1000
NOT_IN_LABEL = re.compile(r"[^A-Za-z0-9:._-]+")


class RowSettings(Settings):
    label: str = ""
    latex_label: str = ""
    recipe: str = ""
    recipe_by_size: dict[str, str] = Field(default_factory=dict)
    study: str = ""
    network: Literal["transformer", "rnn"] | None = None
    set: dict[str, Any] = Field(default_factory=dict)
    decoding: dict[str, Any] = Field(default_factory=dict)
    ensemble: tuple[RowName, ...] = ()
    translations: Any = None
    published: dict[str, Annotated[float, Field(strict=True)]] = Field(default_factory=dict)

    @field_validator("ensemble", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return value if isinstance(value, list | tuple) else [value]

    @field_validator("translations")
    @classmethod
    def _names_files(cls, value: Any) -> Any:
        names = value.values() if isinstance(value, dict) else [value]
        if not value or not all(isinstance(name, str) for name in names):
            raise ValueError('give a file, or one for each corpus, as in {first = "a.txt", second = "b.txt"}')
        return value


class PublishedSettings(Settings):
    source: str
    metric: str = "bleu"
    note: str = ""


class TableSettings(Settings):
    sizes: list[Any] = Field(default=["full"], min_length=1)
    samples: list[Count] = Field(default=[1], min_length=1, max_length=MAX_SAMPLES)
    seed: Seed | None = None
    seeds: list[Seed] = Field(default=[], max_length=MAX_SAMPLES)
    mode: Literal["cumulative", "independent", "leave-one-out"] = "cumulative"
    metrics: list[str] = Field(default=["bleu"], min_length=1, alias="metric")
    split: Literal["test", "valid"] = "test"
    baseline: RowName = None
    decoding: Decoding = Decoding()
    published: PublishedSettings | None = None
    label: str = ""
    rows: Annotated[list[RowSettings], Field(min_length=1)]

    @property
    def metric(self) -> str:
        return self.metrics[0]

    @field_validator("metrics", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return value if isinstance(value, list) else [value]

    @field_validator("sizes", "samples", "seeds", "metrics")
    @classmethod
    def _once_each(cls, values: list[Any], info: ValidationInfo) -> list[Any]:
        values = [size_name(size) for size in values] if info.field_name == "sizes" else values
        if repeated := [value for index, value in enumerate(values) if value in values[:index]]:
            raise ValueError(f"{repeated[0]} is listed twice")
        return values

    @field_validator("label")
    @classmethod
    def _fits_latex(cls, label: str) -> str:
        if NOT_IN_LABEL.search(label):
            raise ValueError("it is the key of LaTeX's \\label, such as tab:main, so use letters, digits and : . _ -")
        return label

    @model_validator(mode="after")
    def _one_kind_of_replicate(self) -> Self:
        if self.seeds and self.seed is not None:
            raise ValueError("give seed or seeds, not both")
        if self.seeds and len(self.samples) > 1:
            raise ValueError("seeds repeat the runs on one sample; several samples already have a seed each")
        return self


@dataclass(frozen=True)
class Row:
    number: int
    label: str
    recipes: Mapping[str, tuple[Recipe, ...]]
    """By size: one, or the members of an ensemble."""
    decoding: Decoding
    baseline: int | None
    """The row that this one is tested against."""
    published: Mapping[str, float]
    origins: Mapping[str, tuple[Origin, ...]]
    """One for each of `recipes`."""
    seeds: tuple[int, ...] = ()
    """One for each of `recipes`, in an ensemble of replicates. Other rows take each replicate's seed in turn."""
    latex_label: str = ""
    tunings: Mapping[str, tuple[Tuning, ...]] = field(default_factory=dict)
    """By size: the studies whose winners its recipes are, or build on."""
    translations: str | None = None
    """The file of another system, with its placeholders, in a row without recipes. Empty if this corpus has none."""


@dataclass(frozen=True)
class Ablation:
    sweep: Sweep
    settings: TableSettings
    rows: tuple[Row, ...]
    metrics: tuple[MetricInfo, ...]
    """Each gives a table of the same runs."""

    @property
    def label(self) -> str:
        """The key of LaTeX's \\label."""
        return self.settings.label or f"tab:{NOT_IN_LABEL.sub('-', self.sweep.variant)}"

    @property
    def tunings(self) -> list[Tuning]:
        return list(dict.fromkeys(one for row in self.rows for each in row.tunings.values() for one in each))

    def record_folders(self, given: Sequence[Path] | None = None) -> Sequence[Path]:
        """Those given, or else the one beside the sweep's file."""
        for folder in given or []:
            if not folder.is_dir():
                raise InputError(f"--records {folder} is not a folder")
        return [self.sweep.records] if given is None else given

    def seeds(self, sample: int) -> list[int]:
        return self.settings.seeds or [sample if self.settings.seed is None else self.settings.seed]


def size_name(size: Any) -> str:
    """One spelling for 5000, "5,000" and "5K"."""
    return format_size(parse_size(size))


def find_row(name: RowName, rows: Sequence[Row], origin: str) -> Row:
    """The row with this number or label."""
    matches = [row for row in rows if str(row.number) == str(name)] or [row for row in rows if row.label == name]
    if len(matches) > 1:
        raise InputError(f"{origin}: several rows have the label {name!r}; give the row's number")
    if not matches:
        hint = did_you_mean(str(name), [row.label for row in rows])
        raise InputError(f"{origin}: {name!r} is not the number or label of one of rows 1 to {len(rows)}{hint}")
    return matches[0]


def load_ablation(
    sweep: Sweep,
    metric: str | Sequence[str] | None = None,
    more_sizes: Sequence[str] | None = None,
    workspace: Workspace | None = None,
    records: Sequence[Path] | None = None,
    **changes: Any,
) -> Ablation:
    """Resolve and check every row. `metric` and `changes` replace settings of `[table]`, unless they are None.

    Studies' winners are looked for in `records`, in the sweep's own records and in `workspace`.
    """
    settings = sweep.section("table", TableSettings)
    if added := {size_name(size) for size in more_sizes or ()} - set(settings.sizes):
        changes["sizes"] = sorted([*settings.sizes, *added], key=lambda size: parse_size(size) or math.inf)
    if metric:
        changes["metrics"] = list(dict.fromkeys([metric] if isinstance(metric, str) else metric))
    settings = settings.model_copy(update={key: value for key, value in changes.items() if value is not None})
    origin = "--metric" if metric else f"{sweep.path}: [table]: metric"
    metrics = tuple(table_metric(name, sweep.recipe, origin) for name in settings.metrics)
    if settings.published:
        table_metric(settings.published.metric, sweep.recipe, f"{sweep.path}: [table]: published.metric")
    ablation = Ablation(sweep, settings, (), metrics)
    finder = WinnerFinder(sweep, workspace, [*(records or ()), *ablation.record_folders()])
    columns = [_RowBuilder(sweep, settings, size, finder).build() for size in settings.sizes]
    rows = [_across_sizes(by_size) for by_size in zip(*columns, strict=True)]
    if settings.baseline is not None:
        named = find_row(settings.baseline, rows, "baseline" if changes.get("baseline") else f"{sweep.path}: baseline")
        rows = [replace(row, baseline=None if row is named else named.number) for row in rows]
    return replace(ablation, rows=tuple(rows))


def _across_sizes(by_size: Sequence[Row]) -> Row:
    recipes = {size: recipes for row in by_size for size, recipes in row.recipes.items()}
    origins = {size: origins for row in by_size for size, origins in row.origins.items()}
    tunings = {size: tunings for row in by_size for size, tunings in row.tunings.items()}
    label = " / ".join(dict.fromkeys(row.label for row in by_size))
    return replace(by_size[0], recipes=recipes, label=label, origins=origins, tunings=tunings)


@dataclass(frozen=True)
class _System:
    recipe: Recipe
    decoding: Decoding

    def flat(self) -> dict[str, Any]:
        return self.recipe.flat() | flatten({"decoding": self.decoding.model_dump()})

    def changed(self, rows: Iterable[RowSettings], origin: str) -> "_System":
        recipe: dict[str, Any] = {}
        decoding = self.decoding.model_dump()
        for row in rows:  # merged first, since one row's setting may be valid only beside another's
            recipe |= flatten(row.set)
            decoding |= row.decoding
        return _System(self.recipe.override(recipe, origin), validate(Decoding, decoding, f"{origin}: decoding"))


class _RowBuilder:
    """Resolves the rows at one size. The first, and each with a `recipe` or `study`, starts a group to build on."""

    def __init__(self, sweep: Sweep, settings: TableSettings, size: str, finder: WinnerFinder) -> None:
        self.sweep, self.settings, self.size, self.finder = sweep, settings, size, finder
        self.tunings: tuple[Tuning, ...] = ()
        self.rows: list[Row] = []
        self.start = self.parent = _System(sweep.recipe, settings.decoding)
        self.parent_number = 0
        self.ingredients: dict[int, RowSettings] = {}
        self.recipe_name = sweep.recipe_name
        self.origins: dict[Recipe, Origin] = {}

    def build(self) -> list[Row]:
        for number in range(1, len(self.settings.rows) + 1):
            self._add(number)
        return self.rows

    def _add(self, number: int) -> None:
        written, origin = self.settings.rows[number - 1], f"{self.sweep.path}: row {number}"
        if any(row.recipe_by_size for row in self.settings.rows[: number - 1]):
            origin += f" at {self.size}"
        baseline = number - 1 or None
        if written.recipe_by_size and not written.recipe:
            raise InputError(f"{origin}: recipe_by_size replaces the row's recipe at some sizes, so give it a recipe")
        if written.study and written.recipe:
            raise InputError(f"{origin}: a study's winner is the row's recipe, so give study or recipe, not both")
        if written.network and not written.study:
            raise InputError(f'{origin}: network chooses among a study\'s winners; without one, set "model.kind"')
        if written.published and not self.settings.published:
            raise InputError(f"{origin}: published figures need a [table.published] section that names their source")
        seeds: tuple[int, ...] = ()
        if written.translations:
            self.rows.append(self._other_system(number, written, origin))
            return
        if written.ensemble:
            members = self._members(written, origin)
            tunings = tuple(one for member in members for one in member.tunings[self.size])
            if len(members) == 1:
                baseline = members[0].number
                recipes, seeds, decoding, label = self._ensemble_of_replicates(members[0], written, origin)
            else:
                recipes, decoding, label = self._ensemble(members, written, origin)
        else:
            if not self.parent_number or written.recipe or written.study:
                system, label = self._start_group(number, written, origin)
            else:
                baseline = self.parent_number
                system, label = self._build_on_parent(number, written, origin)
            recipes, decoding, tunings = (system.recipe,), system.decoding, self.tunings
            self.origins[system.recipe] = Origin(recipe=self.recipe_name, sweep=self.sweep.name)
        if decoding.replace_unknown and recipes[0].subwords.kind != "word":
            raise InputError(f"{origin}: decoding.replace_unknown needs a word vocabulary (subwords.kind = word)")
        label = " ".join(written.label.split()) or label
        published = self._by_size(written.published, f"{origin}: published", "a figure")
        origins = {self.size: tuple(self.origins[recipe] for recipe in recipes)}
        row = Row(
            number, label, {self.size: recipes}, decoding, baseline, published, origins, seeds, written.latex_label
        )
        self.rows.append(replace(row, tunings={self.size: tunings}))

    def _other_system(self, number: int, written: RowSettings, origin: str) -> Row:
        """It is tested against the last row that has replicates, since two single systems get no arrow."""
        if others := written.model_fields_set - {"translations", "label", "latex_label", "published"}:
            raise InputError(f"{origin}: a file of translations is scored as it is, so it takes no {min(others)}")
        file, corpus = written.translations, self.sweep.corpus
        label = Path(file).name if isinstance(file, str) and "{" not in file else "other system"
        if isinstance(file, dict) and corpus not in file:
            raise InputError(f'{origin}: translations has no file for {corpus}; for empty cells, add {corpus} = ""')
        if isinstance(file, str) and len(self.sweep.corpora) > 1 and "{corpus}" not in file:
            example = ", ".join(f'{name} = "FILE"' for name in self.sweep.corpora)
            raise InputError(f"{origin}: translations needs a file for each corpus, as in {{{example}}}")
        repeated = [row for row in self.rows if row.translations is None and not row.seeds] or self.rows
        return Row(
            number,
            " ".join(written.label.split()) or label,
            recipes={self.size: ()},
            decoding=self.settings.decoding,
            baseline=repeated[-1].number if repeated else None,
            published=self._by_size(written.published, f"{origin}: published", "a figure"),
            origins={self.size: ()},
            latex_label=written.latex_label,
            tunings={self.size: ()},
            translations=file if isinstance(file, str) else file[corpus],
        )

    def _start_group(self, number: int, written: RowSettings, origin: str) -> tuple[_System, str]:
        recipe = self.sweep.recipe
        names = self._by_size(written.recipe_by_size, f"{origin}: recipe_by_size", "a recipe")
        if name := names.get(self.size, written.recipe):
            recipe = self.sweep.recipe_named(name, f"{origin}: [set]")
            self.recipe_name = recipe_name(name)
        label = recipe_name(name).removesuffix(".toml") or "base"
        self.tunings = (self.finder.tuning(written.study, written.network or "", self.size),) if written.study else ()
        for tuning in self.tunings:
            recipe, self.recipe_name = tuning.recipe(self.sweep, origin), ""
            label = f"best {written.network or 'recipe'} of {Path(written.study).name.removesuffix('.toml')}"
        plain = _System(recipe, self.settings.decoding)
        self.start = self.parent = plain.changed([written], origin)
        self.parent_number = number
        if changes := describe_changes(_keys(written), plain.flat(), self.start.flat()):
            label += f" + {changes}"
        if self.settings.mode == "leave-one-out":
            self.ingredients = self._rest_of_group(number)
            self.parent = self.start.changed(self.ingredients.values(), f"{origin}, with every change")
            label += " with every change" if self.ingredients else ""
        return self.parent, label

    def _rest_of_group(self, first: int) -> dict[int, RowSettings]:
        group = {}
        for number, written in enumerate(self.settings.rows[first:], first + 1):
            if written.recipe or written.study:
                break
            if not (written.ensemble or written.translations):
                group[number] = written
        return group

    def _build_on_parent(self, number: int, written: RowSettings, origin: str) -> tuple[_System, str]:
        leaving_out = self.settings.mode == "leave-one-out"
        if leaving_out:
            system = self.start.changed([row for other, row in self.ingredients.items() if other != number], origin)
        else:
            system = self.parent.changed([written], origin)
        changes = describe_changes(_keys(written), self.parent.flat(), system.flat(), leaving_out)
        sign = "−" if leaving_out else "+"
        label = f"{self.parent_number} {sign} {changes}" if changes else f"same as {self.parent_number}"
        if self.settings.mode == "cumulative":
            self.parent, self.parent_number = system, number
        return system, label

    def _members(self, written: RowSettings, origin: str) -> list[Row]:
        if written.recipe or written.study or written.set:
            raise InputError(
                f"{origin}: an ensemble is made of earlier rows' runs, so it takes no recipe or set, nor a study"
            )
        if not self.rows:
            raise InputError(f"{origin}: an ensemble is made of earlier rows' runs, so it cannot come first")
        members = [find_row(name, self.rows, f"{origin}: ensemble") for name in written.ensemble]
        if files := [member.number for member in members if member.translations is not None]:
            raise InputError(f"{origin}: row {files[0]} is a file of translations, so it cannot join an ensemble")
        if pooled := [member.number for member in members if member.seeds]:
            raise InputError(f"{origin}: row {pooled[0]} is an ensemble of replicates, so it cannot join another")
        return members

    def _ensemble_of_replicates(
        self, member: Row, written: RowSettings, origin: str
    ) -> tuple[tuple[Recipe, ...], tuple[int, ...], Decoding, str]:
        """It decodes as its row does, so that their difference is the ensemble's alone."""
        settings = self.settings
        seeds = settings.seeds or (settings.samples if settings.seed is None and self.size == "full" else [])
        if len(seeds) < 2:
            raise InputError(
                f"{origin}: an ensemble of one row's replicates needs several runs on the same pairs, for one "
                "vocabulary; give the table seeds = [1, 2, 3], and no samples"
            )
        plain = _System(member.recipes[self.size][0], member.decoding)
        system = plain.changed([written], origin)
        label = f"ensemble of row {member.number}'s {len(seeds)} seeds"
        if changes := describe_changes(_keys(written), plain.flat(), system.flat()):
            label += f" + {changes}"
        each_seed, recipes = zip(*product(seeds, member.recipes[self.size]), strict=True)
        return recipes, each_seed, system.decoding, label

    def _ensemble(
        self, members: Sequence[Row], written: RowSettings, origin: str
    ) -> tuple[tuple[Recipe, ...], Decoding, str]:
        recipes = tuple(dict.fromkeys(recipe for member in members for recipe in member.recipes[self.size]))
        if len(recipes) < 2:
            raise InputError(f"{origin}: an ensemble needs rows with at least two different recipes")
        if len({recipe.subwords for recipe in recipes}) > 1:
            raise InputError(f"{origin}: an ensemble needs one vocabulary, but its rows differ in `subwords` settings")
        mixtures = {(one.transfer.helpers, one.transfer.temperature) for one in recipes}
        tags = {bool(one.transfer.helpers and one.train.both_directions_share) for one in recipes}
        if len(mixtures) > 1 or len(tags) > 1:
            raise InputError(f"{origin}: an ensemble needs one vocabulary, but its rows differ in how they use helpers")
        system = self.parent.changed([written], origin)
        label = "ensemble of " + ", ".join(str(member.number) for member in members)
        changes = describe_changes(_keys(written), self.parent.flat(), system.flat())
        return recipes, system.decoding, f"{label} + {changes}" if changes else label

    def _by_size(self, written: Mapping[str, Value], origin: str, what: str) -> dict[str, Value]:
        try:
            values = {size_name(size): value for size, value in written.items()}
        except InputError as error:
            raise InputError(f"{origin}: {error}") from None
        if len(values) < len(written):
            raise InputError(f"{origin} lists a size twice")
        if strays := [size for size in values if size not in self.settings.sizes]:
            raise InputError(f"{origin} has {what} for {strays[0]}, which is not among the table's sizes")
        return values


def _keys(written: RowSettings) -> list[str]:
    return [*flatten(written.set), *flatten({"decoding": written.decoding})]
