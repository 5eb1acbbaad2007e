"""What a word on the command line stands for: a run, a result record, a recipe or a sweep."""

import re
from dataclasses import dataclass
from pathlib import Path

from lowres.core.errors import InputError, did_you_mean
from lowres.core.settings.auto_name import refuse_auto
from lowres.core.settings.loading import find_toml, read_toml, shipped_names
from lowres.experiments.shipped import shipped_record_folders
from lowres.experiments.tables.result_records import ResultRecord, read_record, read_records, record_path
from lowres.store.run_lookup import ID_PREFIX, find_exported, find_run, runs_named
from lowres.store.runs import RunFolder, run_folder, run_ids
from lowres.store.studies import study_folders
from lowres.store.workspace import Workspace


@dataclass(frozen=True)
class RecordFile:
    path: Path
    record: ResultRecord


@dataclass(frozen=True)
class RecipeFile:
    path: Path


@dataclass(frozen=True)
class SweepFile:
    path: Path


def look_up(workspace: Workspace, word: str) -> RunFolder | RecordFile | RecipeFile | SweepFile:
    ids, named = run_ids(workspace), runs_named(workspace, word)
    if (exported := find_exported(workspace, word)) and not named:
        return exported
    if word and any(run_id.startswith(word) or run_id in named for run_id in ids):
        return find_run(workspace, word)
    is_shipped = word in (*shipped_names("recipes"), *shipped_names("sweeps"))
    if (path := Path(word)).is_file() or (not is_shipped and (path := Path(f"{word}.toml")).is_file()):
        if path.suffix == ".json":
            return RecordFile(path, read_record(path, "name a file from a folder of records"))
        return SweepFile(path) if {"corpus", "recipe"} & set(read_toml(path)) else RecipeFile(path)
    if word in shipped_names("recipes"):
        return RecipeFile(find_toml(word, "recipes"))
    if word in shipped_names("sweeps"):
        return SweepFile(find_toml(word, "sweeps"))
    if re.fullmatch(ID_PREFIX, word) and (found := _find_record(workspace, word)):
        return found
    if word in (folder.path.name for folder in study_folders(workspace)):
        raise InputError(
            f"{word} is a study; `lowres report` shows it by its sweep, with the --name, --corpus and KEY=VALUE "
            "that `lowres study` was given"
        )
    refuse_auto(word)
    names = [name for run_id in ids for name in run_folder(workspace, run_id).read_names()]
    own = [path.name for path in Path().glob("*.toml")]
    hint = did_you_mean(word, [*names, *own, *shipped_names("recipes"), *shipped_names("sweeps")])
    raise InputError(
        f"{word!r} is no run, result record, recipe or sweep"
        + (hint or "; `lowres status` lists the runs, and `lowres list` the recipes and sweeps")
    )


def _find_record(workspace: Workspace, prefix: str) -> RecordFile | None:
    """By its own id, or else by that of its run. The workspace's own comes before a shipped one."""
    by_id: dict[str, RecordFile] = {}
    for folder in (workspace.records, *shipped_record_folders()):
        for key, record in read_records([folder]).items():
            by_id.setdefault(key, RecordFile(record_path(folder, key), record))
    matches = [key for key in by_id if key.startswith(prefix)] or [
        key for key, found in by_id.items() if len(runs := found.record.runs) == 1 and runs[0].id.startswith(prefix)
    ]
    if len(matches) > 1:
        raise InputError(f"{prefix} fits several result records: {', '.join(sorted(matches))}")
    return by_id[matches[0]] if matches else None
