"""The kinds of argument that several verbs take, and what each becomes."""

from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from lowres.api.results import StoredModel, SweepCall
from lowres.api.verb import checked
from lowres.core.errors import InputError
from lowres.core.plugins.sources import Named, Plugin
from lowres.core.settings.loading import MAX_TOML_DEPTH, validate
from lowres.core.settings.recipe import Recipe
from lowres.core.settings.recipe_files import load_recipe
from lowres.core.settings.runtime import Precision, Runtime
from lowres.experiments.sweep import Sweep, load_sweep
from lowres.experiments.workers.launch import Launch
from lowres.reports.dashboards.wandb.observer import WandbObserver
from lowres.store.run_lookup import find_finished_run, find_run, runs_named
from lowres.store.runs import RunFolder
from lowres.store.workspace import Workspace

PathArgument = str | PathLike[str]
RunArgument = str | PathLike[str] | StoredModel
"""An id, a unique prefix of one, a name, an exported folder, or what `train` or `export` returned."""
RecipeArgument = str | PathLike[str] | Mapping[str, Any] | Recipe
SweepArgument = str | PathLike[str] | Mapping[str, Any]
Changes = Mapping[str, Any] | None
"""Of a recipe, by dotted or nested keys."""
Plugins = Sequence[str | PathLike[str] | type[Plugin]] | str | PathLike[str] | type[Plugin]
Choices = int | str | Sequence[int | str] | None
"""Sizes, rows or samples: one, a list, or text such as "5k,10k"."""


def as_path(path: PathArgument) -> Path:
    return Path(path).expanduser()


def optional_path(path: PathArgument | None) -> Path | None:
    return None if path is None else as_path(path)


def record_folders(records: Sequence[PathArgument] | PathArgument | None) -> list[Path] | None:
    listed = [records] if isinstance(records, str | PathLike) else records
    return None if listed is None else [as_path(folder) for folder in listed]


def open_workspace(workspace: PathArgument | None, *runs: RunArgument) -> Workspace:
    """The one that is named, or else the one that a result among `runs` came from, or else the default."""
    own = (run.workspace for run in runs if isinstance(run, StoredModel))
    return Workspace(next(own, None) if workspace is None else fspath(workspace))


def finished_runs(workspace: Workspace, *runs: RunArgument) -> list[RunFolder]:
    return [find_finished_run(workspace, fspath(run)) for run in runs]


def own_run_id(workspace: Workspace, run: RunArgument) -> str:
    """Of a run in the workspace, finished or not."""
    given = fspath(run)
    if (folder := RunFolder(Path(given))).has_begun and not runs_named(workspace, given):
        if folder.path.resolve().parent != workspace.runs.resolve():
            raise InputError(f"{given} is an exported folder, not a run in {workspace.root}; give the run's id or name")
        return folder.path.resolve().name
    return find_run(workspace, given).path.name


def make_runtime(device: str, precision: Precision, threads: int | None, **others: Any) -> Runtime:
    hardware = {"device": device, "precision": precision, "threads": threads}
    return validate(Runtime, hardware | {"observer": WandbObserver()} | others)


def make_launch(workers: int, slurm: bool, sbatch: Sequence[str] | str) -> Launch:
    return Launch(workers, slurm, (sbatch,) if isinstance(sbatch, str) else tuple(sbatch))


def named_plugins(plugins: Plugins) -> list[Named]:
    listed = [plugins] if isinstance(plugins, str | PathLike | type) else plugins
    return [plugin if isinstance(plugin, type) else fspath(plugin) for plugin in listed]


def open_recipe(recipe: RecipeArgument, settings: Changes, plugins: Plugins) -> Recipe:
    named, changes = named_plugins(plugins), as_written(settings or {})
    if isinstance(recipe, Recipe):
        return recipe.with_plugins(named).override(changes)
    if not isinstance(recipe, Mapping):
        return load_recipe(fspath(recipe), changes, named)
    values = as_written(recipe)
    named += named_plugins(checked("plugins", values.pop("plugins", ()), Plugins))
    parent = checked("extends", values.pop("extends", Recipe()), RecipeArgument)
    return open_recipe(parent, values, named).override(changes)


def open_sweep(
    workspace: Workspace, sweep: SweepArgument, corpus: Sequence[str] | str | None, settings: Changes, plugins: Plugins
) -> Sweep:
    named = named_plugins(plugins)
    if not isinstance(sweep, Mapping):
        return load_sweep(fspath(sweep), corpus, named, as_written(settings or {}), workspace)
    values = as_written(sweep)
    named += named_plugins(checked("plugins", values.pop("plugins", ()), Plugins))
    if isinstance(recipe := values.get("recipe"), Mapping):
        values["recipe"] = open_recipe(recipe, None, named)
    return load_sweep(values, corpus, named, as_written(settings or {}), workspace)


def sweep_call(workspace: Workspace, sweep: SweepArgument, settings: Changes, **options: Any) -> SweepCall:
    """With copies of the dicts, which a loop may change for its next call."""
    return SweepCall(as_written(sweep), options | {"settings": as_written(settings), "workspace": workspace.root})


def as_written(value: Any, depth: int = 0) -> Any:
    """What a TOML file would hold in place of tuples, ranges, paths, NumPy's numbers and keys that are numbers."""
    if depth > MAX_TOML_DEPTH:
        raise InputError(f"a dict is nested deeper than the limit of {MAX_TOML_DEPTH} levels")
    if isinstance(value, Mapping):
        return {str(key): as_written(inner, depth + 1) for key, inner in value.items()}
    if isinstance(value, list | tuple | range):
        return [as_written(inner, depth + 1) for inner in value]
    if isinstance(value, Recipe | type):
        return value
    return fspath(value) if isinstance(value, PathLike) else value.tolist() if hasattr(value, "tolist") else value


def choice_words(choices: Choices) -> list[str] | None:
    """An empty choice gives one empty word, which whoever reads it refuses."""
    if choices is None:
        return None
    if isinstance(choices, str):
        return choices.replace(",", " ").split() or [choices]
    return [str(choices)] if isinstance(choices, int) else [str(choice) for choice in choices] or [""]
