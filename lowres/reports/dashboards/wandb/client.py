"""The wandb library, and what its own settings and login say. No failure of it may fail a run."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal

from lowres.core.messages import warn
from lowres.core.settings.runtime import Runtime

Mode = Literal["online", "offline", "disabled"]

TEXT_VARIABLE = "LOWRES_WANDB_TEXT"
# Under `wandb agent` or W&B Launch, wandb would give every run of a command the one id and config that these name.
AGENT_VARIABLES = ("WANDB_RUN_ID", "WANDB_SWEEP_ID", "WANDB_SWEEP_PARAM_PATH", "WANDB_LAUNCH")


def quiet_wandb() -> Any:
    """The `wandb` module, silent and without error reporting unless the user asked for them."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ.setdefault("WANDB_SILENT", "true")
    os.environ.setdefault("WANDB_HTTP_TIMEOUT", "10")  # logging a table waits for a query
    for name in AGENT_VARIABLES:
        os.environ.pop(name, None)
    import wandb

    return wandb


def wandb_settings() -> Any:
    """The user's, from wandb's settings files and variables."""
    return quiet_wandb().setup().settings


def is_disabled() -> bool:
    """The variable beats wandb's files, so it spares the second that the import takes."""
    return os.environ.get("WANDB_MODE") == "disabled" or bool(wandb_settings().mode == "disabled")


def wandb_mode() -> Mode:
    """Online only if wandb's settings allow it and wandb finds a login. It never prompts, and asks no server."""
    if is_disabled():
        return "disabled"
    with contained("W&B's login is unusable"):
        if wandb_settings().mode not in ("offline", "dryrun") and quiet_wandb().login(prompt=False, verify=False):
            return "online"
    return "offline"


def end_service() -> None:
    """wandb starts a new one when it needs one. Until then no process holds a run's id, or passes the service on."""
    if "wandb" in sys.modules:
        with suppress(SystemExit):  # how wandb tells that its service ended badly
            quiet_wandb().teardown()


def wandb_project(runtime: Runtime | None = None) -> str:
    return str((runtime and runtime.wandb_project) or wandb_settings().project or "lowres")


def sends_text() -> bool:
    """A corpus's license may forbid passing it on, and an offline run is one `wandb sync` away from that."""
    return os.environ.get(TEXT_VARIABLE) == "1"


@contextmanager
def contained(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        report(what, error)


def report(what: str, error: Exception) -> None:
    warn(f"{what} ({type(error).__name__}: {error}); the workspace has the results all the same")
