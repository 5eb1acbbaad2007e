"""Bahdanau's additive attention score, in bounded memory."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

BLOCK_VALUES = 2**23  # 32 MB in fp32


def additive_scores(keys: Tensor, queries: Tensor, energy: Tensor) -> Tensor:
    """`tanh(key + query) @ energy` for each key and query of a source. Call it with autocast off.

    keys: [sources, longest, hidden]; queries: [sources, steps, hidden]; energy: [hidden]; the result:
    [sources, steps, longest]. The sums, `hidden` times as many, exist a block at a time, and are made again for
    the gradient.
    """
    return _AdditiveScores.apply(keys, queries, energy)


def _blocks(keys: Tensor, queries: Tensor) -> Iterator[tuple[slice, slice, Tensor]]:
    """Some sources, some of their steps, and the tanh of their sums: [sources, steps, longest, hidden]."""
    sources, steps, _ = queries.shape
    queries_at_once = max(1, BLOCK_VALUES // keys[0].numel())
    sources_at_once = max(1, queries_at_once // steps)
    for source in range(0, sources, sources_at_once):
        for step in range(0, steps, queries_at_once):
            rows, columns = slice(source, source + sources_at_once), slice(step, step + queries_at_once)
            yield rows, columns, (keys[rows, None] + queries[rows, columns, None]).tanh_()


class _AdditiveScores(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, keys: Tensor, queries: Tensor, energy: Tensor) -> Tensor:
        ctx.save_for_backward(keys, queries, energy)
        scores = queries.new_empty(*queries.shape[:2], keys.shape[1])
        for rows, columns, activations in _blocks(keys, queries):
            scores[rows, columns] = activations @ energy
        return scores

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        keys, queries, energy = ctx.saved_tensors
        for_keys, for_queries, for_energy = torch.zeros_like(keys), torch.empty_like(queries), torch.zeros_like(energy)
        for rows, columns, activations in _blocks(keys, queries):
            incoming = gradient[rows, columns]
            for_energy += incoming.flatten() @ activations.flatten(0, 2)
            negated = activations.square_().sub_(1).mul_(incoming[..., None])  # the slope of tanh is 1 - tanh²
            for_keys[rows] += negated.sum(1)
            for_queries[rows, columns] = negated.sum(2)
        return for_keys.mul_(-energy), for_queries.mul_(-energy), for_energy
