"""A run's mirror in Weights & Biases. The workspace is the record, so no failure here may reach the run."""

import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from lowres.console import warn
from lowres.data.subsets import format_size
from lowres.identity import ID_LENGTH, digest_of
from lowres.records import RunInfo, RunState
from lowres.training.runtime import Runtime
from lowres.workspace import Workspace

START_TIMEOUT_SECONDS = 30
MARKED_STATES = ("pruned", "failed", "interrupted")

Rows = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Samples:
    rows: Rows
    attention_png: bytes | None = None
    attention_source: str = ""


def wandb_mode() -> str:
    """`$WANDB_MODE` if it turns W&B down; else online for a user who is logged in. Never one that would prompt."""
    from requests.utils import get_netrc_auth

    asked = os.environ.get("WANDB_MODE", "").lower()
    if asked in ("disabled", "offline", "dryrun"):
        return "disabled" if asked == "disabled" else "offline"
    server = os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")
    logged_in = os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE") or get_netrc_auth(server)
    return "online" if logged_in else "offline"


def wandb_project(runtime: Runtime | None = None) -> str:
    return (runtime and runtime.wandb_project) or os.environ.get("WANDB_PROJECT") or "lowres"


def quiet_wandb() -> Any:
    """The `wandb` module, with its error reporting off unless the user turned it on."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    return wandb


class Tracker:
    """Does nothing until `start`, and logs nothing after W&B's first failure."""

    def __init__(self) -> None:
        self._run: Any = None
        self._broken = False

    def start(self, workspace: Workspace, info: RunInfo, runtime: Runtime, samples: Callable[[], Samples]) -> None:
        """`samples` is called at most once, when the run has finished or is pruned."""
        self._workspace, self._samples = workspace, samples
        data = {"corpus": info.corpus.name, "size": info.size, "sample": info.sample, "seed": info.spec.seed}
        self._run = _open_run(
            workspace,
            project=wandb_project(runtime),
            group=runtime.wandb_group,
            job_type="train",
            id=info.id,
            name=f"{info.spec.recipe.model.kind}-{format_size(info.size)}-{info.id[:8]}",
            config=info.spec.recipe.flat() | data,
        )
        with self._recording() as run:
            if run:
                run.define_metric("*", step_metric="update")  # W&B's own step cannot go back on resume
                run.summary.update({"state": "running"})
                _mark(run, "running")

    def log(self, update: int, values: Mapping[str, float]) -> None:
        with self._recording() as run:
            if run:
                run.log({"update": update, **values})

    def finish(self, state: RunState, summary: Mapping[str, Any]) -> None:
        run, self._run = self._run, None
        if not run:
            return
        try:
            if state in ("finished", "pruned") and not self._broken:
                with _contained("W&B got no sample translations"):
                    self._log_samples(run, self._samples())
        finally:
            with _contained("W&B could not close its run"):
                run.summary.update({"state": state, **summary})
                _mark(run, state)
                run.finish(exit_code=int(state in ("failed", "interrupted")))

    def _log_samples(self, run: Any, samples: Samples) -> None:
        from PIL import Image

        media = {"samples": _table(samples.rows)}
        if samples.attention_png:
            picture = Image.open(io.BytesIO(samples.attention_png))
            media["attention"] = quiet_wandb().Image(picture, caption=samples.attention_source)
        with _staging_in(self._workspace):
            run.log(media)

    @contextmanager
    def _recording(self) -> Iterator[Any]:
        try:
            yield None if self._broken else self._run
        except Exception as error:
            self._broken = True
            _report("W&B stopped recording", error)


def log_summary(
    workspace: Workspace, runtime: Runtime, group: str, values: Mapping[str, Any], tables: Mapping[str, Rows]
) -> None:
    """A run that sums up its group. Its id is a digest of its content, so a repeated command adds no second one."""
    project = wandb_project(runtime)
    run_id = digest_of([project, group, values, tables])[:ID_LENGTH]
    if any(workspace.root.glob(f"wandb/*run-*-{run_id}")):
        return
    if run := _open_run(
        workspace, project=project, group=group, job_type="summary", id=run_id, name=f"{group}-summary"
    ):
        with _contained("W&B got no summary"), run, _staging_in(workspace):
            run.summary.update(dict(values))
            run.log({name: _table(rows) for name, rows in tables.items() if rows})


def _open_run(workspace: Workspace, **identity: Any) -> Any:
    """None when W&B is off or cannot start."""
    for mode in {"online": ("online", "offline"), "offline": ("offline",), "disabled": ()}[wandb_mode()]:
        with _contained(f"W&B could not start {mode}"):
            wandb = quiet_wandb()
            settings = wandb.Settings(
                silent=True,
                console="off",
                init_timeout=START_TIMEOUT_SECONDS,
                disable_git=True,
                x_disable_meta=True,  # the command line may hold a database password
                x_disable_stats=mode != "online",
                x_save_requirements=False,
            )
            resume = "allow" if mode == "online" else None
            return wandb.init(
                **identity, dir=workspace.root, mode=mode, resume=resume, reinit="create_new", settings=settings
            )
    return None


def _mark(run: Any, state: RunState) -> None:
    """W&B's own states do not know pruning. A run that is resumed loses the tag of its earlier end."""
    others = [tag for tag in run.tags or () if tag not in MARKED_STATES]
    run.tags = (*others, state) if state in MARKED_STATES else tuple(others)


def _table(rows: Rows) -> Any:
    return quiet_wandb().Table(columns=list(rows[0]), data=[list(row.values()) for row in rows])


@contextmanager
def _staging_in(workspace: Workspace) -> Iterator[None]:
    """W&B keeps a copy of each table until it is uploaded: by default in the home folder, apart from its run."""
    is_chosen = "WANDB_DATA_DIR" in os.environ
    os.environ.setdefault("WANDB_DATA_DIR", str(workspace.root / "wandb"))
    try:
        yield
    finally:
        if not is_chosen:
            del os.environ["WANDB_DATA_DIR"]


@contextmanager
def _contained(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        _report(what, error)


def _report(what: str, error: Exception) -> None:
    warn(f"{what} ({type(error).__name__}: {error}); the workspace has the results all the same")
