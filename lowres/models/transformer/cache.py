"""What a Transformer's decoder remembers between steps.

A source's hypotheses share one cache, and each sees only its ancestors' slots. A beam step therefore copies no key.
Now and then the slots that no hypothesis sees any more, most of them, are swept out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from lowres.models.fast.attention import parts_of
from lowres.models.interface import joined, selected_sources

SPARE_STEPS = 6  # that a cache has room for after it is made or swept


def _as_stored(keys: Tensor) -> Tensor:
    """To the order of axes in memory, or back. A CPU multiplies several times as fast if each key is a column."""
    return keys.mT if keys.is_cpu else keys


class _Slots(NamedTuple):
    keys: Tensor  # [sources, heads, slots, size]
    values: Tensor

    def grids(self, used: int | None = None) -> list[Tensor]:
        return [part[None, :, :, :used] for part in self]

    def of_sources(self, sources: Tensor) -> "_Slots":
        return _Slots(_as_stored(_as_stored(self.keys).index_select(0, sources)), self.values.index_select(0, sources))

    def join(self, other: "_Slots") -> "_Slots":
        return _Slots(
            _as_stored(joined(_as_stored(self.keys), _as_stored(other.keys))), joined(self.values, other.values)
        )

    def swept(self, slots: Tensor, spare: int) -> "_Slots":
        """Of each source only its `slots`: [sources, kept]. Spare ones hold numbers, which a join may weigh by 0."""
        sources, heads, capacity, size = self.values.shape
        slots = torch.nn.functional.pad(slots, (0, spare))[:, None]
        starts = torch.arange(sources * heads, device=slots.device).view(sources, heads, 1) * capacity
        values = (
            self.values.reshape(-1, size).index_select(0, (starts + slots).flatten()).view(sources, heads, -1, size)
        )
        index = slots[..., None].expand_as(values)
        return _Slots(_as_stored(_as_stored(self.keys).gather(3 if index.is_cpu else 2, _as_stored(index))), values)


@dataclass
class LayerCache:
    """One decoder layer's keys and values. A grid is [parts, sources, heads, slots, size]."""

    source: Sequence[Tensor]  # grids
    target: _Slots | None = None  # with spare slots past `used`
    used: int = 0

    def append(self, grid: Tensor) -> list[Tensor]:
        """Of new queries, keys and values: those queries, and all keys and values so far."""
        _, sources, _, added, _ = grid.shape
        if not self.used:  # training decodes each sentence in one call
            self.target, self.used = None if torch.is_grad_enabled() else _Slots(*grid[1:]), added
            return [grid]
        assert self.target is not None, "decoding step by step needs torch.no_grad()"
        if not self.has_room(added):
            every = torch.arange(self.used, device=grid.device).expand(sources, -1)
            self.target = self.target.swept(every, max(added, SPARE_STEPS))
        start, self.used = self.used, self.used + added
        self.target.keys[:, :, start : self.used], self.target.values[:, :, start : self.used] = grid[1:]
        return [grid[:1], *self.target.grids(self.used)]

    def of_sources(self, sources: Tensor) -> "LayerCache":
        target = self.target and self.target.of_sources(sources)
        return LayerCache(_Slots(*parts_of(self.source)).of_sources(sources).grids(), target, self.used)

    def swept(self, slots: Tensor, spare: int) -> "LayerCache":
        keys, values = parts_of(self.source)
        source = _Slots(_as_stored(_as_stored(keys).contiguous()), values)  # only a search's first sweep copies them
        return LayerCache(source.grids(), self.target and self.target.swept(slots, spare), slots.shape[1])

    def join(self, other: "LayerCache") -> "LayerCache":
        source = _Slots(*parts_of(self.source)).join(_Slots(*parts_of(other.source)))
        target = self.target and other.target and self.target.join(other.target)
        return LayerCache(source.grids(), target, max(self.used, other.used))

    def has_room(self, slots: int) -> bool:
        return self.target is None or self.used + slots <= self.target.values.shape[2]


@dataclass(frozen=True)
class TransformerState:
    caches: dict[int, LayerCache]  # by decoder layer; LayerDrop leaves some out
    source_bias: Tensor  # [sources, 1, 1, longest source]
    words: Tensor | None  # [sources, longest source, width], for the lexical shortcut
    visible: Tensor  # [sources, hypotheses, slots]
    slot_positions: Tensor  # [sources, slots]
    length: int = 0

    def select(self, rows: Tensor) -> "TransformerState":
        sources, hypotheses = selected_sources(rows, *self.visible.shape[:2]), rows.shape[1]
        chosen = slice(None) if sources is None else sources
        caches = {layer: one if sources is None else one.of_sources(sources) for layer, one in self.caches.items()}
        visible, positions = self.visible.flatten(0, 1)[rows], self.slot_positions[chosen]
        if not all(cache.has_room(hypotheses) for cache in caches.values()):
            seen = visible.any(1)
            slots = seen.byte().argsort(dim=1, descending=True, stable=True)[:, : int(seen.sum(1).max())]
            caches = {layer: cache.swept(slots, SPARE_STEPS * hypotheses) for layer, cache in caches.items()}
            visible, positions = (
                visible.gather(2, slots[:, None].expand(-1, hypotheses, -1)),
                positions.gather(1, slots),
            )
        words = None if self.words is None else self.words[chosen]
        return TransformerState(caches, self.source_bias[chosen], words, visible, positions, self.length)

    def join(self, other: "TransformerState") -> "TransformerState":
        return TransformerState(
            {layer: cache.join(other.caches[layer]) for layer, cache in self.caches.items()},
            joined(self.source_bias, other.source_bias, -torch.inf),
            None if self.words is None or other.words is None else joined(self.words, other.words),
            joined(self.visible, other.visible),
            joined(self.slot_positions, other.slot_positions),
            self.length,
        )
