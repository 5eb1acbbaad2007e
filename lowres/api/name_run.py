"""`lowres.name_run`."""

import unicodedata
from os import fspath

from lowres.api.arguments import PathArgument, RunArgument, open_workspace, own_run_id
from lowres.api.verb import verb
from lowres.core.errors import InputError
from lowres.store.names import add_name, checked_run_name, drop_name
from lowres.store.runs import run_folder


@verb
def name_run(
    run: RunArgument, name: str | None = None, *, drop: bool = False, workspace: PathArgument | None = None
) -> list[str]:
    """Give a run a name, which then works wherever its id does, and return all its names.

    If `run` is itself a name, the new one replaces it. With `drop` that name goes, or all of them if `run` is an id.
    """
    if drop == (name is not None):
        raise InputError("give either a new name or --drop")
    home = open_workspace(workspace, run)
    folder = run_folder(home, own_run_id(home, run))
    called = [one for one in folder.read_names() if one == unicodedata.normalize("NFC", fspath(run))]
    if name is None:
        dropped = called or folder.read_names()
    else:
        add_name(home, folder.path.name, name)
        dropped = [one for one in called if one != checked_run_name(name)]
    for one in dropped:
        drop_name(home, folder.path.name, one)
    return folder.read_names()
