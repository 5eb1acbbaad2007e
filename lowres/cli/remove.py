"""`lowres remove`."""

from lowres.api.remove import remove as remove_runs
from lowres.cli.common import JsonFlag, print_json
from lowres.core.messages import counted, format_bytes
from lowres.store.removal import Removal
from lowres.store.study_removal import StudyRemoval


def remove(*runs: str, force: bool = False, dry_run: bool = False, as_json: JsonFlag = False) -> None:
    """Delete runs with their names, evaluations and result records, or studies without their runs.

    A running one is refused, and so is the parent of one that stays. Exported folders and records are not touched.

    Parameters
    ----------
    runs
        Ids or names of runs, or studies as `lowres status` names them. If one is refused, none is deleted.
    force
        Also delete a study, its best trial or rerun, or a run with a score in a table. The sweep makes it again.
    dry_run
        Only say what would go.
    """
    gone = remove_runs(*runs, force=force, dry_run=dry_run)
    removals = [one for one in gone if isinstance(one, Removal)]
    studies = [one for one in gone if isinstance(one, StudyRemoval)]
    verb = "would remove" if dry_run else "removed"
    if as_json:
        listed = [
            {"run": one.run, "names": one.names, "bytes": one.bytes, "studies": one.studies}
            | {"evaluations": len(one.evaluations), "records": len(one.records)}
            for one in removals
        ]
        print_json({"runs": listed, "studies": [one.study for one in studies], "dry_run": dry_run})
        return
    for each in studies:
        print(f"{verb} study {each.study} ({format_bytes(each.bytes)}); its runs stay")
    for one in removals:
        parts = [f"the name {name}" for name in one.names]
        parts += [counted(len(one.evaluations), "evaluation")] * bool(one.evaluations)
        parts += [counted(len(one.records), "result record")] * bool(one.records)
        done = f"{verb} run {one.run} ({format_bytes(one.bytes)})"
        print(done + (f" with {', '.join(parts)}" if parts else ""))
        for study in one.studies:
            when = "at its next command" if study in one.best_of else "if it needs the model"
            print(f"  study {study} keeps the trial, and trains the run again {when}")
