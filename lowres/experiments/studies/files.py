"""The files that a study writes for its user, who may then edit them."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import tomli_w

from lowres.core.messages import note
from lowres.core.settings.first_values import added_settings
from lowres.core.settings.recipe import Recipe
from lowres.store.renewable import numbered_names
from lowres.store.workspace import write_bytes


def recipe_text(recipe: Recipe, only_stated: bool = False, without: Iterable[str] = ()) -> str:
    """It names the copies of its plug-ins that `write_plugins` makes."""
    values = recipe.sections(only_stated)
    for section, name in (key.split(".") for key in without):
        values[section].pop(name, None)
    named = {"plugins": list(recipe.plugin_files())} | values
    return tomli_w.dumps({key: held for key, held in named.items() if held})


def texts_as_in(folder: Path, recipe: Recipe) -> Iterator[str]:
    """As the version of lowres that wrote each best recipe there would write this one, without the later settings."""
    for held in (file.read_text("utf-8", "replace") for file in folder.glob("best*.toml")):
        later = [key for key in added_settings(recipe.model.kind) if f"\n{key.partition('.')[2]} = " not in held]
        yield recipe_text(recipe, without=later)


def write_plugins(recipe: Recipe, folder: Path) -> None:
    for name, content in recipe.plugin_files().items():
        if not (path := folder / name).exists():
            write_bytes(path, content)
        elif path.read_bytes() != content:
            note(f"{path} differs from the study's plug-in, so it is kept; delete it to get the study's in its place")


def remove_outdated_plugins(before: Recipe, now: Recipe, folder: Path) -> None:
    """The copies that the study wrote before an edit, which `write_plugins` would keep as the user's own."""
    for name, content in before.plugin_files().items() - now.plugin_files().items():
        if (path := folder / name).exists() and path.read_bytes() == content:
            path.unlink()


def write_unless_edited(path: Path, text: str, earlier: Iterable[str]) -> Path:
    """Write `text` to `path`, or under a numbered name if that holds none of the `earlier` texts. Returns where."""
    ours: Iterable[str] = itertools.chain([text], earlier)
    for target in numbered_names(path):
        if not target.exists():
            break
        held = target.read_bytes()
        ours, unseen = itertools.tee(ours)  # most often the first matches, and the others are never made
        if any(held == each.encode() for each in unseen):
            break
    write_bytes(target, text.encode())
    note_if_kept(path, target)
    return target


def note_if_kept(path: Path, written: Path) -> None:
    if written != path:
        note(f"{path} differs from what the study wrote, so it is kept; delete it to get {written.name} in its place")
