"""A matrix product inside a time loop whose weight gradient is taken once, after the loop."""

from typing import Any

import torch
from torch import Tensor

from lowres.models.precision import widened

Uses = list[tuple[Tensor, Tensor]]


class LoopProduct:
    """`inputs @ weight.mT` for many small inputs. The weight may be a batch of matrices.

    Autograd would compute and add a whole weight gradient at every step. Here each step only records its input
    and its output's gradient, and one large product follows. Call it with autocast off.
    """

    def __init__(self, weight: Tensor, dtype: torch.dtype | None = None) -> None:
        self._uses: Uses = []
        self._weight = _AfterLoop.apply(weight.to(dtype or weight.dtype), self._uses)

    def __call__(self, inputs: Tensor) -> Tensor:
        return widened(_InLoop.apply(inputs.to(self._weight.dtype), self._weight, self._uses))


class _AfterLoop(torch.autograd.Function):
    """Autograd reaches this node only after every use of its output."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, uses: Uses) -> Tensor:
        ctx.uses = uses
        ctx.set_materialize_grads(False)
        return weight.view_as(weight)

    @staticmethod
    def backward(ctx: Any, _: None) -> tuple[Tensor, None]:
        inputs, gradients = (torch.cat(tensors, dim=-2) for tensors in zip(*ctx.uses, strict=True))
        ctx.uses.clear()
        return gradients.mT @ inputs, None


class _InLoop(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, uses: Uses) -> Tensor:
        ctx.uses = uses
        ctx.save_for_backward(inputs, weight)
        return inputs @ weight.mT

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        inputs, weight = ctx.saved_tensors
        ctx.uses.append((inputs.detach(), gradient))
        return gradient @ weight, None, None
