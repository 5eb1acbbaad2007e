"""The recipe, decoding, label and baseline that each row of a table stands for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

from lowres.core.errors import InputError, did_you_mean
from lowres.core.settings.labels import describe_changes
from lowres.core.settings.loading import flatten, validate
from lowres.core.settings.recipe import Recipe
from lowres.experiments.sweep import Sweep
from lowres.experiments.tables.table_settings import RowName, RowSettings, TableSettings, size_name
from lowres.experiments.tables.tuned_rows import Tuning, WinnerFinder
from lowres.store.identity import Decoding
from lowres.store.origins import Origin, recipe_name

Value = TypeVar("Value")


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


def find_row(name: RowName, rows: Sequence[Row], origin: str) -> Row:
    """The row with this number or label."""
    matches = [row for row in rows if str(row.number) == str(name)] or [row for row in rows if row.label == name]
    if len(matches) > 1:
        raise InputError(f"{origin}: several rows have the label {name!r}; give the row's number")
    if not matches:
        hint = did_you_mean(str(name), [row.label for row in rows])
        raise InputError(f"{origin}: {name!r} is not the number or label of one of rows 1 to {len(rows)}{hint}")
    return matches[0]


def build_rows(sweep: Sweep, settings: TableSettings, finder: WinnerFinder) -> list[Row]:
    columns = [_RowBuilder(sweep, settings, size, finder).build() for size in settings.sizes]
    return [_across_sizes(by_size) for by_size in zip(*columns, strict=True)]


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
