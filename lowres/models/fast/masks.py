"""A stream of random numbers for each place in a network.

With one stream for all, a regularizer that is switched on would shift every later mask. With one for each place, two
runs of one seed share the masks that both use, and at different rates the higher one drops the same entries and more.
"""

import hashlib
from collections import Counter

import torch


class MaskSeeds:
    def __init__(self) -> None:
        self._batch = 0
        self._drawn = Counter[str]()

    def begin_batch(self) -> None:
        """The one draw from torch's generator that all masks of a batch follow from."""
        self._batch = int(torch.randint(2**62, ()))
        self._drawn.clear()

    def next(self, place: str) -> int:
        self._drawn[place] += 1
        rank = torch.distributed.get_rank() if torch.distributed.is_initialized() else 0
        key = f"{self._batch} {rank} {place} {self._drawn[place]}"
        return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=7).digest(), "little")


def seed_gpu(seed: int, device: torch.device) -> None:
    """Its fused kernels take no generator."""
    torch.cuda.default_generators[device.index].manual_seed(seed)
