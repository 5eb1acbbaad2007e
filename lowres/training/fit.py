"""Training one run in its folder, from its last checkpoint to its result record."""

import gc
import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import safetensors.torch
import torch

from lowres.core.errors import InputError, RunPruned
from lowres.core.failures import UnfitSettings
from lowres.core.messages import note, progress
from lowres.core.settings.runtime import Runtime
from lowres.data.batching.batches import BatchStream
from lowres.data.batching.subwords import Subwords
from lowres.data.corpora.subsets import Subset
from lowres.data.corpora.transfer import Transfer
from lowres.metrics.catalog import deciding_metric
from lowres.metrics.collapse import collapse_sign, warn_of_collapse
from lowres.models.network import Network
from lowres.store.run_records import RunInfo, RunProgress, RunResult, RunState, Validation, check_precision
from lowres.store.runs import RunFolder, model_digest, run_folder
from lowres.store.workspace import Damaged, Workspace, partial_files, write_bytes
from lowres.training.causes import as_failure
from lowres.training.checkpoint import Checkpoint, weights_sha256
from lowres.training.datamodule import TranslationDataModule
from lowres.training.distributed import Processes, leading
from lowres.training.edits import check_code
from lowres.training.hardware import Hardware
from lowres.training.host_process import process_for_training
from lowres.training.modules import TranslationModule
from lowres.training.provenance import describe
from lowres.training.samples import take_samples
from lowres.training.signals import DeferredStop
from lowres.training.supervisor import Observers, Supervisor
from lowres.training.trainer import make_trainer
from lowres.training.validation import row_multiple


def fit(
    workspace: Workspace,
    info: RunInfo,
    subset: Subset,
    runtime: Runtime,
    should_prune: Callable[[Validation], bool] | None,
    stop: DeferredStop,
    transfer: Transfer,
) -> RunResult:
    """The caller holds the run's lock, and has entered `stop`."""
    folder = run_folder(workspace, info.id)
    checkpoint = Checkpoint.read(folder.checkpoint)
    hardware = Hardware.choose(runtime, info.spec.recipe.model, begun=checkpoint.history.provenance)
    check_precision(
        info.id, checkpoint.history.provenance, runtime.precision, f"delete {folder.checkpoint} to start anew"
    )
    check_code(info.id, checkpoint.history.provenance)
    data = _load_data(info, subset, transfer, _kept_subwords(folder, checkpoint))
    subwords_sha256 = hashlib.sha256(data.subword_model).hexdigest()
    if checkpoint.history.subwords_sha256 not in ("", subwords_sha256):
        note(f"{folder.subwords} is damaged and comes out differently now, so the run starts from update 0")
        checkpoint = Checkpoint()
    checkpoint.history.subwords_sha256 = subwords_sha256
    history, total = checkpoint.history, info.spec.recipe.train.max_updates
    history.curve = [point.without_earlier_versions(info.extra_metrics) for point in history.curve]
    history.provenance.append(describe(hardware, runtime.processes, history.update))
    begins = f"resuming at update {history.update:,}" if history.update else f"{info.size:,} pairs"
    note(f"run {info.id}: {begins}, {hardware.precision} on {hardware.device}")
    observers = Observers(runtime.observer.follow_run(), should_prune=should_prune)
    follow = partial(_follow, info, subset, transfer, folder, hardware)
    try:
        for leftover in partial_files(folder.path):
            leftover.unlink()
        if not history.update:
            folder.checkpoint.unlink(missing_ok=True)
        corpora = [subset.corpus, *(helper.corpus for helper in transfer.helpers)]
        write_bytes(folder.subwords, data.subword_model, [file for one in corpora for file in one.training_files])
        for name, text in info.spec.recipe.plugin_files().items():
            write_bytes(folder.path / name, text)
        info.write(folder.info)
        RunProgress(update=history.update, curve=history.curve).write(folder.progress)
        samples = partial(take_samples, info, data.validation_set, checkpoint, hardware)
        observers.tracker.start(workspace, info, runtime, samples)
        with (
            leading(runtime.processes, hardware.device, follow) as processes,
            progress(f"run {info.id[:8]}", total, history.update) as observers.show,
        ):
            network = _train(info, data, checkpoint, folder, hardware, processes, stop, observers)
        result = _finish(info, network, checkpoint, folder, data.left_out)
    except BaseException as error:
        failure = as_failure(error, hardware.device)
        ended = type(failure)(f"run {info.id} failed: {failure}{_kept(folder)}") if failure else error
        state = _state_after(ended)
        with suppress(OSError):  # the disk may be full
            folder.read_progress().model_copy(update={"state": state, "message": str(ended)}).write(folder.progress)
        observers.tracker.finish(state, {})
        if failure:
            raise ended from error
        raise
    finally:
        gc.collect()  # Lightning's reference cycles would keep each trial's model alive
    best = result.best
    observers.tracker.finish("finished", {f"best/{name}": value for name, value in best.flat().items()})
    if sign := collapse_sign(best):
        warn_of_collapse(f"run {info.id}", sign)
    return result


def _kept_subwords(folder: RunFolder, checkpoint: Checkpoint) -> bytes | None:
    """Those that the checkpoint was trained with, or None if they must be learned again."""
    if not checkpoint.states or not folder.subwords.exists():
        return None
    model = folder.subwords.read_bytes()
    if digest := checkpoint.history.subwords_sha256:
        return model if hashlib.sha256(model).hexdigest() == digest else None
    with suppress(RuntimeError):
        if model and Subwords(model).size == len(checkpoint.states["network"]["embeddings.0"]):
            return model
    return None


def _load_data(info: RunInfo, subset: Subset, transfer: Transfer, subword_model: bytes | None) -> TranslationDataModule:
    spec, train, valid = info.spec, subset.read(), subset.corpus.read("valid")
    try:
        data = TranslationDataModule(
            spec.recipe.with_plugins(info.extra_metrics),
            train,
            valid,
            seed=spec.seed,
            bleu_tokenizer=spec.bleu_tokenizer,
            subword_model=subword_model,
            _transfer=transfer,
        )
    except Damaged:
        raise
    except InputError as error:
        raise UnfitSettings(str(error)) from error
    data.validation_set.plain_scores = info.plain_scores
    return data


def _follow(
    info: RunInfo, subset: Subset, transfer: Transfer, folder: RunFolder, hardware: Hardware, processes: Processes
) -> None:
    data = _load_data(info, subset, transfer, folder.subwords.read_bytes())
    with DeferredStop() as stop:
        _train(info, data, Checkpoint.read(folder.checkpoint), folder, hardware, processes, stop, Observers())


def _train(
    info: RunInfo,
    data: TranslationDataModule,
    checkpoint: Checkpoint,
    folder: RunFolder,
    hardware: Hardware,
    processes: Processes,
    stop: DeferredStop,
    observers: Observers,
) -> Network:
    recipe = info.spec.recipe
    with process_for_training(hardware, processes.rank):
        torch.default_generator.manual_seed(info.spec.seed)
        module = TranslationModule(recipe, data.vocabulary_size)
        module.take_parent_weights(data)
        stream = BatchStream(
            data.training_pairs, row_multiple(hardware.device, hardware.bf16), processes.rank, processes.size
        )
        if checkpoint.states:
            module.network.load_state_dict(checkpoint.states["network"])
            if module.average:
                module.average.load_state_dict(checkpoint.states["average"])
            stream.load_state_dict(checkpoint.states["stream"])
        supervisor = Supervisor(
            recipe.train, module, data.validation_set, checkpoint, folder, hardware, processes, stop, observers, stream
        )
        processes.wait_for_all()
        make_trainer(module, hardware, processes, supervisor).fit(module, stream)
    return module.network


def _finish(info: RunInfo, network: Network, checkpoint: Checkpoint, folder: RunFolder, left_out: int) -> RunResult:
    history = checkpoint.history
    write_bytes(folder.weights, safetensors.torch.save(checkpoint.best_weights), [folder.subwords])
    result = RunResult(
        **dict(info),
        updates=history.update,
        best=history.best(deciding_metric(info.spec.recipe)),
        curve=history.curve,
        weights_sha256=weights_sha256(network),
        model_digest=model_digest(folder),
        parameters=sum(parameter.numel() for parameter in network.parameters()),
        vocabulary_size=len(network.output_weight),
        tokens_per_second=history.timed_tokens / history.timed_seconds,
        seconds=history.seconds,
        validation_seconds=history.validation_seconds,
        provenance=history.provenance,
        left_out=left_out,
    )
    result.write(folder.result)
    for spent in (folder.checkpoint, folder.progress):
        spent.unlink(missing_ok=True)
    return result


def _state_after(error: BaseException) -> RunState:
    if isinstance(error, RunPruned):
        return "pruned"
    return "failed" if isinstance(error, Exception) else "interrupted"


def _kept(folder: RunFolder) -> str:
    return f". Its checkpoint of update {folder.read_progress().update:,} is kept" if folder.checkpoint.exists() else ""
