"""The Transformer (Vaswani et al. 2017), with fairseq's initialization and its three dropouts."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from lowres.core.settings.sections import MAX_TOKENS, Regularization, TransformerSettings
from lowres.data.batching.packing import Packed
from lowres.models.fast.dropout import Dropout
from lowres.models.fast.layout import padding_bias
from lowres.models.fast.norms import build_norm
from lowres.models.hooks import UNTAPPED, Taps
from lowres.models.network import Decoded, Network
from lowres.models.transformer.cache import TransformerState
from lowres.models.transformer.layers import DecoderLayer, EncoderLayer


class Transformer(Network):
    positions: Tensor
    slopes: Tensor

    def __init__(self, settings: TransformerSettings, regularization: Regularization, vocabulary_size: int) -> None:
        super().__init__(settings, regularization, vocabulary_size)
        self.distance_bias = settings.distance_bias
        self.register_buffer("positions", sinusoids(MAX_TOKENS, settings.width), persistent=False)
        self.register_buffer("slopes", torch.linspace(1, 0, settings.heads).square().view(-1, 1, 1), persistent=False)
        self.dropout = Dropout(regularization.dropout)
        self.encoder = nn.ModuleList(EncoderLayer(settings, regularization) for _ in range(settings.encoder_layers))
        self.decoder = nn.ModuleList(DecoderLayer(settings, regularization) for _ in range(settings.decoder_layers))
        self.encoder_norm, self.decoder_norm = (
            build_norm(settings) if settings.norm_position == "pre" else nn.Identity() for _ in range(2)
        )

    def aligns(self, layer: int) -> bool:
        return layer >= len(self.decoder) // 2

    def encode(self, source: Packed, taps: Taps = UNTAPPED) -> TransformerState:
        encoder_layers, decoder_layers = self.choose_layers(taps)
        source_bias = padding_bias(source)[:, None, None]
        positions = torch.arange(source.longest, device=source_bias.device)
        bias = self._add_distance(source_bias, positions, positions[None])
        embedded = self.embed_source(source, taps)
        words = self.shortcut.remember(embedded, source) if self.shortcut else None
        rows = self.dropout(embedded + self.positions.index_select(0, source.position))
        for layer in encoder_layers:
            rows = self.encoder[layer](rows, source, bias, taps.of_layer("encoder", layer, source))
        memory = self.encoder_norm(rows)
        caches = {layer: self._decoder_layer(layer).start(memory, source) for layer in decoder_layers}
        nothing = torch.zeros(source.count, 1, 0, dtype=torch.bool, device=memory.device)
        return TransformerState(caches, source_bias, words, nothing, nothing[:, 0].long())

    def decode(self, state: TransformerState, target: Packed, with_attention: bool, taps: Taps = UNTAPPED) -> Decoded:
        self_bias, after = self._self_attention_bias(state, target.longest)
        positions = self.positions.index_select(0, target.position + state.length)
        rows = self.dropout(self.embed_target(target, taps) + positions)
        attention, aligning = [], []
        for layer, cache in state.caches.items():
            aligns = self.shortcut is not None and self.aligns(layer)
            with_weights, tap = with_attention or aligns, taps.of_layer("decoder", layer, target)
            rows, weights = self.decoder[layer](rows, target, cache, self_bias, state.source_bias, with_weights, tap)
            attention.append(weights)
            if aligns:
                aligning.append(weights[:, 0])
        rows, heads = self.decoder_norm(rows), torch.stack(aligning, 1) if aligning else None
        if self.shortcut and heads is not None:  # LayerDrop may have left no aligning head
            rows = self.shortcut(rows, heads, state.words, target)
        return Decoded(rows, torch.stack(attention, 1) if with_attention else None, after, heads)

    def _self_attention_bias(self, state: TransformerState, steps: int) -> tuple[Tensor, TransformerState]:
        """The bias for `steps` new slots per hypothesis, and the state that includes them."""
        sources, hypotheses, slots = state.visible.shape
        new = torch.arange(hypotheses * steps, device=state.visible.device)
        owner, position = new // steps, state.length + new % steps
        seen = (owner[:, None] == owner) & (position[:, None] >= position)
        seen = torch.cat([state.visible[:, owner], seen.expand(sources, -1, -1)], dim=2) if slots else seen[None]
        slot_positions = torch.cat([state.slot_positions, position.expand(sources, -1)], dim=1)
        bias = self._add_distance(
            torch.where(seen, 0.0, -torch.inf)[:, None], position, slot_positions if slots else position[None]
        )
        visible = seen[:, steps - 1 :: steps].expand(sources, -1, -1)
        return bias, replace(state, visible=visible, slot_positions=slot_positions, length=state.length + steps)

    def _add_distance(self, bias: Tensor, queries: Tensor, keys: Tensor) -> Tensor:
        """queries: [positions]; keys: [sources or 1, positions]."""
        return bias - self.slopes * (queries[:, None] - keys[:, None, None]).abs() if self.distance_bias else bias

    def _decoder_layer(self, index: int) -> DecoderLayer:
        layer = self.decoder[index]
        assert isinstance(layer, DecoderLayer)
        return layer


def sinusoids(length: int, width: int) -> Tensor:
    """[length, width]: all sines, then all cosines, counting from 2 as fairseq does."""
    frequencies = torch.exp(torch.arange(width // 2) * (-math.log(10_000) / (width // 2 - 1)))
    angles = torch.arange(2, length + 2)[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=1)
