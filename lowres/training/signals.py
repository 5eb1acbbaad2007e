"""Stop signals: raised as Interrupted so that none is lost, or held back until the run can be saved."""

import signal
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from multiprocessing import resource_tracker
from types import FrameType
from typing import Any, Self

from lowres.core.errors import Interrupted

# Slurm announces pre-emption with one of the user signals.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
RETRY_SECONDS = 0.1


class StopOnSignals:
    """Turns a stop signal into Interrupted, in the main thread of a process of our own.

    A handler raises wherever Python happens to be, and a finalizer or a library's bare `except` drops the exception.
    So a timer raises it again until it has left the block. A running import is left to end, because compiled modules
    abort or turn the exception into another.

    A second signal is raised at once, unless `echoes` are expected: the terminal or Slurm sends a worker one, and
    its parent another.
    """

    def __init__(self, signals: Sequence[signal.Signals] = STOP_SIGNALS, echoes: bool = True) -> None:
        self.signals, self.echoes = signals, echoes
        self.received = 0

    def __enter__(self) -> None:
        self._previous_hook, sys.unraisablehook = sys.unraisablehook, self._report_unraisable
        self._previous = {number: signal.signal(number, self._handle) for number in (signal.SIGALRM, *self.signals)}

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        for number, handler in reversed(self._previous.items()):
            signal.setitimer(signal.ITIMER_REAL, 0)  # each time, since a signal may start it until the last
            signal.signal(number, handler)
        sys.unraisablehook = self._previous_hook
        if self.received and not isinstance(error, Interrupted):
            raise Interrupted(self.received)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        insisted = False
        if number != signal.SIGALRM:
            insisted = bool(self.received) and not self.echoes
            self.received = self.received or number
            signal.setitimer(signal.ITIMER_REAL, RETRY_SECONDS, RETRY_SECONDS)
        running = [caller.f_code for caller, _ in traceback.walk_stack(frame)]
        if not self.received or StopOnSignals.__exit__.__code__ in running:
            return
        importing = any(code.co_filename == "<frozen importlib._bootstrap>" for code in running)
        if insisted or not (importing or _is_stopping()):
            raise Interrupted(self.received)

    def _report_unraisable(self, unraisable: "sys.UnraisableHookArgs") -> None:
        if not isinstance(unraisable.exc_value, Interrupted):
            self._previous_hook(unraisable)


def _is_stopping() -> bool:
    """Whether this is the cleanup after an Interrupted, which another would cut short."""
    error = sys.exception()
    while error is not None and not isinstance(error, Interrupted):
        error = error.__context__
    return error is not None


@contextmanager
def signals_held() -> Iterator[None]:
    """A new process inherits the hold until its handlers are set, so Ctrl-C during its imports gives no traceback."""
    resource_tracker.ensure_running()  # its first start would lift the hold
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


class DeferredStop:
    """Holds a stop signal back until the update ends."""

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
            # A library may have turned an earlier Interrupted into an error, which must not count against the run.
            if isinstance(outer := getattr(handler, "__self__", None), StopOnSignals):
                self.received = self.received or outer.received
        # The run may have finished, failed or been pruned first. The study around it must still stop.
        if self.received and not isinstance(error, Interrupted):
            raise Interrupted(self.received, "the same command goes on from here")

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.received == number == signal.SIGINT:
            raise Interrupted(number, "a second Ctrl-C does not wait for a checkpoint")
        self.received = self.received or number
