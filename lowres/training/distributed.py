"""DDP on one machine. The calling process is rank 0, so the run's lock, files and W&B run stay with it."""

import logging
import multiprocessing
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from multiprocessing.connection import Connection, wait
from pathlib import Path

import torch
from pytorch_lightning.plugins.environments import LightningEnvironment  # type: ignore[attr-defined]
from pytorch_lightning.strategies import DDPStrategy
from torch import distributed

from lowres.core.errors import Interrupted, LowresError
from lowres.core.failures import SurroundingsFailed
from lowres.core.messages import logger
from lowres.training.processes import start_process
from lowres.training.signals import STOP_SIGNALS, signals_held

MEETING_TIMEOUT = timedelta(seconds=60)  # from when every process has said that it is ready
WORKING_TIMEOUT = timedelta(minutes=30)  # torch's default
POLL_SECONDS = 0.01


class Processes(LightningEnvironment):
    """The processes of one run. Giving it to a Trainer also keeps Lightning from acting on Slurm's variables."""

    def __init__(self, rank: int = 0, size: int = 1, group: distributed.ProcessGroup | None = None) -> None:
        super().__init__()
        self.rank, self.size, self._group = rank, size, group

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return self.rank

    def node_rank(self) -> int:
        return 0

    def wait_for_all(self) -> None:
        """Unlike torch's own waits, this one hears signals."""
        if self.size > 1:
            arrival = distributed.all_reduce(torch.zeros(1), group=self._group, async_op=True)
            while not arrival.is_completed():
                time.sleep(POLL_SECONDS)
            arrival.wait()

    def total(self, value: float) -> float:
        return self._reduce(value, distributed.ReduceOp.SUM)

    def largest(self, value: int) -> int:
        return int(self._reduce(value, distributed.ReduceOp.MAX))

    def _reduce(self, value: float, operation: distributed.ReduceOp.RedOpType) -> float:
        if self.size == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64)
        distributed.all_reduce(shared, operation, self._group)
        return float(shared)


class StartedDDP(DDPStrategy):
    """For processes that `leading` has started."""

    def _configure_launcher(self) -> None:
        """Lightning's launcher would start nothing here, but it refuses to exist in a notebook."""


@contextmanager
def leading(size: int, device: torch.device, follow: Callable[[Processes], object]) -> Iterator[Processes]:
    """Start `size - 1` processes that call the picklable `follow`, and join them as rank 0."""
    if size == 1:
        yield Processes()
        return
    with tempfile.TemporaryDirectory() as folder:
        meeting = (size, device.type, Path(folder, "rendezvous").as_uri())
        followers, pipes = [], []
        try:
            for rank in range(1, size):
                pipe, their_end = multiprocessing.Pipe()
                with signals_held(), their_end:
                    followers.append(start_process(_follow, follow, their_end, rank, *meeting))
                    pipes.append(pipe)
            _wait_until_ready(pipes)
            yield _join(0, *meeting)
        except (RuntimeError, EOFError, ConnectionError) as error:
            for follower, pipe in zip(followers, pipes, strict=True):
                follower.join(timeout=1)
                with suppress(EOFError, ConnectionError):
                    if pipe.poll() and (its_error := pipe.recv()):
                        raise its_error from None
                if follower.exitcode:
                    cause = f"one of its {size} processes ended with status {follower.exitcode}"
                    raise SurroundingsFailed(cause) from error
            raise
        finally:
            for follower in followers:
                if follower.is_alive():
                    follower.kill()  # it has nothing to save
                    follower.join()
            if distributed.is_initialized():
                distributed.destroy_process_group()


def _wait_until_ready(pipes: list[Connection]) -> None:
    """torch's rendezvous notices neither a signal nor a death, so it begins only when the slow imports are over."""
    starting = list(pipes)
    while starting:
        for pipe in pipes:
            if pipe.poll():
                pipe.recv()  # EOFError when its follower has died
                starting.remove(pipe)
        if starting:
            wait(pipes)
    for pipe in pipes:
        pipe.send(None)


def _join(rank: int, size: int, device_type: str, address: str) -> Processes:
    if device_type == "cuda":  # NCCL connects at its first use
        distributed.init_process_group("nccl", address, rank=rank, world_size=size)
    else:
        distributed.init_process_group("gloo", address, MEETING_TIMEOUT, rank=rank, world_size=size)
        assert distributed.group.WORLD
        distributed.group.WORLD.set_timeout(WORKING_TIMEOUT)
    group = distributed.new_group(backend="gloo", timeout=MEETING_TIMEOUT)  # gloo never makes the host wait for a GPU
    group.set_timeout(WORKING_TIMEOUT)
    return Processes(rank, size, group)


def _follow(
    follow: Callable[[Processes], object], leader: Connection, rank: int, size: int, device_type: str, address: str
) -> None:
    logger.setLevel(logging.ERROR)  # rank 0 says the same
    threading.Thread(target=_end_with_leader, daemon=True).start()
    signal.signal(signal.SIGINT, lambda *_: None)  # rank 0 hears a Ctrl-C too, and ends this process
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    with suppress(EOFError, ConnectionError, Interrupted):  # rank 0 is gone, or stops too
        leader.send(None)
        leader.recv()
        try:
            follow(_join(rank, size, device_type, address))
        except LowresError as error:
            leader.send(error)  # rank 0 reads it unless it has met the same


def _end_with_leader() -> None:
    leader = multiprocessing.parent_process()
    assert leader
    leader.join()
    os._exit(1)
