"""Where a run trains and reports. It is recorded with the run and never part of its id. No torch here."""

import re
import secrets
from typing import Literal

from pydantic import Field, InstanceOf, field_validator

from lowres.core.observer import Observer
from lowres.core.settings.loading import Settings
from lowres.core.settings.sections import Count

Precision = Literal["auto", "fp32", "bf16"]


class Runtime(Settings):
    device: str = "auto"
    """`auto`, `cpu`, `cuda` or `cuda:N`."""
    precision: Precision = "auto"
    """`auto` is bf16 where the hardware multiplies it natively and the network is wide enough to gain, else fp32."""
    threads: Count | None = None
    """CPU threads of each process; by default torch's choice."""
    processes: Count = 1
    """Processes that share each batch through DDP, one per GPU or share of the cores."""
    observer: InstanceOf[Observer] = Field(default_factory=Observer, exclude=True)
    wandb_project: str | None = None
    """By default `$WANDB_PROJECT`, else `lowres`."""
    wandb_group: str | None = None
    """The study or table that asked for the run."""
    varied: tuple[str, ...] = ()
    """The recipe keys that tell the run from its neighbors. They name it in W&B."""
    idle_settings: dict[str, bool | int | float | str] = Field(default={}, exclude=True)
    """Those of the loaded plug-ins that are off. A run's spec leaves them out, but its W&B run shows them."""
    label: str = ""
    """What a table calls the run's row."""
    command: str = Field(default_factory=lambda: secrets.token_hex(6))
    """Shared by the workers of one command, so that what one of them learns about W&B's server holds for all."""

    @field_validator("device")
    @classmethod
    def _check_device(cls, name: str) -> str:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
            raise ValueError(f"{name!r} is not one of auto, cpu, cuda and cuda:N")
        return name
