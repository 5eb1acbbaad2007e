"""One pass over a training batch, as hooks see it. Filler rows are never shown."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor, nn

from lowres.core.errors import InputError
from lowres.data.batching.gender_tags import TOKEN_BITS
from lowres.data.batching.packing import Packed
from lowres.data.batching.subwords import END, START
from lowres.models.fast.precision import widened
from lowres.models.hooks import LayerTap, Taps
from lowres.models.network import Decoded, Network


@dataclass(frozen=True)
class Rows:
    """What each row of one side of a batch is. Sentences lie end to end, without padding."""

    tokens: Tensor  # [tokens]: ids
    sentence: Tensor  # [tokens]: counted from 0 in this batch
    position: Tensor  # [tokens]: counted from 0 in the sentence
    is_marker: Tensor  # [tokens]: true for the start marker, the end marker and a language tag
    lengths: Tensor  # [sentences]

    @classmethod
    def of(cls, batch: Packed, tagged: bool) -> "Rows":
        def compute() -> "Rows":
            tokens, sentence, position = (one[: batch.real] for one in (batch.tokens, batch.sentence, batch.position))
            is_marker = (tokens == START) | (tokens == END) | (position < int(tagged))
            return cls(tokens & TOKEN_BITS, sentence, position, is_marker, batch.lengths)

        return batch.derive("rows", compute)


class Changes(Protocol):
    """The hooks that change values during a pass."""

    def change_embeddings(self, embedded: Tensor, side: str, batch: Packed) -> Tensor: ...

    def change_hidden(self, values: Tensor, site: str, layer: int, heads: int, batch: Packed) -> Tensor: ...


@dataclass
class Recorder(Taps):
    """Applies the changes in one pass, and keeps what a penalty may ask for."""

    changes: Changes
    kept_layers: dict[str, list[int]] = field(default_factory=dict)
    shifts: dict[str, Tensor] = field(default_factory=dict)
    embedded: dict[str, Tensor] = field(default_factory=dict)
    attention: dict[int, Callable[[], Tensor]] = field(default_factory=dict)

    def layers(self, stack: str, layers: range, rate: float, training: bool) -> list[int]:
        if stack not in self.kept_layers:
            self.kept_layers[stack] = super().layers(stack, layers, rate, training)
        return self.kept_layers[stack]

    def embeddings(self, embedded: Tensor, side: str, batch: Packed) -> Tensor:
        embedded = self.changes.change_embeddings(embedded, side, batch)
        if side in self.shifts:
            embedded = embedded + nn.functional.pad(self.shifts[side], (0, 0, 0, len(embedded) - batch.real))
        self.embedded[side] = embedded
        return embedded

    def of_layer(self, stack: str, layer: int, batch: Packed) -> LayerTap:
        return _LayerRecorder(self, stack, layer, batch)


@dataclass
class _LayerRecorder(LayerTap):
    recorder: Recorder
    stack: str
    layer: int
    batch: Packed

    def __call__(self, block: str, values: Tensor, heads: int = 0) -> Tensor:
        site = f"{self.stack}.{block}.heads" if heads else f"{self.stack}.{block}"
        return self.recorder.changes.change_hidden(values, site, self.layer, heads, self.batch)

    def attended(self, weights: Callable[[], Tensor]) -> None:
        self.recorder.attention[self.layer] = weights


@dataclass(frozen=True)
class Inputs:
    """A batch as the network runs it: under R-Drop or SimCut, with every sentence twice."""

    source: Packed
    target: Packed
    labels: Tensor  # [real target rows]
    guide: Tensor | None


class Forward:
    """What `penalty` gets. Each tensor has a row for every target token, and is computed when it is first read."""

    def __init__(
        self, network: Network, inputs: Inputs, recorder: Recorder, decoded: Decoded, loss: Tensor | None = None
    ) -> None:
        self._network, self._inputs, self._recorder, self._decoded = network, inputs, recorder, decoded
        self._loss, self._real = loss, inputs.target.real
        self.labels = inputs.labels
        """[tokens]: the next token."""

    @property
    def source(self) -> Rows:
        return Rows.of(self._inputs.source, self._network.tagged)

    @property
    def target(self) -> Rows:
        return Rows.of(self._inputs.target, False)

    @cached_property
    def log_probs(self) -> Tensor:
        """[tokens, vocabulary]."""
        logits = nn.functional.linear(self._decoded.features, self._network.output_weight)
        return widened(logits[: self._real]).log_softmax(1)

    @cached_property
    def cross_entropy(self) -> Tensor:
        """[tokens], with the recipe's label smoothing."""
        smoothing, log_probs = self._network.regularization.label_smoothing, self.log_probs
        return (smoothing - 1) * log_probs.gather(1, self.labels[:, None])[:, 0] - smoothing * log_probs.mean(1)

    @cached_property
    def attention(self) -> Tensor:
        """[tokens, layers, heads, longest source], before attention dropout, of the layers that LayerDrop kept."""
        return self._stacked([weights() for weights in self._attention_by_layer.values()], 1)

    @cached_property
    def aligning(self) -> Tensor:
        """[tokens, heads, longest source]: the attention of the aligning heads that LayerDrop kept."""
        if self._decoded.aligning is not None:
            return widened(self._decoded.aligning[: self._real])
        by_layer = self._attention_by_layer
        return self._stacked([by_layer[layer]()[:, 0] for layer in by_layer if self._network.aligns(layer)])

    @property
    def guide(self) -> Tensor:
        """[tokens, longest source]: where the word aligner would have each token look."""
        if self._inputs.guide is None:
            raise InputError("forward.guide needs `needs_guides = True` in the class, and that recipe's data module")
        return self._inputs.guide

    def again(self, source: Tensor | None = None, target: Tensor | None = None) -> "Forward":
        """Another pass, with the same LayerDrop and other noise. `source` and `target` are added to the embeddings."""
        shifts = {side: shift for side, shift in (("source", source), ("target", target)) if shift is not None}
        recorder, network = Recorder(self._recorder.changes, self._recorder.kept_layers, shifts), self._network
        decoded = network.decode(network.encode(self._inputs.source, recorder), self._inputs.target, False, recorder)
        return Forward(network, self._inputs, recorder, decoded)

    def gradient(self, side: str) -> Tensor:
        """[tokens of that side, width]: of the summed loss without penalties, at the embeddings. It is a constant."""
        if side not in ("source", "target"):
            raise InputError(f"forward.gradient takes 'source' or 'target', not {side!r}")
        return self._gradients[side][: getattr(self._inputs, side).real]

    @cached_property
    def _gradients(self) -> dict[str, Tensor]:
        embedded, network = self._recorder.embedded, self._network
        loss = self.cross_entropy.sum() if self._loss is None else self._loss
        # A LoopProduct that a backward pass enters and does not leave would add these gradients to the real ones.
        weights = list(network.parameters()) if network.has_time_loops else []
        with torch.autocast(loss.device.type, enabled=False):
            found = torch.autograd.grad(loss, [*embedded.values(), *weights], retain_graph=True, materialize_grads=True)
        return dict(zip(embedded, found, strict=False))

    @property
    def _attention_by_layer(self) -> dict[int, Callable[[], Tensor]]:
        if not self._network.has_attention:
            raise InputError("a plug-in reads the attention, but model.attention is none")
        return self._recorder.attention

    def _stacked(self, layers: list[Tensor], *heads: int) -> Tensor:
        if layers:
            return widened(torch.stack(layers, 1)[: self._real])
        return torch.zeros(self._real, 0, *heads, self._inputs.source.longest, device=self.labels.device)
