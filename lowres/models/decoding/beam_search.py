"""Batched beam search over any Model, with fairseq's rules for finishing a hypothesis."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from lowres.core.errors import RunFailed
from lowres.core.settings.sections import MAX_TOKENS
from lowres.data.batching.packing import Packed
from lowres.data.batching.subwords import END, PAD, START
from lowres.models.interface import Model, alignment
from lowres.store.identity import Decoding
from lowres.store.lengths import OUTPUT_SLACK, PLAIN_OUTPUT_RATIO

LEAVE_SHARE = 0.125  # removing sentences copies every cache, so finished ones wait until they are this share


class Hypothesis(NamedTuple):
    tokens: list[int]  # without markers
    score: float  # the log-probability, END included, after the penalties
    attended: list[int]  # the most attended source word of each token, if attention was needed


def length_limit(source_tokens: int, output_ratio: int = PLAIN_OUTPUT_RATIO) -> int:
    """The most tokens before END. It depends on the sentence alone, never on its batch."""
    return min(output_ratio * source_tokens + OUTPUT_SLACK, MAX_TOKENS - 1)


def beam_search(
    model: Model,
    sources: Sequence[Sequence[int]],
    decoding: Decoding,
    device: torch.device,
    banned: Sequence[int] = (),
    limits: Sequence[int] | None = None,
    tags: int = 0,
) -> list[list[Hypothesis]]:
    """Each source's finished hypotheses, best first. `banned` tokens are never written.

    Sources hold no markers, but start with this many `tags`, which are no words to copy.
    """
    with_attention = decoding.replace_unknown or decoding.coverage_penalty > 0
    source = Packed.of([[*tokens, END] for tokens in sources]).to(device)
    search = _Search(source, decoding, limits or [length_limit(len(tokens)) for tokens in sources], with_attention)
    never = torch.tensor([PAD, START, *banned], device=device)
    state = model.encode(source)
    while True:
        log_probs, attention, state = model.extend(state, Packed.one_each(search.tokens[:, -1]), with_attention)
        if attention is not None:
            search.attend(alignment(attention), tags)
        rows = search.advance(log_probs.index_fill_(1, never, -torch.inf))
        if rows is None:
            return [sorted(found, key=lambda hypothesis: -hypothesis.score) for found in search.finished]
        state = state.select(rows)


class _Search:
    """The open hypotheses: `scores.shape[1]` rows for each sentence still in the batch."""

    def __init__(self, source: Packed, decoding: Decoding, limits: Sequence[int], with_attention: bool) -> None:
        device, count = source.tokens.device, source.count
        self.decoding = decoding
        self.finished: list[list[Hypothesis]] = [[] for _ in range(count)]
        self.sentences = torch.arange(count, device=device)
        self.source_lengths = source.lengths
        self.limits = torch.tensor(limits, device=device)
        self.wanted = torch.full((count,), decoding.beam, device=device)
        self.scores = torch.zeros(count, 1, device=device)
        self.tokens = torch.full((count, 1), START, device=device)
        self.attended = self.tokens[:, :0]
        self.coverage = torch.zeros(count, source.longest if with_attention else 0, device=device)

    def attend(self, weights: Tensor, tags: int) -> None:
        self.coverage, weights = self.coverage + weights, weights[:, tags:]
        words = self.source_lengths[self.sentences].repeat_interleave(self.scores.shape[1]) - 1 - tags
        is_word = torch.arange(weights.shape[1], device=weights.device) < words[:, None]  # END is no word to copy
        self.attended = torch.cat([self.attended, weights.where(is_word, -1).argmax(1, keepdim=True)], dim=1)

    def advance(self, log_probs: Tensor) -> Tensor | None:
        """Take one step. Returns the rows that go on, [sentences, hypotheses], or None when all have finished."""
        beam, written = self.decoding.beam, self.tokens.shape[1] - 1
        sentences, hypotheses = self.scores.shape
        log_probs = log_probs.view(sentences, hypotheses, -1)
        at_limit = self.limits <= written
        if written == 0:
            log_probs[:, :, END] = -torch.inf
        if at_limit.any():
            ends = log_probs[at_limit, :, END].clamp_min(torch.finfo(log_probs.dtype).min / 2)
            log_probs[at_limit] = -torch.inf
            log_probs[at_limit, :, END] = ends
        scores, rows, tokens = self._best_candidates(log_probs)
        if scores.isnan().any():
            raise RunFailed("the model's output is not a number; its weights have diverged")

        ending = (tokens[:, :beam] == END) & (scores[:, :beam] > -torch.inf)
        ending &= ending.cumsum(1) <= self.wanted[:, None]
        if ending.any():
            self._finish(rows[:, :beam][ending], scores[:, :beam][ending])
        self.wanted = (self.wanted - ending.sum(1)).masked_fill(at_limit, 0)

        self.scores, chosen = scores.masked_fill(tokens == END, -torch.inf).topk(min(beam, scores.shape[1]))
        rows, tokens = rows.gather(1, chosen), tokens.gather(1, chosen)
        going = (self.wanted > 0) & (self.scores[:, 0] > -torch.inf)
        left = int(going.sum())
        if not left:
            return None
        if sentences - left >= LEAVE_SHARE * sentences:
            rows, tokens, self.scores = rows[going], tokens[going], self.scores[going]
            self.sentences, self.limits, self.wanted = self.sentences[going], self.limits[going], self.wanted[going]
        flat = rows.flatten()
        self.tokens = torch.cat([self.tokens[flat], tokens.view(-1, 1)], dim=1)
        self.attended, self.coverage = self.attended[flat], self.coverage[flat]
        return rows

    def _best_candidates(self, log_probs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Scores, rows and tokens of each sentence's 2 * beam best continuations, of which at most half end."""
        sentences, hypotheses, vocabulary = log_probs.shape
        totals = log_probs.add_(self.scores[:, :, None]).view(sentences, -1)
        scores, index = totals.topk(min(2 * self.decoding.beam, totals.shape[1]))
        first_row = torch.arange(sentences, device=index.device)[:, None] * hypotheses
        return scores, first_row + index // vocabulary, index % vocabulary

    def _finish(self, rows: Tensor, log_probs: Tensor) -> None:
        decoding = self.decoding
        sentences = self.sentences[rows // self.scores.shape[1]]
        length = self.tokens.shape[1]  # START stands in for END
        scores = log_probs / ((5 + length) / 6 if decoding.length_form == "gnmt" else length) ** decoding.length_penalty
        if decoding.coverage_penalty:
            real = torch.arange(self.coverage.shape[1], device=rows.device) < self.source_lengths[sentences, None]
            covered = self.coverage[rows].clamp(1e-10, 1.0).where(real, 1.0)
            scores = scores + decoding.coverage_penalty * covered.log().sum(1)
        found = zip(self.tokens[rows, 1:].tolist(), scores.tolist(), self.attended[rows, :-1].tolist(), strict=True)
        for sentence, hypothesis in zip(sentences.tolist(), found, strict=True):
            self.finished[sentence].append(Hypothesis(*hypothesis))
