"""`lowres clean`."""

from lowres.cli.common import JsonFlag, print_json
from lowres.core.messages import counted, format_bytes
from lowres.store.cleanup import free_space
from lowres.store.workspace import Workspace


def clean(*, dry_run: bool = False, as_json: JsonFlag = False) -> None:
    """Delete the checkpoints of pruned and finished runs, the cache and half-written files. Results and models stay.

    A pruned run keeps its learning curve and its trial, and trains from update 0 if it is asked for again.
    Interrupted, failed and running runs keep their checkpoints, so they resume.

    Parameters
    ----------
    dry_run
        Only say how much would be freed.
    """
    workspace = Workspace()
    freed = free_space(workspace, dry_run)
    runs = list(dict.fromkeys(path.parent.name for path in freed if path.parent.parent == workspace.runs))
    total = sum(freed.values())
    if as_json:
        print_json({"bytes": total, "runs": runs, "dry_run": dry_run})
    elif freed:
        print(f"{'would free' if dry_run else 'freed'} {format_bytes(total)} in {counted(len(freed), 'file')}")
    else:
        print("nothing to free")
