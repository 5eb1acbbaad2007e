"""Notes, warnings and progress bars. All go to stderr, because stdout holds results.

They obey the level of the logger "lowres", which has a handler of its own and leaves the root logger alone.
"""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

LOG_LINE_SECONDS = 30
NOTEBOOK_LINE_SECONDS = 0.5

_bars_allowed = True
_line_width = 0
_warned: set[str] | None = None


class _StderrHandler(logging.Handler):
    """Looks `sys.stderr` up for each message, since notebooks and progress bars replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        label = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        _rewrite_line("")
        print(label + self.format(record), file=sys.stderr, flush=True)


logger = logging.getLogger("lowres")
logger.addHandler(_StderrHandler())
logger.propagate = False
logger.setLevel(logger.level or logging.INFO)  # a user may have set it before this import


def note(message: str) -> None:
    logger.info(message)


def warn(message: str) -> None:
    if _warned is not None:
        if message in _warned:
            return
        _warned.add(message)
    logger.warning(message)


@contextmanager
def each_warning_once(shown: Iterable[str] = ()) -> Iterator[None]:
    """For the span of a command, whose trials would each give the same warnings."""
    global _warned
    before, _warned = _warned, {*shown, *shown_warnings()}
    try:
        yield
    finally:
        _warned = None if before is None else _warned


def shown_warnings() -> frozenset[str]:
    return frozenset(_warned or ())


def use_plain_progress() -> None:
    """For worker processes, whose bars would overwrite each other on a shared terminal."""
    global _bars_allowed
    _bars_allowed = False


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def joined_with_and(values: Iterable[str]) -> str:
    *first, last = list(values) or [""]
    return f"{', '.join(first)} and {last}" if first else last


def format_bytes(size: int) -> str:
    return f"{size / 10**6:,.1f} MB"


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


@contextmanager
def progress(title: str, total: int, start: int = 0) -> Iterator[Callable[[int, str], None]]:
    """Yield `show(done, detail)`: a bar on a terminal, a changing line in a notebook, or a line now and then."""
    is_live = _bars_allowed and logger.isEnabledFor(logging.INFO)
    if is_live and Console().is_jupyter:  # rich's bar would need ipywidgets
        try:
            yield _lines(title, total, start, _rewrite_line, NOTEBOOK_LINE_SECONDS)
        finally:
            _rewrite_line("")
        return
    if not (is_live and sys.stderr.isatty()):
        yield _lines(title, total, start, note, LOG_LINE_SECONDS)
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("left  {task.fields[detail]}", markup=False),
    )
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False, speed_estimate_period=600
    ) as bar:
        task = bar.add_task(title, total=total, completed=start, detail="")
        yield lambda done, detail: bar.update(task, completed=done, detail=detail)


def _rewrite_line(text: str) -> None:
    global _line_width
    if text or _line_width:
        print("\r" + text.ljust(_line_width), end="" if text else "\r", file=sys.stderr, flush=True)
    _line_width = len(text)


def _lines(
    title: str, total: int, start: int, write: Callable[[str], None], seconds: float
) -> Callable[[int, str], None]:
    began = last_line = time.monotonic()

    def show(done: int, detail: str) -> None:
        nonlocal last_line
        now = time.monotonic()
        if now - last_line >= seconds and done > start:
            last_line = now
            left = (now - began) / (done - start) * (total - done)
            write(f"{title}: {done:,}/{total:,}, {format_duration(left)} left  {detail}".rstrip())

    return show
