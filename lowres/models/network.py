"""What both networks share: embeddings, word dropout, the output layer and the loss."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lowres.core.settings.sections import NetworkSettings, Regularization
from lowres.data.batching.batches import Batch
from lowres.data.batching.gender_tags import TAG_BITS, TAG_SHIFT, TOKEN_BITS
from lowres.data.batching.packing import Packed
from lowres.data.batching.subwords import PAD, UNKNOWN
from lowres.models.aligning import LexicalShortcut
from lowres.models.fast.consistency import consistency_loss
from lowres.models.fast.dropout import Dropout, dropped_words
from lowres.models.fast.losses import smoothed_cross_entropy
from lowres.models.fast.masks import MaskSeeds
from lowres.models.fast.norms import with_length
from lowres.models.fast.products import trains_plainly, wide_product
from lowres.models.hooks import UNTAPPED, Taps
from lowres.models.interface import Step

SHORTEST = 1e-12  # the least length that FixNorm divides by


class Decoded(NamedTuple):
    features: Tensor  # [target rows, width]: the output layer's input
    attention: Tensor | None
    state: Any
    aligning: Tensor | None = None  # the aligning heads' weights, when the shortcut needs them


class Pass(NamedTuple):
    loss: Tensor
    nll: Tensor
    decoded: Decoded
    source: Packed  # under R-Drop or SimCut, the batch's sentences twice
    target: Packed


class Network(nn.Module, ABC):
    """A Model with weights. A subclass supplies `encode` and `decode`."""

    has_attention = True
    has_time_loops = False
    first_droppable_layer = 0
    encoder: nn.ModuleList
    decoder: nn.ModuleList
    tagged = False  # each source starts with the tag of its target language

    def __init__(self, settings: NetworkSettings, regularization: Regularization, vocabulary_size: int) -> None:
        super().__init__()
        self.regularization = regularization
        self._seeds = MaskSeeds()
        self.scale = settings.width**0.5
        # Source, target and output matrices in that order; tying shortens the list, so no weight has two names.
        matrices = {"all": 1, "decoder": 2, "none": 3}[settings.tied_embeddings]
        self.fixnorm = settings.fixnorm
        self.embeddings = nn.ParameterList(self._new_matrix(vocabulary_size, settings.width) for _ in range(matrices))
        self.shortcut = LexicalShortcut(settings.width, regularization.dropout) if settings.lexical_shortcut else None
        # Zeros, so that the other weights start as they would without it; flat, so that Muon and decay leave it alone.
        self.genders = nn.Parameter(torch.zeros(len(TAG_BITS) * settings.width)) if settings.gender_tags else None

    @property
    def output_weight(self) -> Tensor:
        return self._as_used(self.embeddings[-1])

    def name_dropouts(self) -> None:
        """Once all modules exist: each dropout draws under its name, which other settings leave as it is."""
        for name, module in self.named_modules():
            if isinstance(module, Dropout):
                module.seeds, module.place = self._seeds, name

    def aligns(self, layer: int) -> bool:
        """Whether this decoder layer's first head is an aligning one."""
        return True

    def choose_layers(self, taps: Taps) -> tuple[list[int], list[int]]:
        """Of the encoder's and the decoder's layers that LayerDrop may skip, those that it keeps."""
        rates, first = self.regularization, self.first_droppable_layer
        return (
            taps.layers("encoder", range(first, len(self.encoder)), rates.encoder_layerdrop, self.training),
            taps.layers("decoder", range(first, len(self.decoder)), rates.decoder_layerdrop, self.training),
        )

    @abstractmethod
    def encode(self, source: Packed, taps: Taps = UNTAPPED) -> Any: ...

    @abstractmethod
    def decode(self, state: Any, target: Packed, with_attention: bool, taps: Taps = UNTAPPED) -> Decoded: ...

    def extend(self, state: Any, target: Packed, with_attention: bool = False) -> Step:
        decoded, weight = self.decode(state, target, with_attention), self.output_weight
        logits = wide_product(decoded.features, weight).to(weight.dtype)
        log_probs = torch.log_softmax(logits, dim=1, out=None if logits.requires_grad else logits)
        return Step(log_probs, decoded.attention, decoded.state)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The summed training loss and the summed plain negative log-likelihood. They are equal at evaluation."""
        return self.run(batch, UNTAPPED)[:2]

    def run(self, batch: Batch, taps: Taps) -> Pass:
        if self.training:
            self._seeds.begin_batch()
        rates = self.regularization if self.training else Regularization()
        source, target, twice = batch.source, batch.target, rates.rdrop or rates.simcut
        if twice:  # one call for both passes, so that they share LayerDrop's draw
            source, target = self._twice(source, self.tagged), self._twice(target, False)
        decoded = self.decode(self.encode(source, taps), target, False, taps)
        if twice:
            features = decoded.features[_rows_of_passes(batch.target)]
            loss, nll = consistency_loss(features, self.output_weight, batch.labels, rates)
        else:
            loss, nll = smoothed_cross_entropy(
                decoded.features, self.output_weight, batch.labels, rates.label_smoothing
            )
        return Pass(loss, nll, decoded, source, target)

    def embed_source(self, source: Packed, taps: Taps = UNTAPPED) -> Tensor:
        embedded = self._embed(source, self.embeddings[0], self.regularization.source_word_dropout, "source")
        if self.genders is not None:  # a dropped word keeps its tag, which teaches the network to read it
            by_tag = nn.functional.pad(self.genders.view(len(TAG_BITS), -1) * self.scale, (0, 0, 1, 0))
            embedded = embedded + nn.functional.embedding(source.tokens >> TAG_SHIFT, by_tag)
        return taps.embeddings(embedded, "source", source)

    def embed_target(self, target: Packed, taps: Taps = UNTAPPED) -> Tensor:
        matrix = self.embeddings[min(1, len(self.embeddings) - 1)]
        embedded = self._embed(target, matrix, self.regularization.target_word_dropout, "target")
        return taps.embeddings(embedded, "target", target)

    def _embed(self, batch: Packed, matrix: Tensor, word_dropout: float, side: str) -> Tensor:
        # A network without gender tags gets them too, in an ensemble with one that has them.
        rates, tokens = self.regularization, batch.tokens & TOKEN_BITS if side == "source" else batch.tokens
        zeroed = tokens == PAD if self.training and rates.simcut else None
        if self.training and word_dropout:
            dropped = dropped_words(batch, word_dropout, self._seeds.next(side), self.tagged and side == "source")
            if rates.word_dropout_form == "unknown":
                tokens = tokens.masked_fill(dropped, UNKNOWN)
            else:
                zeroed = dropped if zeroed is None else zeroed | dropped
        embedded = self._as_used(nn.functional.embedding(tokens, matrix), self.scale)
        return embedded if zeroed is None else embedded * (~zeroed).unsqueeze(-1).to(embedded.dtype)

    def _twice(self, batch: Packed, tagged: bool) -> Packed:
        """SimCut marks the second copy's cut tokens as PAD, which `_embed` zeroes."""
        both = batch.twice()
        if not self.regularization.simcut:
            return both
        cut = dropped_words(both, self.regularization.simcut_rate, self._seeds.next("simcut"), tagged)
        cut &= both.sentence >= batch.count
        return replace(both, tokens=both.tokens.masked_fill(cut, PAD))

    def _new_matrix(self, rows: int, width: int) -> Tensor:
        if self.fixnorm:
            return torch.empty(rows, width).uniform_(-0.01, 0.01)
        return torch.randn(rows, width).div_(self.scale).index_fill_(0, torch.tensor(PAD), 0)

    def _as_used(self, rows: Tensor, scale: float = 1.0) -> Tensor:
        if not self.fixnorm:
            return rows if scale == 1 else rows * scale
        if trains_plainly(rows):
            return with_length(rows, scale, SHORTEST**2)
        return rows * (scale / torch.linalg.vector_norm(rows, dim=1, keepdim=True).clamp_min(SHORTEST))


def _rows_of_passes(batch: Packed) -> Tensor:
    """[2, rows]: where each row of `batch` is in `batch.twice()`. Filler gets any row, and carries no loss."""
    rows = torch.arange(len(batch.tokens), device=batch.tokens.device)
    return torch.stack([rows, rows + batch.real])
