"""Uncommitted edits to lowres's own training code, which no run id covers."""

import hashlib
import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from lowres.core.errors import InputError
from lowres.store.run_records import Provenance, RunResult
from lowres.store.runs import run_folder
from lowres.store.workspace import Workspace

PACKAGE = Path(str(resources.files("lowres")))
# What decides a run's weights, or which of them it keeps. Readers, corpora and subsets give what an id covers.
DECIDING = (
    "core/settings/sections.py",
    "data/batching",
    "metrics",
    "models",
    "regularizers",
    "training",
)
NOT_DECIDING = (
    *(f"metrics/{name}.py" for name in ("collapse", "significance")),
    *(f"models/decoding/{name}.py" for name in ("attention_map", "ensemble")),
    *(f"training/{name}.py" for name in ("causes", "edits", "memory", "provenance", "samples", "signals", "trained")),
)
OVERRIDE = "LOWRES_IGNORE_EDITS"


class TrainingCode(NamedTuple):
    digest: str
    edited: list[str]
    """The files that differ from the last commit."""


def edited_code() -> str | None:
    """What a run records: a digest of the training code, if some of it is not committed."""
    code = _checkout()
    return code.digest if code and code.edited else None


def check_code(run_id: str, provenance: Sequence[Provenance]) -> None:
    """Refuse a stored run whose `edited_code`, in any of its stretches, shows other code than this checkout's."""
    _refuse_other_code({run_id: provenance})


def check_finished_runs(workspace: Workspace, run_ids: Iterable[str]) -> None:
    """As `check_code`, for a study or a table, which asks for no run that it has a score of."""
    if not os.environ.get(OVERRIDE) and _checkout():
        results = (RunResult.read_if_intact(run_folder(workspace, run).result) for run in dict.fromkeys(run_ids))
        _refuse_other_code({one.id: one.provenance for one in results if one})


def _refuse_other_code(runs: Mapping[str, Sequence[Provenance]]) -> None:
    if os.environ.get(OVERRIDE) or not (code := _checkout()):
        return
    accepted = {code.digest} if code.edited else {code.digest, None}
    stale = [run for run, stretches in runs.items() if any(one.edited_code not in accepted for one in stretches)]
    if not stale:
        return
    if code.edited:
        files = ", ".join(code.edited[:3]) + (" and more" if len(code.edited) > 3 else "")
        problem = f"trained before the uncommitted edits to {files}"
    else:
        problem = "trained with uncommitted edits to code that has changed since"
    which = f"run {stale[0]} was" if len(stale) == 1 else f"{len(stale)} runs were"
    raise InputError(
        f"{which} {problem}, which a run id does not cover. To retrain, run `lowres remove --force {' '.join(stale)}` "
        f"and repeat the command, a study with a new --name; if the edits change no result, set {OVERRIDE}=1. "
        "A plug-in's edits do give a new id"
    )


@cache
def _checkout() -> TrainingCode | None:
    """None for an installed package. It is read once, as the code itself is."""
    if not (PACKAGE.parent / ".git").exists():
        return None
    try:
        new = _git("ls-files", "--others", "--exclude-standard")
        edited, names = [*_git("diff", "--name-only", "--relative", "HEAD"), *new], [*_git("ls-files"), *new]
    except (OSError, subprocess.CalledProcessError):  # no git, or no commit yet
        return None
    digest = hashlib.sha256()
    for path in (PACKAGE / name for name in sorted(names)):
        digest.update(path.read_bytes() if path.exists() else b"")
    return TrainingCode(digest.hexdigest()[:16], [f"{PACKAGE.name}/{name}" for name in edited])


def _git(*arguments: str) -> list[str]:
    command = ["git", "--no-optional-locks", *arguments, "-z", "--", *DECIDING]
    names = subprocess.run(command, cwd=PACKAGE, capture_output=True, text=True, check=True).stdout.split("\0")
    return [name for name in names if name.endswith(".py") and name not in NOT_DECIDING]
