"""Where a run trains and reports. It is recorded with the run and never part of its id. No torch here."""

import re
from typing import Literal

from pydantic import field_validator

from lowres.recipe_sections import Count
from lowres.settings import Settings

Precision = Literal["auto", "fp32", "bf16"]


class Runtime(Settings):
    device: str = "auto"
    """`auto`, `cpu`, `cuda` or `cuda:N`."""
    precision: Precision = "auto"
    """`auto` is bf16 where the hardware multiplies it natively, else fp32."""
    threads: Count | None = None
    """CPU threads of each process; by default torch's choice."""
    processes: Count = 1
    """Processes that share each batch through DDP, one per GPU or share of the cores."""
    wandb_project: str | None = None
    """By default `$WANDB_PROJECT`, else `lowres`."""
    wandb_group: str | None = None
    """The study or table that asked for the run."""

    @field_validator("device")
    @classmethod
    def _check_device(cls, name: str) -> str:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
            raise ValueError(f"{name!r} is not one of auto, cpu, cuda and cuda:N")
        return name
