"""Sweep files: a corpus and a base recipe, with a `[study]` section, a `[table]` section, or both."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from lowres.errors import InputError
from lowres.recipe import Recipe, load_recipe
from lowres.settings import Settings, SettingsT, find_toml, read_toml, validate


class _SweepFile(Settings):
    title: str = ""
    corpus: str
    recipe: str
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

    @property
    def name(self) -> str:
        return self.path.stem

    def section(self, name: Literal["study", "table"], schema: type[SettingsT]) -> SettingsT:
        if name not in self.sections:
            others = "".join(f"; run it with `lowres {other}`" for other in self.sections)
            raise InputError(f"{self.path} has no [{name}] section{others}")
        return validate(schema, self.sections[name], f"{self.path}: [{name}]")


def load_recipe_of_sweep(path: Path, name: str) -> Recipe:
    """A recipe that the sweep at `path` names: a file relative to it, or a shipped one."""
    beside = path.parent / name
    try:
        return load_recipe(beside if beside.is_file() else name)
    except InputError as error:
        raise InputError(f"{path}: recipe: {error}") from None


def load_sweep(name: str | Path, corpus: str | None = None) -> Sweep:
    """The sweep in a TOML file, or the shipped one of that name. `corpus` replaces the one it names."""
    path = find_toml(name, "sweeps")
    file = validate(_SweepFile, read_toml(path), path)
    recipe = load_recipe_of_sweep(path, file.recipe).override(file.set or {}, path)
    sections = {key: values for key, values in (("study", file.study), ("table", file.table)) if values is not None}
    return Sweep(path, file.title or path.stem, corpus or file.corpus, recipe, sections, file.set or {})
