"""AdamW and its learning rate schedules."""

import math

import torch
from torch import nn

from lowres.recipe_sections import TrainSettings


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


def build_optimizer(network: nn.Module, settings: TrainSettings) -> torch.optim.Optimizer:
    parameters = list(network.parameters())
    groups = [
        {
            "params": [parameter for parameter in parameters if parameter.ndim > 1],
            "weight_decay": settings.weight_decay,
        },
        {"params": [parameter for parameter in parameters if parameter.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, lr=settings.learning_rate, betas=(0.9, settings.adam_beta2), fused=True)
