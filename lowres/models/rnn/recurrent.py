"""One LSTM or GRU layer in one direction: torch's fused kernel where it fits, and a time loop where it does not."""

from typing import Any

import torch
from torch import Tensor, nn

from lowres.core.settings.sections import RNNSettings
from lowres.data.batching.packing import Packed
from lowres.models.fast.dropout import SentenceDropout, masked
from lowres.models.fast.layout import pad, unpad
from lowres.models.fast.precision import loop_dtype, widened
from lowres.models.fast.products import LoopProduct

Hidden = tuple[Tensor, ...]  # (h, c) of an LSTM or (h,) of a GRU, each [rows, size]
HOLD = 1e4  # added to a gate's sum, it leaves the gate at exactly 0 or 1


class Recurrent(nn.Module):
    def __init__(self, settings: RNNSettings, inputs: int, size: int, hidden_dropout: float) -> None:
        super().__init__()
        self.size = size
        self.is_lstm = settings.cell == "lstm"
        self.state_parts = 2 if self.is_lstm else 1
        self.core = (nn.LSTM if self.is_lstm else nn.GRU)(inputs, size, batch_first=True)
        self.dropout = SentenceDropout(hidden_dropout)
        self.normalized = settings.layer_norm
        norm = nn.LayerNorm if settings.layer_norm else nn.Identity
        gates = size * (4 if self.is_lstm else 3)
        self.input_norm, self.state_norm = norm(gates, bias=False), norm(gates, bias=False)
        if self.is_lstm:
            nn.init.ones_(self.weights()[2][size : 2 * size])  # the forget gate starts open

    def weights(self) -> list[Tensor]:
        """Input weight, state weight, input bias, state bias."""
        return list(self.core.parameters())

    def forward(self, rows: Tensor, batch: Packed, hidden: Hidden | None = None) -> tuple[Tensor, Hidden]:
        """Run over whole sentences. Returns the outputs, and each sentence's state after its own last token."""
        hidden = hidden or (widened(rows.new_zeros(batch.count, self.size)),) * self.state_parts
        if self._can_fuse(rows, batch):
            # Autocast would run cuDNN's cells in fp16 even when asked for bf16, and nothing scales the loss for that.
            with torch.autocast(rows.device.type, enabled=False):
                outputs, *cell = self._fused(pad(widened(rows), batch), batch, hidden)
            return unpad(outputs, batch), (_at_ends(outputs, batch), *cell)
        stepper = Stepper(self, batch, rows)
        steps = []
        with torch.autocast(rows.device.type, enabled=False):
            for time in range(batch.longest):
                hidden = stepper.step(time, hidden)
                steps.append(hidden)
        grids = [torch.stack(part, dim=1) for part in zip(*steps, strict=True)]
        return unpad(grids[0], batch), hidden if batch.longest == 1 else tuple(_at_ends(one, batch) for one in grids)

    def _fused(self, grid: Tensor, batch: Packed, hidden: Hidden) -> tuple[Tensor, ...]:
        """The grid of outputs, and for an LSTM each sentence's last cell."""
        start = [part[None].contiguous() for part in hidden]
        if not self.is_lstm:
            return self.core(grid, start[0])[:1]
        if not len(batch.gaps):  # as in each step of a search
            outputs, (_, cell) = self.core(grid, tuple(start))
            return outputs, cell[0]
        # The kernel returns only the cells after the grid's last column, and packing would need the lengths on the
        # host. So one more input marks the gaps, where it shuts the input gate and holds the forget gate open.
        is_gap = torch.arange(batch.longest, device=grid.device) >= batch.lengths[:, None]
        input_weight, *others = self.weights()
        holding = input_weight.new_zeros(4, self.size)
        holding[0].fill_(-HOLD)
        holding[1].fill_(HOLD)
        weights = _in_one_buffer([torch.cat([input_weight, holding.view(-1, 1)], dim=1), *others])
        marked = torch.cat([grid, is_gap[..., None].to(grid.dtype)], dim=2)
        outputs, _, cell = torch.lstm(marked, start, weights, True, 1, 0.0, self.training, False, True)
        return outputs, cell[0]

    def _can_fuse(self, rows: Tensor, batch: Packed) -> bool:
        if self.normalized or self.dropout.active:
            return False
        # oneDNN has no GRU for torch, and it repacks the weights at each call, which a single step cannot repay.
        state_weight = self.weights()[1]
        return not rows.is_cpu or (
            self.is_lstm and batch.longest > 1 and loop_dtype(state_weight) == state_weight.dtype
        )


def _at_ends(grid: Tensor, batch: Packed) -> Tensor:
    """[sentences, longest, size] to [sentences, size]: the slot of each sentence's last token."""
    firsts = torch.arange(batch.count, device=grid.device) * batch.longest
    return grid.flatten(0, 1).index_select(0, firsts + batch.lengths - 1)


def _in_one_buffer(weights: list[Tensor]) -> list[Tensor]:
    """cuDNN warns of weights that do not lie end to end."""
    parts = torch.cat([weight.flatten() for weight in weights]).split([weight.numel() for weight in weights])
    return [part.view_as(weight) for part, weight in zip(parts, weights, strict=True)]


class Stepper:
    """A layer set up for one batch's time loop.

    The layer's input is `known` (packed rows, projected here at once) followed by what each step feeds it.
    """

    def __init__(self, layer: Recurrent, batch: Packed, known: Tensor | None) -> None:
        self.layer = layer
        input_weight, state_weight, self.input_bias, self.state_bias = layer.weights()
        width = 0 if known is None else known.shape[1]
        known_weight, fed_weight = input_weight.split([width, input_weight.shape[1] - width], dim=1)
        self.known: tuple[Tensor, ...] = ()
        if known is not None:
            self.known = pad(widened(nn.functional.linear(known, known_weight)), batch).unbind(1)
        self.mask = layer.dropout.mask(batch.count, layer.size, input_weight.device)
        # A plain LSTM only ever adds its two projections, so one product gives both.
        self.joint = layer.is_lstm and not layer.normalized
        if self.joint:
            weight = torch.cat([fed_weight, state_weight], dim=1)
            self.project_both = LoopProduct(weight, loop_dtype(weight), self.input_bias + self.state_bias)
        else:
            self.project_fed = LoopProduct(fed_weight, loop_dtype(fed_weight)) if fed_weight.numel() else None
            self.project_state = LoopProduct(state_weight, loop_dtype(state_weight))

    def step(self, time: int, hidden: Hidden, fed: Tensor | None = None) -> Hidden:
        layer, state = self.layer, masked(hidden[0], self.mask)
        if self.joint:
            gates = self.project_both(state if fed is None else torch.cat([fed, state], dim=1))
            return _LSTMGates.apply(self._plus_known(gates, time), hidden[1])
        if self.project_fed is None or fed is None:
            projected = self.known[time]
        else:
            projected = self._plus_known(self.project_fed(fed), time)
        from_input = layer.input_norm(projected) + self.input_bias
        from_state = layer.state_norm(self.project_state(state)) + self.state_bias
        if layer.is_lstm:
            return _LSTMGates.apply(from_input + from_state, hidden[1])
        input_gates, input_new = from_input.split(2 * layer.size, dim=1)
        state_gates, state_new = from_state.split(2 * layer.size, dim=1)
        reset, keep = (input_gates + state_gates).sigmoid().chunk(2, dim=1)
        return (torch.lerp(torch.addcmul(input_new, reset, state_new).tanh(), hidden[0], keep),)

    def _plus_known(self, projected: Tensor, time: int) -> Tensor:
        return projected.add_(self.known[time]) if self.known else projected


class _LSTMGates(torch.autograd.Function):
    """From the gates' sums and the cell to the new (h, c), in half the operations that autograd would take."""

    @staticmethod
    def forward(ctx: Any, sums: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        gates, candidate = sums.sigmoid(), sums.chunk(4, dim=1)[2].contiguous().tanh()
        write, keep, _, show = gates.chunk(4, dim=1)
        new_cell = (keep * cell).addcmul_(write, candidate)
        squashed = new_cell.tanh()
        ctx.save_for_backward(gates, candidate, cell, squashed)
        return show * squashed, new_cell

    @staticmethod
    def backward(ctx: Any, d_state: Tensor, d_cell: Tensor) -> tuple[Tensor, Tensor]:
        gates, candidate, cell, squashed = ctx.saved_tensors
        write, keep, _, show = gates.chunk(4, dim=1)
        d_cell = torch.ops.aten.tanh_backward(d_state * show, squashed).add_(d_cell)
        d_sums = torch.empty_like(gates)
        d_write, d_keep, d_candidate, d_show = d_sums.chunk(4, dim=1)
        torch.mul(d_cell, candidate, out=d_write)
        torch.mul(d_cell, cell, out=d_keep)
        torch.mul(d_state, squashed, out=d_show)
        torch.ops.aten.sigmoid_backward(d_sums, gates, grad_input=d_sums)  # the candidate's part is replaced next
        torch.ops.aten.tanh_backward(d_cell * write, candidate, grad_input=d_candidate)
        return d_sums, d_cell * keep
