"""`lowres.remove`."""

from os import fspath

from lowres.api.arguments import PathArgument, RunArgument, open_workspace, own_run_id
from lowres.api.verb import verb
from lowres.core.errors import InputError
from lowres.store.removal import Removal, remove_runs
from lowres.store.run_lookup import runs_named
from lowres.store.studies import study_folders
from lowres.store.study_removal import StudyRemoval, delete_study, plan_study_removal


@verb
def remove(
    *runs: RunArgument, force: bool = False, dry_run: bool = False, workspace: PathArgument | None = None
) -> list[Removal | StudyRemoval]:
    """Delete runs with their names, evaluations and result records, or studies. See `lowres remove --help`."""
    if not runs:
        raise InputError("name at least one run or study; `lowres status` lists them")
    home = open_workspace(workspace, *runs)
    held = {folder.path.name for folder in study_folders(home)}
    names = [name for name in dict.fromkeys(fspath(run) for run in runs) if name in held and not runs_named(home, name)]
    studies = [plan_study_removal(home, name, confirmed=force or dry_run) for name in names]
    removals = remove_runs(home, [own_run_id(home, run) for run in runs if fspath(run) not in names], force, dry_run)
    for name in [] if dry_run else names:
        delete_study(home, name)
    return [*removals, *studies]
