"""The one interface that training, beam search, ensembles and attention plots use."""

from typing import Any, NamedTuple, Protocol, Self

import torch
from torch import Tensor

from lowres.data.batching.packing import Packed


class State(Protocol):
    """Encoded sources and the target so far. Each source has the same number of rows (hypotheses), one at first."""

    def select(self, rows: Tensor) -> Self:
        """The state of these rows. rows: [sources, hypotheses]; each line's rows belong to one source."""
        ...

    def join(self, other: Self) -> Self:
        """These sources, then the other's, which have as many rows each and as long a target so far."""
        ...


class Step(NamedTuple):
    log_probs: Tensor  # [target rows, vocabulary]: of the token after each one
    attention: Tensor | None  # [target rows, layers, heads, longest source]
    state: Any


class Model(Protocol):
    @property
    def has_attention(self) -> bool: ...

    def encode(self, source: Packed) -> Any:
        """The State before the first target token."""
        ...

    def extend(self, state: Any, target: Packed, with_attention: bool = False) -> Step:
        """Add one or many tokens to each row.

        This uses `state` up, since caches grow in place. Only the rows that got the most tokens can go on.
        """
        ...


def alignment(attention: Tensor) -> Tensor:
    """One distribution over the source for each row: the mean of the last layer's heads."""
    return attention[:, -1].mean(1)


def joined(first: Tensor, second: Tensor, gap: float = 0) -> Tensor:
    """One after the other, each filled up with `gap` to the larger size in every further dimension."""
    both = first.new_full((len(first) + len(second), *map(max, first.shape[1:], second.shape[1:])), gap)
    for place, part in ((both, first), (both[len(first) :], second)):
        place[tuple(map(slice, part.shape))] = part
    return both


def selected_sources(rows: Tensor, sources: int, hypotheses: int) -> Tensor | None:
    """The source of each line of `rows`, or None when all sources stay in place and nothing needs copying."""
    chosen = rows[:, 0] // hypotheses
    return None if torch.equal(chosen, torch.arange(sources, device=rows.device)) else chosen
