"""A run's mirror in Weights & Biases. The workspace is the record, so no failure here may reach the run."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from lowres.console import warn
from lowres.data.subsets import format_size
from lowres.records import RunInfo, RunState
from lowres.training.runtime import Runtime
from lowres.workspace import Workspace

START_TIMEOUT_SECONDS = 30


def wandb_mode() -> str:
    """`$WANDB_MODE` if it turns W&B down; else online for a user who is logged in. Never one that would prompt."""
    from requests.utils import get_netrc_auth

    asked = os.environ.get("WANDB_MODE", "").lower()
    if asked in ("disabled", "offline", "dryrun"):
        return "disabled" if asked == "disabled" else "offline"
    server = os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")
    logged_in = os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE") or get_netrc_auth(server)
    return "online" if logged_in else "offline"


class Tracker:
    """Does nothing until `start`, and nothing after W&B's first failure."""

    def __init__(self) -> None:
        self._run: Any = None

    def start(self, workspace: Workspace, info: RunInfo, runtime: Runtime) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        for mode in {"online": ("online", "offline"), "offline": ("offline",), "disabled": ()}[wandb_mode()]:
            with self._contained(f"W&B could not start {mode}"):
                self._run = _open_run(workspace, info, runtime, mode)
                self._run.define_metric("*", step_metric="update")  # W&B's own step cannot go back on resume
                return

    def log(self, update: int, values: Mapping[str, float]) -> None:
        if self._run:
            with self._contained("W&B stopped recording"):
                self._run.log({"update": update, **values})

    def finish(self, state: RunState, summary: Mapping[str, Any]) -> None:
        if self._run:
            with self._contained("W&B could not close its run"):
                self._run.summary.update({"state": state, **summary})
                self._run.finish(exit_code=int(state in ("failed", "interrupted")))
        self._run = None

    @contextmanager
    def _contained(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._run = None
            warn(f"{what} ({type(error).__name__}: {error}); the run goes on")


def _open_run(workspace: Workspace, info: RunInfo, runtime: Runtime, mode: Any) -> Any:
    import wandb

    data = {"corpus": info.corpus.name, "size": info.size, "sample": info.sample, "seed": info.spec.seed}
    return wandb.init(
        project=runtime.wandb_project or os.environ.get("WANDB_PROJECT", "lowres"),
        group=runtime.wandb_group,
        id=info.id,
        name=f"{info.spec.recipe.model.kind}-{format_size(info.size)}-{info.id[:8]}",
        config=info.spec.recipe.flat() | data,
        dir=workspace.root,
        mode=mode,
        resume="allow" if mode == "online" else None,
        reinit="create_new",
        settings=wandb.Settings(
            silent=True,
            console="off",
            init_timeout=START_TIMEOUT_SECONDS,
            disable_git=True,
            x_disable_meta=True,  # the command line may hold a database password
            x_disable_stats=mode != "online",
            x_save_requirements=False,
        ),
    )
