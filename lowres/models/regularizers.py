"""Dropout, word dropout and LayerDrop. All noise follows from torch's seed, and none acts at evaluation."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from lowres.data.subwords import END, START

_LEVELS = 2**16  # a rate is rounded to a multiple of one over this


def dropout_mask(shape: Sequence[int], rate: float, device: torch.device) -> Tensor:
    """Independent entries: 0 with probability `rate`, else the scale that keeps the mean at 1."""
    if device.type != "cpu":
        return nn.functional.dropout(torch.ones(shape, device=device), rate)
    # On a CPU, torch draws one number per entry. Four entries from each 64 bulk bits is over ten times cheaper.
    size = math.prod(shape)
    threshold = min(round(rate * _LEVELS), _LEVELS - 1)
    rank = torch.distributed.get_rank() if torch.distributed.is_initialized() else 0
    bits = np.random.SFC64([int(torch.randint(2**62, ())), rank]).random_raw(-(-size // 4))
    kept = torch.from_numpy(bits.view(np.uint16)[:size] >= threshold).view(torch.uint8)
    return kept.view(*shape).float().mul_(_LEVELS / (_LEVELS - threshold))


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    @property
    def active(self) -> bool:
        return self.training and self.rate > 0

    def forward(self, values: Tensor) -> Tensor:
        if not self.active:
            return values
        if values.device.type != "cpu":
            return nn.functional.dropout(values, self.rate)
        return values * dropout_mask(values.shape, self.rate, values.device)

    def extra_repr(self) -> str:
        return f"rate={self.rate}"


class SentenceDropout(Dropout):
    """One mask per sentence, for all of its positions (Gal & Ghahramani 2016)."""

    def mask(self, sentences: int, size: int, device: torch.device) -> Tensor | None:
        return dropout_mask((sentences, size), self.rate, device) if self.active else None

    def over_rows(self, rows: Tensor, sentence: Tensor, sentences: int) -> Tensor:
        """rows: [tokens, size]; sentence: [tokens], the sentence of each."""
        mask = self.mask(sentences, rows.shape[1], rows.device)
        return rows if mask is None else rows * mask.index_select(0, sentence)


def masked(values: Tensor, mask: Tensor | None) -> Tensor:
    return values if mask is None else values * mask


def drop_words(embedded: Tensor, tokens: Tensor, rate: float) -> Tensor:
    """Zero whole token embeddings, sparing the markers and rescaling nothing. embedded: [tokens, width]."""
    kept = (dropout_mask(tokens.shape, rate, tokens.device) > 0) | (tokens == START) | (tokens == END)
    return embedded * kept.unsqueeze(-1).to(embedded.dtype)


def surviving_layers(layers: range, rate: float, training: bool) -> list[int]:
    """LayerDrop: one draw per layer for the whole batch. Drawn on the CPU, so that a GPU is not waited for."""
    if not (training and rate):
        return list(layers)
    return [layer for layer, draw in zip(layers, torch.rand(len(layers)).tolist(), strict=True) if draw >= rate]
