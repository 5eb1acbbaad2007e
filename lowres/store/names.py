"""Giving runs names. Each is an empty file in its run's folder, so it cannot be damaged or outlive the run."""

import re
import unicodedata

from lowres.core.errors import InputError
from lowres.core.settings.loading import shipped_names
from lowres.store.run_lookup import ID_PREFIX, runs_named
from lowres.store.runs import run_folder, run_lock_name
from lowres.store.workspace import Workspace, check_name

RESERVED = ("auto",)  # `lowres train auto`


def checked_run_name(name: str) -> str:
    """Refuse a name that a command could take for something else."""
    name = check_name(unicodedata.normalize("NFC", name), "run")
    if re.fullmatch(ID_PREFIX, name):
        clash = "it could be the start of a run id"
    elif name.endswith((".toml", ".json")):
        clash = "it looks like a file"
    elif name in (*shipped_names("recipes"), *shipped_names("sweeps"), *RESERVED):
        clash = "a shipped recipe or sweep has that name"
    else:
        return name
    raise InputError(f"{name!r} cannot name a run, since {clash}; try {name}-1")


def add_name(workspace: Workspace, run_id: str, name: str) -> None:
    """The run need not have begun. A name is never taken from another run."""
    name = checked_run_name(name)
    with workspace.lock("names"):
        others = [other for other in runs_named(workspace, name) if other != run_id]
        holders = [other for other in others if _has_begun(workspace, other)]
        if holders:
            raise InputError(
                f"{name} already names run {holders[0]}, whose settings, data or seed differ; choose another name, "
                f"or free this one with `lowres name {name} --drop`"
            )
        for other in others:
            drop_name(workspace, other, name)
        folder = run_folder(workspace, run_id).name_files
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def drop_name(workspace: Workspace, run_id: str, name: str) -> None:
    (run_folder(workspace, run_id).name_files / unicodedata.normalize("NFC", name)).unlink(missing_ok=True)


def _has_begun(workspace: Workspace, run_id: str) -> bool:
    """A run that was refused before it began leaves its name free."""
    return run_folder(workspace, run_id).has_begun or workspace.is_locked(run_lock_name(run_id))
