"""Borrowing the wandb library, whose state is global to a process that may be a user's script or notebook.

wandb is called only inside `session`, which leaves the process as it found it: its variables, its hooks, and any
session and runs of the user's own.
"""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

DEFAULT_VARIABLES = {
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_SILENT": "true",
    "WANDB_HTTP_TIMEOUT": "10",  # logging a table waits for a query
}
# Under `wandb agent` or W&B Launch, wandb would give every run of a command the agent's id, project and config.
WITHOUT_AGENT = {"sweep_id": None, "sweep_param_path": None, "launch": False}


@contextmanager
def session() -> Iterator[Any]:
    """Yields the user's wandb settings. It joins a session that is open, and ends only one that it began."""
    state = wandb_state()
    if state.settings_if_loaded is not None:
        yield state.settings
        return
    defaults = {name: value for name, value in DEFAULT_VARIABLES.items() if name not in os.environ}
    hooks = sys.exit, sys.excepthook  # each service that wandb starts wraps them once more
    # A worker must not share its parent's service: on another node it cannot, and if killed it would leave a run open.
    with variables(defaults | {"WANDB_SERVICE": None}):
        try:
            yield state.settings
        finally:
            if state.most_recent_active_run is None:  # another thread may have joined
                import wandb

                with suppress(SystemExit):  # how wandb tells that its service ended badly
                    wandb.teardown()
                sys.exit, sys.excepthook = hooks


def wandb_state() -> Any:
    """What `wandb.setup()` returns, without starting a service or reading the settings."""
    from wandb.sdk import wandb_setup

    return wandb_setup.singleton()


@contextmanager
def outside_agent() -> Iterator[None]:
    settings = wandb_state().settings
    before = {name: getattr(settings, name) for name in WITHOUT_AGENT}
    try:
        for name, value in WITHOUT_AGENT.items():
            setattr(settings, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(settings, name, value)


@contextmanager
def variables(values: Mapping[str, str | None]) -> Iterator[None]:
    """Sets environment variables for a while; None unsets one."""
    before = {name: os.environ.get(name) for name in values}
    try:
        _set_variables(values)
        yield
    finally:
        _set_variables(before)


def _set_variables(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
