"""Attention on padded grids, for a CPU, where torch's fused kernel is slower on sentences this short.

Scores are worked on in place, and the gradients of queries, keys and values are written straight into one grid.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from lowres.models.fast.precision import widened

SOFTMAX_LANES = 16  # on shorter rows torch's softmax is ten times as slow


def parts_of(grids: Sequence[Tensor]) -> list[Tensor]:
    return [part for grid in grids for part in grid]


def attend(grids: Sequence[Tensor], bias: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """What each query reads, and the weights before `mask` multiplies them. `bias` is added to the scores.

    grids: each [parts, groups, heads, slots, size]; their parts together are the queries, the keys and the values.
    """
    with torch.autocast(bias.device.type, enabled=False):
        return _Attend.apply(bias, mask, *grids)


def _in_lanes(rows: Tensor, filler: float) -> Tensor:
    missing = SOFTMAX_LANES - rows.shape[-1]
    return torch.nn.functional.pad(rows, (0, missing), value=filler) if missing > 0 else rows


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, bias: Tensor, mask: Tensor | None, *grids: Tensor) -> tuple[Tensor, Tensor]:
        queries, keys, values = parts_of(grids)
        scores = widened(queries @ keys.mT)
        scores = _in_lanes(torch.add(bias, scores, alpha=queries.shape[-1] ** -0.5, out=scores), -torch.inf)
        weights = torch.softmax(scores, -1, out=scores)[..., : keys.shape[-2]].contiguous()
        used = (weights if mask is None else weights * mask).to(values.dtype)
        ctx.save_for_backward(weights, used, mask, *grids)
        ctx.set_materialize_grads(False)
        return used @ values, weights

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_mixed: Tensor | None, d_weights: Tensor | None) -> tuple[Tensor | None, ...]:
        weights, used, mask, *grids = ctx.saved_tensors
        d_grids = [grid.new_empty(grid.shape) for grid in grids]
        queries, keys, values = (part.flatten(0, 1) for part in parts_of(grids))
        d_queries, d_keys, d_values = (part.flatten(0, 1) for part in parts_of(d_grids))
        d_mixed = torch.zeros_like(queries) if d_mixed is None else d_mixed.flatten(0, 1)
        torch.bmm(used.flatten(0, 1).mT, d_mixed, out=d_values)
        total = torch.bmm(d_mixed, values.mT).to(weights.dtype).view_as(weights)
        if mask is not None:
            total *= mask
        if d_weights is not None:
            total += d_weights
        total = _in_lanes(total, 0)
        torch.ops.aten._softmax_backward_data(total, _in_lanes(weights, 0), -1, total.dtype, grad_input=total)  # noqa: SLF001
        d_scores, scale = total.flatten(0, 1)[..., : keys.shape[1]].to(keys.dtype), queries.shape[-1] ** -0.5
        d_queries.baddbmm_(d_scores, keys, beta=0, alpha=scale)
        d_keys.baddbmm_(d_scores.mT, queries, beta=0, alpha=scale)
        return None, None, *d_grids
