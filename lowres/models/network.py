"""What both networks share: embeddings, word dropout, the output layer and the loss."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lowres.data.batches import Batch
from lowres.data.packing import Packed
from lowres.data.subwords import PAD, UNKNOWN
from lowres.models.aligning import LexicalShortcut, guided_alignment_loss
from lowres.models.consistency import consistency_loss
from lowres.models.interface import Step
from lowres.models.losses import smoothed_cross_entropy
from lowres.models.products import wide_product
from lowres.models.regularizers import dropped_words
from lowres.recipe_sections import NetworkSettings, Regularization


class Decoded(NamedTuple):
    features: Tensor  # [target rows, width]: the output layer's input
    attention: Tensor | None
    state: Any
    aligning: Tensor | None = None  # the aligning heads' weights, when the shortcut or the loss needs them


class Network(nn.Module, ABC):
    """A Model with weights. A subclass supplies `encode` and `decode`."""

    has_attention = True
    tagged = False  # each source starts with the tag of its target language

    def __init__(self, settings: NetworkSettings, regularization: Regularization, vocabulary_size: int) -> None:
        super().__init__()
        self.regularization = regularization
        self.scale = settings.width**0.5
        # Source, target and output matrices in that order; tying shortens the list, so no weight has two names.
        matrices = {"all": 1, "decoder": 2, "none": 3}[settings.tied_embeddings]
        self.fixnorm = settings.fixnorm
        self.embeddings = nn.ParameterList(self._new_matrix(vocabulary_size, settings.width) for _ in range(matrices))
        self.shortcut = LexicalShortcut(settings.width, regularization.dropout) if settings.lexical_shortcut else None

    @property
    def output_weight(self) -> Tensor:
        return self._as_used(self.embeddings[-1])

    @property
    def needs_aligning(self) -> bool:
        return self.shortcut is not None or (self.training and self.regularization.guided_alignment > 0)

    @abstractmethod
    def encode(self, source: Packed) -> Any: ...

    @abstractmethod
    def decode(self, state: Any, target: Packed, with_attention: bool) -> Decoded: ...

    def extend(self, state: Any, target: Packed, with_attention: bool = False) -> Step:
        decoded, weight = self.decode(state, target, with_attention), self.output_weight
        log_probs = torch.log_softmax(wide_product(decoded.features, weight), dim=1, dtype=weight.dtype)
        return Step(log_probs, decoded.attention, decoded.state)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The summed training loss and the summed plain negative log-likelihood. They are equal at evaluation."""
        rates = self.regularization if self.training else Regularization()
        if rates.rdrop or rates.simcut:
            # One call for both passes, so that they share LayerDrop's draw.
            source, target = self._twice(batch.source, self.tagged), self._twice(batch.target, False)
            decoded = self.decode(self.encode(source), target, with_attention=False)
            passes = _rows_of_passes(batch.target)
            loss, nll = consistency_loss(decoded.features[passes], self.output_weight, batch.labels, rates)
            aligning = None if decoded.aligning is None else torch.cat(decoded.aligning[passes].unbind(), dim=1)
        else:
            features, _, _, aligning = self.decode(self.encode(batch.source), batch.target, with_attention=False)
            loss, nll = smoothed_cross_entropy(features, self.output_weight, batch.labels, rates.label_smoothing)
        if rates.guided_alignment and aligning is not None:
            assert batch.guide is not None, "guided alignment needs the batches of this recipe's data module"
            loss = loss + rates.guided_alignment * guided_alignment_loss(aligning, batch.guide)
        return loss, nll

    def embed_source(self, source: Packed) -> Tensor:
        return self._embed(source, self.embeddings[0], self.regularization.source_word_dropout, self.tagged)

    def embed_target(self, target: Packed) -> Tensor:
        matrix = self.embeddings[min(1, len(self.embeddings) - 1)]
        return self._embed(target, matrix, self.regularization.target_word_dropout, False)

    def _embed(self, batch: Packed, matrix: Tensor, word_dropout: float, tagged: bool) -> Tensor:
        rates, tokens = self.regularization, batch.tokens
        zeroed = tokens == PAD if self.training and rates.simcut else None
        if self.training and word_dropout:
            dropped = dropped_words(batch, word_dropout, tagged)
            if rates.word_dropout_form == "unknown":
                tokens = tokens.masked_fill(dropped, UNKNOWN)
            else:
                zeroed = dropped if zeroed is None else zeroed | dropped
        embedded = self._as_used(nn.functional.embedding(tokens, matrix)) * self.scale
        return embedded if zeroed is None else embedded * (~zeroed).unsqueeze(-1).to(embedded.dtype)

    def _twice(self, batch: Packed, tagged: bool) -> Packed:
        """SimCut marks the second copy's cut tokens as PAD, which `_embed` zeroes."""
        both = batch.twice()
        if not self.regularization.simcut:
            return both
        cut = dropped_words(both, self.regularization.simcut_rate, tagged) & (both.sentence >= batch.count)
        return replace(both, tokens=both.tokens.masked_fill(cut, PAD))

    def _new_matrix(self, rows: int, width: int) -> Tensor:
        if self.fixnorm:
            return torch.empty(rows, width).uniform_(-0.01, 0.01)
        return torch.randn(rows, width).div_(self.scale).index_fill_(0, torch.tensor(PAD), 0)

    def _as_used(self, rows: Tensor) -> Tensor:
        return nn.functional.normalize(rows, dim=1) if self.fixnorm else rows


def _rows_of_passes(batch: Packed) -> Tensor:
    """[2, rows]: where each row of `batch` is in `batch.twice()`. Filler gets any row, and carries no loss."""
    rows = torch.arange(len(batch.tokens), device=batch.tokens.device)
    return torch.stack([rows, rows + batch.real])
