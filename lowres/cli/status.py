"""`lowres status`."""

from dataclasses import asdict
from typing import Any

from lowres.cli.common import JsonFlag, print_columns, print_json
from lowres.core.errors import InputError
from lowres.data.corpora.subsets import format_size
from lowres.store.corpora import corpus_names
from lowres.store.runs import run_folder, run_ids, run_state
from lowres.store.studies import list_studies
from lowres.store.workspace import Workspace, disk_use


def status(*, as_json: JsonFlag = False) -> None:
    """List the workspace's corpora, runs and studies, and the disk space that they use."""
    workspace = Workspace()
    runs = [_describe_run(workspace, run_id) for run_id in run_ids(workspace)]
    studies, corpora = list_studies(workspace), corpus_names(workspace)
    used = {folder.name: disk_use(folder) for folder in sorted(workspace.root.glob("*")) if folder.is_dir()}
    if as_json:
        listed = {"corpora": corpora, "runs": runs, "studies": [asdict(study) for study in studies], "bytes": used}
        print_json({"workspace": str(workspace.root)} | listed)
        return
    parts = ", ".join(f"{name} {_megabytes(size)}" for name, size in used.items() if size >= 50_000)
    print(f"workspace {workspace.root}: {_megabytes(sum(used.values()))}" + (f" ({parts})" if parts else ""))
    print(f"corpora: {', '.join(corpora) or 'none'}\n")
    if not runs:
        print("no runs yet")
    else:
        columns = ["run", "state", "model", "corpus", "size", "sample", "seed", "updates", "valid BLEU", "disk"]
        print_columns(columns, [_row(run) for run in runs])
    for run in runs:
        if run["message"] and run["state"] in ("failed", "damaged"):
            print(run["message"])
    if studies:
        print()
        rows = [
            [
                study.name,
                ", ".join(f"{count} {state}" for state, count in study.counts.items()),
                "" if study.best_value is None else f"{study.objective} {study.best_value:.2f}",
                study.best_run or "",
            ]
            for study in studies
        ]
        print_columns(["study", "trials", "best", "run"], rows)
        for study in studies:
            if study.message:
                print(study.message)


def _describe_run(workspace: Workspace, run_id: str) -> dict[str, Any]:
    folder = run_folder(workspace, run_id)
    described: dict[str, Any] = {"run": run_id, "bytes": disk_use(folder.path)}
    try:
        info, result, progress = folder.read_info(), folder.read_result(), folder.read_progress()
    except (InputError, OSError) as error:  # one unreadable run must not hide the others
        return described | {"state": "damaged", "message": str(error)}
    return described | {
        "state": run_state(workspace, run_id),
        "message": progress.message,
        "model": info.spec.recipe.model.kind,
        "corpus": info.corpus.name,
        "size": info.size,
        "sample": info.sample,
        "seed": info.spec.seed,
        "updates": result.updates if result else progress.update,
        "valid_bleu": result.best.bleu if result else max((point.bleu for point in progress.curve), default=None),
    }


def _row(run: dict[str, Any]) -> list[object]:
    shown = run | {
        "size": format_size(run["size"]) if "size" in run else "",
        "valid_bleu": "" if run.get("valid_bleu") is None else f"{run['valid_bleu']:.2f}",
        "bytes": _megabytes(run["bytes"]),
    }
    keys = ("run", "state", "model", "corpus", "size", "sample", "seed", "updates", "valid_bleu", "bytes")
    return [shown.get(key, "") for key in keys]


def _megabytes(size: int) -> str:
    return f"{size / 10**6:,.1f} MB"
