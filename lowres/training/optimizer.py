"""A recipe's optimizer and its learning rate schedule."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from lowres.core.settings.sections import TrainSettings
from lowres.models.network import Network
from lowres.training.muon import MuonWithAdamW


def rate_factor(settings: TrainSettings, update: int) -> float:
    """The share of the peak rate at `update`, counted from 1."""
    warmup = settings.warmup_updates
    if update <= warmup:
        return update / warmup
    # The last update still has a rate above zero.
    done = min(1.0, (update - warmup - 1) / max(1, settings.max_updates - warmup))
    match settings.schedule:
        case "inverse_sqrt":
            return math.sqrt(max(1, warmup) / update)
        case "linear":
            return 1 - done
        case "cosine":
            return (1 + math.cos(math.pi * done)) / 2
        case "constant":
            return 1.0
        case "wsd":
            falling = min(settings.decay_share * settings.max_updates, settings.max_updates - warmup)
            return min(1.0, max(0, settings.max_updates - update + 1) / max(1, falling))


def build_optimizer(
    network: Network, settings: TrainSettings, bf16: bool = False, others: Sequence[torch.nn.Parameter] = ()
) -> torch.optim.Optimizer:
    """With `bf16`, Muon's own products use that format. `others`, the plug-ins' parameters, go to AdamW."""
    embeddings = set(network.embeddings.parameters())
    hidden, matrices, vectors = [], [], []
    for parameter in network.parameters():
        if parameter.ndim <= 1:
            vectors.append(parameter)
        elif settings.optimizer == "muon" and parameter not in embeddings and min(parameter.shape) > 1:
            hidden.append(parameter)
        else:
            matrices.append(parameter)
    for parameter in others:
        (vectors if parameter.ndim <= 1 else matrices).append(parameter)
    groups: list[dict[str, Any]] = [
        {"params": matrices, "weight_decay": settings.weight_decay},
        {"params": vectors, "weight_decay": 0.0},
    ]
    adam: dict[str, Any] = {"lr": settings.learning_rate, "betas": (0.9, settings.adam_beta2), "fused": True}
    if not hidden:
        return torch.optim.AdamW(groups, **adam)
    groups.append({"params": hidden, "weight_decay": settings.weight_decay, "lr": settings.muon_learning_rate})
    return MuonWithAdamW(groups, torch.bfloat16 if bf16 else torch.float32, **adam)
