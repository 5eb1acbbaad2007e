"""Tables and pictures in a W&B run."""

import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lowres.training.wandb_client import quiet_wandb
from lowres.workspace import Workspace

Rows = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Samples:
    rows: Rows
    attention_png: bytes | None = None
    attention_source: str = ""


def log_samples(workspace: Workspace, run: Any, samples: Samples) -> None:
    from PIL import Image

    if samples.attention_png:
        picture = Image.open(io.BytesIO(samples.attention_png))
        run.log({"attention": quiet_wandb().Image(picture, caption=samples.attention_source)})
    log_tables(workspace, run, {"samples": samples.rows})


def log_tables(workspace: Workspace, run: Any, tables: Mapping[str, Rows]) -> None:
    """W&B keeps a copy of each table until it is uploaded: by default in the home folder, apart from its run."""
    is_chosen = "WANDB_DATA_DIR" in os.environ
    os.environ.setdefault("WANDB_DATA_DIR", str(workspace.root / "wandb"))
    try:
        run.log({name: _table(rows) for name, rows in tables.items() if rows})
    finally:
        if not is_chosen:
            del os.environ["WANDB_DATA_DIR"]


def _table(rows: Rows) -> Any:
    return quiet_wandb().Table(columns=list(rows[0]), data=[list(row.values()) for row in rows])
