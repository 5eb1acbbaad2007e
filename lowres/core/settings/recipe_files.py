"""Loading a recipe from its file, and from those that it extends."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from lowres.core.errors import InputError
from lowres.core.plugins.sources import Named
from lowres.core.settings.loaded_plugins import Loaded, plugin_paths, plugin_sections
from lowres.core.settings.loading import find_toml, flatten, read_toml
from lowres.core.settings.recipe import Recipe


def load_recipe(
    name: str | Path, overrides: Mapping[str, Any] | None = None, plugins: Iterable[Named | Loaded] = ()
) -> Recipe:
    """The recipe in a TOML file, or the shipped one of that name, with `plugins` loaded and `overrides` applied."""
    if not isinstance(name, str | PathLike):
        raise InputError(f"load_recipe takes a recipe's name or file, not {type(name).__name__}; changes come second")
    recipe = _load(find_toml(name, "recipes"), (), plugin_sections(plugins))
    return recipe.override(overrides) if overrides else recipe


def _load(path: Path, extended_by: tuple[Path, ...], plugins: Sequence[Loaded]) -> Recipe:
    if path.resolve() in extended_by:
        raise InputError(f"{path} extends itself")
    values = read_toml(path)
    if not flatten(values):
        raise InputError(f'{path} holds no settings; to start from a shipped recipe, write extends = "small"')
    plugins = [*plugins, *plugin_sections(plugin_paths(values.pop("plugins", []), path))]
    if "extends" not in values:
        return Recipe().with_plugins(plugins).override(values, path)
    try:
        parent = find_toml(str(values.pop("extends")), "recipes", path.parent)
    except InputError as error:
        raise InputError(f"{path}: extends: {error}") from None
    return _load(parent, (*extended_by, path.resolve()), plugins).override(values, path)
