"""`lowres.remove`."""

from lowres.api.arguments import PathArgument, RunArgument, open_workspace, own_run_id
from lowres.api.verb import verb
from lowres.core.errors import InputError
from lowres.store.removal import Removal, remove_runs


@verb
def remove(
    *runs: RunArgument, force: bool = False, dry_run: bool = False, workspace: PathArgument | None = None
) -> list[Removal]:
    """Delete runs with their names, evaluations and result records. `lowres remove --help` says what is refused."""
    if not runs:
        raise InputError("name at least one run; `lowres status` lists them")
    home = open_workspace(workspace, *runs)
    return remove_runs(home, [own_run_id(home, run) for run in runs], force, dry_run)
