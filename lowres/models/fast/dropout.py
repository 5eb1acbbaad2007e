"""Dropout, word dropout and LayerDrop. All noise follows from torch's seed, and none acts at evaluation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lowres.data.batching.packing import Packed
from lowres.data.batching.subwords import END, START
from lowres.models.fast.masks import MaskSeeds, seed_gpu
from lowres.models.fast.precision import widened


def kept_entries(shape: Sequence[int], rate: float, device: torch.device, seed: int) -> Tensor:
    """Independent bytes: 0 with probability `rate`, else 1."""
    if device.type != "cpu":
        seed_gpu(seed, device)
        return (torch.rand(shape, device=device) >= rate).view(torch.uint8)
    # On a CPU torch draws one number per entry, which takes as long as several matrix products. One bulk random
    # byte per entry gives the rate rounded down to 256ths, and a sparse Poisson scatter of zeros adds exactly the rest.
    size, threshold = math.prod(shape), int(rate * 256)
    generator = np.random.Generator(np.random.SFC64(seed))
    kept = generator.bit_generator.random_raw(-(-size // 8)).view(np.uint8)[:size] >= threshold
    scattered = generator.poisson(size * max(0.0, math.log((1 - threshold / 256) / (1 - rate))))
    kept[generator.integers(size, size=scattered)] = False
    return torch.from_numpy(kept.view(np.uint8)).view(*shape)


def dropout_mask(shape: Sequence[int], rate: float, device: torch.device, seed: int) -> Tensor:
    """0 with probability `rate`, else the scale that keeps the mean at 1."""
    return widened(kept_entries(shape, rate, device, seed)).mul_(1 / (1 - rate))


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.seeds, self.place = MaskSeeds(), ""  # a network replaces both

    @property
    def active(self) -> bool:
        return self.training and self.rate > 0

    def next_seed(self, part: str = "") -> int:
        return self.seeds.next(f"{self.place} {part}")

    def fused_rate(self, device: torch.device) -> float:
        """The rate for the GPU kernel that is called next, which then draws from this place's stream."""
        if not self.active:
            return 0.0
        seed_gpu(self.next_seed(), device)
        return self.rate

    def draw(self, shape: Sequence[int], device: torch.device, part: str = "") -> Tensor | None:
        """A mask to multiply by. `part` tells apart the uses of one module, some of which LayerDrop may skip."""
        return dropout_mask(shape, self.rate, device, self.next_seed(part)) if self.active else None

    def forward(self, values: Tensor) -> Tensor:
        if not self.active:
            return values
        if not values.is_cpu:
            return nn.functional.dropout(values, self.fused_rate(values.device))
        return values * dropout_mask(values.shape, self.rate, values.device, self.next_seed())

    def add_to(self, residual: Tensor, values: Tensor) -> Tensor:
        """`residual + self(values)`, in fewer passes over memory. It may overwrite `values`."""
        if not (self.active and values.is_cpu):
            return widened(self(values)).add_(residual)
        return _DropAndAdd.apply(residual, values, self.rate, self.next_seed())

    def after_relu(self, values: Tensor) -> Tensor:
        """`self(relu(values))`, likewise."""
        if not (self.active and values.is_cpu):
            return self(values.relu_())
        return _ReluAndDrop.apply(values, self.rate, self.next_seed())

    def extra_repr(self) -> str:
        return f"rate={self.rate}"


def _kept_and_scaled(values: Tensor, kept: Tensor, scale: float) -> Tensor:
    mask = kept.to(values.dtype)
    return torch.addcmul(values.new_zeros(()), values, mask, value=scale, out=mask)


class _DropAndAdd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, residual: Tensor, values: Tensor, rate: float, seed: int) -> Tensor:
        ctx.kept, ctx.scale = kept_entries(values.shape, rate, values.device, seed), 1 / (1 - rate)
        mask = ctx.kept.to(residual.dtype)
        return torch.addcmul(residual, values, mask, value=ctx.scale, out=mask)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        return gradient, _kept_and_scaled(gradient, ctx.kept, ctx.scale), None, None


class _ReluAndDrop(torch.autograd.Function):
    """No mask is stored: the output is zero exactly where no gradient passes."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, rate: float, seed: int) -> Tensor:
        ctx.scale = 1 / (1 - rate)
        outputs = _kept_and_scaled(values, kept_entries(values.shape, rate, values.device, seed), ctx.scale).relu_()
        ctx.save_for_backward(outputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return torch.ops.aten.threshold_backward(gradient, *ctx.saved_tensors, 0).mul_(ctx.scale), None, None


class SentenceDropout(Dropout):
    """One mask per sentence, for all of its positions (Gal & Ghahramani 2016)."""

    def mask(self, sentences: int, size: int, device: torch.device, part: str = "") -> Tensor | None:
        return self.draw((sentences, size), device, part)

    def over_rows(self, rows: Tensor, sentence: Tensor, sentences: int, part: str = "") -> Tensor:
        """rows: [tokens, size]; sentence: [tokens], the sentence of each."""
        mask = self.mask(sentences, rows.shape[1], rows.device, part)
        return rows if mask is None else rows * mask.index_select(0, sentence)


def masked(values: Tensor, mask: Tensor | None) -> Tensor:
    return values if mask is None else values * mask


def dropped_words(batch: Packed, rate: float, seed: int, tagged: bool) -> Tensor:
    """[rows]: true with probability `rate`, but never for a marker, nor for the tag that starts a `tagged` sentence."""
    tokens = batch.tokens
    dropped = ~kept_entries(tokens.shape, rate, tokens.device, seed).bool() & (tokens != START) & (tokens != END)
    return dropped & (batch.position > 0) if tagged else dropped


def surviving_layers(layers: range, rate: float, training: bool) -> list[int]:
    """LayerDrop: one draw per layer for the whole batch. Drawn on the CPU, so that a GPU is not waited for."""
    if not training:
        return list(layers)
    # Also at a rate of 0, so that the encoder's rate does not shift the decoder's draws.
    return [layer for layer, draw in zip(layers, torch.rand(len(layers)).tolist(), strict=True) if draw >= rate]
