"""`lowres clean`."""

from lowres.cleanup import free_checkpoints
from lowres.cli.common import JsonFlag, print_json
from lowres.console import counted
from lowres.workspace import Workspace


def clean(*, dry_run: bool = False, as_json: JsonFlag = False) -> None:
    """Delete the checkpoints of pruned and finished runs. Scores, curves and finished models stay.

    Parameters
    ----------
    dry_run
        Only say how much would be freed.
    """
    freed = free_checkpoints(Workspace(), dry_run)
    total = sum(freed.values())
    if as_json:
        print_json({"bytes": total, "runs": list(freed), "dry_run": dry_run})
    elif freed:
        print(f"{'would free' if dry_run else 'freed'} {total / 10**6:,.1f} MB in {counted(len(freed), 'run')}")
    else:
        print("nothing to free")
