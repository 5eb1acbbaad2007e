"""What `lowres.train` returns from a dry run."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from lowres.api.results import Result
from lowres.core.settings.recipe import Recipe
from lowres.core.settings.runtime import Runtime
from lowres.experiments.budget import WORKER_START_SECONDS, as_priced, disk_space
from lowres.experiments.planned_data import PlannedData
from lowres.experiments.workers.resources import planned_resources
from lowres.runs.estimate import Estimator, Span, aligning_seconds
from lowres.runs.train import RunRequest
from lowres.runs.workload import Workload, checkpoint_bytes
from lowres.store.corpora import CorpusInfo
from lowres.store.run_records import RunInfo, RunResult
from lowres.store.runs import RunFolder, run_folder
from lowres.store.workspace import Workspace


@dataclass(frozen=True, repr=False)
class RunCost(Result):
    """What a run would still take."""

    id: str
    """Empty while its corpus is not prepared."""
    recipe: Recipe
    finished: bool
    done: int
    """The updates that it has behind it."""
    seconds: Span
    """The least and the most, which early stopping tells apart."""
    disk_bytes: int
    hardware: str
    basis: str

    in_repr = ("id", "finished", "seconds")

    @classmethod
    def of_planned(cls, home: Workspace, recipe: Recipe, data: PlannedData, seed: int, runtime: Runtime) -> Self:
        folder = run_folder(home, RunRequest(recipe, data.subset, seed).id) if data.subset else None
        info = data.subset.corpus.info if data.subset else None
        return cls._of(home, recipe, info, folder, (data.pairs, data.valid_pairs), runtime)

    @classmethod
    def of_stored(cls, home: Workspace, folder: RunFolder, runtime: Runtime) -> Self:
        info = RunResult.read_if_intact(folder.result) or RunInfo.read(folder.info)
        return cls._of(home, info.spec.recipe, info.corpus, folder, (info.size, info.corpus.pairs["valid"]), runtime)

    @classmethod
    def _of(
        cls,
        home: Workspace,
        recipe: Recipe,
        corpus: CorpusInfo | None,
        folder: RunFolder | None,
        pairs: tuple[int | None, int | None],
        runtime: Runtime,
    ) -> Self:
        """`pairs` are those for training and for validation."""
        resources = planned_resources(home, runtime)
        estimator = Estimator(home, resources.setup)
        run_id, about = folder.path.name if folder else "", (resources.description, estimator.basis)
        if folder and (result := folder.read_result()):
            return cls(run_id, recipe, True, result.updates, Span(), 0, *about)
        done = folder.read_progress().update if folder and folder.checkpoint.exists() else 0
        priced = as_priced(recipe, corpus)
        start = WORKER_START_SECONDS + (0 if done else aligning_seconds(priced, pairs[0]))
        disk = Workload.of(recipe).model_bytes + checkpoint_bytes(recipe)
        return cls(run_id, recipe, False, done, estimator.span(priced, *pairs, done).plus(start), disk, *about)

    def summary(self) -> list[str]:
        run = f"run {self.id}" if self.id else "the run"
        if self.finished:
            return [f"{run} has finished"]
        train = self.recipe.train
        return [
            f"{run} has {'up to ' if train.patience else ''}{train.max_updates - self.done:,} updates to go",
            f"about {self.seconds.as_duration()} with {self.hardware}, and up to {disk_space(self.disk_bytes)} of disk",
            self.basis,
        ]

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with --json."""
        return {
            "run": self.id or None,
            "finished": self.finished,
            "updates_done": self.done,
            "elapsed_seconds": self.seconds,
            "disk_bytes": self.disk_bytes,
            "workers": self.hardware,
            "basis": self.basis,
            "settings": self.recipe.flat(),
        }

    def display_parts(self) -> Iterator[str]:
        yield from self.summary()
