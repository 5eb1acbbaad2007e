"""Deleting runs with all that was derived from them, so that no later command finds a score without its model."""

import json
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from lowres.core.errors import InputError
from lowres.store.identity import digest_of
from lowres.store.origins import read_origins
from lowres.store.run_records import RunResult
from lowres.store.runs import run_folder, run_ids, run_lock_name
from lowres.store.studies import best_trial, study_folders, trial_state
from lowres.store.workspace import Workspace, disk_use


@dataclass(frozen=True)
class Removal:
    """What goes with one run, and what depends on it."""

    run: str
    names: list[str]
    bytes: int
    evaluations: list[Path]
    """Those of ensembles too."""
    records: list[Path]
    """The workspace's own. Exported ones are the user's files."""
    children: list[str]
    """The runs that started from its weights."""
    studies: list[str]
    """Those with a trial of it, which keeps its score."""
    best_of: list[str]
    rerun_of: list[str]
    """The studies in which it is no trial but a finalist's rerun or a parent, and so helps to decide the winner."""
    in_use_by: list[str]
    """The studies that are working on it now."""


def plan_removal(workspace: Workspace, ids: Sequence[str]) -> list[Removal]:
    evaluations = list(_scored_runs(workspace.evaluations, ("spec", "runs")))
    records = list(_scored_runs(workspace.records, ("evaluation", "spec", "runs")))
    parents = dict(_parents(workspace))
    trials = list(_trials(workspace))
    return [
        Removal(
            run=run_id,
            names=run_folder(workspace, run_id).read_names(),
            bytes=disk_use(run_folder(workspace, run_id).path),
            evaluations=[path for path, runs in evaluations if run_id in runs],
            records=[path for path, runs in records if run_id in runs],
            children=[child for child, parent in parents.items() if parent == run_id],
            studies=sorted({study for study, run, _ in trials if run == run_id}),
            best_of=sorted({study for study, run, role in trials if (run, role) == (run_id, "best")}),
            rerun_of=sorted(_studies_of(workspace, run_id) - {study for study, run, _ in trials if run == run_id}),
            in_use_by=sorted({study for study, run, role in trials if (run, role) == (run_id, "running")}),
        )
        for run_id in dict.fromkeys(ids)
    ]


def remove_runs(workspace: Workspace, ids: Sequence[str], force: bool = False, dry_run: bool = False) -> list[Removal]:
    """All of them or none. Their locks keep any from being resumed meanwhile."""
    with ExitStack() as held:
        for run_id in dict.fromkeys(ids):
            try:
                held.enter_context(workspace.lock(run_lock_name(run_id)).acquire(timeout=0))
            except Timeout:
                raise InputError(f"run {run_id} is running; stop its command first") from None
        removals = plan_removal(workspace, ids)
        for removal in removals:
            _check(workspace, removal, ids, force)
        for removal in [] if dry_run else removals:
            _delete(workspace, removal)
    return removals


def _check(workspace: Workspace, removal: Removal, together: Collection[str], force: bool) -> None:
    run = removal.run
    if removal.in_use_by:
        raise InputError(f"study {removal.in_use_by[0]} is working on run {run}; stop its command first")
    if children := [child for child in removal.children if child not in together]:
        raise InputError(
            f"run {run} is the parent of {', '.join(children)}, which cannot be resumed, repaired or checked for leaks "
            f"without it; keep it, or remove them together: `lowres remove {' '.join([*together, *children])}`"
        )
    if force:
        return
    for role, studies in (("is the best trial", removal.best_of), ("helps to decide the winner", removal.rerun_of)):
        if studies:
            raise InputError(
                f"run {run} {role} of study {' and '.join(studies)}; --force removes it anyway, "
                "and the next `lowres study` trains it again"
            )
    if removal.records:
        origins = read_origins(run_folder(workspace, run))
        tables = " and ".join(sorted({one.sweep for one in origins if one.sweep and not one.study}))
        raise InputError(
            f"run {run} has a score in {f'table {tables}' if tables else 'a table'}; "
            "--force removes it anyway, and the next `lowres table` trains it again"
        )


def _delete(workspace: Workspace, removal: Removal) -> None:
    """The run goes last, so that a removal that was cut short can be repeated."""
    folder = run_folder(workspace, removal.run)
    derived = [workspace.ledgers / f"{removal.run}.json"]
    for record in removal.records:
        derived += [*record.parent.glob(f"metrics/{record.stem}/*.json"), record.parent / "bias" / record.name, record]
    for evaluation in removal.evaluations:
        derived += [evaluation.with_suffix(".txt"), evaluation]
    with suppress(InputError):
        if result := RunResult.read_if_intact(folder.result):
            derived += workspace.evaluations.glob(f"winomt-*-{digest_of([result.model_digest])[:12]}-*.txt")
    for path in derived:
        path.unlink(missing_ok=True)
    if folder.path.is_symlink():  # the run lies in another workspace, and stays there
        folder.path.unlink()
        return
    for path in (folder.result, folder.checkpoint, folder.weights):
        path.unlink(missing_ok=True)
    shutil.rmtree(folder.path)


def _scored_runs(folder: Path, keys: Sequence[str]) -> Iterator[tuple[Path, list[str]]]:
    """Read as plain JSON, since a file that this version cannot use must go too."""
    for path in sorted(folder.glob("[!.]*.json")):
        with suppress(OSError, ValueError, RecursionError, KeyError, TypeError):
            found = json.loads(path.read_bytes())
            for key in keys:
                found = found[key]
            yield path, list(found)


def _parents(workspace: Workspace) -> Iterator[tuple[str, str]]:
    for run_id in run_ids(workspace):
        with suppress(InputError, OSError):
            yield run_id, run_folder(workspace, run_id).read_info().spec.parent


def _studies_of(workspace: Workspace, run_id: str) -> set[str]:
    existing = {folder.path.name for folder in study_folders(workspace)}
    return existing & {origin.study for origin in read_origins(run_folder(workspace, run_id))}


def _trials(workspace: Workspace) -> Iterator[tuple[str, str, str]]:
    """Each trial's study and run, with "best" or else its state."""
    for folder in study_folders(workspace):
        with suppress(InputError, OSError):
            info, stored = folder.read_info(), folder.read_trials()
            best = best_trial(stored.trials, info.objectives[0], stored.winner)
            for trial in stored.trials:
                yield info.name, trial.run, "best" if trial is best else trial_state(workspace, info.name, trial)
