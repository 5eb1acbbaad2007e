"""Muon (Jordan et al. 2024) and AdamW as one optimizer, since Lightning steps only one by itself.

It follows `torch.optim.Muon` with `adjust_lr_fn="match_rms_adamw"`. That one always multiplies in bf16, which many
CPUs only emulate, and takes its matrices one by one.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_STEPS = 5
ADAM_UPDATE_SIZE = 0.2  # the usual root mean square of AdamW's update (Liu et al. 2025)


def orthogonalize(matrices: Tensor) -> Tensor:
    """Bring each matrix's singular values near 1. matrices: [count, rows, columns], with rows <= columns."""
    matrices = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp_min(1e-7)
    if _multiplies_in_fp32(matrices) and matrices.shape[2] >= 2 * matrices.shape[1]:
        return _product_of_steps(matrices @ matrices.mT) @ matrices
    for _ in range(NEWTON_SCHULZ_STEPS):
        matrices = _step(matrices @ matrices.mT) @ matrices
    return matrices


def _multiplies_in_fp32(matrices: Tensor) -> bool:
    """After `torch.set_float32_matmul_precision`, which Lightning suggests, products round their fp32 inputs."""
    backend = torch.backends.mkldnn if matrices.is_cpu else torch.backends.cuda
    return matrices.dtype == torch.float32 and backend.matmul.fp32_precision in ("none", "ieee")


def _step(gram: Tensor) -> Tensor:
    """What one step multiplies by."""
    linear, cubic, quintic = NEWTON_SCHULZ
    factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
    factor.diagonal(0, 1, 2).add_(linear)
    return factor


def _product_of_steps(gram: Tensor) -> Tensor:
    """All steps on the small Gram matrix alone. They need more digits than bf16 or TF32 has."""
    product = factor = _step(gram)
    for _ in range(NEWTON_SCHULZ_STEPS - 1):
        gram = factor @ gram @ factor
        factor = _step(gram)
        product = factor @ product
    return product


class MuonWithAdamW(torch.optim.AdamW):
    """Muon for the last group, and AdamW for the others."""

    def __init__(self, groups: list[dict[str, Any]], dtype: torch.dtype, **adam: Any) -> None:
        super().__init__(groups, **adam)
        self.dtype = dtype

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        self._muon_step(self.param_groups[-1])
        super().step()
        return loss

    @torch.no_grad()
    def _muon_step(self, group: dict[str, Any]) -> None:
        weights = [weight for weight in group["params"] if weight.grad is not None]
        if not weights:
            return
        for weight in weights:
            if not self.state[weight]:  # AdamW looks for a step in every state that it loads
                self.state[weight].update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        # Whole lists at a time, since a GPU would wait for the launch of each small kernel.
        gradients, momenta = [one.grad for one in weights], [self.state[one]["momentum"] for one in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        torch._foreach_lerp_(gradients, momenta, MOMENTUM)  # Nesterov's direction
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
        by_shape: dict[tuple[int, ...], list[Tensor]] = defaultdict(list)
        for weight in weights:
            by_shape[tuple(sorted(weight.shape))].append(weight)
        for (rows, columns), alike in by_shape.items():
            directions = torch.stack([_with_rows(rows, weight.grad) for weight in alike])
            updates = orthogonalize(directions.to(self.dtype)).to(directions.dtype)
            updates_as_stored = [_with_rows(len(weight), one) for weight, one in zip(alike, updates, strict=True)]
            torch._foreach_sub_(alike, updates_as_stored, alpha=group["lr"] * ADAM_UPDATE_SIZE * columns**0.5)
        for weight in weights:
            weight.grad = None  # so that AdamW passes it by


def _with_rows(rows: int, matrix: Any) -> Tensor:
    return matrix if len(matrix) == rows else matrix.T.contiguous()
