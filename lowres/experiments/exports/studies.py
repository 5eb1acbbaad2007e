"""A study's records, laid out as in a workspace so that reports read them. Weights and the journal stay behind."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from lowres.core.errors import InputError
from lowres.experiments.exports.portable import with_parent_ids
from lowres.experiments.studies.answer import Answer
from lowres.experiments.studies.design import Design
from lowres.experiments.studies.reading import find_studies
from lowres.store.origins import read_origins
from lowres.store.run_records import RunInfo, RunResult
from lowres.store.runs import run_folder, run_ids
from lowres.store.studies import StudyFolder, StudyInfo, study_folders
from lowres.store.workspace import Stored, Workspace, write_bytes

STORAGE_FACT = "the storage"


def export_studies(workspace: Workspace, answers: Sequence[Answer], folder: Path) -> None:
    """An earlier export of the same study is brought up to date. One of another study is kept."""
    export = Workspace(folder)
    pairs = [(StudyFolder(workspace.studies / one.name), StudyFolder(export.studies / one.name)) for one in answers]
    for own, exported in pairs:
        _check_is_earlier_copy(own, exported)
    for answer, (own, exported) in zip(answers, pairs, strict=True):
        info, trials = own.read_info(), own.read_trials()
        facts = {name: fact for name, fact in info.facts.items() if name != STORAGE_FACT}
        # A failure's message may quote a path or a sentence.
        silent = [trial.model_copy(update={"message": ""}) for trial in trials.trials]
        records: dict[Path, Stored] = {
            exported.info: info.model_copy(update={"facts": facts}),
            exported.trials: trials.model_copy(update={"trials": silent}),
            **({exported.winners: answer.winners} if answer.winners else {}),
        }
        dumped = [record.model_dump(mode="json") for record in records.values()]
        *values, _ = with_parent_ids([*dumped, answer.design.sweep.sections], workspace)  # it names every parent
        for path, each in zip(records, values, strict=True):
            _write(path, each)
        for run_id in dict.fromkeys(_run_ids(workspace, answer)):
            _export_run(workspace, export, run_id)


def where_studies_are(workspace: Workspace, design: Design, sizes: Sequence[str] | None, name: str | None) -> Workspace:
    """The sweep's records, if they have its studies and the workspace has not."""
    export = Workspace(design.sweep.records)
    is_exported = study_folders(export) and find_studies(export, design, sizes, name)[0]
    return export if is_exported and not find_studies(workspace, design, sizes, name)[0] else workspace


def _check_is_earlier_copy(own: StudyFolder, exported: StudyFolder) -> None:
    if not any(exported.path.glob("[!.]*")):
        return
    held = StudyInfo.read_if_intact(exported.info)
    if not held or held.token != own.read_info().token or STORAGE_FACT in held.facts:
        raise InputError(f"{exported.path} is not an export of this study; export to another folder, or delete it")
    ours = {trial.number for trial in own.read_trials().trials}
    if any(trial.number not in ours for trial in exported.read_trials().trials):  # from a later copy of the workspace
        raise InputError(f"{exported.path} has trials that this study lacks; export to another folder, or delete it")


def _run_ids(workspace: Workspace, answer: Answer) -> Iterator[str]:
    """Those of its trials, and whatever else it asked for: reruns and parents."""
    yield from (trial.run for trial in answer.trials if trial.run)
    for run_id in run_ids(workspace):
        if any(origin.study == answer.name for origin in read_origins(run_folder(workspace, run_id))):
            yield run_id


def _export_run(workspace: Workspace, export: Workspace, run_id: str) -> None:
    """A finished run that the folder has stays as it is."""
    own, exported = run_folder(workspace, run_id), run_folder(export, run_id)
    if exported.result.exists() or exported.subwords.exists() or not (info := RunInfo.read_if_intact(own.info)):
        return
    info.write(exported.info)
    if result := RunResult.read_if_intact(own.result):
        result.write(exported.result)
        exported.progress.unlink(missing_ok=True)
    else:
        own.read_progress().model_copy(update={"message": ""}).write(exported.progress)


def _write(path: Path, values: Any) -> None:
    write_bytes(path, json.dumps(values, indent=1, ensure_ascii=False).encode() + b"\n")
