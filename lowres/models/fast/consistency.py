"""The loss of two passes over one batch: R-Drop (Liang et al. 2021) and SimCut (Gao et al. 2022).

With p from the first pass, q from the second, and CE the smoothed cross-entropy:

    R-Drop:  (CE(p) + CE(q) + rdrop * (KL(p || q) + KL(q || p)) / 2) / 2
    SimCut:  CE(p) + simcut * KL(p || q), where the second pass has tokens cut

Together they give R-Drop's loss plus SimCut's divergence. As in `losses`, the logits exist a chunk at a time.
"""

from typing import Any

import torch
from torch import Tensor

from lowres.core.settings.sections import Regularization
from lowres.data.batching.subwords import PAD
from lowres.models.fast.losses import PrecomputedGradients, chunks
from lowres.models.fast.precision import product_dtype


def consistency_loss(features: Tensor, weight: Tensor, labels: Tensor, rates: Regularization) -> tuple[Tensor, Tensor]:
    """The summed loss, and the first pass's summed plain negative log-likelihood. features: [2, tokens, width]."""
    dtype = product_dtype(features.device)
    with torch.autocast(features.device.type, enabled=False):
        return _ChunkedConsistency.apply(features.to(dtype), weight, labels, rates)


def _of_chunk(log_probs: Tensor, labels: Tensor, rates: Regularization) -> tuple[Tensor, Tensor, Tensor]:
    """Each token's loss and plain negative log-likelihood, [tokens, 1], and the loss's gradient at both logits."""
    shares = (0.5, 0.5) if rates.rdrop else (1.0, 0.0)
    pulls = (rates.rdrop / 4 + rates.simcut, rates.rdrop / 4)  # the weights of KL(p || q) and KL(q || p)
    smoothing, gold = rates.label_smoothing, labels[:, None]
    probs, nll = log_probs.exp(), -log_probs.gather(2, gold.expand(2, -1, -1))
    loss, error = torch.zeros_like(nll[0]), torch.empty_like(probs)
    for this, other in ((0, 1), (1, 0)):
        share, pull, pulled = shares[this], pulls[this], pulls[other]
        surprise = torch.sub(log_probs[this], log_probs[other], out=error[this]).mul_(probs[this])
        divergence = surprise.sum(1, keepdim=True)
        cross_entropy = (1 - smoothing) * nll[this] - smoothing * log_probs[this].mean(1, keepdim=True)
        loss += share * cross_entropy + pull * divergence
        # KL(p || q) has the gradient p (log p - log q - KL) at p's logits, and q - p at q's.
        surprise.mul_(pull).addcmul_(probs[this], share + pulled - pull * divergence).sub_(probs[other], alpha=pulled)
        surprise.sub_(share * smoothing / probs.shape[2])
        surprise.scatter_add_(1, gold, torch.full_like(loss, share * (smoothing - 1)))
    return loss, nll[0], error


class _ChunkedConsistency(PrecomputedGradients):
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, labels: Tensor, rates: Regularization
    ) -> tuple[Tensor, Tensor]:
        counted = (labels != PAD).unsqueeze(1)
        features, cast_weight = features * counted.to(features.dtype), weight.to(features.dtype)
        feature_gradient, weight_gradient = torch.empty_like(features), torch.zeros_like(weight)
        loss, nll = torch.empty(2, len(labels), 1, device=weight.device, dtype=weight.dtype)
        for rows in chunks(len(labels), weight):
            both = features[:, rows].contiguous()
            log_probs = torch.log_softmax(both @ cast_weight.T, dim=2, dtype=weight.dtype)
            loss[rows], nll[rows], error = _of_chunk(log_probs, labels[rows], rates)
            error = error.to(features.dtype)
            feature_gradient[:, rows] = error @ cast_weight
            weight_gradient += error.flatten(0, 1).T @ both.flatten(0, 1)
        ctx.save_for_backward(feature_gradient, weight_gradient, counted)
        plain = (nll * counted).sum()
        ctx.mark_non_differentiable(plain)
        return (loss * counted).sum(), plain
