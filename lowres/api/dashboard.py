"""What `lowres dashboard` does: serve optuna-dashboard, or save a workspace to W&B."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec

from lowres.core.errors import InputError, until_stopped
from lowres.core.messages import note
from lowres.experiments.sweep import Sweep
from lowres.store.workspace import Workspace


def serve_studies(
    workspace: Workspace,
    sweep: Sweep,
    sizes: Sequence[str] | None,
    name: str | None,
    port: int,
    announce: Callable[[str], None],
) -> None:
    """Until it is stopped. `announce` gets the address."""
    if "study" not in sweep.sections:
        raise InputError(f"{sweep.path} has no [study] section for optuna-dashboard; `lowres report` shows a table")
    _require("optuna-dashboard")
    from lowres.experiments.studies.answer import importances
    from lowres.experiments.studies.design import load_design
    from lowres.experiments.studies.reading import absent_hint, find_studies
    from lowres.experiments.studies.storage import database_errors
    from lowres.reports.dashboards.optuna_server import HOST, Dashboard, open_server
    from lowres.reports.html.study_effects import too_few_trials

    design = load_design(sweep)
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
        announce(f"http://{HOST}:{server.server_port}/dashboard{page}")
        note("open this address in a browser; Ctrl-C stops the dashboard")
        server.serve_forever()


def save_to_wandb(workspace: Workspace, sweep: Sweep | None, sizes: Sequence[str] | None, name: str | None) -> str:
    """The address of the saved W&B workspace. Without a sweep it shows every run of the project."""
    _require("wandb-workspaces")
    from lowres.reports.dashboards.wandb.saving import save_workspace
    from lowres.reports.dashboards.wandb.summary import workspace_contents

    return save_workspace(workspace_contents(workspace, sweep, sizes, name))


def _require(package: str) -> None:
    if find_spec(package.replace("-", "_")) is None:
        raise InputError(f"this needs {package}; in a clone of lowres, run pip install '.[dashboard]'")
