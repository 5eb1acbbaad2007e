"""A sweep as an export holds it: with the command's changes, and with its recipes and plug-ins beside it."""

import os
import tomllib
from collections.abc import Collection, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import tomli_w

from lowres.core.plugins.sources import Source
from lowres.core.settings.recipe import SHORTHANDS, Recipe
from lowres.experiments.exports.folder import add_file
from lowres.experiments.exports.portable import with_parent_ids
from lowres.experiments.shipped import opening_comment
from lowres.experiments.studies.settling import METRIC
from lowres.experiments.sweep import Sweep
from lowres.experiments.tables.ablation import Ablation
from lowres.experiments.tables.outside import portable_path
from lowres.experiments.tables.table_settings import TableSettings
from lowres.store.renewable import renew_file, without_seal
from lowres.store.workspace import Workspace


class SweepFiles:
    """Recipes are written out in full, so that no later default or shipped recipe can change them."""

    def __init__(self, sweep: Sweep, folder: Path, workspace: Workspace, left_open: Collection[str] = ()) -> None:
        """`left_open` are settings that a stored study supplies."""
        self.sweep, self.folder, self.workspace = sweep, folder, workspace
        # Another network has another default for its layers, and a new study takes its metric from the corpus.
        self.left_open = {*left_open, *SHORTHANDS["model.layers"], *([METRIC] if "study" in sweep.sections else [])}

    def write_table(self, ablation: Ablation) -> Path:
        """With the metrics, split, baseline and further sizes that the command asked for."""
        written, asked = self.sweep.section("table", TableSettings), ablation.settings
        changed = {name for name in TableSettings.model_fields if getattr(asked, name) != getattr(written, name)}
        return self._write(self._sweep_text(table=asked.model_dump(include=changed, by_alias=True)))

    def write_study(self, trials: int | None, name: str | None) -> Path:
        """A study is found by the name of its sweep's file."""
        return self._write(self._sweep_text(study={"trials": trials} if trials else {}), name)

    def write_ladder(self) -> Path:
        """It replaces that of an earlier winner."""
        return renew_file(self.folder / f"{self.sweep.variant}.toml", self._sweep_text())

    def write_winner(self, recipe: Recipe, name: str) -> Path:
        folder = self.folder / "recipes"
        return renew_file(folder / f"{name}.toml", self._recipe_text(recipe, folder, with_plugins=True))

    def _write(self, text: str, name: str | None = None) -> Path:
        return renew_file(self.folder / f"{name or self.sweep.variant}.toml", text, _includes)

    def _sweep_text(self, **changes: dict[str, Any]) -> str:
        """`changes` replace keys of the sections. The recipes and plug-ins that it names are added to the folder."""
        sweep = self.sweep
        sections = {key: deepcopy(section) | changes.get(key, {}) for key, section in sweep.sections.items()}
        base = self._add_recipe(sweep.recipe, sweep.recipe_name or "base")
        for entry in (*sections.get("table", {}).get("rows", ()), *sections.get("study", {}).get("enqueue", ())):
            if "recipe" in entry:
                entry["recipe"] = self._named_recipe(entry["recipe"])
            for size, recipe in entry.get("recipe_by_size", {}).items():
                entry["recipe_by_size"][size] = self._named_recipe(recipe)
            if isinstance(files := entry.get("translations"), dict):
                entry["translations"] = {corpus: portable_path(file) for corpus, file in files.items()}
            elif files:
                entry["translations"] = portable_path(files)
            if "study" in entry:
                study = Path(entry["study"]).name.removesuffix(".toml")
                entry["study"] = sweep.variant if study == sweep.name else study
        values = {
            "title": sweep.title,
            "corpus": list(sweep.corpora) if len(sweep.corpora) > 1 else sweep.corpus,
            "recipe": base,
            "plugins": self._plugins(sweep.recipe.sources(), self.folder),
            "records": ".",
            "set": sweep.set,
        }
        values = {key: held for key, held in values.items() if held} | _without_none(sections)
        # A ladder's title may name the parent that only its recipe has.
        text = _as_toml(with_parent_ids([values, sweep.recipe.sections()], self.workspace)[0])
        comment = "".join(f"{line}\n" for line in opening_comment(sweep.path)) if sweep.path.is_file() else ""
        return without_seal(comment) + text

    def _add_recipe(self, recipe: Recipe, name: str) -> str:
        """Its path from the folder."""
        text_in = partial(self._recipe_text, recipe)
        path = add_file(self.folder / "recipes", f"{name.removesuffix('.toml')}.toml", text_in)
        return path.relative_to(self.folder).as_posix()

    def _recipe_text(self, recipe: Recipe, place: Path, with_plugins: bool = False) -> str:
        """For a file in `place`. It names the sweep's own plug-ins only if asked to."""
        values = recipe.sections()
        for section, key in (key.split(".") for key in self.left_open - recipe.stated().keys()):
            values[section].pop(key, None)
        shared = self.sweep.recipe.sources()  # unlike a winner's, which come from its record, these may run
        further = {
            key: shared.get(key, source)
            for key, source in recipe.sources().items()
            if with_plugins or key not in shared
        }
        named = {"plugins": self._plugins(further, place)} if further else {}
        return tomli_w.dumps(with_parent_ids(named | values, self.workspace))

    def _named_recipe(self, name: str) -> str:
        return self._add_recipe(self.sweep.recipe_named(name, str(self.sweep.path)), Path(name).name)

    def _plugins(self, sources: Mapping[str, Source], seen_from: Path) -> list[str]:
        """Code that only a record has given stays in the records, since a file that a sweep names is run."""
        folder, paths = self.folder / "plugins", {}
        for name, source in sources.items():
            if source not in paths:
                file = source.file or f"{name}.py"
                paths[source] = add_file(folder, file, source.text) if source.may_run else folder / file
        return [os.path.relpath(path, seen_from) for path in paths.values()]


def _without_none(value: Any) -> Any:
    """A sweep that is a dict may leave a key open with None, which TOML lacks."""
    if isinstance(value, dict):
        return {key: _without_none(held) for key, held in value.items() if held is not None}
    return list(map(_without_none, value)) if isinstance(value, list | tuple) else value


def _as_toml(values: dict[str, Any]) -> str:
    """Each row under a header of its own, at the end, so that one more can be appended."""
    if "table" not in values:
        return tomli_w.dumps(values)
    table = dict(values.pop("table"))
    rows = (tomli_w.dumps({"table": {"rows": row}}).removeprefix("[table.rows]\n") for row in table.pop("rows", ()))
    return tomli_w.dumps(values | {"table": table}) + "".join(f"\n[[table.rows]]\n{row}" for row in rows)


def _includes(one: str, other: str) -> bool:
    """Whether one sweep is the other, at most with more trials, or further rows, sizes, replicates or metrics."""
    try:
        ours, theirs = map(tomllib.loads, (one, other))
    except tomllib.TOMLDecodeError:
        return False
    longer, shorter = ours.get("table"), theirs.get("table")
    if isinstance(longer, dict) and isinstance(shorter, dict):
        for key, listed in shorter.items():
            if isinstance(listed, list) and isinstance(longer.get(key), list):
                longer[key] = longer[key][: len(listed)]
    with suppress(KeyError, TypeError):
        ours["study"]["trials"] = min(ours["study"]["trials"], theirs["study"]["trials"])
    return ours == theirs
