"""The module that trains on one GPU: each batch's forward and backward pass is a CUDA graph of its shape and layers."""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

import torch
from torch import Tensor

from lowres.core.settings.recipe import Recipe
from lowres.data.batching.batches import Batch
from lowres.data.batching.shapes import Shape, filled
from lowres.models.fast.masks import one_gpu_stream
from lowres.regularizers.active import active_regularizers
from lowres.regularizers.guided_alignment import GuidedAlignment
from lowres.training.cuda_graphs import Graphs
from lowres.training.modules import TranslationModule


def can_replay(recipe: Recipe) -> bool:
    """Not with a plug-in that acts on the network: a replay would skip its Python code."""
    return all(
        isinstance(one, GuidedAlignment) or set(one.hook_arguments()) == {"pair"} for one in active_regularizers(recipe)
    )


class ReplayingModule(TranslationModule):
    def on_train_start(self) -> None:
        super().on_train_start()
        self._graphs = Graphs[list[int]](self.device)
        self._inputs: dict[Shape, Batch] = {}
        self._weights = list(self.network.parameters())
        self._gradients = [torch.empty_like(weight) for weight in self._weights]
        self._share, self._nll = (torch.zeros((), device=self.device) for _ in range(2))

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, dataloader_idx: int) -> Batch:
        return batch

    def training_step(self, batch: Batch, batch_index: int) -> dict[str, Tensor]:
        shape = Shape.around(batch, self.recipe.train.batch_tokens)
        inputs = self._place(filled(batch, shape), shape)
        self._share.fill_(1 / batch.update_tokens)
        torch.default_generator.manual_seed(batch.seed)
        key = shape, self.network.layers_of_next_pass()
        with one_gpu_stream(batch.seed, self.device):
            self._reached = self._graphs.run(key, lambda: self._differentiate(inputs))
        nll = self._nll.clone()
        return {"loss": nll, "nll": nll}

    def backward(self, loss: Tensor, *arguments: Any, **options: Any) -> None:
        """The gradients exist already. A layer that LayerDrop skipped has none, so the optimizer passes it by."""
        for index in self._reached:
            weight, gradient = self._weights[index], self._gradients[index]
            if weight.grad is not None:
                weight.grad += gradient
            else:
                weight.grad = gradient if self.recipe.train.accumulation == 1 else gradient.clone()

    def _place(self, batch: Batch, shape: Shape) -> Batch:
        """Into the tensors that the graphs of this shape read."""
        if shape not in self._inputs:
            self._inputs[shape] = batch.to(self.device)
            return self._inputs[shape]
        for lasting, new in zip(_tensors(self._inputs[shape]), _tensors(batch), strict=True):
            lasting.copy_(new.pin_memory() if lasting.is_cuda else new, non_blocking=True)
        return self._inputs[shape]

    def _differentiate(self, inputs: Batch) -> list[int]:
        """Returns which of the weights have a gradient."""
        source, target = (replace(side, _derived={}) for side in (inputs.source, inputs.target))
        loss, nll = self(replace(inputs, source=source, target=target))
        with torch.autocast(self.device.type, enabled=False):
            found = torch.autograd.grad(loss * self._share, self._weights, allow_unused=True)
        reached = [index for index, gradient in enumerate(found) if gradient is not None]
        torch._foreach_copy_([self._gradients[index] for index in reached], [found[index] for index in reached])
        self._nll.copy_(nll)
        return reached


def _tensors(batch: Batch) -> Iterator[Tensor]:
    for part in (batch, batch.source, batch.target):
        yield from (value for entry in fields(part) if isinstance(value := getattr(part, entry.name), Tensor))
