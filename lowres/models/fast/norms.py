"""The Transformer's three normalizations."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from lowres.core.settings.sections import TransformerSettings
from lowres.models.fast.products import Linear, linear, trains_plainly

EPSILON = 1e-5


class ScaleNorm(nn.Module):
    """g x / |x|, with one learned g that starts at the square root of the width (Nguyen & Salazar 2019)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.tensor([width**0.5]))

    def forward(self, rows: Tensor) -> Tensor:
        return rows * (self.gain / torch.linalg.vector_norm(rows, dim=-1, keepdim=True).clamp_min(EPSILON))


class RMSNorm(nn.RMSNorm):
    """torch fuses this on a GPU only. On a CPU it would be a long chain of small operations."""

    def __init__(self, width: int) -> None:
        super().__init__(width, EPSILON)

    def forward(self, x: Tensor) -> Tensor:
        fused = x.is_cpu and x.dtype == self.weight.dtype == torch.float32  # a 16-bit sum of squares may overflow
        return _RMSNorm.apply(x, self.weight) if fused else super().forward(x)


class _RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor) -> Tensor:
        length = torch.linalg.vector_norm(rows, dim=-1, keepdim=True)
        scale = length.square_().div_(len(weight)).add_(EPSILON).rsqrt_()
        ctx.save_for_backward(rows, scale, weight)
        return (rows * scale).mul_(weight)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """LayerNorm's fused gradient at a mean of zero, plus the part that it takes off for subtracting the mean."""
        rows, scale, weight = ctx.saved_tensors
        of_rows, of_weight, _ = torch.ops.aten.native_layer_norm_backward(
            gradient, rows, weight.shape, torch.zeros_like(scale), scale, weight, None, [True, True, False]
        )
        with torch.autocast("cpu", enabled=False):
            return of_rows.add_((gradient @ weight).unsqueeze(-1).mul_(scale).div_(len(weight))), of_weight


def with_length(rows: Tensor, length: float, epsilon: float) -> Tensor:
    """`length * rows / sqrt(|rows|² + epsilon)`."""
    return _WithLength.apply(rows.contiguous(), length, epsilon)


class _WithLength(torch.autograd.Function):
    """Weight normalization's fused gradient holds for any epsilon."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, length: float, epsilon: float) -> Tensor:
        before = torch.linalg.vector_norm(rows, dim=1, keepdim=True).square_().add_(epsilon).sqrt_()
        after = torch.full_like(before, length)
        ctx.save_for_backward(rows, after, before)
        return rows * (after / before)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        backward = torch.ops.aten._weight_norm_interface_backward  # noqa: SLF001
        return backward(gradient.contiguous(), *ctx.saved_tensors, 0)[0], None, None


def project_normed(rows: Tensor, norm: nn.Module, projection: Linear) -> Tensor:
    """`projection(norm(rows))`. RMSNorm's gains go into the weight, which is far smaller than a batch."""
    if not (isinstance(norm, RMSNorm) and trains_plainly(rows)):
        return projection(norm(rows))
    width = rows.shape[1]
    return linear(with_length(rows, width**0.5, width * EPSILON), projection.weight * norm.weight, projection.bias)


def build_norm(settings: TransformerSettings) -> nn.Module:
    match settings.norm:
        case "layer":
            return nn.LayerNorm(settings.width, EPSILON)
        case "rms":
            return RMSNorm(settings.width)
        case "scale":
            return ScaleNorm(settings.width)
