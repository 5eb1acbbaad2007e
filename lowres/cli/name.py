"""`lowres name`."""

from lowres.api.arguments import own_run_id
from lowres.api.name_run import name_run
from lowres.cli.common import JsonFlag, print_json
from lowres.store.workspace import Workspace


def name(run: str, name: str | None = None, /, *, drop: bool = False, as_json: JsonFlag = False) -> None:
    """Give a run a name, which then works wherever its id does.

    Parameters
    ----------
    run
        An id, to add a name, or a name, to replace it.
    name
        No other run may have it, and it may not look like an id, a file, or a shipped recipe or sweep.
    drop
        Take that name away, or every name if RUN is an id.
    """
    run_id = own_run_id(Workspace(), run)
    names = name_run(run, name, drop=drop)
    if as_json:
        print_json({"run": run_id, "names": names})
    else:
        print(f"run {run_id} " + (f"is named {' and '.join(names)}" if names else "has no name"))
