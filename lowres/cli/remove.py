"""`lowres remove`."""

from lowres.api.remove import remove as remove_runs
from lowres.cli.common import JsonFlag, print_json
from lowres.core.messages import counted, format_bytes


def remove(*runs: str, force: bool = False, dry_run: bool = False, as_json: JsonFlag = False) -> None:
    """Delete runs with their names, evaluations and result records.

    A running one is refused, and so is the parent of one that stays. Exported folders and records are not touched.

    Parameters
    ----------
    runs
        Ids or names. If one is refused, none is deleted.
    force
        Also delete a study's best trial or rerun, or a run with a score in a table. The sweep trains it again.
    dry_run
        Only say what would go.
    """
    removals = remove_runs(*runs, force=force, dry_run=dry_run)
    if as_json:
        listed = [
            {"run": one.run, "names": one.names, "bytes": one.bytes, "studies": one.studies}
            | {"evaluations": len(one.evaluations), "records": len(one.records)}
            for one in removals
        ]
        print_json({"runs": listed, "dry_run": dry_run})
        return
    for one in removals:
        parts = [f"the name {name}" for name in one.names]
        parts += [counted(len(one.evaluations), "evaluation")] * bool(one.evaluations)
        parts += [counted(len(one.records), "result record")] * bool(one.records)
        done = f"{'would remove' if dry_run else 'removed'} run {one.run} ({format_bytes(one.bytes)})"
        print(done + (f" with {', '.join(parts)}" if parts else ""))
        for study in one.studies:
            when = "at its next command" if study in one.best_of else "if it needs the model"
            print(f"  study {study} keeps the trial, and trains the run again {when}")
