"""The RNN's attention scores and windows (Bahdanau et al. 2015; Luong et al. 2015)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from lowres.core.settings.sections import RNNSettings
from lowres.data.batching.packing import Packed
from lowres.models.fast.dropout import Dropout
from lowres.models.fast.layout import pad, padding_bias
from lowres.models.fast.precision import widened
from lowres.models.fast.products import LoopProduct
from lowres.models.interface import joined
from lowres.models.rnn.additive import additive_scores

LOCATION_POSITIONS = 128  # the location score ignores source tokens past these
IGNORED = -1e4  # finite, so that a window which holds only ignored tokens still gives a distribution


@dataclass(frozen=True)
class Memory:
    values: Tensor  # [sources, longest, hidden]
    keys: Tensor  # the same shape: the part of the score that needs no decoder state
    bias: Tensor  # [sources, 1, longest]
    lengths: Tensor  # [sources, 1, 1]
    words: Tensor | None  # [sources, longest, width], for the lexical shortcut

    def select(self, sources: Tensor) -> "Memory":
        words = None if self.words is None else self.words[sources]
        return Memory(self.values[sources], self.keys[sources], self.bias[sources], self.lengths[sources], words)

    def join(self, other: "Memory") -> "Memory":
        return Memory(
            joined(self.values, other.values),
            joined(self.keys, other.keys),
            joined(self.bias, other.bias, -torch.inf),
            joined(self.lengths, other.lengths),
            None if self.words is None or other.words is None else joined(self.words, other.words),
        )


class RNNAttention(nn.Module):
    def __init__(self, settings: RNNSettings, dropout: float) -> None:
        super().__init__()
        self.score, self.window, self.radius = settings.attention, settings.window, settings.window_radius
        self.revision, hidden = settings.revision, settings.hidden
        self.dropout = Dropout(dropout)
        self.key = nn.Linear(hidden, hidden, bias=False) if self.score in ("general", "additive") else None
        if self.score == "additive":
            self.query = nn.Linear(hidden, hidden, bias=False)
            self.energy = nn.Linear(hidden, 1, bias=False)
        if self.score == "location":
            self.location = nn.Linear(hidden, LOCATION_POSITIONS, bias=False)
        if self.window == "local-p":
            self.center = nn.Sequential(
                nn.Linear(hidden, hidden, bias=False), nn.Tanh(), nn.Linear(hidden, 1, bias=False)
            )

    def remember(self, states: Tensor, source: Packed, words: Tensor | None = None) -> Memory:
        values = pad(states, source)
        keys = pad(widened(self.key(states)), source) if self.key else values
        return Memory(values, keys, padding_bias(source)[:, None], source.lengths.view(-1, 1, 1), words)


class Reader:
    """Attention over one memory, for one call or for every step of a time loop. Use it with autocast off."""

    def __init__(self, attention: RNNAttention, memory: Memory) -> None:
        self.attention, self.memory = attention, memory
        self.match = LoopProduct(memory.keys)
        self.mix = LoopProduct(memory.values.mT)

    def __call__(self, states: Tensor, first_position: int) -> tuple[Tensor, Tensor]:
        """states: [hypotheses, steps, hidden]. Returns contexts of that shape, and weights over the source."""
        attention, memory = self.attention, self.memory
        hypotheses, steps, hidden = states.shape
        queries = states.reshape(len(memory.values), -1, hidden)  # a source's hypotheses share its memory
        scores = self._scores(queries) + memory.bias
        if attention.window == "global":
            weights = scores.softmax(-1)
        else:
            position = first_position + torch.arange(queries.shape[1], device=states.device)[:, None] % steps
            center = torch.minimum(position, memory.lengths - 1)
            if attention.window == "local-p":
                center = memory.lengths * self._predicted_share(queries, (center + 0.5) / memory.lengths)
            distance = torch.arange(scores.shape[-1], device=states.device) - center
            weights = scores.masked_fill(distance.abs() > attention.radius, -torch.inf).softmax(-1)
            if attention.window == "local-p":  # as in the paper, the weights are not normalized again
                weights = weights * torch.exp(-distance.square() / (2 * (attention.radius / 2) ** 2))
        context = self.mix(attention.dropout(weights))
        return context.view(hypotheses, steps, hidden), weights.view(hypotheses, steps, -1)

    def _predicted_share(self, queries: Tensor, diagonal: Tensor) -> Tensor:
        """Local-p's center as a share of the source's length. `diagonal` is local-m's."""
        predicted: Tensor = self.attention.center(queries)
        if self.attention.revision == 1:
            return predicted.sigmoid()
        # Adam moves each weight about equally far, so the paper's sum over the state saturates the sigmoid within tens
        # of updates, and the center stays at one end. A mean does not, but is slow to find the diagonal by itself.
        return (diagonal.logit() + predicted / queries.shape[-1]).sigmoid()

    def _scores(self, queries: Tensor) -> Tensor:
        attention, keys = self.attention, self.memory.keys
        if attention.score == "additive":
            return additive_scores(keys, attention.query(queries), attention.energy.weight[0])
        if attention.score == "location":  # a negative pad cuts
            return nn.functional.pad(
                attention.location(queries), (0, keys.shape[1] - LOCATION_POSITIONS), value=IGNORED
            )
        return self.match(queries)
