"""Weight averaging: a second network that follows the one in training. It is the one validated and kept."""

import copy

import torch
from torch import Tensor, nn

from lowres.core.settings.sections import TrainSettings
from lowres.models.network import Network


class WeightAverage(nn.Module):
    snapshots: Tensor

    def __init__(self, network: Network, settings: TrainSettings) -> None:
        super().__init__()
        self.settings, self.updates = settings, 0
        self.network = copy.deepcopy(network).requires_grad_(False)
        if not settings.ema_decay:
            size = sum(parameter.numel() for parameter in network.parameters())
            self.register_buffer("snapshots", torch.zeros(settings.average_last, size))

    def get_extra_state(self) -> int:
        return self.updates

    def set_extra_state(self, state: int) -> None:
        self.updates = state

    @torch.no_grad()
    def follow(self, trained: Network) -> None:
        """Take in the weights after an update."""
        self.updates += 1
        settings, update, averaged = self.settings, self.updates, list(self.network.parameters())
        if decay := settings.ema_decay:
            # The weights of the average sum to 1 from the start, so the initial weights leave no trace.
            torch._foreach_lerp_(list(averaged), list(trained.parameters()), (1 - decay) / (1 - decay**update))
        elif update % settings.validate_every == 0 or update == settings.max_updates:
            taken = -(-update // settings.validate_every)
            self.snapshots[(taken - 1) % len(self.snapshots)] = nn.utils.parameters_to_vector(trained.parameters())
            mean = self.snapshots[:taken].mean(0).split([parameter.numel() for parameter in averaged])
            for parameter, values in zip(averaged, mean, strict=True):
                parameter.copy_(values.view_as(parameter))
