"""The README of an exported sweep. It is made from all that the folder holds, whoever exported that."""

import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from lowres.core.errors import InputError
from lowres.core.messages import counted, format_duration
from lowres.core.settings.loading import read_toml
from lowres.core.version import __version__
from lowres.data.corpora.subsets import format_size
from lowres.experiments.tables.outside import recorded_corpora
from lowres.experiments.tables.result_records import ResultRecord, read_records
from lowres.runs.markdown import as_code, as_table, as_text
from lowres.runs.model_card import preparation
from lowres.store.corpora import SPLITS, CorpusInfo
from lowres.store.run_records import RunResult
from lowres.store.runs import run_folder, run_ids
from lowres.store.studies import objective_name, state_name, study_folders
from lowres.store.workspace import Workspace

PAGE_NAME = "README.md"


def export_page(folder: Path) -> str:
    records, studied = list(read_records([folder]).values()), Workspace(folder)
    results = (RunResult.read_if_intact(run_folder(studied, run_id).result) for run_id in sorted(run_ids(studied)))
    finished = [*(run for record in records for run in record.runs), *filter(None, results)]
    runs = list({run.id: run for run in finished}.values())
    corpora = [*(run.corpus for run in runs), *recorded_corpora([folder])]
    sections = [
        "# Exported results",
        f"Settings, scores and learning curves, last exported by lowres {__version__}. The folder holds no corpus "
        "text, translations or weights. A sweep runs the files under `plugins/`, if any, so read them first.",
        *_sweeps(folder),
        *_studies(studied),
        *_data({(info.name, info.digest): info for info in corpora}.values()),
        *_software(runs, records),
        *_cost(runs, records, studied),
    ]
    return "\n\n".join(sections) + "\n"


def _sweeps(folder: Path) -> list[str]:
    commands = []
    for path in sorted(folder.glob("*.toml")):
        with suppress(InputError, OSError):  # a file of the user's
            if (values := read_toml(path)).get("records") == ".":
                commands += _commands(path, values)
    return [
        "## Use",
        "In this folder, with any workspace:",
        "```sh\n" + "\n".join(commands) + "\n```",
        "To add a row, prepare the corpus as below, append a `[[table.rows]]` to the sweep and leave out `--no-train`. "
        "Only what has no record is trained. `--export .` adds its records here; `--no-records` trains all again.",
    ]


def _commands(path: Path, values: dict[str, Any]) -> list[str]:
    commands = [["table", path.name, "--no-train"]] if "table" in values else []
    if "study" in values:  # a file that got a number no longer has its studies' name
        stem, _, number = path.stem.rpartition("-")
        is_numbered = number.isdecimal() and path.with_stem(stem or path.stem).exists()
        commands.append(["report", path.name, *(["--name", stem] if is_numbered else [])])
    return [shlex.join(["lowres", *command]) for command in commands]


def _studies(export: Workspace) -> list[str]:
    sections = []
    for folder in study_folders(export):
        with suppress(InputError):
            info, stored = folder.read_info(), folder.read_trials()
            keys = list(dict.fromkeys(key for trial in stored.trials for key in trial.params))
            header = ["Trial", "State", *(as_text(objective_name(one)) for one in info.objectives), "Updates"]
            rows = [
                [
                    f"**{trial.number}**" if trial.number == stored.winner else str(trial.number),
                    state_name(trial),
                    *(
                        "" if value is None else f"{value:.4g}"
                        for value in trial.value_of_each(info.objectives).values()
                    ),
                    f"{trial.updates:,}",
                    *(as_text(str(trial.params.get(key, ""))) for key in keys),
                ]
                for trial in stored.trials
            ]
            winner = "" if stored.winner is None else f" Trial {stored.winner} won."
            sections += [
                f"## Study {as_code(info.name)}",
                f"{counted(len(rows), 'trial')} on {info.size:,} pairs.{winner}",
                as_table([*header, *map(as_code, keys)], rows),
            ]
    return sections


def _data(corpora: Iterable[CorpusInfo]) -> list[str]:
    sections = []
    for info in sorted(corpora, key=lambda info: (info.name, info.digest)):
        rows = [[split, f"{info.pairs[split]:,}", as_code(info.digests[split])] for split in SPLITS]
        sections += [
            f"Corpus {as_code(info.name)}, {' to '.join(map(as_code, info.languages))}, as {info.form} text. "
            f"{preparation(info)}, its digest is {as_code(info.digest)}.",
            as_table(["Split", "Pairs", "SHA-256"], rows),
        ]
    return ["## Data", *sections] if sections else []


def _software(runs: Sequence[RunResult], records: Sequence[ResultRecord]) -> list[str]:
    used: dict[str, set[str]] = {}
    for stretch in (stretch for run in runs for stretch in run.provenance):
        revision = {"lowres commit": stretch.revision, "uncommitted edits, by digest": stretch.edited_code}
        for name, version in (stretch.versions | revision).items():
            if version:
                used.setdefault(name, set()).add(version)
    rows = [[as_text(name), ", ".join(map(as_code, sorted(versions)))] for name, versions in used.items()]
    scores = (score for record in records for score in record.evaluation.scores.standard())
    signatures = sorted(
        {f"- {as_text(score.metric.label)}: {as_code(score.signature, in_table=False)}" for score in scores}
    )
    return ["## Versions", as_table(["Software", "Version"], rows), *filter(None, ["\n".join(signatures)])] * bool(runs)


def _cost(runs: Sequence[RunResult], records: Sequence[ResultRecord], studied: Workspace) -> list[str]:
    if not runs:
        return []
    groups: dict[tuple[int, str], list[RunResult]] = {}
    for run in runs:
        groups.setdefault((run.size, _machines(run)), []).append(run)
    rows = [[format_size(size), machines, *_totals(group)] for (size, machines), group in sorted(groups.items())]
    days = sorted(stretch.started[:10] for run in runs for stretch in run.provenance)
    notes = [f"Trained {f'on {days[0]}' if days[0] == days[-1] else f'from {days[0]} to {days[-1]}'}."]
    notes.append("Times include validation, and runs that trained side by side each count in full.")
    if records:
        notes.append(f"Scoring took another {format_duration(sum(one.evaluation.seconds for one in records))}.")
    folders = (run_folder(studied, run_id) for run_id in run_ids(studied))
    if curves := [folder.read_progress().curve for folder in folders if not folder.result.exists()]:
        seconds = format_duration(sum(curve[-1].seconds for curve in curves if curve))
        notes.append(f"Another {seconds} went into {counted(len(curves), 'pruned or failed run')}.")
    header = ["Training pairs", "Hardware", "Runs", "Updates", "Time"]
    return ["## Hardware and cost", as_table(header, [*rows, ["all", "", *_totals(runs)]]), " ".join(notes)]


def _machines(run: RunResult) -> str:
    described = (
        f"{as_text(one.hardware)}, {f'{one.processes} processes of ' * (one.processes > 1)}"
        f"{counted(one.threads, 'thread')}, {as_text(one.precision)}"
        for one in run.provenance
    )
    return "; then ".join(dict.fromkeys(described))


def _totals(runs: Sequence[RunResult]) -> list[str]:
    seconds = sum(run.seconds for run in runs)
    return [f"{len(runs):,}", f"{sum(run.updates for run in runs):,}", format_duration(seconds)]
