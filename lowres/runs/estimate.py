"""How long a run will take: the shipped speeds, corrected by the most similar runs that a workspace has finished."""

import math
import statistics
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from lowres.core.errors import InputError
from lowres.core.messages import counted, format_duration
from lowres.core.settings.recipe import Recipe
from lowres.runs.back_translation import SEARCH
from lowres.runs.speeds import (
    Setup,
    Stop,
    has_stopped_early,
    is_gpu,
    is_timed,
    mean_at_once,
    shipped_measurements,
    validation_sentences,
)
from lowres.runs.workload import TOKENS_PER_PAIR, Workload
from lowres.store.run_records import RunResult
from lowres.store.runs import run_folder, run_ids
from lowres.store.workspace import Workspace

RUNS_CONSULTED = 100
NEAREST_RUNS = 3
ALIKE = 0.3  # a run is consulted if it is hardly less similar than the most similar one
ASSUMED_PAIRS = 1000  # in a validation or test set that is not prepared
ASSUMED_EPOCHS = (20, 1000)  # in which early stopping finds the best checkpoint, until recorded runs tell
FEWEST_STOPS = 3
STOP_EXPONENT = 0.5  # assumed: four times the pairs take twice the updates
# No record holds these times. docs/performance.md has them for a first and a second run on 50,000 pairs.
PREPARING_SECONDS_PER_PAIR, ALIGNING_SECONDS_PER_PAIR = 6 / 50_000, 108 / 50_000
ONE_CORE = Setup()


class Span(NamedTuple):
    """From the least to the most that early stopping and pruning allow."""

    low: float = 0.0
    high: float = 0.0

    @classmethod
    def total(cls, spans: Iterable["Span"]) -> "Span":
        return cls(*map(math.fsum, zip(*spans, strict=True)))

    def plus(self, seconds: float) -> "Span":
        return Span(self.low + seconds, self.high + seconds)

    def times(self, factor: float) -> "Span":
        return Span(self.low * factor, self.high * factor)

    def as_duration(self) -> str:
        return " to ".join(dict.fromkeys(map(format_duration, self)))


@dataclass(frozen=True)
class _Timed:
    """A finished run's times, as multiples of what the shipped speeds predict for it."""

    work: Workload
    plugins: frozenset[str]
    training: float
    decoding: float


class Estimator:
    """Reads the workspace once, for any number of estimates. Without one it has the shipped measurements alone.

    `pairs` are the training pairs and `valid_pairs` the validation set's; None where they are unknown.
    """

    def __init__(self, workspace: Workspace | None, setup: Setup = ONE_CORE) -> None:
        shipped, finished = shipped_measurements(), _newest_results(workspace) if workspace else []
        self._speeds = shipped.gpu if setup.gpu else shipped.cpu
        own_stops = [Stop.of(result) for result in finished if has_stopped_early(result)]
        self._stops = own_stops if len(own_stops) >= FEWEST_STOPS else shipped.stops
        self._consulted = _on_one_machine(finished, setup)
        # A cluster's nodes may have bf16 where the machine that asks has not.
        ran_in_bf16 = any(result.provenance[-1].precision == "bf16" for result in self._consulted)
        self.setup = replace(setup, has_bf16=setup.has_bf16 or ran_in_bf16)
        # Runs that overlapped in time shared their GPU, unless each worker is to have its own.
        sharers = mean_at_once(self._consulted) if setup.sharers > 1 else [1.0] * len(self._consulted)
        self._timed = [self._time(*each) for each in zip(self._consulted, sharers, strict=True)]

    @property
    def basis(self) -> str:
        """What the estimates rest on, to print beside them."""
        if not self._consulted:
            return f"at the speed of {self._speeds.source}, since no run on such a device has finished here"
        last = self._consulted[0].provenance[-1]
        where = f"{last.hardware}, {counted(last.threads, 'thread')}, {last.precision}"
        scaled = ", scaled for runs that take bf16" if self.setup.has_bf16 and last.precision != "bf16" else ""
        return f"at the speed of this workspace's finished runs on {where}{scaled}"

    @property
    def stopping_basis(self) -> str:
        """What the ranges of `updates` rest on."""
        if self._stops:
            return f"early stopping is expected where it ended {counted(len(self._stops), 'recorded run')}"
        return "early stopping is assumed to find the best checkpoint in {:,} to {:,} epochs".format(*ASSUMED_EPOCHS)

    def updates(self, recipe: Recipe, pairs: int | None) -> Span:
        train = recipe.train
        if not train.patience:
            return Span(train.max_updates, train.max_updates)
        per_update = Workload.of(recipe, pairs).batch_tokens * train.accumulation
        best = self._tokens_to_best(pairs).times(1 / per_update) if pairs else Span(0, train.max_updates)
        earliest = max(train.warmup_updates, train.both_directions_updates, train.validate_every)
        return Span(*(min(round(max(update, earliest)) + train.patience, train.max_updates) for update in best))

    def seconds(
        self, recipe: Recipe, pairs: int | None, valid_pairs: int | None = None, updates: float | None = None
    ) -> float:
        """To start, train and validate for `updates`, by default all of `train.max_updates`."""
        train, work, speeds = recipe.train, Workload.of(recipe, pairs), self._speeds
        updates = train.max_updates if updates is None else updates
        sentences = min(filter(None, (train.validation_sentences, valid_pairs)), default=ASSUMED_PAIRS)
        nearest = self._nearest(recipe, work)
        update = train.accumulation * speeds.batch_seconds(work, self.setup) * _median(one.training for one in nearest)
        validation = speeds.validation_seconds(work, self.setup, sentences, train.validation_beam)
        validation *= _median(one.decoding for one in nearest)
        start = speeds.start_seconds + (pairs or 0) * PREPARING_SECONDS_PER_PAIR
        return start + updates * update + math.ceil(updates / train.validate_every) * validation

    def span(self, recipe: Recipe, pairs: int | None, valid_pairs: int | None = None, done: int = 0) -> Span:
        """The seconds of a run that has `done` updates behind it, with the runs that it trains first."""
        least = recipe.train.validate_every  # for a run that has outlasted the expectation
        left = (max(end - done, min(least, recipe.train.max_updates - done)) for end in self.updates(recipe, pairs))
        own = Span(*(self.seconds(recipe, pairs, valid_pairs, updates) for updates in left))
        if done:
            return own
        first = [own] if recipe.transfer.parent_corpus else []
        if sentences := recipe.transfer.back_translation:
            reverse = recipe.of_reverse_model()
            translating = self.decoding_seconds(reverse, sentences, SEARCH.beam)
            first.append(self.span(reverse, pairs, valid_pairs).plus(translating))
        return Span.total([own, *first])

    def decoding_seconds(self, recipe: Recipe, sentences: int | None, beam: int) -> float:
        work = Workload.of(recipe)
        seconds = self._speeds.decoding_seconds(work, self.setup, sentences or ASSUMED_PAIRS, beam)
        return seconds * _median(one.decoding for one in self._nearest(recipe, work))

    def _tokens_to_best(self, pairs: int) -> Span:
        if not self._stops:
            return Span(*ASSUMED_EPOCHS).times(pairs * TOKENS_PER_PAIR)
        distances = [abs(math.log(stop.pairs / pairs)) for stop in self._stops]
        limit = sorted(distances)[:FEWEST_STOPS][-1]
        near = (stop for stop, distance in zip(self._stops, distances, strict=True) if distance <= limit)
        tokens = [stop.tokens * (pairs / stop.pairs) ** STOP_EXPONENT for stop in near]
        return Span(min(tokens), max(tokens))

    def _time(self, result: RunResult, sharers: float) -> _Timed:
        recipe, setup = result.spec.recipe, Setup.of(result, sharers)
        work, sentences = Workload.of(recipe, result.size), validation_sentences(result)
        batch = self._speeds.batch_seconds(work, setup)
        validation = self._speeds.validation_seconds(work, setup, sentences, recipe.train.validation_beam)
        return _Timed(
            work,
            _plugins(recipe),
            training=work.batch_tokens / result.tokens_per_second / batch,
            decoding=result.validation_seconds / len(result.curve) / validation,
        )

    def _nearest(self, recipe: Recipe, work: Workload) -> list[_Timed]:
        """Efficiency depends on the kind of network, its plug-ins and its size. Of equals, the newest."""

        def distance(one: _Timed) -> float:
            unlike = (one.work.family != work.family) + (one.plugins != _plugins(recipe))
            return 2 * unlike + abs(math.log(one.work.operations / work.operations))

        nearest = sorted(self._timed, key=distance)[:NEAREST_RUNS]
        return [one for one in nearest if distance(one) <= distance(nearest[0]) + ALIKE]


def aligning_seconds(recipe: Recipe, pairs: int | None) -> float:
    """What the first run on a subset and a vocabulary spends on word alignments, which later ones find cached."""
    rates = recipe.regularization
    users = rates.word_swap, rates.word_copy, rates.guided_alignment, recipe.model.gender_tags
    return ((pairs or 0) + recipe.transfer.back_translation) * ALIGNING_SECONDS_PER_PAIR if any(users) else 0.0


def _newest_results(workspace: Workspace) -> list[RunResult]:
    finished = []
    for run_id in reversed(run_ids(workspace)[-RUNS_CONSULTED:]):
        with suppress(InputError):  # one unreadable run must not hide the others
            if (result := run_folder(workspace, run_id).read_result()) and is_timed(result):
                finished.append(result)
    return finished


def _on_one_machine(results: Sequence[RunResult], setup: Setup) -> list[RunResult]:
    """Those like the newest run on the asked device, with the asked threads if there is one.

    Speeds of several machines would make the estimates of one table disagree with each other.
    """

    def machine(result: RunResult) -> tuple[str, int]:
        return result.provenance[-1].hardware, Setup.of(result).threads

    fitting = [
        result
        for result in results
        if is_gpu(machine(result)[0]) == setup.gpu and setup.precision in ("auto", result.provenance[-1].precision)
    ]
    fitting.sort(key=lambda result: not setup.gpu and machine(result)[1] != setup.threads)
    return [result for result in fitting if machine(result) == machine(fitting[0])]


def _plugins(recipe: Recipe) -> frozenset[str]:
    return frozenset(plugin.name for plugin in recipe.plugins if plugin.is_on)


def _median(factors: Iterable[float]) -> float:
    return statistics.median(list(factors) or [1.0])
