"""`lowres dashboard`."""

from functools import partial
from typing import Annotated

from cyclopts import Parameter

from lowres.api.arguments import choice_words, open_sweep
from lowres.api.dashboard import save_to_wandb, serve_studies
from lowres.core.errors import InputError
from lowres.core.settings.overrides import parse_overrides
from lowres.store.workspace import Workspace

DEFAULT_PORT = 8080


def dashboard(
    sweep: str | None = None,
    /,
    *settings: str,
    corpus: str | None = None,
    plugin: tuple[str, ...] = (),
    sizes: str | None = None,
    name: str | None = None,
    port: int | None = None,
    in_wandb: Annotated[bool, Parameter(name="--wandb")] = False,
) -> None:
    """Watch a study in optuna-dashboard, or save a ready workspace to Weights & Biases.

    Parameters
    ----------
    sweep
        A TOML file, or the name of a shipped sweep. With --wandb, leave it out to show every run of the project.
    settings
        The KEY=VALUE changes that the sweep ran with.
    corpus
        Use this corpus instead of the sweep's.
    plugin
        A Python file with plug-ins of your own; may be repeated.
    sizes
        Show the studies of these sizes, such as 5k,10k.
    name
        The --name that the study was given.
    port
        Listen on this port of 127.0.0.1, by default 8080; 0 takes a free one.
    in_wandb
        Save a workspace to the W&B project, and print its address.
    """
    if sweep is None and (not in_wandb or plugin or (corpus, sizes, name) != (None, None, None)):
        raise InputError("name a sweep, as in `lowres dashboard quickstart`; only a bare --wandb needs none")
    if port is not None and (in_wandb or not 0 <= port < 2**16):
        raise InputError("--port would be ignored with --wandb" if in_wandb else "--port must be from 0 to 65535")
    workspace = Workspace()
    loaded = None if sweep is None else open_sweep(workspace, sweep, corpus, parse_overrides(settings), plugin)
    if in_wandb:
        print(save_to_wandb(workspace, loaded, choice_words(sizes), name))
    elif loaded:
        port = DEFAULT_PORT if port is None else port
        serve_studies(workspace, loaded, choice_words(sizes), name, port, partial(print, flush=True))
