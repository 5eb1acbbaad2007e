"""One LSTM or GRU layer in one direction: torch's fused kernel where it fits, and a time loop where it does not."""

import torch
from torch import Tensor, nn

from lowres.data.packing import Packed
from lowres.models.layout import pad, unpad
from lowres.models.loop_product import LoopProduct
from lowres.models.precision import product_dtype, widened
from lowres.models.regularizers import SentenceDropout, masked
from lowres.recipe import RNNSettings

Hidden = tuple[Tensor, ...]  # (h, c) of an LSTM or (h,) of a GRU, each [rows, size]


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
        """Run over whole sentences. The state returned is right for the longest of them."""
        hidden = hidden or (widened(rows.new_zeros(batch.count, self.size)),) * self.state_parts
        if self._can_fuse(rows, batch):
            start = tuple(part[None].contiguous() for part in hidden)
            outputs, last = self.core(pad(rows, batch), start if self.is_lstm else start[0])
            return widened(unpad(outputs, batch)), tuple(
                widened(part[0]) for part in (last if self.is_lstm else [last])
            )
        stepper = Stepper(self, batch, rows)
        steps = []
        with torch.autocast(rows.device.type, enabled=False):
            for time in range(batch.longest):
                hidden = stepper.step(time, hidden)
                steps.append(hidden[0])
        return unpad(torch.stack(steps, dim=1), batch), hidden

    def _can_fuse(self, rows: Tensor, batch: Packed) -> bool:
        if self.normalized or self.dropout.active:
            return False
        # oneDNN has no GRU for torch, and it repacks the weights at each call, which a single step cannot repay.
        return not rows.is_cpu or (self.is_lstm and batch.longest > 1 and not torch.is_autocast_enabled("cpu"))


class Stepper:
    """A layer set up for one batch's time loop.

    The layer's input is `known` (packed rows, projected here at once) followed by what each step feeds it.
    """

    def __init__(self, layer: Recurrent, batch: Packed, known: Tensor | None) -> None:
        self.layer = layer
        input_weight, state_weight, self.input_bias, self.state_bias = layer.weights()
        dtype = product_dtype(input_weight.device)
        width = 0 if known is None else known.shape[1]
        self.known: tuple[Tensor, ...] = ()
        if known is not None:
            self.known = pad(widened(nn.functional.linear(known, input_weight[:, :width])), batch).unbind(1)
        self.project_fed = LoopProduct(input_weight[:, width:], dtype) if width < input_weight.shape[1] else None
        self.project_state = LoopProduct(state_weight, dtype)
        self.mask = layer.dropout.mask(batch.count, layer.size, input_weight.device)

    def step(self, time: int, hidden: Hidden, fed: Tensor | None = None) -> Hidden:
        layer = self.layer
        if self.project_fed is None or fed is None:
            projected = self.known[time]
        else:
            projected = self.project_fed(fed) + self.known[time] if self.known else self.project_fed(fed)
        from_input = layer.input_norm(projected) + self.input_bias
        from_state = layer.state_norm(self.project_state(masked(hidden[0], self.mask))) + self.state_bias
        if layer.is_lstm:
            write, keep, candidate, show = (from_input + from_state).chunk(4, dim=1)
            cell = torch.addcmul(keep.sigmoid() * hidden[1], write.sigmoid(), candidate.tanh())
            return show.sigmoid() * cell.tanh(), cell
        (input_gates, input_new), (state_gates, state_new) = (
            part.split(2 * layer.size, dim=1) for part in (from_input, from_state)
        )
        reset, keep = (input_gates + state_gates).sigmoid().chunk(2, dim=1)
        return (torch.lerp(torch.addcmul(input_new, reset, state_new).tanh(), hidden[0], keep),)
