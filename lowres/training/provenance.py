"""Describing the software and hardware that a run is trained with."""

import json
import platform
import subprocess
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path

from lowres.core.version import __version__
from lowres.store.run_records import Provenance
from lowres.training.edits import edited_code
from lowres.training.hardware import Hardware

LIBRARIES = ("torch", "pytorch-lightning", "numpy", "sentencepiece", "sacrebleu")


def describe(hardware: Hardware, processes: int, from_update: int) -> Provenance:
    versions = {"lowres": __version__, "python": platform.python_version()}
    return Provenance(
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        from_update=from_update,
        versions=versions | {name: metadata.version(name) for name in LIBRARIES},
        revision=_revision(),
        hardware=hardware.name,
        threads=hardware.threads,
        processes=processes,
        precision=hardware.precision,
        edited_code=edited_code(),
    )


@cache
def _revision() -> str | None:
    """The commit of a checkout, or of an installation from git."""
    checkout = Path(__file__).parents[2]
    try:
        if (checkout / ".git").exists():
            command = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            return subprocess.run(command, cwd=checkout, capture_output=True, text=True, check=True).stdout.strip()
        origin = json.loads(metadata.distribution("lowres").read_text("direct_url.json") or "{}")
    except (OSError, subprocess.CalledProcessError, metadata.PackageNotFoundError):
        return None
    return origin.get("vcs_info", {}).get("commit_id")
