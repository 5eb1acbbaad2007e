"""The callback that runs a run: it validates, keeps the best weights, saves, and decides when to stop."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from lowres.core.errors import Interrupted, RunFailed, RunPruned
from lowres.core.observer import RunObserver
from lowres.core.settings.sections import TrainSettings
from lowres.data.batching.batches import Batch, BatchStream
from lowres.metrics.catalog import BLEU, LOSS, deciding_metric
from lowres.store.run_records import RunProgress, Validation
from lowres.store.runs import RunFolder
from lowres.training.checkpoint import Checkpoint, copy_weights
from lowres.training.distributed import Processes
from lowres.training.hardware import Hardware
from lowres.training.modules import TranslationModule
from lowres.training.signals import DeferredStop
from lowres.training.validation import ValidationSet, validate

READ_LOSS_EVERY = 10  # updates; reading it makes the host wait for a GPU
GPU_SAVE_SECONDS = 60  # at least, between checkpoints: a GPU makes hundreds of updates in the time of a few saves
UNTIMED_UPDATES = 4  # after each start, while buffers and kernels are set up


@dataclass
class Observers:
    """Who hears of a run's progress. Under DDP only rank 0 has any."""

    tracker: RunObserver = field(default_factory=RunObserver)
    show: Callable[[int, str], None] = lambda update, detail: None
    should_prune: Callable[[Validation], bool] | None = None


@dataclass(eq=False)
class Supervisor(Callback):
    settings: TrainSettings
    module: TranslationModule
    validation_set: ValidationSet
    checkpoint: Checkpoint
    folder: RunFolder
    hardware: Hardware
    processes: Processes
    stop: DeferredStop
    observers: Observers
    stream: BatchStream

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.history = self.checkpoint.history
        self.metric = deciding_metric(self.module.recipe)
        self.stateful: dict[str, Any] = {
            "network": self.module.network,
            "optimizer": trainer.optimizers[0],
            "schedule": trainer.lr_scheduler_configs[0].scheduler,
            "stream": self.stream,
        }
        if self.module.average:
            self.stateful["average"] = self.module.average
        if self.module.hooks:
            self.stateful["hooks"] = self.module.hooks
        for name in ("optimizer", "schedule", "hooks"):
            if name in self.checkpoint.states:
                self.stateful[name].load_state_dict(self.checkpoint.states[name])
        self.checkpoint.states = {}
        self.unread_nll: Tensor | float = 0.0
        self.unread_tokens = 0
        self.timed_from = self.history.update + UNTIMED_UPDATES
        self.clock = self.saved_at = time.perf_counter()
        self.stop.listen()

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Batch, batch_index: int
    ) -> None:
        # In fp32 the sum would round differently wherever a stop happens to cut it.
        self.unread_nll = self.unread_nll + outputs["nll"].double()
        if (batch_index + 1) % self.settings.accumulation:
            return
        history, settings = self.history, self.settings
        history.update += 1
        self.unread_tokens += batch.update_tokens
        signal_number = self.processes.largest(self.stop.received)
        last = history.update == settings.max_updates
        validating = last or history.update % settings.validate_every == 0
        saving = signal_number or history.update % settings.checkpoint_every == 0
        stopped = False
        if validating or saving or history.update % READ_LOSS_EVERY == 0:
            self._read_loss(trainer)
            stopped = bool(self.processes.largest(self.observers.tracker.stop_requested))
        seconds = self._lap()
        if history.update > self.timed_from or (validating and not history.timed_tokens):
            history.timed_tokens += batch.update_tokens
            history.timed_seconds += seconds

        if validating or saving or stopped:
            self._check_weights()
        pruned = False
        if validating:
            point = self._validate()
            if last or self._out_of_patience():
                trainer.should_stop = True
                return
            should_prune = self.observers.should_prune
            pruned = bool(self.processes.largest(bool(should_prune and should_prune(point))))
        too_soon = self.hardware.device.type == "cuda" and self.clock - self.saved_at < GPU_SAVE_SECONDS
        if signal_number or pruned or stopped or (saving and not too_soon):
            self._save()
        if pruned:
            raise RunPruned(f"run {self.folder.path.name} was pruned at update {history.update:,}")
        if signal_number:
            detail = f"run {self.folder.path.name} is saved at update {history.update:,}; the same command resumes it"
            raise Interrupted(signal_number, detail)
        if stopped:
            raise RunPruned(
                f"run {self.folder.path.name} was stopped from W&B, and is saved at update {history.update:,}"
            )

    def _lap(self) -> float:
        before, self.clock = self.clock, time.perf_counter()
        self.history.seconds += self.clock - before
        return self.clock - before

    def _read_loss(self, trainer: Trainer) -> None:
        history, nll = self.history, self.processes.total(float(self.unread_nll))
        if not math.isfinite(nll):
            raise self._diverged("the loss is")
        history.nll_since_validation += nll
        history.tokens_since_validation += self.unread_tokens
        loss = nll / self.unread_tokens
        self.unread_nll, self.unread_tokens = 0.0, 0
        values = {"train/loss": loss, "train/learning_rate": trainer.optimizers[0].param_groups[0]["lr"]}
        if history.timed_seconds:
            values["train/tokens_per_second"] = history.timed_tokens / history.timed_seconds
        self.observers.tracker.log(history.update, values)
        shown = BLEU if self.metric == LOSS else self.metric
        latest = f", {shown.label} {history.curve[-1].value(shown):.{shown.decimals}f}" if history.curve else ""
        self.observers.show(history.update, f"loss {loss:.2f}{latest}")

    def _check_weights(self) -> None:
        """The loss is read before the optimizer's step, so it cannot vouch for the weights after it."""
        if not torch.nn.utils.get_total_norm(self.module.network.parameters()).isfinite():
            raise self._diverged("the weights are")

    def _diverged(self, what: str) -> RunFailed:
        return RunFailed(
            f"{what} not finite by update {self.history.update:,}; "
            "lower train.learning_rate, raise train.warmup_updates or set train.clip_norm"
        )

    def _validate(self) -> Validation:
        history = self.history
        with self.hardware.autocast():
            scores = validate(self.module.validated_network, self.validation_set, self.settings.validation_beam)
        if not math.isfinite(scores["loss"]):
            raise self._diverged("the validation loss is")
        history.validation_seconds += self._lap()
        train_loss = history.nll_since_validation / history.tokens_since_validation
        history.nll_since_validation, history.tokens_since_validation = 0.0, 0
        point = Validation(update=history.update, seconds=history.seconds, train_loss=train_loss, **scores)
        history.curve.append(point)
        if history.best(self.metric) is point:
            self.checkpoint.best_weights = copy_weights(self.module.validated_network)
        self.observers.tracker.log(history.update, point.logged())
        return point

    def _out_of_patience(self) -> bool:
        settings = self.settings
        best = self.history.best(self.metric)
        waiting_since = max(best.update, settings.warmup_updates, settings.both_directions_updates)
        return 0 < settings.patience <= self.history.update - waiting_since

    def _save(self) -> None:
        if self.processes.rank == 0:
            states = {name: part.state_dict() for name, part in self.stateful.items()}
            Checkpoint(self.history, self.checkpoint.best_weights, states).write(self.folder.checkpoint)
            RunProgress(update=self.history.update, curve=self.history.curve).write(self.folder.progress)
        self._lap()
        self.saved_at = self.clock
