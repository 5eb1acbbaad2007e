"""What the aligning heads do: follow a word aligner, and carry source embeddings to the output layer.

They are the first cross-attention head of each layer in a Transformer's upper half, or an RNN's only attention.
Their weights come as [target rows, heads, longest source].
"""

import torch
from torch import Tensor, nn

from lowres.data.packing import Packed
from lowres.models.layout import join_heads, pad, split_heads
from lowres.models.precision import widened
from lowres.models.regularizers import Dropout

LEAST_WEIGHT = 1e-8  # gaps and what lies outside a local window have none


def guided_alignment_loss(weights: Tensor, guide: Tensor) -> Tensor:
    """Cross-entropy, summed over rows and averaged over heads. guide: [target rows, longest source]."""
    return -(widened(weights).add(LEAST_WEIGHT).log().mean(1) * guide).sum()


class LexicalShortcut(nn.Module):
    """After the lexical model of Nguyen & Chiang (2018), without its hidden layer and its second output matrix."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.projection = nn.Linear(width, width, bias=False)
        self.dropout = Dropout(dropout)

    def remember(self, embedded: Tensor, source: Packed) -> Tensor:
        """[sources, longest, width]. Projecting before the weighted sum gives the same, and a search does it once."""
        return pad(widened(self.projection(embedded)), source)

    def forward(self, features: Tensor, weights: Tensor, words: Tensor, target: Packed) -> Tensor:
        (grid,) = split_heads(widened(weights).mean(1), target, 1, 1, len(words))
        with torch.autocast(features.device.type, enabled=False):
            return self.dropout.add_to(features, join_heads(grid @ words[:, None], target))
