"""The lexical shortcut: the aligning heads carry source embeddings to the output layer.

They are the first cross-attention head of each layer in a Transformer's upper half, or an RNN's only attention.
Their weights come as [target rows, heads, longest source].
"""

import torch
from torch import Tensor, nn

from lowres.data.batching.packing import Packed
from lowres.models.fast.dropout import Dropout
from lowres.models.fast.layout import join_heads, pad, split_heads
from lowres.models.fast.precision import widened
from lowres.models.fast.products import Linear


class LexicalShortcut(nn.Module):
    """After the lexical model of Nguyen & Chiang (2018), without its hidden layer and its second output matrix."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.projection = Linear(width, width, bias=False)
        self.dropout = Dropout(dropout)

    def remember(self, embedded: Tensor, source: Packed) -> Tensor:
        """[sources, longest, width]. Projecting before the weighted sum gives the same, and a search does it once."""
        return pad(widened(self.projection(embedded)), source)

    def forward(self, features: Tensor, weights: Tensor, words: Tensor, target: Packed) -> Tensor:
        (grid,) = split_heads(widened(weights).mean(1), target, 1, 1, len(words))
        with torch.autocast(features.device.type, enabled=False):
            return self.dropout.add_to(features, join_heads(grid @ words[:, None], target))
