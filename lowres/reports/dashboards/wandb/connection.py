"""Opening and closing W&B runs: online until the server fails, and then offline for the rest of the command."""

import os
import secrets
import shlex
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from lowres.core.messages import note, warn
from lowres.core.settings.runtime import Runtime
from lowres.reports.dashboards.wandb.client import Mode, contained, is_disabled, sends_text, wandb_mode, wandb_project
from lowres.reports.dashboards.wandb.session import outside_agent, session, wandb_state
from lowres.store.workspace import Workspace, write_bytes

Resume = Literal["never", "allow", "must"]

TIMEOUT_SECONDS = {"init_timeout": 10, "finish_timeout": 15}  # wandb's own are 90 s, and for ever
OFFLINE_PREFIX = "offline-"  # `wandb sync` passes over a folder without it
UPLOAD_GIVEN_UP = b"filestream: fatal error"  # only wandb's log tells that the server refused a run's data


@dataclass(frozen=True)
class Connection:
    """A run is opened, used and closed inside one `session`."""

    workspace: Workspace
    runtime: Runtime

    @property
    def folder(self) -> Path:
        return self.workspace.root / "wandb"

    def mode(self) -> Mode:
        """The first process of a command to ask decides for all of them, and tells the user."""
        with contained("W&B is off"):
            if is_disabled():
                return "disabled"
            with self.workspace.lock("wandb"):
                if not self._decision.exists():
                    note(self._describe(mode := wandb_mode()))
                    write_bytes(self._decision, mode.encode())
            return wandb_mode() if self._decision.read_bytes() == b"online" else "offline"
        return "disabled"

    def open(self, run_id: str, resume: Resume, on_stop: Callable[[], None] = lambda: None, **details: Any) -> Any:
        """The run, under another id if the server refuses this one. None if W&B is off or lacks a `must`."""
        start, mode = partial(self._init, on_stop=on_stop, details=details), self.mode()
        if mode == "online" and self._awaits_sync(run_id):
            note(f"W&B: {run_id} stays offline, as its start is not uploaded yet; {self._remedy}")
        elif mode == "online":
            try:
                try:
                    return start(run_id, "online", resume)
                except Exception as error:
                    if not _refuses_id(error):
                        raise
                return None if resume == "must" else start(spare_id(run_id), "online", "never")
            except Exception as error:
                self._go_offline(f"could not start a run ({error})")
        return None if mode == "disabled" else start(run_id, "offline", None if resume == "never" else "allow")

    def close(self, run: Any, exit_code: int = 0) -> None:
        """A run that did not reach the server whole becomes an offline run: its folder has all of it."""
        folder, log, was_online = Path(run.settings.sync_dir), Path(run.settings.log_internal), not run.offline
        try:
            run.finish(exit_code=exit_code)
            is_delivered = not was_online or UPLOAD_GIVEN_UP not in log.read_bytes()
        except TimeoutError:
            is_delivered = False
        if was_online and not is_delivered:
            self._go_offline(f"did not take all of run {folder.name.split('-', 2)[2]}")
            folder.rename(folder.with_name(OFFLINE_PREFIX + folder.name))

    def folders(self, run_id: str) -> list[Path]:
        """One for each time that the run was opened."""
        return [path.parent for path in self.folder.glob(f"*run-*/run-{run_id}.wandb")]

    def _awaits_sync(self, run_id: str) -> bool:
        offline = [folder for folder in self.folders(run_id) if folder.name.startswith(OFFLINE_PREFIX)]
        return any(not any(folder.glob("*.synced")) for folder in offline)

    @property
    def _decision(self) -> Path:
        return self.folder / "commands" / self.runtime.command

    @property
    def _remedy(self) -> str:
        return f"to upload, run: wandb sync {shlex.quote(str(self.folder))}"

    def _describe(self, mode: Mode) -> str:
        text = "with sample sentences" if sends_text() else "without corpus text"
        if mode == "offline":
            return f"W&B: offline, in {self.folder}, {text}"
        with session() as settings:
            project = "/".join(filter(None, (settings.entity, wandb_project(self.runtime))))
        return f"W&B: online at {settings.base_url}, project {project}, {text}; `wandb offline` keeps runs here"

    def _go_offline(self, reason: str) -> None:
        warn(f"W&B's server {reason}. The rest of this command is recorded offline; {self._remedy}")
        write_bytes(self._decision, b"offline")

    def _init(
        self, run_id: str, mode: Mode, resume: Resume | None, on_stop: Callable[[], None], details: dict[str, Any]
    ) -> Any:
        import wandb

        own = wandb_state().settings
        settings = wandb.Settings(
            silent=os.environ.get("WANDB_SILENT") is None or own.silent,  # in a session of the user's, too
            console="off",
            disable_git=True,
            save_code=False,
            x_disable_meta=True,  # the command line may hold a database password
            x_disable_stats=own.x_disable_stats or mode == "offline",  # the system monitor uses the network
            x_save_requirements=False,
            finish_timeout_raises=True,
            stop_on_fatal_error=False,
            stop_fn=on_stop,
            **{name: seconds for name, seconds in TIMEOUT_SECONDS.items() if name not in own.model_fields_set},
        )
        earlier = self.folders(run_id)
        try:
            with outside_agent():
                return wandb.init(
                    id=run_id,
                    dir=self.workspace.root,
                    mode=mode,
                    resume=resume,
                    reinit="create_new",  # leaves `wandb.run` to the user
                    settings=settings,
                    **details,
                )
        except Exception:
            wandb_state().ensure_service().inform_finish(run_id)  # else the id stays in use
            for folder in set(self.folders(run_id)) - set(earlier):
                shutil.rmtree(folder)
            raise


def _refuses_id(error: Exception) -> bool:
    """Ids come from content, so another workspace may have sent this one, or the user may have deleted it."""
    from wandb.errors import UsageError

    return isinstance(error, UsageError) or "deleted" in str(error)


def spare_id(run_id: str) -> str:
    return f"{run_id.partition('-')[0]}-{secrets.token_hex(2)}"
