"""How long an update takes on this machine, from a few real ones whose weights are thrown away."""

import gc
import statistics
import time
from dataclasses import dataclass, field
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer

from lowres.core.settings.runtime import Runtime
from lowres.data.batching.batches import BatchStream
from lowres.training.causes import as_failure
from lowres.training.datamodule import TranslationDataModule
from lowres.training.distributed import Processes
from lowres.training.hardware import Hardware
from lowres.training.host_process import process_for_training
from lowres.training.modules import TranslationModule
from lowres.training.signals import DeferredStop
from lowres.training.trainer import make_trainer
from lowres.training.validation import row_multiple

FEWEST_UPDATES = 3


def seconds_per_update(data: TranslationDataModule, runtime: Runtime, seconds: float) -> float:
    """Trains for about `seconds`, in one process. Only the later half counts: the first sets up buffers and kernels."""
    recipe = data.recipe
    hardware = Hardware.choose(runtime, recipe.model)
    multiple = row_multiple(hardware.device, hardware.bf16)
    try:
        with DeferredStop() as stop, process_for_training(hardware, 0):
            module = TranslationModule(recipe, data.vocabulary_size)
            module.take_parent_weights(data)
            watch = _Stopwatch(seconds, recipe.train.accumulation, hardware, stop)
            make_trainer(module, hardware, Processes(), watch).fit(module, BatchStream(data.training_pairs, multiple))
    except Exception as error:
        raise as_failure(error, hardware.device) or error from None
    finally:
        gc.collect()
    computing = statistics.fmean(watch.updates[len(watch.updates) // 2 :])
    return computing + recipe.train.accumulation * _seconds_to_make_batch(BatchStream(data.training_pairs, multiple))


def _seconds_to_make_batch(stream: BatchStream) -> float:
    """Over a whole pool, since its first batch does most of the work for all."""
    started, batches = time.perf_counter(), 0
    stream.cursor["update"] = stream.pairs.recipe.train.both_directions_updates
    for _ in stream:
        batches += 1
        if stream.cursor["pool"]:
            break
    return (time.perf_counter() - started) / batches


@dataclass(eq=False)
class _Stopwatch(Callback):
    seconds: float
    accumulation: int
    hardware: Hardware
    stop: DeferredStop
    updates: list[float] = field(default_factory=list)

    def on_train_start(self, *_: Any) -> None:
        self.stop.listen()

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, batch_index: int) -> None:
        if batch_index % self.accumulation == 0:
            self.updates.append(0)
        self.started = time.perf_counter()

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, batch_index: int) -> None:
        if self.hardware.device.type == "cuda":
            torch.cuda.synchronize(self.hardware.device)
        self.updates[-1] += time.perf_counter() - self.started
        if (batch_index + 1) % self.accumulation == 0:
            has_enough = len(self.updates) >= FEWEST_UPDATES and sum(self.updates) >= self.seconds
            trainer.should_stop = has_enough or bool(self.stop.received)
