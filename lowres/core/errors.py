"""Failures that reach the user as one message and an exit status."""

import difflib
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

WRONG_PATH = (FileNotFoundError, IsADirectoryError, NotADirectoryError, FileExistsError)
"""The errors of the operating system that are bad input."""


class LowresError(Exception):
    """Base of every error that lowres raises on purpose."""

    exit_status = 1


class InputError(LowresError, ValueError):
    """A file, setting or argument is wrong. The message names the cause and the way out."""

    exit_status = 2


class RunFailed(LowresError):
    """Training or decoding could not go on: a non-finite loss, a full disk, no memory."""


class RunPruned(LowresError):
    """The caller's validation hook stopped a run. It stays resumable."""


class Interrupted(BaseException):
    """A signal stopped the work. Like KeyboardInterrupt, it passes through `except Exception`."""

    def __init__(self, signal_number: int, detail: str = "") -> None:
        super().__init__(signal_number, detail)
        self.signal_number = signal_number
        self.detail = detail
        self.exit_status = 128 + signal_number

    def __str__(self) -> str:
        return f"stopped by {signal.Signals(self.signal_number).name}" + (f"; {self.detail}" if self.detail else "")


class KeyboardInterrupted(Interrupted, KeyboardInterrupt):
    """What a verb raises after Ctrl-C or a notebook's stop button, when it has saved its work."""


class Ended(Interrupted):
    """The stop of a command that runs until it is stopped, such as a server. That is no failure."""

    def __init__(self, signal_number: int, detail: str = "") -> None:
        super().__init__(signal_number, detail)
        self.exit_status = 0


@contextmanager
def until_stopped() -> Iterator[None]:
    try:
        yield
    except Interrupted as stop:
        raise Ended(stop.signal_number) from None


def did_you_mean(wrong: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: "; did you mean X?", or nothing when no name is close."""
    nearest = difflib.get_close_matches(wrong, list(known), n=1)
    return f"; did you mean {nearest[0]}?" if nearest else ""
