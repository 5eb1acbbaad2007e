"""The recurrent encoder-decoder: without attention, in Luong's arrangement, or in Bahdanau's."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from lowres.core.settings.sections import Regularization, RNNSettings
from lowres.data.batching.packing import Packed
from lowres.models.fast.dropout import SentenceDropout, masked
from lowres.models.fast.layout import pad, reverse, unpad
from lowres.models.fast.precision import loop_dtype, widened
from lowres.models.fast.products import LoopProduct
from lowres.models.hooks import UNTAPPED, Taps
from lowres.models.interface import joined, selected_sources
from lowres.models.network import Decoded, Network
from lowres.models.rnn.attention import Memory, Reader, RNNAttention
from lowres.models.rnn.recurrent import Hidden, Recurrent, Stepper


@dataclass(frozen=True)
class RNNState:
    hidden: dict[int, Hidden]  # by decoder layer; LayerDrop leaves some out
    carried: Tensor  # [rows, size]: the last output (input feeding) or the last top state (Bahdanau)
    memory: Memory | None
    length: int = 0

    def select(self, rows: Tensor) -> "RNNState":
        memory, flat = self.memory, rows.flatten()
        if memory is not None:
            sources = selected_sources(rows, len(memory.values), len(self.carried) // len(memory.values))
            memory = memory if sources is None else memory.select(sources)
        hidden = {layer: tuple(part.index_select(0, flat) for part in parts) for layer, parts in self.hidden.items()}
        return RNNState(hidden, self.carried.index_select(0, flat), memory, self.length)

    def join(self, other: "RNNState") -> "RNNState":
        hidden = {layer: tuple(map(joined, parts, other.hidden[layer])) for layer, parts in self.hidden.items()}
        memory = self.memory and other.memory and self.memory.join(other.memory)
        return RNNState(hidden, joined(self.carried, other.carried), memory, self.length)


class EncoderLayer(nn.Module):
    def __init__(self, settings: RNNSettings, inputs: int, hidden_dropout: float) -> None:
        super().__init__()
        size = settings.hidden // 2 if settings.bidirectional else settings.hidden
        self.onward = Recurrent(settings, inputs, size, hidden_dropout)
        self.backward = Recurrent(settings, inputs, size, hidden_dropout) if settings.bidirectional else None

    def forward(self, rows: Tensor, source: Packed) -> tuple[Tensor, Hidden]:
        """The outputs, and the state in which each direction ended, side by side."""
        outputs, ends = self.onward(rows, source)
        if self.backward is None:
            return outputs, ends
        backward, beginnings = self.backward(reverse(rows, source), source)
        both = tuple(torch.cat(parts, dim=1) for parts in zip(ends, beginnings, strict=True))
        return torch.cat([outputs, reverse(backward, source)], dim=1), both


class RNN(Network):
    has_time_loops = True
    first_droppable_layer = 1

    def __init__(self, settings: RNNSettings, regularization: Regularization, vocabulary_size: int) -> None:
        super().__init__(settings, regularization, vocabulary_size)
        self.settings = settings
        width, hidden, hidden_dropout = settings.width, settings.hidden, regularization.hidden_dropout
        self.has_attention = settings.attention != "none"
        self.bahdanau = settings.arrangement == "bahdanau"
        self.dropout = SentenceDropout(regularization.dropout)
        self.embedding_dropout = SentenceDropout(regularization.embedding_dropout)
        self.encoder = nn.ModuleList(
            EncoderLayer(settings, hidden if layer else width, hidden_dropout)
            for layer in range(settings.encoder_layers)
        )
        fed = hidden if self.bahdanau else width * settings.input_feeding
        self._decoder = [
            Recurrent(settings, hidden if layer else width + fed, hidden, hidden_dropout)
            for layer in range(settings.decoder_layers)
        ]
        self.decoder = nn.ModuleList(self._decoder)
        starts = hidden * settings.decoder_layers * self._decoder[0].state_parts
        self.bridge = nn.Linear(hidden, starts) if settings.revision == 1 else None
        self.attention = RNNAttention(settings, regularization.attention_dropout) if self.has_attention else None
        self.combine = nn.Linear(hidden * (1 + self.has_attention) + width * self.bahdanau, width, bias=False)
        self.combine_norm = nn.LayerNorm(width) if settings.layer_norm else nn.Identity()

    def encode(self, source: Packed, taps: Taps = UNTAPPED) -> RNNState:
        settings, (encoder_layers, decoder_layers) = self.settings, self.choose_layers(taps)
        embedded = self.embed_source(source, taps)
        words = self.shortcut.remember(embedded, source) if self.shortcut else None
        rows = self._drop_embedded(embedded, source)
        if settings.reverse_source:
            rows = reverse(rows, source, keep_first=self.tagged, keep_last=True)
        ends = {}
        for layer in (0, *encoder_layers):
            outputs, ends[layer] = self.encoder[layer](rows, source)
            outputs = self._tap_encoder(outputs, layer, source, taps)
            rows = self._join(layer, rows, self._drop(outputs, source, f"encoder {layer}"))
        starts = self._copied_starts(ends) if self.bridge is None else self._projected_starts(self.bridge, rows, source)
        if settings.reverse_source:  # attention always counts positions in the order they were written
            rows = reverse(rows, source, keep_first=self.tagged, keep_last=True)
        carried = starts[-1][0] if self.bahdanau else rows.new_zeros(source.count, settings.width)
        memory = self.attention.remember(rows, source, words) if self.attention else None
        return RNNState({layer: starts[layer] for layer in (0, *decoder_layers)}, carried, memory)

    def decode(self, state: RNNState, target: Packed, with_attention: bool, taps: Taps = UNTAPPED) -> Decoded:
        embedded = self._drop_embedded(self.embed_target(target, taps), target)
        if self.bahdanau or self.settings.input_feeding:
            features, weights, after, _ = self._decode_by_step(state, embedded, target)
        else:
            features, weights, after, _ = self._decode_by_layer(state, embedded, target, taps)
        top = taps.of_layer("decoder", len(self.decoder) - 1, target)
        features, after = top("output", features), replace(after, length=state.length + target.longest)
        if weights is not None:
            top.attended(lambda: unpad(weights, target)[:, None])
        if weights is None or state.memory is None or not (with_attention or self.shortcut):
            return Decoded(features, None, after)
        head = unpad(weights, target)[:, None]
        if self.shortcut:
            features = self.shortcut(features, head, state.memory.words, target)
        return Decoded(features, head[:, None] if with_attention else None, after, head)

    def _tap_encoder(self, outputs: Tensor, layer: int, source: Packed, taps: Taps) -> Tensor:
        tap = taps.of_layer("encoder", layer, source)
        if taps is UNTAPPED or not self.settings.reverse_source:
            return tap("recurrent", outputs)
        as_written = tap("recurrent", reverse(outputs, source, keep_first=self.tagged, keep_last=True))
        return reverse(as_written, source, keep_first=self.tagged, keep_last=True)

    def _decode_by_layer(self, state: RNNState, rows: Tensor, target: Packed, taps: Taps) -> Decoded:
        """Nothing is fed back, so each layer takes whole sentences and attention runs once."""
        hidden, weights = {}, None
        for layer, start in state.hidden.items():
            outputs, hidden[layer] = self._decoder[layer](rows, target, start)
            outputs = taps.of_layer("decoder", layer, target)("recurrent", outputs)
            rows = self._join(layer, rows, self._drop(outputs, target, f"decoder {layer}"))
        if self.has_attention:
            with torch.autocast(rows.device.type, enabled=False):
                contexts, weights = self._reader(state)(pad(rows, target), state.length)
            top = taps.of_layer("decoder", len(self.decoder) - 1, target)
            rows = torch.cat([top("cross_attention", unpad(contexts, target), heads=1), rows], dim=1)
        return Decoded(self._output(rows, target), weights, replace(state, hidden=hidden))

    def _decode_by_step(self, state: RNNState, embedded: Tensor, target: Packed) -> Decoded:
        device, hidden, carried = embedded.device, dict(state.hidden), state.carried
        steppers = {layer: Stepper(self._decoder[layer], target, None if layer else embedded) for layer in hidden}
        masks = {
            layer: self.dropout.mask(target.count, self.settings.hidden, device, f"decoder {layer}") for layer in hidden
        }
        output_mask = self.dropout.mask(target.count, self.settings.width, device, "output")
        combine, read = LoopProduct(self.combine.weight, loop_dtype(self.combine.weight)), self._reader(state)

        def climb(time: int, rows: Tensor) -> Tensor:
            for layer, stepper in steppers.items():
                hidden[layer] = stepper.step(time, hidden[layer], rows)
                rows = self._join(layer, rows, masked(hidden[layer][0], masks[layer]))
            return rows

        outputs, weights = [], []
        with torch.autocast(device.type, enabled=False):
            for time in range(target.longest):
                if self.bahdanau:
                    context, step_weights = read(carried[:, None], state.length + time)
                    carried = climb(time, context.squeeze(1))
                    outputs.append(torch.cat([context.squeeze(1), carried], dim=1))
                else:
                    top = climb(time, carried)
                    context, step_weights = read(top[:, None], state.length + time)
                    combined = combine(torch.cat([context.squeeze(1), top], dim=1))
                    carried = masked(self.combine_norm(combined).tanh(), output_mask)
                    outputs.append(carried)
                weights.append(step_weights)
        features = unpad(torch.stack(outputs, dim=1), target)
        if self.bahdanau:
            features = self._output(torch.cat([features, embedded], dim=1), target)
        return Decoded(features, torch.cat(weights, dim=1), replace(state, hidden=hidden, carried=carried))

    def _copied_starts(self, ends: dict[int, Hidden]) -> list[Hidden]:
        """The stacks are matched from the top. For a skipped layer the one below stands in, and for none the first."""
        depths = range(len(self.encoder) - len(self.decoder), len(self.encoder))
        return [ends[max(layer for layer in ends if layer <= max(depth, 0))] for depth in depths]

    def _projected_starts(self, bridge: nn.Linear, rows: Tensor, source: Packed) -> list[Hidden]:
        """Revision 1's, from where the top layer's directions ended. Its tanh can saturate and cut off the source."""
        ends = source.lengths.cumsum(0)
        summary = rows.index_select(0, ends - 1)
        if self.settings.bidirectional:
            half = self.settings.hidden // 2
            summary = torch.cat([summary[:, :half], rows.index_select(0, ends - source.lengths)[:, half:]], dim=1)
        starts = widened(bridge(summary)).tanh().view(source.count, len(self.decoder), -1, self.settings.hidden)
        return [layer.unbind(1) for layer in starts.unbind(1)]

    def _reader(self, state: RNNState) -> Reader:
        assert self.attention is not None and state.memory is not None
        return Reader(self.attention, state.memory)

    def _output(self, rows: Tensor, target: Packed) -> Tensor:
        return self._drop(self.combine_norm(widened(self.combine(rows))).tanh(), target, "output")

    def _join(self, layer: int, inputs: Tensor, outputs: Tensor) -> Tensor:
        return inputs + outputs if layer and self.settings.residual else outputs

    def _drop(self, rows: Tensor, batch: Packed, part: str) -> Tensor:
        return self.dropout.over_rows(rows, batch.sentence, batch.count, part)

    def _drop_embedded(self, rows: Tensor, batch: Packed) -> Tensor:
        return self._drop(self.embedding_dropout.over_rows(rows, batch.sentence, batch.count), batch, "embedded")
