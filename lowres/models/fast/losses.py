"""The output layer and label-smoothed cross-entropy in one step, a chunk of tokens at a time.

The [tokens, vocabulary] logits are the largest tensor of an update. Taking each chunk's gradient at once keeps
them in the cache, and never holds them whole.
"""

from typing import Any

import torch
from torch import Tensor

from lowres.data.batching.subwords import PAD
from lowres.models.fast.precision import product_dtype
from lowres.models.fast.products import wide_product

CHUNK_LOGITS = {"cpu": 2**21, "cuda": 2**27}
CHUNK_MULTIPLE = 128


def smoothed_cross_entropy(features: Tensor, weight: Tensor, labels: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    """The summed loss of logits `features @ weight.T`, and the summed plain negative log-likelihood (no gradient).

    features: [tokens, width]; weight: [vocabulary, width]; labels: [tokens], PAD where there is no loss.
    """
    dtype = product_dtype(features.device)
    with torch.autocast(features.device.type, enabled=False):
        return _ChunkedLoss.apply(features.to(dtype), weight, labels, smoothing, torch.is_grad_enabled())


def chunks(tokens: int, weight: Tensor) -> list[slice]:
    logits_per_chunk = CHUNK_LOGITS.get(weight.device.type, CHUNK_LOGITS["cuda"])
    size = max(1, round(logits_per_chunk / len(weight) / CHUNK_MULTIPLE)) * CHUNK_MULTIPLE
    return [slice(start, start + size) for start in range(0, tokens, size)]


class PrecomputedGradients(torch.autograd.Function):
    """A loss whose `forward` saves the gradients of its first two inputs, features and weight, and the counted rows."""

    @staticmethod
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        feature_gradient, weight_gradient, counted = ctx.saved_tensors
        return feature_gradient * (scale * counted), weight_gradient * scale, *(None for _ in ctx.needs_input_grad[2:])


class _ChunkedLoss(PrecomputedGradients):
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, labels: Tensor, smoothing: float, differentiate: bool
    ) -> tuple[Tensor, Tensor]:
        counted = (labels != PAD).unsqueeze(1)
        features, cast_weight = features * counted.to(features.dtype), weight.to(features.dtype)
        feature_gradient, weight_gradient = torch.empty_like(features), torch.zeros_like(weight)
        nll, gold_logits = torch.empty(2, len(labels), 1, device=weight.device, dtype=weight.dtype)
        for rows in chunks(len(labels), weight):
            gold, logits = labels[rows, None], wide_product(features[rows], cast_weight).to(weight.dtype)
            gold_logits[rows] = logits.gather(1, gold)
            log_probs = torch.log_softmax(logits, dim=1, out=logits)
            nll[rows] = -log_probs.gather(1, gold)
            if not differentiate:
                continue
            error = log_probs.exp_().scatter_add_(1, gold, torch.full_like(nll[rows], smoothing - 1)).to(features.dtype)
            torch.mm(error, cast_weight, out=feature_gradient[rows])
            if features.dtype == weight.dtype:
                weight_gradient.addmm_(error.T, features[rows])
            else:
                weight_gradient += error.T @ features[rows]  # summed over chunks in full precision
        # Smoothing adds (gold logit - mean logit), and the mean logit needs only the mean row of the weight.
        features, mean_row = features.to(weight.dtype), weight.mean(0)
        above_mean = gold_logits - features @ mean_row[:, None]
        weight_gradient -= features.sum(0) * (smoothing / len(weight))
        ctx.save_for_backward(feature_gradient - smoothing * mean_row, weight_gradient, counted)
        plain = (nll * counted).sum()
        ctx.mark_non_differentiable(plain)
        return plain + smoothing * above_mean.sum(), plain
