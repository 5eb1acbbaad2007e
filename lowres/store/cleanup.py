"""Freeing disk space without losing a result."""

from contextlib import suppress
from pathlib import Path

from filelock import Timeout

from lowres.store.cache import cache_entries
from lowres.store.runs import run_folder, run_ids, run_lock_name
from lowres.store.workspace import OWN_FOLDERS, Workspace, partial_files


def free_space(workspace: Workspace, dry_run: bool = False) -> dict[Path, int]:
    """Delete spent checkpoints, the cache, and the half-written files of killed commands. Returns the bytes of each."""
    freed: dict[Path, int] = {}

    def delete(path: Path) -> None:
        with suppress(FileNotFoundError):  # a resuming run, or another `clean`, was first
            size = path.stat().st_size
            if not dry_run:
                path.unlink()
            freed[path] = size

    for path in partial_files(workspace.root):
        if path.relative_to(workspace.root).parts[0] in (*OWN_FOLDERS, path.name):  # other folders are the user's
            delete(path)
    for path in cache_entries(workspace):
        delete(path)
    for run_id in run_ids(workspace):
        folder = run_folder(workspace, run_id)
        # Holding the lock keeps a pruned run from being resumed while its checkpoint goes.
        with suppress(Timeout), workspace.lock(run_lock_name(run_id)).acquire(timeout=0):
            if folder.result.exists() or folder.read_progress().state == "pruned":
                delete(folder.checkpoint)
    return freed
