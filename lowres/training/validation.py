"""Scoring a network on the validation sentences: its loss, and each metric of its translations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import distributed

from lowres.core.settings.metric_info import MetricInfo
from lowres.core.settings.sections import MAX_TOKENS
from lowres.data.batching.batches import Batch, cut_by_budget
from lowres.data.batching.subwords import Subwords
from lowres.metrics.scoring import Scorer, plain_scores, score
from lowres.models.decoding.text import translate_lines
from lowres.models.network import Network
from lowres.store.corpora import Pair
from lowres.store.identity import Decoding
from lowres.store.lengths import PLAIN_OUTPUT_RATIO

LOSS_BATCH_TOKENS = 2048


@dataclass(eq=False)
class ValidationSet:
    pairs: Sequence[Pair]
    subwords: Subwords
    bleu_tokenizer: str
    output_ratio: int = PLAIN_OUTPUT_RATIO
    metrics: Sequence[MetricInfo] = ()
    """Beside the standard ones."""
    plain_scores: bool = False

    @cached_property
    def scorers(self) -> list[Scorer]:
        """Set up once, since a plug-in may load a model."""
        sources, references = zip(*self.pairs, strict=True)
        return [Scorer(metric, references, self.bleu_tokenizer, sources) for metric in self.metrics]

    def __getstate__(self) -> dict[str, Any]:
        """A plug-in's class exists only in a process that has run its text."""
        return {name: value for name, value in vars(self).items() if name != "scorers"}

    def to(self, *_: Any, **__: Any) -> "ValidationSet":
        """Tells Lightning that there is nothing here to move to a device."""
        return self


def evenly_spaced(pairs: Sequence[Pair], count: int) -> Sequence[Pair]:
    """`count` pairs from all over the set, since neighbors come from one document. 0 keeps all."""
    if not 0 < count < len(pairs):
        return pairs
    return [pairs[index * len(pairs) // count] for index in range(count)]


def validate(network: Network, data: ValidationSet, beam: int) -> dict[str, Any]:
    """The measured fields of a `Validation`. Under DDP each process does a share, and all return the same."""
    rank, processes = (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)
    was_training = network.training
    network.eval()
    try:
        shares = [_work_on(network, data, data.pairs[rank::processes], beam)] * processes
    finally:
        network.train(was_training)
    if processes > 1:
        distributed.all_gather_object(shares, shares[0])
    hypotheses = [shares[row % processes][0][row // processes] for row in range(len(data.pairs))]
    sources, references = zip(*data.pairs, strict=True)
    scores = score(hypotheses, references, data.bleu_tokenizer)
    return {
        "loss": sum(share[1] for share in shares) / sum(share[2] for share in shares),
        **{one.metric.name: one.value for one in scores.standard()},
        **(plain_scores(hypotheses, references, data.bleu_tokenizer) if data.plain_scores else {}),
        "length_ratio": scores.length_ratio,
        "distinct_share": len(set(hypotheses)) / len(set(sources)),
        "extra": {scorer.metric.key: scorer.score(hypotheses).value for scorer in data.scorers},
    }


@torch.no_grad()
def _work_on(network: Network, data: ValidationSet, pairs: Sequence[Pair], beam: int) -> tuple[list[str], float, int]:
    """Translations, summed negative log-likelihood, and target tokens."""
    if not pairs:
        return [], 0.0, 0
    device, subwords = network.output_weight.device, data.subwords
    sources, targets = ([pair[side] for pair in pairs] for side in (0, 1))
    examples = [
        ([*subwords.tag(), *source][: MAX_TOKENS - 1], target[: MAX_TOKENS - 1])
        for source, target in zip(subwords.encode(sources), subwords.encode(targets), strict=True)
    ]
    nll, tokens = 0.0, 0
    for part in cut_by_budget(examples, LOSS_BATCH_TOKENS):
        batch = Batch.of(part, row_multiple(device, torch.is_autocast_enabled(device.type))).to(device)
        nll += float(network(batch)[1])
        tokens += batch.update_tokens
    translations = translate_lines(
        network, subwords, sources, Decoding(beam=beam), device, output_ratio=data.output_ratio
    )
    return [best.text for best, *_ in translations], nll, tokens


def row_multiple(device: torch.device, reduced_precision: bool) -> int:
    """What to round a batch's token count up to. On a CPU each new bf16 shape compiles and caches a kernel."""
    return 128 if reduced_precision and device.type == "cpu" else 1
