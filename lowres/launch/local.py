"""Worker processes on this machine. They are separate so that the kernel's killing one ends no more than that."""

import contextlib
import math
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from types import FrameType

from lowres.console import use_plain_progress, warn
from lowres.errors import Interrupted, LowresError
from lowres.training.runtime import Runtime
from lowres.training.signals import STOP_SIGNALS

Work = Callable[[Runtime], object]

ECHO_SECONDS = 5


def divide_hardware(runtime: Runtime, workers: int) -> list[Runtime]:
    """An equal share of the cores for each worker, and the GPUs in turn."""
    if workers == 1:
        return [runtime]
    threads = runtime.threads or max(1, _usable_cores() // workers)
    gpus = _gpu_count() if runtime.device in ("auto", "cuda") else 0
    devices = [f"cuda:{index % gpus}" if gpus else runtime.device for index in range(workers)]
    return [runtime.model_copy(update={"threads": threads, "device": device}) for device in devices]


def supervise(work: Work, runtimes: Sequence[Runtime], restarts: int) -> None:
    """Run `work` in one process per runtime, replacing those that are killed."""
    alone = len(runtimes) == 1
    workers: list[_Worker] = []
    try:
        with _signals_held():
            workers.extend(_Worker(work, runtime, alone) for runtime in runtimes)
        while workers:
            ready = wait([worker.outcome for worker in workers])
            worker = next(worker for worker in workers if worker.outcome in ready)
            killed_by = worker.finish()
            workers.remove(worker)
            if killed_by:
                if restarts == 0:
                    raise LowresError(f"workers keep being killed ({killed_by}); is there enough memory?")
                restarts -= 1
                warn(f"worker {worker.process.pid} was killed by {killed_by}; starting another")
                with _signals_held():
                    workers.append(_Worker(work, worker.runtime, alone))
    finally:
        for worker in workers:
            worker.process.terminate()
        for worker in workers:
            worker.process.join()  # each saves its run first


def interrupt_on_signals() -> None:
    """Raise Interrupted at a stop signal, but not at its echo: the terminal or Slurm sends one, the parent another."""
    last_raised = -math.inf

    def interrupt(signal_number: int, frame: FrameType | None) -> None:
        nonlocal last_raised
        if time.monotonic() - last_raised > ECHO_SECONDS:
            last_raised = time.monotonic()
            raise Interrupted(signal_number)

    for number in STOP_SIGNALS:
        signal.signal(number, interrupt)


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    """A new worker inherits the hold until its handlers are set, so Ctrl-C during its imports gives no traceback."""
    resource_tracker.ensure_running()  # its first start would lift the hold
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


class _Worker:
    def __init__(self, work: Work, runtime: Runtime, alone: bool) -> None:
        context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
        self.runtime = runtime
        self.outcome, sender = context.Pipe(duplex=False)
        self.process = context.Process(target=_run, args=(work, runtime, alone, sender))
        self.process.start()
        sender.close()

    def finish(self) -> str | None:
        """Raise the worker's error, or name the signal that killed it, or return None when it did its work."""
        try:
            error = self.outcome.recv()
        except EOFError:
            self.process.join()
            status = self.process.exitcode or 0
            if status < 0:
                return signal.Signals(-status).name
            raise LowresError(f"a worker crashed with exit status {status}; its error is above") from None
        self.process.join()
        if error:
            raise error
        return None


def _run(work: Work, runtime: Runtime, alone: bool, outcome: Connection) -> None:
    try:
        interrupt_on_signals()
        threading.Thread(target=_stop_with_parent, daemon=True).start()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        if not alone:
            use_plain_progress()
        work(runtime)
        error = None
    except (LowresError, Interrupted, OSError) as raised:
        error = raised
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    with contextlib.suppress(BrokenPipeError):  # the parent is gone
        outcome.send(error)


def _stop_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _gpu_count() -> int:
    import torch

    return torch.cuda.device_count()
