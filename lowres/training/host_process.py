"""Training in the user's own process, and leaving it as it was."""

import logging
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from lowres.training.hardware import Hardware
from lowres.training.memory import tuned_memory

LIGHTNING = ("pytorch_lightning", "lightning_fabric")
_ONE_RUN = threading.RLock()  # two runs in two threads would draw from the same global generator


@contextmanager
def process_for_training(hardware: Hardware, rank: int) -> Iterator[None]:
    gpus = [hardware.device.index + rank] if hardware.device.type == "cuda" else []
    with (
        _ONE_RUN,
        _environment_kept(),
        _quiet_lightning(),
        tuned_memory(),
        hardware.using_threads(),
        torch.random.fork_rng(gpus),
    ):
        try:
            yield
        except SystemExit as error:  # Lightning's answer to a Ctrl-C before the first update
            raise error.__context__ if isinstance(error.__context__, KeyboardInterrupt) else error from None


@contextmanager
def _environment_kept() -> Iterator[None]:
    """Lightning leaves its variables behind, and a user's own Trainer would read them."""
    before = set(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before:
            os.environ.pop(name, None)


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """What it says is advice on writing a Trainer."""
    with warnings.catch_warnings(), ExitStack() as levels:
        warnings.filterwarnings("ignore", module="|".join(LIGHTNING))
        for logger in map(logging.getLogger, LIGHTNING):
            levels.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.WARNING)
        yield
