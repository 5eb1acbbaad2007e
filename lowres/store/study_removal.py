"""Deleting a study's folder. Its runs stay, since tables and other studies may share them."""

import shutil
from dataclasses import dataclass

from lowres.core.errors import InputError
from lowres.store.origins import read_origins
from lowres.store.runs import run_folder, run_ids, run_state
from lowres.store.studies import JOURNAL, StudyFolder, StudyInfo
from lowres.store.workspace import Workspace, disk_use


@dataclass(frozen=True)
class StudyRemoval:
    study: str
    bytes: int


def plan_study_removal(workspace: Workspace, name: str, confirmed: bool) -> StudyRemoval:
    folder = StudyFolder(workspace.studies / name)
    for run_id in run_ids(workspace):
        is_its_own = any(origin.study == name for origin in read_origins(run_folder(workspace, run_id)))
        if is_its_own and run_state(workspace, run_id) == "running":
            raise InputError(f"study {name} is working on run {run_id}; stop its command first")
    info = StudyInfo.read_if_intact(folder.info)
    if info and (storage := info.facts.get("the storage", JOURNAL)) != JOURNAL:
        raise InputError(
            f"study {name} is kept in {storage}; remove it there with `optuna delete-study`, then delete {folder.path}"
        )
    if not confirmed:
        raise InputError(
            f"{name} is a study; --force deletes {folder.path} with its trials, recipes and ladder, edits included, "
            "and a table that was not exported loses the rows that name it"
        )
    return StudyRemoval(name, disk_use(folder.path))


def delete_study(workspace: Workspace, name: str) -> None:
    path = workspace.studies / name
    if path.is_symlink():  # it lies in another workspace, and stays there
        path.unlink()
    else:
        shutil.rmtree(path)
