"""`lowres export`."""

from pathlib import Path

from lowres.cli.common import JsonFlag, print_json
from lowres.core.messages import note
from lowres.runs.export import export_run, scores_for_card
from lowres.store.runs import RunResult, find_finished_run
from lowres.store.workspace import Workspace


def export(run: str, folder: Path, /, *, as_json: JsonFlag = False) -> None:
    """Write a finished run as a folder that translates anywhere, with a model card.

    Parameters
    ----------
    run
        A run id, a unique prefix of one, or an exported folder.
    folder
        Where to write. Files that are there already are never changed.
    """
    workspace = Workspace()
    found = find_finished_run(workspace, run)
    run_id = RunResult.read(found.result).id
    scores = scores_for_card(workspace, found)
    files = export_run(found, folder, scores)
    if not any(score.evaluation.split == "test" for score in scores):
        note(f"the model card has no test score; for one, run `lowres evaluate {run_id}` before exporting")
    if as_json:
        print_json(
            {"run": run_id, "folder": str(folder.resolve()), "files": [str(path.relative_to(folder)) for path in files]}
        )
    else:
        print(f"exported run {run_id} to {folder}")
