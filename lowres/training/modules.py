"""The LightningModules. They work in any Trainer, and `lowres train` uses the same ones."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, ClassVar

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor

from lowres.core.errors import InputError
from lowres.core.settings.first_values import added_settings, first_recipe_values
from lowres.core.settings.loading import flatten
from lowres.core.settings.metric_info import MetricInfo
from lowres.core.settings.plugin_settings import PluginSettings
from lowres.core.settings.recipe import LOADED, NETWORKS, Recipe, checked_recipe
from lowres.data.batching.batches import Batch
from lowres.models.build import build_network
from lowres.models.network import Network
from lowres.regularizers.network_hooks import NetworkHooks
from lowres.training.averaging import WeightAverage
from lowres.training.datamodule import TranslationDataModule
from lowres.training.optimizer import build_optimizer, rate_factor
from lowres.training.validation import ValidationSet, validate

UNKNOWN_DATA = ""


class TranslationModule(LightningModule):
    """A recipe's network, loss and optimizer. This base takes either kind of network.

    It logs `train_loss`, and `valid_` + `loss`, `length_ratio`, `distinct_share` and each metric's name.
    """

    _kind: ClassVar[str | None] = None
    _has_started = False

    def __init__(self, recipe: Recipe | Mapping[str, Any], vocabulary_size: int) -> None:
        super().__init__()
        self.recipe = _recipe_of(recipe) if isinstance(recipe, Mapping) else checked_recipe(recipe)
        if self._kind not in (None, self.recipe.model.kind):
            raise InputError(f"{type(self).__name__} needs model.kind = {self._kind}, not {self.recipe.model.kind}")
        # Plain values only: Lightning loads checkpoints without unpickling classes.
        self.save_hyperparameters({"recipe": self.recipe.model_dump(), "vocabulary_size": vocabulary_size})
        self.network = build_network(self.recipe, vocabulary_size)
        self.updates = 0
        self.trained_on: set[str] = set()  # the digest of each data module, for `lowres.adopt`
        train = self.recipe.train
        self._average = WeightAverage(self.network, train) if train.averages_weights else None
        # A checkpoint's plug-ins are never run. Without them the module can still validate and translate.
        may_run = all(plugin.source.may_run for plugin in self.recipe.plugins if plugin.is_on)
        self.hooks = NetworkHooks.of(self.recipe, self.network) if may_run else None

    @property
    def plugin_parameters(self) -> list[torch.nn.Parameter]:
        shared = set(self.network.parameters()) if self.hooks else set()
        return [one for one in self.hooks.parameters() if one not in shared] if self.hooks else []

    @property
    def average(self) -> WeightAverage | None:
        """A property, since checkpoints hold it under the attribute's name."""
        return self._average

    @property
    def validated_network(self) -> Network:
        """The network to translate with: the average, if the recipe keeps one, or else `network`."""
        return self._average.network if self._average else self.network

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The batch's summed training loss, and its summed plain negative log-likelihood."""
        if self.hooks and self.network.training:
            return self.hooks(self.network, batch, self.global_rank)
        return self.network(batch)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["lowres"] = {"updates": self.updates, "trained_on": sorted(self.trained_on)}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        past = checkpoint.get("lowres") or {"updates": checkpoint.get("global_step", 0), "trained_on": [UNKNOWN_DATA]}
        self.updates, self.trained_on = past["updates"], set(past["trained_on"])
        if not self.hooks:
            weights = checkpoint["state_dict"]
            for name in [name for name in weights if name.startswith("hooks.")]:
                del weights[name]

    def setup(self, stage: str) -> None:
        transfer = self.recipe.transfer
        if stage == "fit" and (transfer.parent or transfer.parent_corpus) and not self._has_started:
            data = getattr(self.trainer, "datamodule", None)
            if not isinstance(data, TranslationDataModule):
                raise InputError("a recipe with a parent needs its TranslationDataModule as the Trainer's datamodule")
            self.take_parent_weights(data)

    def take_parent_weights(self, data: TranslationDataModule) -> None:
        """If there is a parent. A checkpoint is loaded after this."""
        if data.parent:
            data.parent.hand_down(self.network)
            self.hooks = NetworkHooks.of(self.recipe, self.network)  # so that `setup` sees the parent's weights
        self._has_started = True

    def on_fit_start(self) -> None:
        if any(plugin.is_on and not plugin.source.may_run for plugin in self.recipe.plugins):
            raise InputError("a checkpoint's plug-ins are never run; pass recipe=load_recipe(..., plugins=[...]) too")
        accumulation, interval = self.recipe.train.accumulation, self.trainer.val_check_interval
        if self.trainer.accumulate_grad_batches != accumulation:
            raise InputError(
                f"train.accumulation is {accumulation}, so the Trainer needs accumulate_grad_batches={accumulation}"
            )
        if isinstance(interval, int) and interval % accumulation:  # a checkpoint inside an update cannot resume
            raise InputError(f"val_check_interval counts batches, so it must be a multiple of {accumulation}")

    def on_train_start(self) -> None:
        data = getattr(self.trainer, "datamodule", None)
        self.trained_on.add(data.digest if isinstance(data, TranslationDataModule) else UNKNOWN_DATA)

    def training_step(self, batch: Batch, batch_index: int) -> dict[str, Tensor]:
        # Noise depends on the batch's place in the run alone, so a resumed run repeats an unbroken one.
        torch.default_generator.manual_seed(batch.seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(batch.seed + self.global_rank)
        loss, nll = self(batch)
        # Lightning averages over batches and processes; undo that to get the mean over the update's tokens.
        share = self.recipe.train.accumulation * self.trainer.world_size / batch.update_tokens
        if not self.trainer.barebones:
            self.log("train_loss", nll / batch.target.real, prog_bar=True, batch_size=batch.target.real)
        return {"loss": loss * share, "nll": nll}

    def backward(self, loss: Tensor, *arguments: Any, **options: Any) -> None:
        scales_loss = self.trainer.scaler is not None  # fp16 overflows on purpose
        with self.hooks.around_backward(loss, scales_loss) if self.hooks else nullcontext():
            super().backward(loss, *arguments, **options)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self.recipe.train.clip_norm:
            torch.nn.utils.clip_grad_norm_(
                [*self.network.parameters(), *self.plugin_parameters], self.recipe.train.clip_norm, foreach=True
            )

    def optimizer_step(self, *arguments: Any, **options: Any) -> None:
        super().optimizer_step(*arguments, **options)
        self.updates += 1
        if self.hooks:
            self.hooks.after_update(self.network, self.trainer.optimizers[0].param_groups[0]["lr"])
        if self._average:
            self._average.follow(self.network)

    def validation_step(self, data: ValidationSet, batch_index: int) -> None:
        scores = validate(self.validated_network, data, self.recipe.train.validation_beam)
        extra = scores.pop("extra")
        scores |= {metric.name: extra[metric.key] for metric in data.metrics}
        self.log_dict({f"valid_{name}": value for name, value in scores.items()}, batch_size=1, sync_dist=True)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        settings = self.recipe.train
        optimizer = build_optimizer(self.network, settings, "bf16" in self.trainer.precision, self.plugin_parameters)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: rate_factor(settings, done + 1))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_train_epoch_end(self) -> None:
        self.trainer.should_stop = True  # the one epoch holds all of the recipe's updates


def _recipe_of(values: Mapping[str, Any]) -> Recipe:
    plugins = [PluginSettings.model_validate(stored) for stored in values.get("plugins", ())]
    metrics = [MetricInfo.model_validate(stored) for stored in values.get("metrics", ())]
    settings = flatten({key: values[key] for key in values.keys() - LOADED})
    if (kind := settings.get("model.kind")) in NETWORKS:
        first = first_recipe_values(kind)
        if first.keys() - settings.keys() <= added_settings(kind):  # a whole recipe, from an earlier checkpoint
            settings = first | settings
    return Recipe().with_plugins([*plugins, *metrics]).override(settings)


class TransformerModule(TranslationModule):
    """For recipes with `model.kind = "transformer"`."""

    _kind = "transformer"


class RNNModule(TranslationModule):
    """For recipes with `model.kind = "rnn"`."""

    _kind = "rnn"
