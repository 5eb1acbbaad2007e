"""The Transformer's three normalizations."""

import torch
from torch import Tensor, nn

from lowres.recipe_sections import TransformerSettings

EPSILON = 1e-5


class ScaleNorm(nn.Module):
    """g x / |x|, with one learned g that starts at the square root of the width (Nguyen & Salazar 2019)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.tensor([width**0.5]))

    def forward(self, rows: Tensor) -> Tensor:
        return rows * (self.gain / torch.linalg.vector_norm(rows, dim=-1, keepdim=True).clamp_min(EPSILON))


def build_norm(settings: TransformerSettings) -> nn.Module:
    match settings.norm:
        case "layer":
            return nn.LayerNorm(settings.width, EPSILON)
        case "rms":
            return nn.RMSNorm(settings.width, EPSILON)
        case "scale":
            return ScaleNorm(settings.width)
