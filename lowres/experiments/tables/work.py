"""Training and scoring what a table lacks, in this process or in several workers."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from filelock import Timeout

from lowres.core.errors import InputError, RunFailed, RunPruned
from lowres.core.failures import UnfitSettings, failed_for_its_settings
from lowres.core.messages import note, warn
from lowres.core.settings.runtime import Runtime
from lowres.data.corpora.subsets import select_subset
from lowres.experiments.bias.challenge import Challenge
from lowres.experiments.bias.judge import get_or_translate, judge, signature
from lowres.experiments.bias.languages import target_language
from lowres.experiments.tables.cost import cheapest_first
from lowres.experiments.tables.plan import Entry, TablePlan
from lowres.experiments.tables.result_records import ResultRecord, make_record
from lowres.experiments.tables.results import own_record
from lowres.experiments.workers.launch import Launch, run_workers
from lowres.runs.evaluate import get_or_evaluate, hypotheses_path
from lowres.runs.train import RunRequest, get_or_train
from lowres.store.corpora import Corpus, Split
from lowres.store.run_records import RunProgress, RunResult
from lowres.store.runs import run_folder, run_lock_name
from lowres.store.workspace import Damaged, Workspace, read_lines


def complete(plan: TablePlan, entries: Sequence[Entry], runtime: Runtime, launch: Launch) -> None:
    """Train and score `entries`. One whose run fails, is stopped or is damaged is reported, and gets no record.

    A failure of the surroundings, such as a full disk, would meet every other run too, and is raised.
    """
    assert plan.corpus is not None
    runtime.observer.before_workers(plan.workspace, runtime)
    entries = cheapest_first(plan, entries)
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
        if self._is_done(entry, runtime) or any(map(self._just_ended, entry.run_ids + entry.parent_ids)):
            return
        name = f"row {entry.row.number}, {entry.size}, sample {entry.sample}"
        name += f", seed {entry.seed}" if entry.seed != entry.sample and not entry.row.seeds else ""
        note(f"[{self.entries.index(entry) + 1}/{len(self.entries)}] {name}: {entry.row.label}")
        try:
            record = self._record(entry, runtime)
        except (RunFailed, RunPruned, InputError) as error:
            is_damaged_run = isinstance(error, Damaged) and error.path.is_relative_to(self.workspace.runs)
            if not (failed_for_its_settings(error) or isinstance(error, RunPruned) or is_damaged_run):
                raise
            warn(f"{name}: {error}")
            return
        record.write_into(self.workspace.records)
        runtime.observer.scored(self.workspace, runtime, entry.row.number, entry.row.label, record.evaluation)

    def _record(self, entry: Entry, runtime: Runtime) -> ResultRecord:
        workspace, decoding = self.workspace, entry.row.decoding
        subset = select_subset(self.corpus, entry.size, entry.sample)
        members = zip(entry.recipes, entry.seeds, entry.row.origins[entry.size], strict=True)
        requests = [RunRequest(recipe, subset, seed, origin) for recipe, seed, origin in members]
        runs = [self._train(request, runtime.model_copy(update={"label": entry.row.label})) for request in requests]
        folders = [run_folder(workspace, run.id) for run in runs]
        evaluation = get_or_evaluate(workspace, folders, self.corpus, self.split, decoding, runtime)
        bias = None
        if self.challenge:
            translations = read_lines(get_or_translate(workspace, folders, self.challenge, decoding, runtime))
            bias = judge(self.challenge, translations, target_language(self.corpus.info), runs)
        hypotheses = read_lines(hypotheses_path(workspace, evaluation))
        references = [target for _, target in self.corpus.read(self.split)]
        # A run may have been trained under other names for its helpers, and a record must match this row's.
        runs = [run.model_copy(update={"spec": request.spec}) for run, request in zip(runs, requests, strict=True)]
        return make_record(evaluation, runs, hypotheses, references).model_copy(update={"bias": bias})

    def _train(self, request: RunRequest, runtime: Runtime) -> RunResult:
        try:
            return get_or_train(self.workspace, request, runtime).result
        except UnfitSettings as error:  # the run never began, so it has left no sign of its own
            RunProgress(state="failed", message=str(error)).write(run_folder(self.workspace, request.id).progress)
            raise

    def _is_done(self, entry: Entry, runtime: Runtime) -> bool:
        record = own_record(self.workspace, entry.evaluation_id)
        if record is None or not record.is_in(runtime.precision):
            return False
        return not self.challenge or record.has_bias(signature(self.challenge, target_language(self.corpus.info)))

    def _just_ended(self, run_id: str) -> bool:
        """A failed or stopped run gets one try for each command, not one for each worker and each row that needs it."""
        folder = run_folder(self.workspace, run_id)
        ended = not folder.result.exists() and folder.read_progress().state in ("failed", "pruned")
        return ended and folder.progress.stat().st_mtime >= self.started


def _lock_name(entry: Entry) -> str:
    return f"record-{entry.evaluation_id}"
