"""Moving between packed rows and the padded grids that attention and recurrence need.

Each real row has exactly one slot, so the backward pass is a gather too, and not autograd's much slower scatter-add.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from lowres.data.batching.packing import Packed


class _Route(NamedTuple):
    take: Tensor  # for each output row, the input row it copies
    give: Tensor  # for each input row, the output row whose gradient it gets
    unused: Tensor  # input rows that get no gradient


class _Move(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, route: _Route) -> Tensor:
        ctx.route = route
        return rows.index_select(0, route.take)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient.contiguous().index_select(0, ctx.route.give).index_fill_(0, ctx.route.unused, 0), None


def split_heads(rows: Tensor, batch: Packed, parts: int, heads: int, groups: int) -> Tensor:
    """[rows, parts * heads * size] to [parts, groups, heads, slots, size], in one copy.

    A group is a run of neighboring sentences laid end to end. Gaps hold copies of row 0, which the caller must mask.
    """
    size = rows.shape[1] // (parts * heads)
    if _is_step(batch):
        return rows.reshape(groups, -1, parts, heads, size).permute(2, 0, 3, 1, 4)
    moved = _Move.apply(rows.reshape(-1, size), _routes(batch, parts, heads, groups)[0])
    return moved.view(parts, groups, heads, -1, size)


def join_heads(grid: Tensor, batch: Packed) -> Tensor:
    """[groups, heads, slots, size] to [rows, heads * size]."""
    groups, heads, _, size = grid.shape
    if _is_step(batch):
        return grid.transpose(1, 2).reshape(-1, heads * size)
    return _Move.apply(grid.reshape(-1, size), _routes(batch, 1, heads, groups)[1]).view(-1, heads * size)


def pad(rows: Tensor, batch: Packed) -> Tensor:
    """[rows, size] to [sentences, longest, size]."""
    return split_heads(rows, batch, 1, 1, batch.count).view(batch.count, batch.longest, -1)


def unpad(grid: Tensor, batch: Packed) -> Tensor:
    """[sentences, longest, size] to [rows, size]."""
    return join_heads(grid.unsqueeze(1), batch)


def reverse(rows: Tensor, batch: Packed, keep_first: bool = False, keep_last: bool = False) -> Tensor:
    """Reverse each sentence's rows, optionally leaving its tag or its end marker in place. It is its own inverse."""

    def route() -> _Route:
        order = torch.arange(len(rows), device=rows.device)
        first, last = int(keep_first), batch.lengths[batch.sentence] - 1 - int(keep_last)
        moves = (batch.position >= first) & (batch.position <= last) & (order < batch.real)
        order = order + (first + last - 2 * batch.position) * moves
        return _Route(order, order, order[:0])

    return _Move.apply(rows, batch.derive(("reverse", keep_first, keep_last), route))


def padding_bias(batch: Packed) -> Tensor:
    """[sentences, longest]: 0 at tokens and minus infinity in gaps, to add to attention scores."""
    bias = torch.zeros(batch.row_at.numel(), device=batch.tokens.device)
    return bias.index_fill_(0, batch.gaps, -torch.inf).view(batch.row_at.shape)


def _is_step(batch: Packed) -> bool:
    """Of a search: one row a sentence and no filler, so that rows and grid differ in their strides alone."""
    return len(batch.tokens) == batch.count and not torch.is_grad_enabled()


def _routes(batch: Packed, parts: int, heads: int, groups: int) -> tuple[_Route, _Route]:
    """To the grid, and back from it."""

    def compute() -> tuple[_Route, _Route]:
        device = batch.tokens.device
        slots = batch.row_at.numel() // groups
        part = torch.arange(parts, device=device)[:, None]
        head = torch.arange(heads, device=device)

        def in_grid(slot: Tensor) -> Tensor:
            slot = slot[:, None, None]
            return (((part * groups + slot // slots) * heads + head) * slots + slot % slots).flatten()

        within_row = (part * heads + head).view(parts, 1, heads, 1)
        to_grid = (batch.row_at.view(groups, 1, slots) * (parts * heads) + within_row).flatten()
        to_rows = in_grid(batch.sentence * batch.longest + batch.position)
        filler = torch.arange(batch.real * parts * heads, len(to_rows), device=device)
        return _Route(to_grid, to_rows, filler), _Route(to_rows, to_grid, in_grid(batch.gaps))

    return batch.derive(("routes", parts, heads, groups), compute)
