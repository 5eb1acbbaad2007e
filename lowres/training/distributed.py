"""DDP on one machine. The calling process is rank 0, so the run's lock, files and W&B run stay with it."""

import multiprocessing
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from pytorch_lightning.plugins.environments import LightningEnvironment  # type: ignore[attr-defined]
from torch import distributed

from lowres.errors import Interrupted, LowresError, RunFailed


class Team(LightningEnvironment):
    """The processes of one run. Giving it to a Trainer also keeps Lightning from acting on Slurm's variables."""

    def __init__(self, rank: int = 0, size: int = 1) -> None:
        super().__init__()
        self.rank, self.size = rank, size
        # Agreeing over gloo never makes the host wait for a GPU.
        self._group = distributed.new_group(backend="gloo") if size > 1 else None

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return self.rank

    def node_rank(self) -> int:
        return 0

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


@contextmanager
def leading(size: int, device: torch.device, follow: Callable[[Team], object]) -> Iterator[Team]:
    """Start `size - 1` processes that call the picklable `follow`, and join them as rank 0."""
    if size == 1:
        yield Team()
        return
    with tempfile.TemporaryDirectory() as folder:
        meeting = (size, device.type, Path(folder, "rendezvous").as_uri())
        spawn = multiprocessing.get_context("spawn")
        followers = [spawn.Process(target=_follow, args=(follow, rank, *meeting)) for rank in range(1, size)]
        try:
            for follower in followers:
                follower.start()
            yield _join(0, *meeting)
        except RuntimeError as error:
            for follower in followers:
                follower.join(timeout=1)
                if follower.exitcode:
                    raise RunFailed(f"one of its {size} processes ended with status {follower.exitcode}") from error
            raise
        finally:
            for follower in followers:
                if follower.is_alive():
                    follower.kill()  # it has nothing to save
                    follower.join()
            if distributed.is_initialized():
                distributed.destroy_process_group()


def _join(rank: int, size: int, device_type: str, address: str) -> Team:
    distributed.init_process_group("nccl" if device_type == "cuda" else "gloo", address, rank=rank, world_size=size)
    return Team(rank, size)


def _follow(follow: Callable[[Team], object], rank: int, size: int, device_type: str, address: str) -> None:
    try:
        follow(_join(rank, size, device_type, address))
    except (LowresError, Interrupted):
        return  # rank 0 reaches the same decision and reports it
