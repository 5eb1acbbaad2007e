"""The one function that returns, resumes or trains a run. Studies and tables all go through it."""

from collections.abc import Callable
from dataclasses import dataclass

from lowres.data.subsets import Subset, select_subset
from lowres.identity import RunSpec
from lowres.recipe import Recipe
from lowres.records import RunInfo, RunResult, Validation, run_folder, run_lock_name
from lowres.training.runtime import Runtime
from lowres.training.signals import DeferredStop
from lowres.transfer import Transfer
from lowres.workspace import Workspace


@dataclass(frozen=True)
class RunRequest:
    recipe: Recipe
    subset: Subset
    seed: int = 1

    @property
    def transfer(self) -> Transfer:
        return Transfer(self.recipe, self.subset.corpus, self.seed)

    @property
    def spec(self) -> RunSpec:
        return self.transfer.run_spec(self.subset.manifest.digest)

    @property
    def id(self) -> str:
        return self.spec.id


@dataclass(frozen=True)
class RunOutcome:
    result: RunResult
    cached: bool
    resumed_from: int


def get_or_train(
    workspace: Workspace,
    request: RunRequest,
    runtime: Runtime,
    should_prune: Callable[[Validation], bool] | None = None,
) -> RunOutcome:
    """Return the finished run, training or resuming it first if need be. Waits while another process trains it.

    `should_prune` sees each new validation but the last; the earlier ones are in the run's progress record.
    Raises RunPruned when it returns true, RunFailed, or Interrupted; in each case the run stays resumable.
    """
    run_id = request.id
    folder = run_folder(workspace, run_id)
    if result := folder.read_result():
        return RunOutcome(result, cached=True, resumed_from=0)
    with workspace.holding(run_lock_name(run_id), f"another process to finish run {run_id}"):
        if result := folder.read_result():
            return RunOutcome(result, cached=True, resumed_from=0)
        from lowres.training.fit import fit  # torch takes seconds to import, and a finished run needs none

        subset, transfer = request.subset, request.transfer
        transfer.report()
        if transfer.parent_data:
            parent = RunRequest(transfer.parent_recipe, select_subset(transfer.store_parent_corpus()), request.seed)
            get_or_train(workspace, parent, runtime)
        info = RunInfo(
            id=run_id,
            spec=request.spec,
            corpus=subset.corpus.info,
            size=subset.manifest.size,
            sample=subset.manifest.sample,
            helpers=transfer.helper_infos(),
        )
        with DeferredStop() as stop:
            result = fit(workspace, info, subset, runtime, should_prune, stop, transfer)
        return RunOutcome(result, cached=False, resumed_from=result.provenance[-1].from_update)
