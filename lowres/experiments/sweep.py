"""Sweep files: a corpus and a base recipe, with a `[study]` section, a `[table]` section, or both."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from lowres.core.errors import InputError
from lowres.core.plugins.sources import Named
from lowres.core.settings.loading import Settings, SettingsT, find_toml, read_toml, validate
from lowres.core.settings.recipe import Loaded, Recipe, load_recipe, plugin_paths, plugin_sections
from lowres.experiments.stored_plugins import stored_plugins
from lowres.store.origins import recipe_name


class _SweepFile(Settings):
    title: str = ""
    corpus: str
    recipe: str
    plugins: Any = None
    set: dict[str, Any] | None = None
    study: dict[str, Any] | None = None
    table: dict[str, Any] | None = None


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

    @property
    def name(self) -> str:
        return self.path.stem

    def recipe_named(self, name: str, origin: str) -> Recipe:
        """A recipe that a row or an enqueued trial names, with the sweep's plug-ins and its `[set]`."""
        plugins = [plugin.with_values(plugin.defaults) for plugin in self.recipe.plugins]
        return load_recipe_of_sweep(self.path, name, [*plugins, *self.recipe.metrics]).override(self.set, origin)

    def section(self, name: Literal["study", "table"], schema: type[SettingsT]) -> SettingsT:
        if name not in self.sections:
            others = "".join(f"; run it with `lowres {other}`" for other in self.sections)
            raise InputError(f"{self.path} has no [{name}] section{others}")
        return validate(schema, self.sections[name], f"{self.path}: [{name}]")


def load_recipe_of_sweep(path: Path, name: str, plugins: Iterable[Loaded] = ()) -> Recipe:
    """A recipe that the sweep at `path` names: a file relative to it, or a shipped one."""
    beside = path.parent / name
    try:
        return load_recipe(beside if beside.is_file() else name, plugins=plugins)
    except InputError as error:
        raise InputError(f"{path}: recipe: {error}") from None


def load_sweep(name: str | Path, corpus: str | None = None, plugins: Iterable[Named] = ()) -> Sweep:
    """The sweep in a TOML file, or the shipped one of that name. `corpus` replaces the one it names."""
    path = find_toml(name, "sweeps")
    file = validate(_SweepFile, read_toml(path), path)
    loaded = plugin_sections(plugins)
    for named in plugin_paths(file.plugins or [], path):
        if named.exists():
            loaded += plugin_sections([named])
        elif not any(plugin.source and plugin.source.file == named.name for plugin in loaded):
            loaded += stored_plugins(named, path)
    recipe = load_recipe_of_sweep(path, file.recipe, loaded).override(file.set or {}, path)
    sections = {key: values for key, values in (("study", file.study), ("table", file.table)) if values is not None}
    unmentioned = [one for one in recipe.plugins if not re.search(f"'{one.name}['.]", repr(sections))]
    Recipe().with_plugins(unmentioned).warn_of_idle_plugins()
    return Sweep(
        path, file.title or path.stem, corpus or file.corpus, recipe, sections, file.set or {}, recipe_name(file.recipe)
    )
