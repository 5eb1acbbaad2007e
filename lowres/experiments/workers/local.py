"""Worker processes on this machine. They are separate so that the kernel's killing one ends no more than that."""

import contextlib
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait

from lowres.core.errors import Interrupted, LowresError
from lowres.core.messages import each_warning_once, logger, note, shown_warnings, use_plain_progress, warn
from lowres.core.settings.runtime import Runtime
from lowres.training.processes import start_process
from lowres.training.signals import STOP_SIGNALS, StopOnSignals, signals_held

Work = Callable[[Runtime], object]


def divide_hardware(runtime: Runtime, workers: int) -> list[Runtime]:
    """An equal share of the cores for each worker, and the GPUs in turn."""
    if workers == 1:
        return [runtime]
    threads = runtime.threads or max(1, usable_cores() // workers)
    gpus = gpu_count() if runtime.device in ("auto", "cuda") else 0
    devices = [f"cuda:{index % gpus}" if gpus else runtime.device for index in range(workers)]
    return [runtime.model_copy(update={"threads": threads, "device": device}) for device in devices]


def supervise(work: Work, runtimes: Sequence[Runtime], restarts: int) -> None:
    """Run `work` in one process per runtime, replacing those that are killed."""
    alone = len(runtimes) == 1
    workers: list[_Worker] = []
    try:
        with signals_held():
            workers.extend(_Worker(work, runtime, alone) for runtime in runtimes)
        while workers:
            ready = wait([worker.pipe for worker in workers])
            worker = next(worker for worker in workers if worker.pipe in ready)
            if worker.listen():
                continue
            killed_by = worker.finish()
            workers.remove(worker)
            if killed_by:
                if restarts == 0:
                    raise LowresError(f"workers keep being killed ({killed_by}); is there enough memory?")
                restarts -= 1
                warn(f"worker {worker.process.pid} was killed by {killed_by}; starting another")
                with signals_held():
                    workers.append(_Worker(work, worker.runtime, alone))
    finally:
        for worker in workers:
            worker.process.terminate()
        for worker in workers:
            worker.pipe.close()  # what it still has to say, it prints itself
        for worker in workers:
            worker.process.join()  # each saves its run first


@dataclass(frozen=True)
class _Message:
    text: str
    is_warning: bool


class _Worker:
    def __init__(self, work: Work, runtime: Runtime, alone: bool) -> None:
        self.runtime = runtime
        self.outcome: BaseException | None = None
        self.pipe, sender = multiprocessing.Pipe(duplex=False)
        arguments = (work, runtime, alone, sender, logger.getEffectiveLevel(), shown_warnings())
        self.process = start_process(_run, *arguments)
        sender.close()

    def listen(self) -> bool:
        """Show the worker's next message, or return false when it has ended."""
        try:
            received = self.pipe.recv()
        except EOFError as end:
            received = end
        if not isinstance(received, _Message):
            self.outcome = received
            return False
        (warn if received.is_warning else note)(received.text)
        return True

    def finish(self) -> str | None:
        """Raise the worker's error, or name the signal that killed it, or return None when it did its work."""
        self.process.join()
        if isinstance(self.outcome, EOFError):
            status = self.process.exitcode or 0
            if status < 0:
                return signal.Signals(-status).name
            raise LowresError(f"a worker crashed with exit status {status}; its error is above")
        if self.outcome:
            raise self.outcome
        return None


def _run(work: Work, runtime: Runtime, alone: bool, parent: Connection, level: int, warned: frozenset[str]) -> None:
    logger.setLevel(level)
    if not alone:
        use_plain_progress()
    if not (alone and sys.stderr.isatty()):  # only the process that draws a bar can print around it
        _send_messages_to(parent)
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)  # for after the work; SIG_IGN would discard one that is held
    try:
        with StopOnSignals(), each_warning_once(warned):
            threading.Thread(target=_stop_with_parent, daemon=True).start()
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
            work(runtime)
        error = None
    except (LowresError, Interrupted, OSError) as raised:
        error = raised
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    with contextlib.suppress(BrokenPipeError):  # the parent is gone
        parent.send(error)


def _send_messages_to(parent: Connection) -> None:
    """The parent has the user's log handlers, and knows which warnings other workers gave."""
    sending = threading.Lock()

    def is_unsent(record: logging.LogRecord) -> bool:
        try:
            with sending:
                parent.send(_Message(record.getMessage(), record.levelno >= logging.WARNING))
        except BrokenPipeError:
            return True
        return False

    logger.addFilter(is_unsent)


def _stop_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def gpu_count() -> int:
    import torch

    return torch.cuda.device_count()
