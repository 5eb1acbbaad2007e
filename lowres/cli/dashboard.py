"""`lowres dashboard`."""

from importlib.util import find_spec
from typing import Annotated

from cyclopts import Parameter

from lowres.api.arguments import choice_words
from lowres.core.errors import InputError, until_stopped
from lowres.core.messages import note
from lowres.experiments.sweep import Sweep, load_sweep
from lowres.store.workspace import Workspace

DEFAULT_PORT = 8080


def dashboard(
    sweep: str | None = None,
    /,
    *,
    corpus: str | None = None,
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
    corpus
        Use this corpus instead of the sweep's.
    sizes
        Show the studies of these sizes, such as 5k,10k.
    name
        The --name that the study was given.
    port
        Listen on this port of 127.0.0.1, by default 8080; 0 takes a free one.
    in_wandb
        Save a workspace to the W&B project, and print its address.
    """
    if sweep is None and (not in_wandb or (corpus, sizes, name) != (None, None, None)):
        raise InputError("name a sweep, as in `lowres dashboard quickstart`; only a bare --wandb needs none")
    if port is not None and (in_wandb or not 0 <= port < 2**16):
        raise InputError("--port would be ignored with --wandb" if in_wandb else "--port must be from 0 to 65535")
    loaded = None if sweep is None else load_sweep(sweep, corpus)
    if in_wandb:
        _save_workspace(loaded, choice_words(sizes), name)
    elif loaded:
        _serve(loaded, choice_words(sizes), name, DEFAULT_PORT if port is None else port)


def _serve(sweep: Sweep, sizes: list[str] | None, name: str | None, port: int) -> None:
    if "study" not in sweep.sections:
        raise InputError(f"{sweep.path} has no [study] section for optuna-dashboard; `lowres report` shows a table")
    _require("optuna-dashboard")
    from lowres.experiments.studies.answer import importances
    from lowres.experiments.studies.design import load_design
    from lowres.experiments.studies.reading import absent_hint, find_studies
    from lowres.experiments.studies.storage import database_errors
    from lowres.reports.dashboards.optuna_server import HOST, Dashboard, open_server
    from lowres.reports.html.study_effects import too_few_trials

    workspace, design = Workspace(), load_design(sweep)
    studies, absent = find_studies(workspace, design, sizes, name)
    if not studies:
        raise InputError(f"`lowres study` has not begun {', '.join(absent)} in this workspace.{absent_hint(workspace)}")
    with database_errors():
        app = Dashboard(workspace, lambda: find_studies(workspace, design, sizes, name)[0])
    with open_server(app, port) as server, until_stopped():
        for study in studies:
            if not (design.steps or study.changes or importances(study.design, study.trials)):
                note(too_few_trials(design, study))
        page = "/studies/0" if len(studies) == 1 else ""
        print(f"http://{HOST}:{server.server_port}/dashboard{page}", flush=True)
        note("open this address in a browser; Ctrl-C stops the dashboard")
        server.serve_forever()


def _save_workspace(sweep: Sweep | None, sizes: list[str] | None, name: str | None) -> None:
    _require("wandb-workspaces")
    from lowres.reports.dashboards.wandb.saving import save_workspace
    from lowres.reports.dashboards.wandb.summary import workspace_contents

    print(save_workspace(workspace_contents(Workspace(), sweep, sizes, name)))


def _require(package: str) -> None:
    if find_spec(package.replace("-", "_")) is None:
        raise InputError(f"this needs {package}; in a clone of lowres, run pip install '.[dashboard]'")
