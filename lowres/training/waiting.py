"""Keeping torch's threads from spinning against each other on a busy machine.

After each operation a thread of GNU OpenMP spins for milliseconds before it sleeps. With a core for each that is the
fastest way. Without, the thread that it waits for cannot run, and an update takes up to fifty times as long.

OpenMP reads its variables only when torch is imported. But it all but stops spinning while it has more threads than the
machine has cores, so a few parked ones switch it over. The threads that compute stay the same, and so do all results.
"""

import ctypes
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

LOOK_EVERY = 0.2  # seconds; the kernel counts in hundredths
TOLERATED_CORES = 0.3  # that other programs may take from those that the threads need


@contextmanager
def yielding_when_crowded(threads: int) -> Iterator[None]:
    if threads == 1 or sys.platform != "linux" or not hasattr(ctypes.CDLL(None), "GOMP_parallel"):
        yield
        return
    done = threading.Event()
    watcher = threading.Thread(target=_watch, args=(threads, done), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def seconds_of_others(cores: set[int]) -> float:
    """A clock of the time that other processes, or other virtual machines, have had on these cores."""
    names, ticks = {f"cpu{core}" for core in cores}, 0
    for name, *counts in map(str.split, Path("/proc/stat").read_text().splitlines()):
        if name in names:
            user, nice, system, _idle, _waiting, _interrupts, _soft_interrupts, stolen = map(int, counts[:8])
            ticks += user + nice + system + stolen
    return ticks / os.sysconf("SC_CLK_TCK") - time.process_time()


def _watch(threads: int, done: threading.Event) -> None:
    cores = os.sched_getaffinity(0)
    spare = max(0, len(cores) - threads)

    def wait_until(crowded: bool) -> None:
        while not done.is_set():
            started, before = time.monotonic(), seconds_of_others(cores)
            done.wait(LOOK_EVERY)
            taken = (seconds_of_others(cores) - before) / (time.monotonic() - started)
            if (taken > spare + TOLERATED_CORES) == crowded:
                return

    def park() -> None:
        """A team with nothing to do. It lasts as long as the thread that started it."""
        library = ctypes.CDLL(None)
        library.GOMP_parallel(library.getpid, None, spare + 2, 0)
        wait_until(crowded=False)

    wait_until(crowded=True)
    while not done.is_set():
        parked = threading.Thread(target=park, daemon=True)
        parked.start()
        parked.join()
        wait_until(crowded=True)
