"""Which number format matrix products use. Networks follow autocast, so any Trainer's `precision` applies."""

import torch

LARGE_LOOP_WEIGHT = 2**19  # entries


def product_dtype(device: torch.device) -> torch.dtype:
    autocast = torch.is_autocast_enabled(device.type)
    return torch.get_autocast_dtype(device.type) if autocast else torch.get_default_dtype()


def loop_dtype(weight: torch.Tensor) -> torch.dtype:
    """For a product at each step of a time loop.

    On a CPU every bf16 product looks up a kernel and lays out the weight anew, which a small one does not repay.
    """
    return weight.dtype if weight.is_cpu and weight.numel() < LARGE_LOOP_WEIGHT else product_dtype(weight.device)


def widened(values: torch.Tensor) -> torch.Tensor:
    """In the format of sums, norms and states: never a 16-bit one."""
    return values.to(torch.get_default_dtype())
