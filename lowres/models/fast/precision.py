"""Which number format matrix products use. Networks follow autocast, so any Trainer's `precision` applies."""

import torch


def product_dtype(device: torch.device) -> torch.dtype:
    autocast = torch.is_autocast_enabled(device.type)
    return torch.get_autocast_dtype(device.type) if autocast else torch.get_default_dtype()


def widened(values: torch.Tensor) -> torch.Tensor:
    """In the format of sums, norms and states: never a 16-bit one."""
    return values.to(torch.get_default_dtype())
