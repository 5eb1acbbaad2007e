"""Mistakes of a plug-in that show only in the backward pass, where they would pass for the run's own."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from lowres.core.errors import InputError
from lowres.core.plugins.sources import PluginFailed, own_traceback

NOT_FINITE = "look for a logarithm, a root or a quotient of 0; attention to padding is 0"
EARLY_UPDATES = 20  # too few for a setting to diverge in, and enough to meet a batch with padding


@contextmanager
def checked_backward(
    plugins: str, loss: Tensor, trained: Collection[Tensor], update: int, may_overflow: bool
) -> Iterator[None]:
    if update == 1 and (stray := _parameters_of(loss) - set(trained)):
        raise InputError(
            f"the plug-in {plugins} uses a parameter of the shape {list(stray.pop().shape)} that nothing trains; "
            "create it in `setup`, on `self` or in a ModuleList, or freeze it with requires_grad_(False)"
        )
    with own_traceback(plugins):
        yield
    if update <= EARLY_UPDATES and not may_overflow and loss.isfinite():
        gradients = [one.grad for one in trained if one.grad is not None]
        if not nn.utils.get_total_norm(gradients, math.inf).isfinite():
            raise PluginFailed(f"the plug-in {plugins} makes the gradient of update {update} not finite; {NOT_FINITE}")


def _parameters_of(loss: Tensor) -> set[Tensor]:
    seen: set[torch.autograd.graph.Node] = set()
    waiting = [loss.grad_fn]
    while waiting:
        if (node := waiting.pop()) and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return {leaf for node in seen if isinstance(leaf := getattr(node, "variable", None), nn.Parameter)}
