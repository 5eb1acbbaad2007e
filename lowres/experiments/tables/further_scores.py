"""Adding the scores of other metrics to a table's result records. Nothing is ever trained for one."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from lowres.core.messages import progress, warn
from lowres.core.settings.metric_info import MetricInfo
from lowres.core.settings.runtime import Runtime
from lowres.experiments.tables.metrics import LOSS_PER_CHARACTER
from lowres.experiments.tables.plan import Entry, TablePlan
from lowres.experiments.tables.result_records import ResultRecord, make_record
from lowres.metrics.scoring import Score, Scorer
from lowres.metrics.significance import Resampled, draw_digest, resample
from lowres.runs.evaluate import get_or_evaluate, hypotheses_path, read_hypotheses
from lowres.store.corpora import Corpus
from lowres.store.runs import RunFolder, run_folder
from lowres.store.workspace import Damaged, read_lines

LOSS_SIGNATURE = "unit:bits-per-character|unknown:8-bits-per-byte"


def add_further_scores(plan: TablePlan, runtime: Runtime | None) -> None:
    """From the stored translations. With a `runtime` also from the weights: the loss, and lost translations."""
    metrics = [metric for metric in plan.results.further if metric.can_compute]
    found = plan.entries_with_records()
    if not (metrics and found and plan.corpus):
        return
    measuring = _Measuring(plan, plan.corpus, metrics, runtime)
    if todo := [(entry, record) for entry, record in found if measuring.lacking(record)]:
        with progress("scoring", len(todo)) as show:
            for done, (entry, record) in enumerate(todo, 1):
                try:
                    measuring.complete(entry, record)
                except Damaged as damage:
                    warn(str(damage))
                show(done, "")
        plan.results.refresh()


class _Measuring:
    def __init__(self, plan: TablePlan, corpus: Corpus, metrics: Sequence[MetricInfo], runtime: Runtime | None) -> None:
        self.plan, self.corpus, self.metrics, self.runtime = plan, corpus, metrics, runtime
        self.workspace, self.split = plan.workspace, plan.ablation.settings.split
        sources, self.references = zip(*corpus.read(self.split), strict=True)
        self.scorers = {
            metric: Scorer(metric, self.references, corpus.info.bleu_tokenizer, sources)
            for metric in metrics
            if metric != LOSS_PER_CHARACTER
        }

    def lacking(self, record: ResultRecord) -> list[MetricInfo]:
        """Also those that another version of a library scored or resampled."""
        return [
            metric
            for metric in self.metrics
            if not record.has(metric) or (record.signature(metric), record.measure(metric).draw) != self._today(metric)
        ]

    def complete(self, entry: Entry, record: ResultRecord) -> None:
        runs = [run_folder(self.workspace, run.id) for run in record.runs] if self.plan.is_trained(entry) else []
        translations = read_hypotheses(self.workspace, record.evaluation)
        if translations is None and runs and self.runtime and self.scorers.keys() & self.lacking(record):
            record, translations = self._translate_again(entry, record, runs, self.runtime)
        for metric in self.lacking(record):
            if metric in self.scorers and translations is not None:
                scorer = self.scorers[metric]
                self._store(record, metric, resample(scorer.statistics(translations), scorer.value))
            elif metric == LOSS_PER_CHARACTER and runs and self.runtime:
                self._store(record, metric, loss_per_character(runs, self.corpus, self.runtime))

    def _today(self, metric: MetricInfo) -> tuple[str, str]:
        if metric in self.scorers:
            return self.scorers[metric].signature, draw_digest(len(self.references))
        return LOSS_SIGNATURE, draw_digest(self.corpus.info.pairs["valid"])

    def _translate_again(
        self, entry: Entry, old: ResultRecord, runs: Sequence[RunFolder], runtime: Runtime
    ) -> tuple[ResultRecord, list[str]]:
        """Other hardware may translate otherwise, and all of a record's scores are of one text. So it is made anew."""
        evaluation = get_or_evaluate(self.workspace, runs, self.corpus, self.split, entry.row.decoding, runtime)
        translations = read_lines(hypotheses_path(self.workspace, evaluation))
        record = make_record(evaluation, old.runs, translations, self.references).model_copy(update={"bias": old.bias})
        record.write_into(self.workspace.records)
        return record, translations

    def _store(self, record: ResultRecord, metric: MetricInfo, measure: Resampled) -> None:
        score = Score(metric=metric, value=measure.score, signature=self._today(metric)[0])
        record.further_score(score, measure).write_into(self.workspace.records, record.evaluation.id)


def loss_per_character(runs: Sequence[RunFolder], corpus: Corpus, runtime: Runtime) -> Resampled:
    """On the validation set."""
    from lowres.runs.translator import Translator  # imports torch

    pairs = corpus.read("valid")
    characters = [len(unicodedata.normalize("NFC", target)) + 1 for _, target in pairs]  # with the line's end
    statistics = np.column_stack([Translator(runs, runtime).sentence_losses(pairs), characters])
    return resample(statistics, lambda totals: float(totals[0] / totals[1]))
