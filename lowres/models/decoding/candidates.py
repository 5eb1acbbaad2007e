"""The best continuations of each sentence's hypotheses, found without ranking the whole vocabulary."""

import torch
from torch import Tensor

BLOCK = 64


def best_continuations(log_probs: Tensor, scores: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The totals, hypotheses and tokens of the `count` best, each [sentences, count] and best first.

    log_probs: [sentences, hypotheses, vocabulary]; scores: [sentences, hypotheses]. They lie in the `count` blocks of
    tokens with the highest maxima, and a maximum is many times cheaper than `topk`.
    """
    sentences, _, vocabulary = log_probs.shape
    whole = vocabulary // BLOCK
    maxima = log_probs[:, :, : whole * BLOCK].unflatten(2, (whole, BLOCK)).amax(3)
    if vocabulary % BLOCK:
        maxima = torch.cat([maxima, log_probs[:, :, whole * BLOCK :].amax(2, keepdim=True)], dim=2)
    blocks, totals = maxima.shape[2], (maxima + scores[:, :, None]).view(sentences, -1)
    best = totals.topk(min(count, totals.shape[1]), sorted=False).indices
    owners = best // blocks
    tokens = (best % blocks * BLOCK)[:, :, None] + torch.arange(BLOCK, device=best.device)
    beyond, tokens = tokens >= vocabulary, tokens.clamp_max(vocabulary - 1)
    places = (tokens + owners[:, :, None] * vocabulary).view(sentences, -1)
    totals = log_probs.view(sentences, -1).gather(1, places).view(tokens.shape) + scores.gather(1, owners)[:, :, None]
    totals, index = totals.masked_fill_(beyond, -torch.inf).view(sentences, -1).topk(count)
    return totals, owners.gather(1, index // BLOCK), tokens.view(sentences, -1).gather(1, index)
