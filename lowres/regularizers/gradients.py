"""Mistakes of a plug-in that show only in the backward pass, where they would pass for the run's own."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from lowres.core.errors import InputError
from lowres.core.plugins.sources import PluginFailed, own_traceback

NOT_FINITE = "look for a logarithm, a root or a quotient of 0; attention to padding is 0"


@contextmanager
def checked_backward(plugins: str, loss: Tensor, trained: Collection[Tensor], is_first: bool) -> Iterator[None]:
    """Before the first update no setting has had the time to diverge, so a bad gradient is the plug-ins' doing."""
    if is_first and (stray := _parameters_of(loss) - set(trained)):
        raise InputError(
            f"the plug-in {plugins} uses a parameter of the shape {list(stray.pop().shape)} that nothing trains; "
            "create it in `setup`, on `self` or in a ModuleList, or freeze it with requires_grad_(False)"
        )
    with own_traceback(plugins):
        yield
    if is_first and not all(one.grad is None or one.grad.isfinite().all() for one in trained):
        raise PluginFailed(f"the plug-in {plugins} makes the first update's gradient not finite; {NOT_FINITE}")


def _parameters_of(loss: Tensor) -> set[Tensor]:
    seen: set[torch.autograd.graph.Node] = set()
    waiting = [loss.grad_fn]
    while waiting:
        if (node := waiting.pop()) and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return {leaf for node in seen if isinstance(leaf := getattr(node, "variable", None), nn.Parameter)}
