"""Tables and pictures in a W&B run."""

import io
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lowres.core.observer import Samples
from lowres.reports.dashboards.wandb.session import variables
from lowres.store.workspace import Workspace

if TYPE_CHECKING:
    from lowres.models.decoding.attention_map import AttentionMap

Rows = Sequence[Mapping[str, Any]]
PICTURE_TOKENS = 60  # a model that never ends its translation would make the picture huge


def log_samples(workspace: Workspace, run: Any, samples: Samples, languages: tuple[str, str]) -> None:
    import wandb
    from PIL import Image

    if samples.attention:
        picture = Image.open(io.BytesIO(_picture(samples.attention, languages)))
        run.log({"attention": wandb.Image(picture, caption=samples.attention_source)})
    log_tables(workspace, run, {"samples": samples.rows})


def log_tables(workspace: Workspace, run: Any, tables: Mapping[str, Rows]) -> None:
    """W&B keeps a copy of each table until it is uploaded: by default in the home folder, apart from its run."""
    with variables({"WANDB_DATA_DIR": os.environ.get("WANDB_DATA_DIR", str(workspace.root / "wandb"))}):
        run.log({name: _table(rows) for name, rows in tables.items() if rows})


def _picture(attended: "AttentionMap", languages: tuple[str, str]) -> bytes:
    """The mean of the last layer's heads, as `lowres plot attention` draws by default."""
    from lowres.reports.charts.drawing.attention import draw_attention  # matplotlib is slow to import
    from lowres.reports.charts.drawing.canvas import render

    target, weights = attended.target[:PICTURE_TOKENS], attended.weights[:PICTURE_TOKENS, -1].mean(1)
    return render(lambda figure: draw_attention(figure, attended.source, target, weights, "", languages), "png", 90)


def _table(rows: Rows) -> Any:
    import wandb

    return wandb.Table(columns=list(rows[0]), data=[list(row.values()) for row in rows])
