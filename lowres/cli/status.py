"""`lowres status`."""

import shutil
from dataclasses import asdict
from typing import Any

from lowres.api.list_runs import equalities, find_runs
from lowres.cli.common import JsonFlag, print_columns, print_json
from lowres.cli.run_list import run_list
from lowres.core.messages import format_bytes
from lowres.runs.filtering import known_keys
from lowres.runs.listing import ListedRun
from lowres.store.corpora import corpus_names
from lowres.store.runs import run_folder
from lowres.store.studies import StudyStatus, list_studies
from lowres.store.workspace import Workspace, disk_use

WIDTH_OF_A_FILE = 160


def status(
    *conditions: str,
    name: str | None = None,
    recipe: str | None = None,
    sweep: str | None = None,
    corpus: str | None = None,
    size: str | None = None,
    state: str | None = None,
    sort: str | None = None,
    reverse: bool = False,
    limit: int | None = None,
    as_json: JsonFlag = False,
) -> None:
    """List runs with their scores and the settings in which they differ; unfiltered, also corpora and studies.

    Parameters
    ----------
    conditions
        Such as dropout=0.1, seed!=1, 'valid_bleu>10' or 'started>=2026-05-31', on any setting or key of --json.
    name
        Only runs with this name. Any text may hold the wildcards * and ?.
    recipe
        Only runs of this recipe.
    sweep
        Only runs of this sweep or study.
    corpus
        Only runs on this corpus.
    size
        Only runs on this many pairs: 5000, 5k or full.
    state
        Only runs that are finished, running, interrupted, pruned, failed or damaged.
    sort
        A setting or key to sort by, such as test_bleu. Scores go best first, and the rest upward.
    reverse
        Turn the order around.
    limit
        Only the first so many, or without --sort the newest.
    """
    workspace = Workspace()
    equal = {"name": name, "recipe": recipe, "sweep": sweep, "corpus": corpus, "size": size, "state": state}
    wanted = [*conditions, *equalities(equal)]
    runs = find_runs(workspace, wanted, sort, reverse, limit)
    if as_json:
        studies = [asdict(study) for study in list_studies(workspace)]
        listed = {"corpora": corpus_names(workspace), "runs": list(map(run_json, runs)), "studies": studies}
        print_json({"workspace": str(workspace.root)} | listed | {"bytes": _disk_use(workspace)})
        return
    if not wanted:
        _print_workspace(workspace)
    if runs:
        sorted_by = next((key for key in known_keys(runs) if sort in (key, key.rpartition(".")[2])), None)
        print("\n".join(run_list(runs, shutil.get_terminal_size((WIDTH_OF_A_FILE, 0)).columns, sorted_by)))
    else:
        print("no run matches" if wanted else "no runs yet")
    for run in runs:
        if run.message and run.state in ("failed", "damaged"):
            print(run.message)
    if not wanted and (found := list_studies(workspace)):
        print()
        _print_studies(workspace, found)


def run_json(run: ListedRun) -> dict[str, Any]:
    started = run.started.astimezone().isoformat() if run.started else None
    lists = {"names": run.names, "recipes": run.recipes, "sweeps": run.sweeps, "studies": run.studies}
    return run.facts() | {"started": started} | lists | {"settings": run.settings}


def _disk_use(workspace: Workspace) -> dict[str, int]:
    return {folder.name: disk_use(folder) for folder in sorted(workspace.root.glob("*")) if folder.is_dir()}


def _print_workspace(workspace: Workspace) -> None:
    used = _disk_use(workspace)
    parts = ", ".join(f"{name} {format_bytes(size)}" for name, size in used.items() if size >= 50_000)
    print(f"workspace: {workspace.root}")
    print(f"disk: {format_bytes(sum(used.values()))}" + (f" ({parts})" if parts else ""))
    print(f"corpora: {', '.join(corpus_names(workspace)) or 'none'}\n")


def _print_studies(workspace: Workspace, studies: list[StudyStatus]) -> None:
    rows = []
    for study in studies:
        trials = ", ".join(f"{count} {state}" for state, count in study.counts.items())
        best = "" if study.best_value is None else f"{study.objective} {study.best_value:.2f}"
        run = study.best_run or ""
        rows.append(
            [study.name, trials, best, run[:8] if not run or run_folder(workspace, run).has_begun else "removed"]
        )
    print_columns(["study", "trials", "best", "run"], rows)
    for study in studies:
        if study.message:
            print(study.message)
