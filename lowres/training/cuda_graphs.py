"""Recording work on a GPU once and replaying it, which spares the host a thousand kernel launches a batch."""

import gc
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import torch

RUNS_BEFORE_RECORDING = 2  # recording costs as much as these, and libraries set themselves up in them
MOST_GRAPHS = 768  # each holds megabytes, and LayerDrop multiplies their number

Outcome = TypeVar("Outcome")
Result = TypeVar("Result")


class Graphs(Generic[Outcome]):
    def __init__(self, device: torch.device) -> None:
        # What earlier runs of this process held serves no other stream or pool, and none can be freed in a recording.
        gc.collect()
        torch.cuda.empty_cache()
        self._device, self._stream = device, torch.cuda.Stream(device)
        self._memory = torch.cuda.graph_pool_handle()  # one for all, since no two run at once
        self._runs = Counter[Hashable]()
        self._recorded: dict[Hashable, tuple[torch.cuda.CUDAGraph, Outcome]] = {}

    def run(self, key: Hashable, work: Callable[[], Outcome]) -> Outcome:
        """Under one key, `work` must always launch the same kernels, and read and write only tensors that last.

        Its random numbers are the same whether it runs or is replayed.
        """
        if key not in self._recorded:
            self._runs[key] += 1
            if self._runs[key] <= RUNS_BEFORE_RECORDING or len(self._recorded) == MOST_GRAPHS:
                return self._aside(work)
            self._recorded[key] = self._aside(lambda: self._record(work))
        graph, outcome = self._recorded[key]
        graph.replay()
        return outcome

    def _record(self, work: Callable[[], Outcome]) -> tuple[torch.cuda.CUDAGraph, Outcome]:
        # Not `torch.cuda.graph`, which waits for the GPU and empties the allocator's cache each time.
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(self._memory, capture_error_mode="thread_local")
        try:
            return graph, work()
        finally:
            graph.capture_end()

    def _aside(self, work: Callable[[], Result]) -> Result:
        """The default stream cannot be recorded. Plain runs leave it too, since autograd remembers its streams."""
        usual = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(usual)
        with torch.cuda.stream(self._stream):
            result = work()
        usual.wait_stream(self._stream)
        return result
