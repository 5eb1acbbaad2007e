"""Batched beam search over any Model, with fairseq's rules for finishing a hypothesis.

A batch's last few sentences take no steps of their own. They wait, and join the next batch when it has written as many
tokens. Its sources are no shorter than theirs, so they add no padding to it.
"""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from lowres.core.errors import RunFailed
from lowres.core.settings.sections import MAX_TOKENS
from lowres.data.batching.packing import Packed
from lowres.data.batching.subwords import END, PAD, START
from lowres.models.decoding.candidates import best_continuations
from lowres.models.interface import Model, alignment, joined
from lowres.store.identity import Decoding
from lowres.store.lengths import OUTPUT_SLACK, PLAIN_OUTPUT_RATIO

LEAVE_SHARE = 0.125  # removing sentences copies every cache, so finished ones wait until they are this share
WAITING_SHARE = 0.25  # of a batch: fewer sentences wait for the next one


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
    batches: Sequence[Sequence[int]] | None = None,
    on_progress: Callable[[int], None] = lambda done: None,
) -> list[list[Hypothesis]]:
    """Each source's finished hypotheses, best first. `banned` tokens are never written.

    Sources hold no markers, but start with this many `tags`, which are no words to copy.
    `batches` hold their indices, the shortest sources first; by default all are one batch.
    """
    limits = limits or [length_limit(len(tokens)) for tokens in sources]
    task = _Task(model, decoding, torch.tensor([PAD, START, *banned], device=device), tags, [[] for _ in sources])
    waiting: dict[int, _Search] = {}  # by the tokens written

    def run(search: _Search, fewest: float) -> None:
        while len(search):
            if search.written in waiting:
                search.join(waiting.pop(search.written))
            if len(search) < fewest:
                waiting[search.written] = search
                return
            search.step()

    batches, begun = [range(len(sources))] if batches is None else batches, 0
    for batch in batches:
        # Those who join are padded to the batch's longest source, so a few very long ones must not take in many.
        while many := [written for written, search in waiting.items() if len(search) > len(batch)]:
            run(waiting.pop(min(many)), len(batch) + 1)
        source = Packed.of([[*sources[index], END] for index in batch]).to(device)
        search = _Search(task, batch, source, [limits[index] for index in batch])
        run(search, 0 if batch is batches[-1] else WAITING_SHARE * len(batch))
        begun += len(batch)
        on_progress(begun - sum(map(len, waiting.values())))
    while waiting:
        run(waiting.pop(min(waiting)), 0)
    on_progress(begun)
    return [sorted(found, key=lambda hypothesis: -hypothesis.score) for found in task.finished]


class _Task(NamedTuple):
    model: Model
    decoding: Decoding
    never: Tensor
    tags: int
    finished: list[list[Hypothesis]]  # by source


class _Search:
    """The open hypotheses: `scores.shape[1]` rows for each sentence still in the batch."""

    TENSORS = ("sentences", "source_lengths", "limits", "wanted", "scores"), ("tokens", "attended", "coverage")
    """Those with a line for each sentence, and for each hypothesis."""

    def __init__(self, task: _Task, sentences: Sequence[int], source: Packed, limits: Sequence[int]) -> None:
        device, count = source.tokens.device, source.count
        self.task, self.state = task, task.model.encode(source)
        self.with_attention = task.decoding.replace_unknown or task.decoding.coverage_penalty > 0
        self.sentences = torch.tensor(sentences, device=device)
        self.source_lengths = source.lengths
        self.limits = torch.tensor(limits, device=device)
        self.wanted = torch.full((count,), task.decoding.beam, device=device)
        self.scores = torch.zeros(count, 1, device=device)
        self.tokens = torch.full((count, 1), START, device=device)
        self.attended = self.tokens[:, :0]
        self.coverage = torch.zeros(count, source.longest if self.with_attention else 0, device=device)

    def __len__(self) -> int:
        return len(self.sentences)

    @property
    def written(self) -> int:
        return self.tokens.shape[1] - 1

    def join(self, other: "_Search") -> None:
        self.state = self.state.join(other.state)
        for name in chain(*self.TENSORS):
            setattr(self, name, joined(getattr(self, name), getattr(other, name)))

    def step(self) -> None:
        target = Packed.one_each(self.tokens[:, -1])
        log_probs, attention, state = self.task.model.extend(self.state, target, self.with_attention)
        if attention is not None:
            self._attend(alignment(attention))
        rows = self._advance(log_probs.index_fill_(1, self.task.never, -torch.inf).view(*self.scores.shape, -1))
        self.state = state.select(rows) if len(self) else None

    def _attend(self, weights: Tensor) -> None:
        self.coverage, weights = self.coverage + weights, weights[:, self.task.tags :]
        words = self.source_lengths.repeat_interleave(self.scores.shape[1]) - 1 - self.task.tags
        is_word = torch.arange(weights.shape[1], device=weights.device) < words[:, None]  # END is no word to copy
        self.attended = torch.cat([self.attended, weights.where(is_word, -1).argmax(1, keepdim=True)], dim=1)

    def _advance(self, log_probs: Tensor) -> Tensor:
        """Returns the rows that go on, [sentences, hypotheses]. One ends if that is among its sentence's best moves."""
        sentences, hypotheses, vocabulary = log_probs.shape
        beam, at_limit = min(self.task.decoding.beam, hypotheses * vocabulary), (self.limits <= self.written)[:, None]
        ends = log_probs[:, :, END] - (0 if self.written else torch.inf)
        ends = self.scores + ends.where(~at_limit, ends.clamp_min(torch.finfo(ends.dtype).min / 2))
        log_probs[:, :, END] = -torch.inf
        scores, owners, tokens = best_continuations(log_probs, self.scores, beam)
        best, moves = torch.cat([ends, scores.masked_fill_(at_limit, -torch.inf)], dim=1).topk(beam)
        if best.isnan().any():
            raise RunFailed("the model's output is not a number; its weights have diverged")

        first_row = torch.arange(sentences, device=moves.device)[:, None] * hypotheses
        ending = (moves < hypotheses) & (best > -torch.inf)
        ending &= ending.cumsum(1) <= self.wanted[:, None]
        if ending.any():
            self._finish((first_row + moves)[ending], best[ending])
        self.wanted, self.scores, rows = self.wanted - ending.sum(1), scores, first_row + owners
        going = ((self.wanted > 0) & (scores[:, 0] > -torch.inf)).nonzero().flatten()
        if sentences - len(going) >= LEAVE_SHARE * sentences:
            rows, tokens = rows[going], tokens[going]
            for name in self.TENSORS[0]:
                setattr(self, name, getattr(self, name)[going])
        for name in self.TENSORS[1]:
            setattr(self, name, getattr(self, name).index_select(0, rows.flatten()))
        self.tokens = torch.cat([self.tokens, tokens.view(-1, 1)], dim=1)
        return rows

    def _finish(self, rows: Tensor, log_probs: Tensor) -> None:
        decoding, places = self.task.decoding, rows // self.scores.shape[1]
        length = self.tokens.shape[1]  # START stands in for END
        scores = log_probs / ((5 + length) / 6 if decoding.length_form == "gnmt" else length) ** decoding.length_penalty
        if decoding.coverage_penalty:
            real = torch.arange(self.coverage.shape[1], device=rows.device) < self.source_lengths[places, None]
            covered = self.coverage[rows].clamp(1e-10, 1.0).where(real, 1.0)
            scores = scores + decoding.coverage_penalty * covered.log().sum(1)
        found = zip(self.tokens[rows, 1:].tolist(), scores.tolist(), self.attended[rows, :-1].tolist(), strict=True)
        for sentence, hypothesis in zip(self.sentences[places].tolist(), found, strict=True):
            self.task.finished[sentence].append(Hypothesis(*hypothesis))
