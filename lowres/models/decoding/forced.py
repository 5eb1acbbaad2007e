"""How well a model predicts given translations, in a unit that does not depend on its vocabulary."""

import math
from collections.abc import Sequence

import torch

from lowres.core.settings.sections import MAX_TOKENS
from lowres.data.batching.batches import Batch, cut_by_budget
from lowres.data.batching.subwords import UNKNOWN, Subwords
from lowres.models.interface import Model
from lowres.store.corpora import Pair

BATCH_TOKENS = 1024


@torch.no_grad()
def sentence_bits(model: Model, subwords: Subwords, pairs: Sequence[Pair], device: torch.device) -> list[float]:
    """The bits that it takes to write each target with the model's probabilities, the end marker included.

    An unknown word, and whatever follows the longest target that a network takes, is spelled out at 8 bits a byte.
    Otherwise a vocabulary would gain by leaving out what is hard.
    """
    sources, targets = (subwords.encode([pair[side] for pair in pairs]) for side in (0, 1))
    examples = [
        ([*subwords.tag(), *source][: MAX_TOKENS - 1], target[: MAX_TOKENS - 1])
        for source, target in zip(sources, targets, strict=True)
    ]
    nats: dict[int, float] = {}
    for part in cut_by_budget(examples, BATCH_TOKENS):
        batch = Batch.of(part).to(device)
        log_probs = model.extend(model.encode(batch.source), batch.target).log_probs
        chosen = log_probs.gather(1, batch.labels.unsqueeze(1)).double().cpu()
        for example, own in zip(part, chosen.split([len(target) + 1 for _, target in part]), strict=True):
            nats[id(example)] = -float(own.sum())
    return [
        nats[id(example)] / math.log(2) + 8 * _spelled_bytes(subwords, text, target)
        for example, (_, text), target in zip(examples, pairs, targets, strict=True)
    ]


def _spelled_bytes(subwords: Subwords, text: str, tokens: Sequence[int]) -> int:
    if not subwords.whole_words:
        return int(subwords.widths[list(tokens[MAX_TOKENS - 1 :])].sum())
    words = enumerate(zip(text.split(), tokens, strict=True), 1)
    return sum(len(word.encode()) + 1 for place, (word, token) in words if token == UNKNOWN or place >= MAX_TOKENS)
