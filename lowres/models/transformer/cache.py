"""What a Transformer's decoder remembers between steps.

A source's hypotheses share one cache, and each sees only its ancestors' slots. A beam step therefore copies no key.
Now and then the slots that no hypothesis sees any more, most of them, are swept out.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from lowres.models.interface import selected_sources

SPARE_STEPS = 8  # that a cache has room for after it is made or swept


@dataclass
class LayerCache:
    """One decoder layer's keys and values, each [2, sources, heads, slots, size]."""

    source: Tensor
    target: Tensor | None = None  # with spare slots past `used`
    used: int = 0

    def append(self, grid: Tensor) -> list[Tensor]:
        """Of new queries, keys and values, [3, ...]: those queries, and all keys and values so far."""
        start, self.used = self.used, self.used + grid.shape[3]
        if start == 0 and torch.is_grad_enabled():  # training decodes each sentence in one call
            return [grid]
        if self.target is None or self.used > self.target.shape[3]:
            _, sources, heads, _, size = grid.shape
            grown = grid.new_empty(2, sources, heads, self.used + max(start, SPARE_STEPS), size)
            if start:
                assert self.target is not None, "decoding step by step needs torch.no_grad()"
                grown[:, :, :, :start] = self.target[:, :, :, :start]
            self.target = grown
        self.target[:, :, :, start : self.used] = grid[1:]
        return [grid[:1], self.target[:, :, :, : self.used]]

    def keep(self, sources: Tensor | None, slots: Tensor, spare: int) -> "LayerCache":
        """Only these sources (None for all), and of each only its `slots`: [sources, kept]."""
        source = self.source if sources is None else self.source.index_select(1, sources)
        if self.target is None:
            return LayerCache(source)
        parts, count, heads, capacity, size = self.target.shape
        starts = torch.arange(parts * count * heads, device=slots.device).view(parts, count, heads, 1) * capacity
        rows = (starts if sources is None else starts[:, sources]) + torch.nn.functional.pad(slots, (0, spare))[:, None]
        target = self.target.view(-1, size).index_select(0, rows.flatten()).view(*rows.shape, size)
        return LayerCache(source, target, slots.shape[1])

    def has_room(self, slots: int) -> bool:
        return self.target is None or self.used + slots <= self.target.shape[3]


@dataclass(frozen=True)
class TransformerState:
    caches: dict[int, LayerCache]  # by decoder layer; LayerDrop leaves some out
    source_bias: Tensor  # [sources, 1, 1, longest source]
    words: Tensor | None  # [sources, longest source, width], for the lexical shortcut
    visible: Tensor  # [sources, hypotheses, slots]
    slot_positions: Tensor  # [sources, slots]
    length: int = 0

    def select(self, rows: Tensor) -> "TransformerState":
        visible, hypotheses = self.visible.flatten(0, 1)[rows], rows.shape[1]
        sources = selected_sources(rows, *self.visible.shape[:2])
        if sources is None and all(cache.has_room(hypotheses) for cache in self.caches.values()):
            return replace(self, visible=visible)
        seen = visible.any(1)
        slots = seen.byte().argsort(dim=1, descending=True, stable=True)[:, : int(seen.sum(1).max())]
        chosen = slice(None) if sources is None else sources
        return TransformerState(
            {layer: cache.keep(sources, slots, SPARE_STEPS * hypotheses) for layer, cache in self.caches.items()},
            self.source_bias[chosen],
            None if self.words is None else self.words[chosen],
            visible.gather(2, slots[:, None].expand(-1, hypotheses, -1)),
            self.slot_positions[chosen].gather(1, slots),
            self.length,
        )
