"""Notes, warnings and progress bars. All go to stderr, because stdout holds results."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

LOG_LINE_SECONDS = 30

_bars_allowed = True


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    note(f"warning: {message}")


def use_plain_progress() -> None:
    """For worker processes, whose bars would overwrite each other on a shared terminal."""
    global _bars_allowed
    _bars_allowed = False


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


@contextmanager
def progress(title: str, total: int, start: int = 0) -> Iterator[Callable[[int, str], None]]:
    """Yield `show(done, detail)`, which draws a bar on a terminal and writes an occasional line to a log."""
    if not (_bars_allowed and sys.stderr.isatty()):
        yield _log_lines(title, total, start)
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


def _log_lines(title: str, total: int, start: int) -> Callable[[int, str], None]:
    began = last_line = time.monotonic()

    def show(done: int, detail: str) -> None:
        nonlocal last_line
        now = time.monotonic()
        if now - last_line >= LOG_LINE_SECONDS and done > start:
            last_line = now
            left = (now - began) / (done - start) * (total - done)
            note(f"{title}: {done:,}/{total:,}, {format_duration(left)} left  {detail}".rstrip())

    return show
