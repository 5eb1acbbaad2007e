"""Training and scoring what a table lacks, in this process or in several workers."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import sacrebleu
from filelock import Timeout

from lowres.bias.challenge import Challenge
from lowres.bias.judge import get_or_translate, judge, signature
from lowres.bias.languages import target_language
from lowres.console import note, warn
from lowres.data.corpus import Corpus, Split
from lowres.data.subsets import select_subset
from lowres.errors import InputError, RunFailed
from lowres.evaluation import get_or_evaluate, hypotheses_path
from lowres.experiments.table_plan import Entry, TablePlan, own_records
from lowres.launch import Launch, run_workers
from lowres.records import run_folder, run_lock_name
from lowres.reports.result_records import make_record, read_record, record_path
from lowres.runs import RunRequest, get_or_train
from lowres.training.runtime import Runtime
from lowres.workspace import Workspace, read_lines


def complete(plan: TablePlan, entries: Sequence[Entry], runtime: Runtime, launch: Launch) -> None:
    """Train and score `entries`. A run that fails is reported and leaves its entry without a record."""
    if not entries or plan.corpus is None:
        return
    if plan.shows_bias and plan.challenge is None:
        warn("finished runs were not scored, since WinoMT is not downloaded; give --winomt, or leave out --no-train")
        return
    for record in plan.records():  # said now, and not after hours of training
        if not record.signature("bleu").endswith(f"version:{sacrebleu.__version__}"):
            raise InputError(
                f"record {record.evaluation.id} has the signature {record.signature('bleu')}, but sacrebleu "
                f"{sacrebleu.__version__} is installed; install that version, or pass --no-records to start afresh"
            )
    work = _Work(plan.workspace, plan.corpus, plan.ablation.settings.split, plan.challenge, tuple(entries), time.time())
    if launch == Launch():
        work(runtime)
    else:
        run_workers(work, plan.workspace, runtime, launch)


@dataclass(frozen=True)
class _Work:
    workspace: Workspace
    corpus: Corpus
    split: Split
    challenge: Challenge | None
    entries: tuple[Entry, ...]
    started: float

    def __call__(self, runtime: Runtime) -> None:
        """Take what no other process has taken, then wait for the rest, so that all is done when one returns."""
        taken = [entry for entry in self.entries if not self._try(entry, runtime)]
        for entry in taken:
            with self.workspace.lock(_lock_name(entry)):
                self._do(entry, runtime)

    def _try(self, entry: Entry, runtime: Runtime) -> bool:
        lock = self.workspace.lock(_lock_name(entry))
        try:
            lock.acquire(timeout=0)
        except Timeout:
            return False
        try:
            if any(self.workspace.is_locked(run_lock_name(run_id)) for run_id in entry.run_ids):
                return False
            self._do(entry, runtime)
            return True
        finally:
            lock.release()

    def _do(self, entry: Entry, runtime: Runtime) -> None:
        workspace, decoding = self.workspace, entry.row.decoding
        if self._is_done(entry) or any(map(self._just_failed, entry.run_ids)):
            return
        name = f"row {entry.row.number}, {entry.size}, sample {entry.sample}"
        note(f"[{self.entries.index(entry) + 1}/{len(self.entries)}] {name}: {entry.row.label}")
        subset = select_subset(self.corpus, entry.size, entry.sample)
        try:
            requests = [RunRequest(recipe, subset, entry.seed) for recipe in entry.recipes]
            runs = [get_or_train(workspace, request, runtime).result for request in requests]
            folders = [run_folder(workspace, run.id) for run in runs]
            evaluation = get_or_evaluate(workspace, folders, self.corpus, self.split, decoding, runtime)
            bias = None
            if self.challenge:
                translations = read_lines(get_or_translate(workspace, folders, self.challenge, decoding, runtime))
                bias = judge(self.challenge, translations, target_language(self.corpus.info))
        except RunFailed as failure:
            warn(f"{name}: {failure}")
            return
        hypotheses = read_lines(hypotheses_path(workspace, evaluation.id))
        references = [target for _, target in self.corpus.read(self.split)]
        # A run may have been trained under other names for its helpers, and a record must match this row's.
        runs = [run.model_copy(update={"spec": request.spec}) for run, request in zip(runs, requests, strict=True)]
        record = make_record(evaluation, runs, hypotheses, references)
        record.model_copy(update={"bias": bias}).write_into(own_records(workspace))

    def _is_done(self, entry: Entry) -> bool:
        path = record_path(own_records(self.workspace), entry.evaluation_id)
        if not path.exists() or self.challenge is None:
            return path.exists()
        bias = read_record(path).bias
        return bias is not None and bias.signature == signature(self.challenge, target_language(self.corpus.info))

    def _just_failed(self, run_id: str) -> bool:
        """A failed run gets one more try for each command, not one for each worker and each row that needs it."""
        folder = run_folder(self.workspace, run_id)
        failed = not folder.result.exists() and folder.read_progress().state == "failed"
        return failed and folder.progress.stat().st_mtime >= self.started


def _lock_name(entry: Entry) -> str:
    return f"record-{entry.evaluation_id}"
