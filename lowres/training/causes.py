"""Telling a user why a run failed."""

import torch

from lowres.core.errors import RunFailed
from lowres.core.failures import SurroundingsFailed
from lowres.training.hardware import is_out_of_memory

OTHERS_GPU_SHARE = 0.15  # more of a GPU's memory than a CUDA context takes, so another process holds it


def as_failure(error: BaseException, device: torch.device) -> RunFailed | None:
    """The cause in a user's words, or None when `error` is no failure of the run itself."""
    if isinstance(error, RunFailed):
        return error
    if isinstance(error, OSError):
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        return SurroundingsFailed(f"it could not be saved ({cause})")
    if not is_out_of_memory(error):
        return None
    if device.type == "cuda" and _is_shared(device):
        return SurroundingsFailed(f"out of memory, since another process holds part of {device}; free it and repeat")
    return RunFailed("out of memory; lower train.batch_tokens and raise train.accumulation, or choose a smaller model")


def _is_shared(gpu: torch.device) -> bool:
    try:
        free, total = torch.cuda.mem_get_info(gpu)
    except RuntimeError:  # too full even for a context
        return True
    return total - free - torch.cuda.memory_reserved(gpu) > OTHERS_GPU_SHARE * total
