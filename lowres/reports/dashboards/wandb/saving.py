"""Saving the ready workspace on W&B's server."""

from lowres.core.errors import InputError, LowresError
from lowres.reports.dashboards.wandb.client import sends_text, wandb_mode, wandb_project
from lowres.reports.dashboards.wandb.session import session
from lowres.reports.dashboards.wandb.summary import WorkspaceContents


def save_workspace(contents: WorkspaceContents) -> str:
    """Returns the new view's address."""
    if wandb_mode() != "online":
        raise InputError(
            "a workspace is saved on W&B's server; run `wandb login` and `wandb online` and unset $WANDB_MODE, "
            "or use `lowres report`, which needs no account"
        )
    with session() as settings:
        import wandb

        from lowres.reports.dashboards.wandb.workspace import build_workspace

        try:
            entity = str(settings.entity or wandb.Api().default_entity or "")
            return str(build_workspace(entity, wandb_project(), *contents, with_text=sends_text()).save().url)
        except Exception as error:  # W&B's client and wandb-workspaces share no base class
            raise LowresError(f"W&B did not save the workspace ({type(error).__name__}: {error})") from error
