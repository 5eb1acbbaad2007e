"""Holding a stop signal back until the update ends, so that the run can be saved."""

import signal
import threading
from types import FrameType
from typing import Any, Self

from lowres.errors import Interrupted

# Slurm announces pre-emption with one of the user signals.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)


class DeferredStop:
    def __init__(self) -> None:
        self.received = 0
        self._previous: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._previous = {number: signal.getsignal(number) for number in STOP_SIGNALS}
        return self

    def listen(self) -> None:
        """Call once training has begun: until then Lightning may still install handlers of its own."""
        for number in self._previous:
            signal.signal(number, self._handle)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)
        # The run may have finished, failed or been pruned first. The study around it must still stop.
        if self.received and not isinstance(error, Interrupted):
            raise Interrupted(self.received, "the same command goes on from here")

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.received == number == signal.SIGINT:
            raise Interrupted(number, "a second Ctrl-C does not wait for a checkpoint")
        self.received = self.received or number
