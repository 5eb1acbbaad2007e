"""How fast one kind of device works. `scripts/fit_speeds.py` fits the shipped figures to recorded runs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from lowres.runs.workload import Family, Workload
from lowres.store.run_records import RunResult

SHIPPED_FILE = Path(__file__).with_name("speeds.json")
FEWEST_TIMED_UPDATES = 20  # a shorter run mostly measures its own start
BEAM_EXPONENT = 0.5  # a source's hypotheses share its encoding and its keys


@dataclass(frozen=True)
class Setup:
    """What one run trains on."""

    gpu: bool = False
    threads: int = 1
    """Of all its processes together."""
    precision: str = "auto"
    sharers: float = 1
    """Runs that take turns on its GPU, itself included. Under 1 for a run on several GPUs."""
    has_bf16: bool = False
    """Whether its CPU is known to have instructions for it."""

    @classmethod
    def of(cls, result: RunResult, sharers: float = 1) -> Self:
        last = result.provenance[-1]
        if is_gpu(last.hardware):
            return cls(True, last.threads, last.precision, sharers / last.processes)
        return cls(False, last.threads * last.processes, last.precision)

    def uses_bf16(self, work: Workload) -> bool:
        return self.has_bf16 and work.repays_bf16 if self.precision == "auto" else self.precision == "bf16"


class Speeds(BaseModel):
    """Each time is a fixed cost for each layer, which no thread shortens, plus the arithmetic."""

    source: str
    """The runs that it was fitted to."""
    layer_seconds: dict[Family, float]
    operations_per_second: float
    """Of one CPU thread in fp32, or of a whole GPU."""
    activation_seconds: float = 0
    thread_exponent: float = 0
    bf16_gain: float = 1
    start_seconds: float = 0
    """What a run's first updates take beyond the steady speed."""
    sentence_layer_seconds: float
    sentence_weights_per_second: float
    decoding_start_seconds: float = 0
    validation_factor: float
    """A validation also computes the loss and the metrics, and early translations run to their length limit."""

    def batch_seconds(self, work: Workload, setup: Setup) -> float:
        fixed = self.layer_seconds[work.family] * work.layers
        products = work.operations / self.operations_per_second / (self.bf16_gain if setup.uses_bf16(work) else 1)
        return self._combined(fixed, products + work.activations * self.activation_seconds, setup)

    def decoding_seconds(self, work: Workload, setup: Setup, sentences: int, beam: int) -> float:
        fixed = self.sentence_layer_seconds * work.decoder_layers
        sentence = self._combined(fixed, work.parameters / self.sentence_weights_per_second, setup)
        return self.decoding_start_seconds + sentences * beam**BEAM_EXPONENT * sentence

    def validation_seconds(self, work: Workload, setup: Setup, sentences: int, beam: int) -> float:
        return self.validation_factor * self.decoding_seconds(work, setup, sentences, beam)

    def _combined(self, fixed: float, arithmetic: float, setup: Setup) -> float:
        if setup.gpu:  # one run's kernels fill the gaps between another's
            return fixed + arithmetic * setup.sharers
        return fixed + arithmetic / setup.threads**self.thread_exponent


class Stop(BaseModel):
    """Where a run with early stopping had its best validation."""

    pairs: int
    tokens: int

    @classmethod
    def of(cls, result: RunResult) -> Self:
        recipe = result.spec.recipe
        per_update = Workload.of(recipe, result.size).batch_tokens * recipe.train.accumulation
        return cls(pairs=result.size, tokens=result.best.update * per_update)


class Measurements(BaseModel):
    cpu: Speeds
    gpu: Speeds
    stops: list[Stop] = []


@cache
def shipped_measurements() -> Measurements:
    return Measurements.model_validate_json(SHIPPED_FILE.read_bytes())


def is_gpu(hardware: str) -> bool:
    """A run records a CPU's name with its instruction set in brackets."""
    return not re.search(r"\([A-Z0-9 ]+\)$", hardware)


def is_timed(result: RunResult) -> bool:
    """Whether its seconds tell of one machine, which those of a brief, moved or adopted run do not."""
    setups = {(one.hardware, one.threads, one.processes, one.precision) for one in result.provenance}
    is_steady = len(setups) == 1 and result.updates >= FEWEST_TIMED_UPDATES
    return is_steady and result.tokens_per_second > 0 and result.validation_seconds > 0


def has_stopped_early(result: RunResult) -> bool:
    train = result.spec.recipe.train
    return train.patience > 0 and result.updates < train.max_updates


def validation_sentences(result: RunResult) -> int:
    available = result.corpus.pairs["valid"]
    return min(result.spec.recipe.train.validation_sentences or available, available)


def mean_at_once(results: Sequence[RunResult]) -> list[float]:
    """For each of the runs, how many of them trained at the same time, itself included."""
    starts = [datetime.fromisoformat(result.provenance[-1].started).timestamp() for result in results]
    spans = [(start, start + result.seconds) for start, result in zip(starts, results, strict=True)]
    return [
        sum(max(0.0, min(end, other_end) - max(start, other_start)) for other_start, other_end in spans) / (end - start)
        for start, end in spans
    ]
