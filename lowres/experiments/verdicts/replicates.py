"""Training and scoring pairs of runs, without and with a change, until the sequential test can tell."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from filelock import Timeout

from lowres.core.errors import InputError, LowresError
from lowres.core.messages import note
from lowres.core.settings.loading import flatten
from lowres.core.settings.metric_info import MetricInfo
from lowres.core.settings.recipe import Recipe
from lowres.core.settings.runtime import Runtime
from lowres.data.corpora.subsets import select_subset
from lowres.experiments.tables.checks import TOLERATED_SHARE
from lowres.experiments.tables.further_scores import LOSS_SIGNATURE, loss_per_character
from lowres.experiments.tables.metrics import LOSS_PER_CHARACTER
from lowres.experiments.verdicts.sequential import FIRST_LOOK, Look, look
from lowres.experiments.workers.launch import Launch, run_workers
from lowres.metrics.collapse import is_collapsed
from lowres.metrics.significance import Resampled, SentenceStatistics
from lowres.runs.evaluate import get_or_evaluate, hypotheses_path
from lowres.runs.train import RunRequest, get_or_train
from lowres.store.corpora import Corpus
from lowres.store.identity import Decoding
from lowres.store.origins import Origin, read_origins
from lowres.store.run_records import RunResult
from lowres.store.runs import run_folder
from lowres.store.workspace import Workspace, read_lines


@dataclass(frozen=True)
class System:
    recipe: Recipe
    decoding: Decoding

    def flat(self) -> dict[str, Any]:
        return self.recipe.flat() | flatten({"decoding": self.decoding.model_dump()})


class Slot(NamedTuple):
    replicate: int
    changed: bool


@dataclass(frozen=True)
class Question:
    """Does the change help? It is pickled for the workers."""

    workspace: Workspace
    corpus: Corpus
    size: int | str
    sample: int | None
    """None gives each replicate the sample of its seed's number, as in a table."""
    base: System
    changed: System
    metric: MetricInfo
    margin: float
    max_replicates: int
    origin: Origin
    skipped: int = 0
    """Seeds, and samples, before the first replicate's."""

    def system(self, slot: Slot) -> System:
        return self.changed if slot.changed else self.base

    def request(self, slot: Slot) -> RunRequest:
        seed = self.skipped + slot.replicate
        subset = select_subset(self.corpus, self.size, seed if self.sample is None else self.sample)
        return RunRequest(self.system(slot).recipe, subset, seed, self.origin)


@dataclass(frozen=True)
class Measured:
    run: RunResult
    score: Resampled
    signature: str
    collapsed: bool


class Evidence:
    """The runs that this process has scored. Pairs count in order, so the verdict never depends on the workers."""

    def __init__(self, question: Question) -> None:
        self.question = question
        self.pairs: list[tuple[Measured, Measured]] = []
        """Without and with the change, up to the one that settled the question."""
        self.latest: Look | None = None
        self._measured: dict[Slot, Measured] = {}

    @property
    def has_all_collapsed(self) -> bool:
        return len(self.pairs) >= FIRST_LOOK and all(one.collapsed for pair in self.pairs for one in pair)

    @property
    def is_final(self) -> bool:
        return self.has_all_collapsed or (self.latest is not None and self.latest.verdict != "undecided")

    def wanted(self) -> list[Slot]:
        """In order. None once the question is settled, or cannot be."""
        if self.is_final:
            return []
        replicates = range(len(self.pairs) + 1, self.question.max_replicates + 1)
        slots = (Slot(replicate, changed) for replicate in replicates for changed in (False, True))
        return [slot for slot in slots if slot not in self._measured]

    def is_trained(self, slot: Slot) -> bool:
        return run_folder(self.question.workspace, self.question.request(slot).id).result.exists()

    def add(self, slot: Slot, runtime: Runtime) -> None:
        if not self.is_trained(slot):
            side, most = "with" if slot.changed else "without", self.question.max_replicates
            note(f"replicate {slot.replicate} of at most {most}, {side} the change{self._so_far()}")
        self._measured[slot] = _measure(self.question, slot, runtime)
        self._take_pairs()

    def _take_pairs(self) -> None:
        question = self.question
        while not self.is_final:
            base, changed = (self._measured.get(Slot(len(self.pairs) + 1, side)) for side in (False, True))
            if not (base and changed):
                return
            _check_same_pairs(base.run, changed.run)
            self.pairs.append((base, changed))
            if len(self.pairs) >= FIRST_LOOK:
                without, with_it = ([pair[side].score for pair in self.pairs] for side in (0, 1))
                latest = look(with_it, without, question.metric, question.margin)
                self.latest = replace(latest, verdict="undecided") if self.has_all_collapsed else latest

    def _so_far(self) -> str:
        if not self.latest:
            return ""
        low, high = self.latest.interval
        return f"; so far {self.latest.difference:+.3g} {self.question.metric.label} [{low:.3g}, {high:.3g}]"


class _Settled(LowresError):
    """Raised by the worker that can tell. As any error it stops the others, whose runs stay resumable."""


def _past_studies(question: Question) -> Question:
    """A study's winner was picked for the luck of its runs. Reused, they would more than double the false `better`s."""

    def is_of_a_study(slot: Slot) -> bool:
        origins = read_origins(run_folder(question.workspace, question.request(slot).id))
        return bool(origins and origins[0].study)  # the oldest, so that a later study does not move a verdict

    while any(is_of_a_study(Slot(1, changed)) for changed in (False, True)):
        question = replace(question, skipped=question.skipped + 1)
    if question.skipped:
        note(f"starting from seed {question.skipped + 1}, since a study has chosen by the runs before it")
    return question


def gather_evidence(question: Question, runtime: Runtime, launch: Launch) -> Evidence:
    question = _past_studies(question)
    evidence = Evidence(question)
    while (wanted := evidence.wanted()) and evidence.is_trained(wanted[0]):
        evidence.add(wanted[0], runtime)
    if wanted:
        runtime.observer.before_workers(question.workspace, runtime)
    if wanted and launch != Launch():
        with suppress(_Settled):
            run_workers(_Work(question), question.workspace, runtime, launch)
    while wanted := evidence.wanted():
        evidence.add(wanted[0], runtime)
    return evidence


@dataclass(frozen=True)
class _Work:
    question: Question

    def __call__(self, runtime: Runtime) -> None:
        evidence = Evidence(self.question)
        while wanted := evidence.wanted():
            with ExitStack() as held:
                evidence.add(self._claim(evidence, wanted, held), runtime)
        raise _Settled("the verdict is known")

    def _claim(self, evidence: Evidence, wanted: list[Slot], held: ExitStack) -> Slot:
        """The first that is trained or that no other worker has. If all are taken, the first, to wait for it."""
        for slot in wanted:
            if evidence.is_trained(slot):
                return slot
            with suppress(Timeout):
                lock = self.question.workspace.lock(f"verdict-{self.question.request(slot).id}")
                held.enter_context(lock.acquire(timeout=0))
                return slot
        return wanted[0]


def _measure(question: Question, slot: Slot, runtime: Runtime) -> Measured:
    workspace, corpus, metric = question.workspace, question.corpus, question.metric
    run = get_or_train(workspace, question.request(slot), runtime).result
    folder, decoding = run_folder(workspace, run.id), question.system(slot).decoding
    evaluation = get_or_evaluate(workspace, [folder], corpus, "valid", decoding, runtime)
    sources, references = zip(*corpus.read("valid"), strict=True)
    lines = read_lines(hypotheses_path(workspace, evaluation))
    collapsed = is_collapsed(evaluation.scores, lines, references)
    if metric == LOSS_PER_CHARACTER:
        return Measured(run, loss_per_character([folder], corpus, runtime), LOSS_SIGNATURE, collapsed)
    statistics = SentenceStatistics(lines, references, corpus.info.bleu_tokenizer, [metric], sources)
    return Measured(run, statistics.resample()[metric.name], statistics.scorers[metric.name].signature, collapsed)


def _check_same_pairs(base: RunResult, changed: RunResult) -> None:
    """As in a table: one limit in subwords leaves out other pairs for each vocabulary."""
    limit = base.spec.recipe.train.max_length
    if base.left_out is None or changed.left_out is None or limit != changed.spec.recipe.train.max_length:
        return
    if limit and abs(base.left_out - changed.left_out) > TOLERATED_SHARE * base.size:
        raise InputError(
            f"train.max_length = {limit} leaves out {base.left_out:,} training pairs without the change and "
            f"{changed.left_out:,} with it, so the runs would compare data; set it to 0"
        )
