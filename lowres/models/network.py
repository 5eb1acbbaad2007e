"""What both networks share: embeddings, word dropout, the output layer and the loss."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lowres.data.batches import Batch
from lowres.data.packing import Packed
from lowres.data.subwords import PAD
from lowres.models.interface import Step
from lowres.models.losses import smoothed_cross_entropy
from lowres.models.products import wide_product
from lowres.models.regularizers import drop_words
from lowres.recipe_sections import NetworkSettings, Regularization


class Decoded(NamedTuple):
    features: Tensor  # [target rows, width]: the output layer's input
    attention: Tensor | None
    state: Any


class Network(nn.Module, ABC):
    """A Model with weights. A subclass supplies `encode` and `decode`."""

    has_attention = True

    def __init__(self, settings: NetworkSettings, regularization: Regularization, vocabulary_size: int) -> None:
        super().__init__()
        self.regularization = regularization
        self.scale = settings.width**0.5
        # Source, target and output matrices in that order; tying shortens the list, so no weight has two names.
        matrices = {"all": 1, "decoder": 2, "none": 3}[settings.tied_embeddings]
        self.embeddings = nn.ParameterList(
            torch.randn(vocabulary_size, settings.width).div_(self.scale).index_fill_(0, torch.tensor(PAD), 0)
            for _ in range(matrices)
        )

    @property
    def output_weight(self) -> Tensor:
        return self.embeddings[-1]

    @abstractmethod
    def encode(self, source: Packed) -> Any: ...

    @abstractmethod
    def decode(self, state: Any, target: Packed, with_attention: bool) -> Decoded: ...

    def extend(self, state: Any, target: Packed, with_attention: bool = False) -> Step:
        features, attention, state = self.decode(state, target, with_attention)
        logits = wide_product(features, self.output_weight)
        return Step(torch.log_softmax(logits, dim=1, dtype=self.output_weight.dtype), attention, state)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The summed training loss and the summed plain negative log-likelihood. They are equal at evaluation."""
        features = self.decode(self.encode(batch.source), batch.target, with_attention=False).features
        smoothing = self.regularization.label_smoothing if self.training else 0.0
        return smoothed_cross_entropy(features, self.output_weight, batch.labels, smoothing)

    def embed_source(self, tokens: Tensor) -> Tensor:
        return self._embed(tokens, self.embeddings[0], self.regularization.source_word_dropout)

    def embed_target(self, tokens: Tensor) -> Tensor:
        matrix = self.embeddings[min(1, len(self.embeddings) - 1)]
        return self._embed(tokens, matrix, self.regularization.target_word_dropout)

    def _embed(self, tokens: Tensor, matrix: Tensor, word_dropout: float) -> Tensor:
        embedded = nn.functional.embedding(tokens, matrix) * self.scale
        return drop_words(embedded, tokens, word_dropout) if self.training and word_dropout else embedded
