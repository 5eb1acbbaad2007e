"""What wandb's own settings and login say. No failure of wandb may fail a run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from lowres.core.messages import warn
from lowres.core.settings.runtime import Runtime
from lowres.reports.dashboards.wandb.session import session

Mode = Literal["online", "offline", "disabled"]

TEXT_VARIABLE = "LOWRES_WANDB_TEXT"


def is_disabled() -> bool:
    """The variable beats wandb's files, so it spares the second that the import takes."""
    if os.environ.get("WANDB_MODE") == "disabled":
        return True
    with session() as settings:
        return bool(settings.mode == "disabled")


def wandb_mode() -> Mode:
    """Online only if wandb's settings allow it and wandb finds a login. It never prompts, and asks no server."""
    if is_disabled():
        return "disabled"
    with contained("W&B's login is unusable"), session() as settings:
        from wandb.sdk.lib import wbauth  # `wandb.login` finds none while the user has a run open

        # A session of the user's does not notice a variable that was set after it began.
        is_offline = {settings.mode, os.environ.get("WANDB_MODE")} & {"offline", "dryrun"}
        if not is_offline and wbauth.authenticate_session(
            host=settings.base_url, source="lowres", prompt=False, update_session=False
        ):
            return "online"
    return "offline"


def wandb_project(runtime: Runtime | None = None) -> str:
    with session() as settings:
        return str((runtime and runtime.wandb_project) or settings.project or "lowres")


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
