"""Finding the run that a user means: by its id, a prefix of that, a name, or an exported folder."""

import re
import unicodedata
from pathlib import Path

from lowres.core.errors import InputError, did_you_mean
from lowres.store.run_records import RunResult
from lowres.store.runs import RunFolder, run_folder, run_ids, run_state
from lowres.store.workspace import Damaged, Workspace

ID_PREFIX = "[0-9a-f]+"


def runs_named(workspace: Workspace, name: str) -> list[str]:
    """The ids of the runs with this name, begun or not. Only copying a run's folder in can give several."""
    name = unicodedata.normalize("NFC", name)
    return sorted(path.parents[1].name for path in workspace.runs.glob("*/names/*") if path.name == name)


def find_run(workspace: Workspace, name: str) -> RunFolder:
    """The run with this name, id or unique id prefix, finished or not. No name looks like an id."""
    ids, named = run_ids(workspace), runs_named(workspace, name)
    matches = [run_id for run_id in ids if run_id in named or (name and run_id.startswith(name))]
    if len(matches) > 1:
        what = "the name of several runs" if named else "the start of several run ids"
        raise InputError(f"{name} is {what}: {', '.join(sorted(matches))}")
    if not matches:
        if not re.fullmatch(ID_PREFIX, name):
            names = (known for run_id in ids for known in run_folder(workspace, run_id).read_names())
            hint = did_you_mean(name, names) or "; `lowres status` lists the runs"
            raise InputError(f"{name!r} is neither a run's id or name nor an exported folder{hint}")
        raise InputError(f"no run id in {workspace.root} starts with {name}; `lowres status` lists the runs")
    return run_folder(workspace, matches[0])


def find_exported(workspace: Workspace, name: str | Path) -> RunFolder | None:
    """The exported folder at this path. A run's name may be its path too, but only if both hold one model."""
    exported = RunFolder(Path(name))
    if not exported.result.is_file():
        return None
    for run_id in runs_named(workspace, name) if isinstance(name, str) else ():
        ours, theirs = RunResult.read_if_intact(run_folder(workspace, run_id).result), RunResult.read(exported.result)
        if theirs.id != run_id or (ours and ours.weights_sha256 != theirs.weights_sha256):
            raise InputError(f"{name} names run {run_id} and a folder with another model; give the id or ./{name}")
    return exported


def find_finished_run(workspace: Workspace, name: str | Path) -> RunFolder:
    """The run with this name, id or unique id prefix, or the exported folder at this path."""
    if found := find_exported(workspace, name):
        return found
    exported = RunFolder(Path(name))
    if exported.weights.is_file():
        raise Damaged(exported.result, exported.remedy, "is missing")
    folder = find_run(workspace, str(name))
    if not folder.result.exists():
        run_id = folder.path.name
        raise InputError(
            f"run {run_id} has not finished ({run_state(workspace, run_id)}); `lowres train {run_id}` finishes it"
        )
    return folder
