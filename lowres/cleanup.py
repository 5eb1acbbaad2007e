"""Freeing disk space without losing a result."""

from pathlib import Path

from filelock import Timeout

from lowres.records import RunFolder, run_folder, run_ids, run_lock_name
from lowres.workspace import Workspace, partial_files


def free_checkpoints(workspace: Workspace, dry_run: bool = False) -> dict[str, int]:
    """Delete what no run needs any more. Returns the bytes freed in each run that had any."""
    freed: dict[str, int] = {}
    for run_id in run_ids(workspace):
        try:
            # Holding the lock keeps a pruned run from being resumed while its checkpoint goes.
            with workspace.lock(run_lock_name(run_id)).acquire(timeout=0):
                for path in _spare_files(run_folder(workspace, run_id)):
                    freed[run_id] = freed.get(run_id, 0) + path.stat().st_size
                    if not dry_run:
                        path.unlink()
        except Timeout:
            continue
    return freed


def _spare_files(folder: RunFolder) -> list[Path]:
    """Half-written files that a killed process left, and the checkpoint unless the run is waiting to go on."""
    files = partial_files(folder.path)
    if folder.checkpoint.exists() and (folder.result.exists() or folder.read_progress().state == "pruned"):
        files.append(folder.checkpoint)
    return files
