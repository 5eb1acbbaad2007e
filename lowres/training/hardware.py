"""Turning a Runtime's `auto` into a device and a precision."""

import platform
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

from lowres.core.errors import InputError
from lowres.core.settings.bf16 import repays_bf16
from lowres.core.settings.runtime import Runtime
from lowres.core.settings.sections import NetworkSettings
from lowres.store.run_records import Provenance
from lowres.training.waiting import yielding_when_crowded


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bf16: bool
    threads: int

    @classmethod
    def choose(cls, runtime: Runtime, *models: NetworkSettings, begun: Sequence[Provenance] = ()) -> "Hardware":
        """For these networks. A run that has `begun` keeps its precision, unless it has moved to where that is slow."""
        device = _device(runtime)
        native = has_native_bf16(device)
        if runtime.precision != "auto":
            bf16 = runtime.precision == "bf16"
        elif begun:
            bf16 = begun[-1].precision == "bf16" and (native or begun[-1].hardware == _name(device))
        else:
            bf16 = native and (device.type == "cuda" or any(map(repays_bf16, models)))
        shared = max(1, torch.get_num_threads() // runtime.processes)
        return cls(device, bf16, runtime.threads or shared)

    @property
    def precision(self) -> str:
        return "bf16" if self.bf16 else "fp32"

    @property
    def name(self) -> str:
        return _name(self.device)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    @contextmanager
    def using_threads(self) -> Iterator[None]:
        before = torch.get_num_threads()
        torch.set_num_threads(self.threads)
        try:
            with yielding_when_crowded(self.threads):
                yield
        finally:
            torch.set_num_threads(before)


def has_native_bf16(device: torch.device) -> bool:
    """Emulated bf16 is many times slower than fp32, so only instructions for it count."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx512_bf16", False)


def _name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{cpu_name()} ({torch.backends.cpu.get_cpu_capability()})"


def is_out_of_memory(error: BaseException) -> bool:
    """On a CPU torch raises a plain RuntimeError."""
    said = re.search("(can't|Cannot) allocate memory", str(error))
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or bool(said)


def cpu_name() -> str:
    description = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", description.read_text()) if description.exists() else None
    return named[1] if named else platform.machine()


def _device(runtime: Runtime) -> torch.device:
    name = runtime.device
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device("cpu")
    first = int(name.partition(":")[2] or 0)
    if first + runtime.processes > torch.cuda.device_count():
        wanted = f"device {name}" + (f" with {runtime.processes} processes" if runtime.processes > 1 else "")
        raise InputError(f"{wanted} was asked for, but torch sees {torch.cuda.device_count()} GPUs")
    return torch.device("cuda", first)
