"""Matrix products of shapes that torch's default CPU library handles badly."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from lowres.models.fast.precision import widened

ROW_MULTIPLE = 16  # oneDNN compiles and keeps a kernel for each shape, so there should be few
SMALL_WEIGHT = 2**17  # entries

Product = Callable[[Tensor], Tensor]


def trains_plainly(rows: Tensor) -> bool:
    """On a CPU, and not in 16 bits."""
    return rows.is_cpu and rows.itemsize > 2 and torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """rows: [tokens, inputs]."""
    return (_Linear.apply if trains_plainly(rows) else nn.functional.linear)(rows, weight, bias)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows, weight)
        outputs = rows @ weight.T
        return outputs if bias is None else outputs.add_(bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        rows, weight = ctx.saved_tensors
        of_bias = gradient.new_ones(len(rows)) @ gradient if ctx.needs_input_grad[2] else None
        of_weight = _summed_over_rows(gradient, rows)
        return gradient @ weight, of_weight, of_bias


def _summed_over_rows(left: Tensor, right: Tensor) -> Tensor:
    """`left.T @ right`. For a small result MKL would divide the rows itself, and its threads would spin to meet."""
    if left.shape[1] >= 2 * right.shape[1]:  # MKL is a tenth faster with a wide result than with a tall one
        return _summed_over_rows(right, left).T.contiguous()
    threads = torch.get_num_threads()
    if threads == 1 or left.shape[1] * right.shape[1] > SMALL_WEIGHT:
        return left.T @ right
    even = len(left) - len(left) % threads
    left_shares, right_shares = (one[:even].unflatten(0, (threads, even // threads)) for one in (left, right))
    return (left_shares.mT @ right_shares).sum(0).addmm_(left[even:].T, right[even:])


def _suits_onednn(weight: Tensor) -> bool:
    """torch sends bf16 products to oneDNN by itself, and fp32 ones to MKL."""
    usable = torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
    return bool(usable and weight.is_cpu and weight.dtype == torch.float32 and weight.ndim == 2)


@cache
def _has_fast_mkl() -> bool:
    """MKL beats oneDNN on Intel's CPUs, and falls far behind on others."""
    return torch.backends.mkl.is_available() and "Intel" in torch.cpu.get_capabilities().get("cpu_name", "")


# torch offers these products under private names only, so pyproject.toml bounds its version.
def wide_product(inputs: Tensor, weight: Tensor) -> Tensor:
    """`inputs @ weight.T` for the output layer, on which MKL reaches little over half its usual speed with AMD."""
    rows = len(inputs)
    if _has_fast_mkl():
        return nn.functional.linear(inputs, weight)
    if torch.is_grad_enabled() or torch.is_autocast_enabled("cpu") or not _suits_onednn(weight) or rows < ROW_MULTIPLE:
        return nn.functional.linear(inputs, weight)
    if rows % ROW_MULTIPLE:
        inputs = nn.functional.pad(inputs, (0, 0, 0, -rows % ROW_MULTIPLE))
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, None, "none", [], "")[:rows]  # noqa: SLF001


def _repeated_product(weight: Tensor, prepare: bool) -> Product:
    """`inputs @ weight.mT`. Preparing lays the weight out for the kernel once, which MKL does anew at each call."""
    if not (prepare and _suits_onednn(weight)):
        return lambda inputs: inputs @ weight.mT
    if _has_fast_mkl():
        packed = cache(lambda rows: torch.ops.mkl._mkl_reorder_linear_weight(weight.contiguous(), rows))  # noqa: SLF001
        return lambda inputs: torch.ops.mkl._mkl_linear(inputs, packed(len(inputs)), weight, None, len(inputs))  # noqa: SLF001
    prepared = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 64)  # noqa: SLF001
    return lambda inputs: torch.ops.mkldnn._linear_pointwise(inputs, prepared, None, "none", [], "")  # noqa: SLF001


class LoopProduct:
    """`inputs @ weight.mT + bias` at each step of a time loop. The weight may be a batch of matrices.

    Autograd would compute and add a whole weight gradient at every step. Here each step only records its input
    and its output's gradient, and one large product follows the loop. Call it with autocast off.
    """

    def __init__(self, weight: Tensor, dtype: torch.dtype | None = None, bias: Tensor | None = None) -> None:
        weight = weight.to(dtype or weight.dtype)
        training = torch.is_grad_enabled() and weight.requires_grad
        self._dtype, self._forward = weight.dtype, _repeated_product(weight.detach(), training)
        self._loop = _Loop(weight.detach(), None if bias is None else bias.detach(), training)
        self._after_loop = _AfterLoop.apply(weight, bias, self._loop) if training else None

    def __call__(self, inputs: Tensor) -> Tensor:
        return _InLoop.apply(inputs.to(self._dtype), self._after_loop, self._forward, self._loop)


class _Loop:
    """What the graph holds. A prepared weight is several times as large, so it lives only during its pass."""

    def __init__(self, weight: Tensor, bias: Tensor | None, training: bool) -> None:
        self.bias, self.backward = bias, cache(lambda: _repeated_product(weight.mT, training))
        self.uses: list[tuple[Tensor, Tensor]] = []


class _AfterLoop(torch.autograd.Function):
    """Every step takes this node's empty output, so autograd reaches it only after all of them."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, bias: Tensor | None, loop: _Loop) -> Tensor:
        ctx.loop = loop
        ctx.set_materialize_grads(False)
        return weight.new_empty(0)

    @staticmethod
    def backward(ctx: Any, _: None) -> tuple[Tensor | None, Tensor | None, None]:
        ctx.loop.backward.cache_clear()
        if not ctx.loop.uses:
            return None, None, None
        inputs, gradients = (torch.cat(tensors, dim=-2) for tensors in zip(*ctx.loop.uses, strict=True))
        ctx.loop.uses.clear()
        return gradients.mT @ inputs, gradients.sum(0) if ctx.needs_input_grad[1] else None, None


class _InLoop(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, after_loop: Tensor | None, product: Product, loop: _Loop) -> Tensor:
        ctx.loop = loop
        ctx.save_for_backward(inputs)
        outputs = widened(product(inputs))
        return outputs if loop.bias is None else outputs.add_(loop.bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        (inputs,) = ctx.saved_tensors
        gradient = gradient.to(inputs.dtype)
        if ctx.needs_input_grad[1]:
            ctx.loop.uses.append((inputs.detach(), gradient))
        return ctx.loop.backward()(gradient), None, None, None
