"""Sweep files: a corpus and a base recipe, with a `[study]` section, a `[table]` section, or both."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import InstanceOf, field_validator

from lowres.core.errors import InputError
from lowres.core.plugins.sources import Named
from lowres.core.settings.auto_name import auto_minutes
from lowres.core.settings.loaded_plugins import Loaded, plugin_paths, plugin_sections
from lowres.core.settings.loading import Settings, SettingsT, find_toml, flatten, read_toml, validate
from lowres.core.settings.recipe import SHORTHANDS, Recipe, full_keys
from lowres.core.settings.recipe_files import load_recipe
from lowres.experiments.auto_subset import subset_for_auto
from lowres.experiments.stored_plugins import stored_plugins
from lowres.runs.budgets.auto import named_recipe
from lowres.runs.budgets.changes import as_arguments
from lowres.runs.budgets.statistics import Statistics
from lowres.store.identity import digest_of
from lowres.store.origins import recipe_name
from lowres.store.workspace import Workspace


class _SweepFile(Settings):
    title: str = ""
    corpus: Any
    recipe: str | InstanceOf[Recipe]
    plugins: Any = None
    records: str | None = None
    set: dict[str, Any] | None = None
    study: dict[str, Any] | None = None
    table: dict[str, Any] | None = None

    @field_validator("corpus")
    @classmethod
    def _one_or_many(cls, value: Any) -> tuple[str, ...]:
        names = value if isinstance(value, list | tuple) else [value]
        if not names or not all(isinstance(name, str) for name in names):
            raise ValueError("give the name of a corpus, or a list of names")
        return tuple(dict.fromkeys(names))


@dataclass(frozen=True)
class Sweep:
    path: Path
    title: str
    corpus: str
    recipe: Recipe
    """The file's `recipe` with its `[set]` applied."""
    sections: dict[str, dict[str, Any]]
    set: dict[str, Any]
    """It also applies to a recipe that a row or an enqueued trial names."""
    recipe_name: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    """The part of `set` that the caller added, as the recipe has it."""
    corpora: tuple[str, ...] = ()
    """All that a table shows side by side, of which `corpus` is one."""
    records: Path = Path()
    """The folder of its result records."""
    auto_pairs: int = 0
    """If its recipe is `auto`, the training pairs that it was fitted to."""

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def variant(self) -> str:
        """Its name, marked with the caller's settings, so that their studies and W&B groups stay apart from its own."""
        return f"{self.name}+{digest_of(self.settings)[:6]}" if self.settings else self.name

    def for_each_corpus(self) -> list["Sweep"]:
        return [replace(self, corpus=name) for name in self.corpora]

    @property
    def plugins(self) -> list[Loaded]:
        """With their settings at the defaults."""
        return [*(plugin.with_values(plugin.defaults) for plugin in self.recipe.plugins), *self.recipe.metrics]

    def recipe_named(self, name: str, origin: str) -> Recipe:
        """A recipe that a row or an enqueued trial names, with the sweep's plug-ins and its `[set]`."""
        return load_recipe_of_sweep(self.path, name, self.plugins).override(self.set, origin)

    def section(self, name: Literal["study", "table"], schema: type[SettingsT]) -> SettingsT:
        if name not in self.sections:
            others = "".join(f"; run it with `lowres {other}`" for other in self.sections)
            raise InputError(f"{self.path} has no [{name}] section{others}")
        if name == "study" and len(self.corpora) > 1:
            raise InputError(f"a study has one corpus; choose among {', '.join(self.corpora)} with --corpus")
        return validate(schema, self.sections[name], f"{self.path}: [{name}]")


def load_recipe_of_sweep(path: Path, name: str, plugins: Iterable[Loaded] = ()) -> Recipe:
    """A recipe that the sweep at `path` names: a file relative to it, or a shipped one."""
    from_here = Path(name).is_file() and not (path.parent / name).is_file()
    try:
        return load_recipe(name if from_here else find_toml(name, "recipes", path.parent), plugins=plugins)
    except InputError as error:
        raise InputError(f"{path}: recipe: {error}") from None


def load_sweep(
    name: str | Path | Mapping[str, Any],
    corpus: str | Sequence[str] | None = None,
    plugins: Iterable[Named] = (),
    settings: Mapping[str, Any] | None = None,
    workspace: Workspace | None = None,
) -> Sweep:
    """The sweep in a TOML file or a dict, or the shipped one of that name.

    `corpus` replaces the one that it names, and `settings` join its `[set]`.
    """
    path = Path("sweep") if isinstance(name, Mapping) else find_toml(name, "sweeps")
    written = dict(name) if isinstance(name, Mapping) else read_toml(path)
    file = validate(_SweepFile, written | ({"corpus": corpus} if corpus else {}), path)
    records = path.parent / (Path("records", path.stem) if file.records is None else Path(file.records).expanduser())
    loaded = plugin_sections(plugins)
    for named in plugin_paths(file.plugins or [], path):
        if named.exists():
            loaded += plugin_sections([named])
        elif not any(plugin.source and plugin.source.file == named.name for plugin in loaded):
            loaded += stored_plugins(workspace or Workspace(), named, path, records)
    auto_pairs = 0
    if isinstance(file.recipe, Recipe):
        recipe = file.recipe.with_plugins(loaded)
    elif minutes := auto_minutes(file.recipe, path.parent):
        subset = subset_for_auto(workspace or Workspace(), file.corpus, file.study or {}, file.table or {}, path)
        recipe = named_recipe(Statistics.of_subset(subset), minutes).with_plugins(loaded)
        auto_pairs = subset.manifest.size
    else:
        recipe = load_recipe_of_sweep(path, file.recipe, loaded)
    given = flatten(settings or {})
    replaced = {part for key in given for part in SHORTHANDS.get(key, ())}
    changes = {key: value for key, value in flatten(file.set or {}).items() if key not in replaced} | given
    recipe = recipe.override(changes, f"{path} with {as_arguments(given)}" if given else path)
    given = {key: recipe.flat()[full_keys(key)[0]] for key in given}
    sections = {key: values for key, values in (("study", file.study), ("table", file.table)) if values is not None}
    _warn_of_idle_plugins(recipe, sections)
    title = (file.title or path.stem) + (f" ({as_arguments(given)})" if given else "")
    base = recipe_name(file.recipe)
    return Sweep(path, title, file.corpus[0], recipe, sections, changes, base, given, file.corpus, records, auto_pairs)


def _warn_of_idle_plugins(recipe: Recipe, sections: Mapping[str, Any]) -> None:
    """A row or a trial may switch one on. Yet with a default such as 0.1, the base would read as on, and be off."""
    for plugin in recipe.plugins:
        if all(plugin.defaults.values()) or not re.search(f"'{plugin.name}['.]", repr(sections)):
            Recipe().with_plugins([plugin]).warn_of_idle_plugins()
