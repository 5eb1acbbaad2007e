"""Who hears of runs and their scores. The API hands one to each run, so training knows nothing of W&B or drawing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lowres.core.settings.runtime import Runtime
    from lowres.models.decoding.attention_map import AttentionMap
    from lowres.store.run_records import Evaluation, RunInfo, RunState
    from lowres.store.workspace import Workspace


@dataclass(frozen=True)
class Samples:
    """A few validation sentences with their translations, and the attention of one."""

    rows: Sequence[Mapping[str, Any]]
    attention: "AttentionMap | None" = None
    attention_source: str = ""


class RunObserver:
    """Follows one stretch of one run. This one ignores it."""

    @property
    def stop_requested(self) -> bool:
        return False

    def start(
        self, workspace: "Workspace", info: "RunInfo", runtime: "Runtime", samples: Callable[[], Samples]
    ) -> None:
        """`samples` translates, so it is called at most once, when the run has ended."""

    def log(self, update: int, values: Mapping[str, float]) -> None:
        """The names in one call share the part before their slash."""

    def finish(self, state: "RunState", summary: Mapping[str, Any]) -> None:
        """Also called if `start` was not reached."""


class Observer:
    """It travels to workers inside a `Runtime`, so it holds no state. This one ignores everything."""

    def before_workers(self, workspace: "Workspace", runtime: "Runtime") -> None:
        """A study or a table is about to train."""

    def follow_run(self) -> RunObserver:
        return RunObserver()

    def scored(self, workspace: "Workspace", runtime: "Runtime", row: int, label: str, scores: "Evaluation") -> None:
        """A table has scored one of its cells."""
