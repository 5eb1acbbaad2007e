"""`lowres.evaluate`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from lowres.api.arguments import (
    PathArgument,
    Plugins,
    RunArgument,
    finished_runs,
    make_runtime,
    named_plugins,
    open_workspace,
)
from lowres.api.error_files import ErrorFiles
from lowres.api.results import DataFrame, Result, data_frame
from lowres.api.verb import verb
from lowres.core.settings.loading import validate
from lowres.core.settings.metric_info import MetricInfo
from lowres.core.settings.runtime import Precision
from lowres.metrics.catalog import chosen_metrics, sentence_metric
from lowres.metrics.collapse import collapse_sign, warn_of_collapse
from lowres.runs.analysis.sentences import RankedSentences, rank_sentences, sentence_scores
from lowres.runs.analysis.words import COLUMNS, System, WordAccuracy, accuracy_by_frequency
from lowres.runs.evaluate import get_or_evaluate, hypotheses_path
from lowres.runs.scored_corpus import corpus_to_score
from lowres.store.corpora import Corpus, Split
from lowres.store.identity import Decoding
from lowres.store.run_records import Evaluation, RunResult
from lowres.store.workspace import read_lines


@dataclass(frozen=True, repr=False)
class EvaluateResult(Result):
    """The scores of a run, or of an ensemble, on one split."""

    record: Evaluation
    """All that the workspace keeps about it."""
    scored_on: Corpus
    split: Split
    hypotheses: Path
    """The file with the translations."""
    overlap: str
    """What must be said beside the score about text shared with the training set, or nothing."""
    collapsed: bool
    trained: list[RunResult]
    metrics: list[MetricInfo]

    in_repr = ("runs", "split", "bleu", "chrf")

    @property
    def runs(self) -> list[str]:
        return list(self.record.spec.runs)

    @property
    def corpus(self) -> str:
        return self.scored_on.info.name

    @property
    def bleu(self) -> float:
        return self.record.scores.bleu

    @property
    def chrf(self) -> float:
        return self.record.scores.chrf

    @property
    def signature(self) -> str:
        """BLEU's."""
        return self.record.scores.signature

    @property
    def scores(self) -> DataFrame:
        """A line for each metric, with its signature."""
        scores = self.record.all_scores()
        return data_frame(
            {"metric": one.metric.label, "score": one.value, "signature": one.signature} for one in scores
        )

    @property
    def sentences(self) -> DataFrame:
        """Every sentence with its reference, translation and score, from best to worst. `line` is its place."""
        return data_frame(self.ranked.rows(), self.ranked.columns())

    @property
    def word_accuracy(self) -> DataFrame:
        """A line for each band of frequencies in training. If it is empty, `words.note` says why."""
        return data_frame(self.words.rows(), list(COLUMNS))

    @cached_property
    def ranked(self) -> RankedSentences:
        pairs, lines = self.scored_on.read(self.split), read_lines(self.hypotheses)
        metric = sentence_metric(self.metrics)
        scores = sentence_scores(metric, pairs, lines, self.scored_on.info.bleu_tokenizer)
        return rank_sentences(metric, pairs, [lines], [scores])

    @cached_property
    def words(self) -> WordAccuracy:
        system = System(f"run {' + '.join(self.runs)}", read_lines(self.hypotheses), self.trained)
        return accuracy_by_frequency(self.scored_on, self.split, [system])

    def heading(self) -> str:
        info, beam = self.scored_on.info, self.record.spec.decoding.beam
        return f"{info.name} {self.split}, {info.pairs[self.split]:,} sentences of {info.form} text, beam {beam}"

    def display_parts(self) -> Iterator["str | DataFrame"]:
        yield from (self.heading(), self.scores, self.overlap)
        yield "The model has collapsed or has not trained for long." if self.collapsed else ""


@verb
def evaluate(
    run: RunArgument,
    *more_runs: RunArgument,
    split: Literal["valid", "test"] = "test",
    corpus: str | None = None,
    metric: Sequence[str] | str = (),
    plugins: Plugins = (),
    beam: int = 5,
    length_penalty: float = 1.0,
    length_form: Literal["plain", "gnmt"] = "plain",
    coverage_penalty: float = 0.0,
    replace_unknown: bool = False,
    tsv: PathArgument | None = None,
    device: str = "auto",
    precision: Precision = "auto",
    threads: int | None = None,
    workspace: PathArgument | None = None,
) -> EvaluateResult:
    """Score a run, or an ensemble of several. `lowres evaluate --help` explains the options."""
    files = None if tsv is None else ErrorFiles.named(tsv)
    home = open_workspace(workspace, run, *more_runs)
    folders = finished_runs(home, run, *more_runs)
    penalties = {"length_penalty": length_penalty, "length_form": length_form, "coverage_penalty": coverage_penalty}
    decoding = validate(Decoding, {"beam": beam, "replace_unknown": replace_unknown} | penalties)
    runtime = make_runtime(device, precision, threads)
    metrics = chosen_metrics(metric, named_plugins(plugins))
    runs = [RunResult.read(folder.result) for folder in folders]
    data, overlap = corpus_to_score(home, runs, split, corpus)
    evaluation = get_or_evaluate(home, folders, data, split, decoding, runtime, metrics)
    hypotheses = hypotheses_path(home, evaluation)
    if sign := collapse_sign(evaluation.scores, read_lines(hypotheses), [target for _, target in data.read(split)]):
        warn_of_collapse("the model", sign)
    result = EvaluateResult(evaluation, data, split, hypotheses, overlap, sign is not None, runs, metrics)
    if files:
        files.write(result.ranked, result.words, data, split)
    return result
