"""The one function that returns, resumes or trains a run. Studies and tables all go through it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from lowres.core.errors import InputError, RunFailed
from lowres.core.failures import UnfitSettings
from lowres.core.messages import note
from lowres.core.plugins.sources import Named
from lowres.core.settings.recipe import Recipe
from lowres.core.settings.runtime import Runtime
from lowres.data.corpora.borrowing import Borrowed, turned_around
from lowres.data.corpora.storing import stored_corpus
from lowres.data.corpora.subsets import Subset, select_subset
from lowres.data.corpora.transfer import Transfer, run_spec
from lowres.metrics.catalog import extra_metrics
from lowres.runs.back_translation import synthetic_pairs
from lowres.runs.earlier_defaults import earlier_run, warn_of_earlier
from lowres.store.identity import RunSpec
from lowres.store.origins import Origin
from lowres.store.run_lookup import find_run
from lowres.store.run_records import RunInfo, RunProgress, RunResult, Validation, check_precision
from lowres.store.runs import RunFolder, run_folder, run_lock_name
from lowres.store.workspace import Damaged, Workspace
from lowres.training.edits import check_code
from lowres.training.signals import DeferredStop

PLAIN, DEPARTING = "plain", "departing"


@dataclass(frozen=True)
class RunRequest:
    recipe: Recipe
    subset: Subset
    seed: int = 1
    origin: Origin | None = field(default=None, compare=False)
    scoring: str | None = None
    """Replaces that of its spec: the first release's is empty, and `PLAIN` and `DEPARTING` give a run of its own."""

    @property
    def transfer(self) -> Transfer:
        return Transfer(self.recipe, self.subset.corpus, self.seed)

    @property
    def spec(self) -> RunSpec:
        spec = self.transfer.run_spec(self.subset.manifest.digest)
        return spec if self.scoring is None else spec.model_copy(update={"scoring": self.scoring})

    @property
    def id(self) -> str:
        return self.spec.id

    def earlier_folders(self) -> list[RunFolder]:
        """Of the runs that this one needs first: its parent and its reverse model."""
        folders = [self.transfer.parent_folder()]
        if self.recipe.transfer.back_translation:
            data = turned_around(self.subset)
            reverse = run_spec(self.recipe.of_reverse_model(), data.as_parent, data.digest, self.seed)
            folders.append(run_folder(self.subset.corpus.workspace, reverse.id))
        return list(filter(None, folders))

    def is_scored_plainly(self, workspace: Workspace) -> bool:
        """Without our departures from sacrebleu. A run that the first release began stays so, whoever finishes it."""
        departures, folder = self.subset.corpus.info.scoring or {}, run_folder(workspace, self.id)
        begun = RunInfo.read_if_intact(folder.info) or RunResult.read_if_intact(folder.result)
        if departures and begun and (begun.plain_scores or begun.corpus.scoring is None):
            return True
        return self.scoring == PLAIN or (self.scoring == "" and self.recipe.train.validation_metric in departures)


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
    if request.origin:
        request.origin.note_in(folder)
    if outcome := _finished(folder, runtime):
        return outcome
    with workspace.holding(run_lock_name(run_id), f"another process to finish run {run_id}"):
        if outcome := _finished(folder, runtime):
            return outcome
        request.recipe.require_plugins()
        if not folder.has_begun:
            _warn_of_earlier_run(workspace, request)
        from lowres.training.fit import fit  # torch takes seconds to import, and a finished run needs none

        subset, transfer = request.subset, request.transfer
        transfer.report()
        info = RunInfo(
            id=run_id,
            spec=request.spec,
            corpus=subset.corpus.info,
            size=subset.manifest.size,
            sample=subset.manifest.sample,
            helpers=transfer.helper_infos(),
            extra_metrics=extra_metrics(request.recipe),
            plain_scores=request.is_scored_plainly(workspace),
        )
        train_first = partial(_train_first, workspace, info, request.origin, runtime)
        if transfer.parent_data:
            train_first("parent", transfer.parent_recipe, transfer.parent_data)
        if count := request.recipe.transfer.back_translation:
            reverse_run = partial(train_first, "reverse", request.recipe.of_reverse_model(), turned_around(subset))
            transfer.synthetic, made = synthetic_pairs(folder, subset, count, runtime, reverse_run)
            info = info.model_copy(update={"back_translation": made})
        runtime = runtime.model_copy(update={"idle_settings": request.recipe.idle_settings()})
        with DeferredStop() as stop:
            result = fit(workspace, info, subset, runtime, should_prune, stop, transfer)
        return RunOutcome(result, cached=False, resumed_from=result.provenance[-1].from_update)


def finish_stored_run(workspace: Workspace, name: str, runtime: Runtime, plugins: Sequence[Named] = ()) -> RunOutcome:
    """`get_or_train` for the run with this id or name, whoever began it. If it is damaged it trains anew."""
    folder = find_run(workspace, name)
    result = RunResult.read_if_intact(folder.result)
    info = result or RunInfo.read(folder.info, f"delete {folder.path}, and repeat the command that started the run")
    if info.spec.adopted:
        if result and _is_whole(folder):
            return RunOutcome(result, cached=True, resumed_from=0)
        raise InputError(f"run {info.id} came from your own Trainer; to repair it, call lowres.adopt on its checkpoint")
    if result and _is_whole(folder) and (outcome := _finished(folder, runtime)):
        return outcome
    subset = select_subset(stored_corpus(workspace, info.corpus), info.size, info.sample)
    request = RunRequest(info.spec.recipe.with_plugins(plugins), subset, info.spec.seed, scoring=info.spec.scoring)
    request.recipe.require_plugins()
    if result and runtime.precision == "auto":
        runtime = runtime.model_copy(update={"precision": result.provenance[-1].precision})
    if request.id != info.id:
        note(f"the settings of run {info.id} now give run {request.id}; use that id from here on")
    else:
        with workspace.holding(run_lock_name(info.id), f"another process to finish run {info.id}"):
            if folder.result.exists() and not _is_whole(folder):
                subset.read()  # the record goes only if the run can be repeated
                folder.result.unlink()
    return get_or_train(workspace, request, runtime)


def _train_first(
    workspace: Workspace,
    info: RunInfo,
    origin: Origin | None,
    runtime: Runtime,
    role: str,
    recipe: Recipe,
    data: Borrowed,
) -> RunResult:
    """A run that the run of `info` needs. If it fails, so does that one."""
    request = RunRequest(recipe, select_subset(data.store(role)), info.spec.seed, origin)
    try:
        return get_or_train(workspace, request, runtime).result
    except (RunFailed, UnfitSettings) as error:
        folder, what = run_folder(workspace, info.id), role if role == "parent" else f"{role} model"
        with suppress(OSError):  # the disk may be full
            info.write(folder.info)
            RunProgress(state="failed", message=f"the {what} of run {info.id}: {error}").write(folder.progress)
        raise


def _warn_of_earlier_run(workspace: Workspace, request: RunRequest) -> None:
    if request.origin and request.origin.sweep and not request.origin.study:  # a table says it once for all
        return
    if earlier := earlier_run(workspace, request.recipe, lambda recipe: replace(request, recipe=recipe).spec):
        warn_of_earlier([earlier])


def _finished(folder: RunFolder, runtime: Runtime) -> RunOutcome | None:
    if not (result := folder.read_result()):
        return None
    check_precision(result.id, result.provenance, runtime.precision)
    check_code(result.id, result.provenance)
    if not RunInfo.read_if_intact(folder.info):
        with suppress(OSError):  # a workspace may be read-only
            RunInfo(**{name: getattr(result, name) for name in RunInfo.model_fields}).write(folder.info)
    return RunOutcome(result, cached=True, resumed_from=0)


def _is_whole(folder: RunFolder) -> bool:
    from lowres.training.trained import load_trained  # imports torch

    try:
        load_trained(folder)
    except Damaged:
        return False
    return True
