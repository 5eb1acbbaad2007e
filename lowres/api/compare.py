"""`lowres.compare`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lowres.api.arguments import PathArgument, RunArgument, finished_runs, make_runtime, open_workspace
from lowres.api.results import DataFrame, Result, data_frame
from lowres.api.verb import verb
from lowres.core.errors import InputError
from lowres.core.messages import warn
from lowres.core.settings.loading import validate
from lowres.core.settings.runtime import Precision
from lowres.experiments.verdicts.compare import Comparison, compare_runs
from lowres.metrics.collapse import collapse_sign
from lowres.runs.evaluate import get_or_evaluate, hypotheses_path
from lowres.runs.scored_corpus import corpus_to_score
from lowres.store.corpora import CorpusInfo, Split
from lowres.store.identity import Decoding
from lowres.store.runs import Evaluation, RunResult
from lowres.store.workspace import read_lines


@dataclass(frozen=True, repr=False)
class CompareResult(Result):
    """Two runs side by side. In each DataFrame, `a` is the first and `b` the second."""

    comparison: Comparison
    evaluations: list[Evaluation]
    corpus: CorpusInfo
    split: Split
    hypotheses: list[Path]
    overlap: str

    in_repr = ("runs", "split")

    @property
    def runs(self) -> list[str]:
        return self.comparison.runs

    @property
    def settings(self) -> DataFrame:
        """A line for each setting that differs."""
        lines = ({"setting": key, "a": a, "b": b} for key, (a, b) in self.comparison.settings.items())
        return data_frame(lines, ["setting", "a", "b"])

    @property
    def scores(self) -> DataFrame:
        """A line for each metric. `low` and `high` bound the 95% interval of the difference, b - a."""
        return data_frame(
            {"metric": metric, "a": one.scores[0], "b": one.scores[1], "difference": one.difference}
            | dict(zip(("low", "high"), one.difference_interval, strict=True))
            | {"p_value": one.p_value, "p_two_sided": one.p_two_sided}
            for metric, one in self.comparison.metrics.items()
        )

    @property
    def by_length(self) -> DataFrame:
        """A line for each band of reference lengths and each metric."""
        return data_frame(
            {"tokens": band.tokens, "sentences": band.sentences, "metric": metric, "a": a, "b": b}
            for band in self.comparison.by_length
            for metric, (a, b) in band.scores.items()
        )

    @property
    def examples(self) -> DataFrame:
        """The sentences whose chrF++ differs most, in either direction."""
        columns = ["line", "source", "reference", "a", "b", "chrf_a", "chrf_b"]
        lines = (
            (one.line, one.source, one.reference, *one.translations, *one.chrf) for one in self.comparison.examples
        )
        return data_frame((dict(zip(columns, line, strict=True)) for line in lines), columns)

    def summary(self) -> list[str]:
        info, beam = self.corpus, self.evaluations[0].spec.decoding.beam
        return [
            f"A = run {self.runs[0]}, B = run {self.runs[1]}",
            f"{info.pairs[self.split]:,} {self.split} sentences of {info.name} ({info.form} text), beam {beam}",
        ]

    def display_parts(self) -> Iterator["str | DataFrame"]:
        yield from (*self.summary(), self.overlap)
        yield from (self.settings, self.scores)
        yield "The interval and the p-values cover the choice of sentences only, not the randomness of training."
        yield self.examples


@verb
def compare(
    first: RunArgument,
    second: RunArgument,
    *,
    split: Literal["test", "valid"] = "test",
    corpus: str | None = None,
    beam: int = 5,
    examples: int = 3,
    device: str = "auto",
    precision: Precision = "auto",
    threads: int | None = None,
    workspace: PathArgument | None = None,
) -> CompareResult:
    """How two runs differ in settings, scores and translations. `lowres compare --help` explains the options."""
    if examples < 0:
        raise InputError(f"--examples is {examples} but must be 0 or more")
    home = open_workspace(workspace, first, second)
    decoding, runtime = validate(Decoding, {"beam": beam}), make_runtime(device, precision, threads)
    folders = finished_runs(home, first, second)
    runs = [RunResult.read(folder.result) for folder in folders]
    scored_on, overlap = corpus_to_score(home, runs, split, corpus)
    pairs, info = scored_on.read(split), scored_on.info
    evaluations = [get_or_evaluate(home, [folder], scored_on, split, decoding, runtime) for folder in folders]
    paths = [hypotheses_path(home, evaluation) for evaluation in evaluations]
    translations = [read_lines(path) for path in paths]
    for side, evaluation, lines in zip("AB", evaluations, translations, strict=True):
        if sign := collapse_sign(evaluation.scores, lines, [target for _, target in pairs]):
            warn(f"{side} {sign}; it has collapsed or has not trained for long")
    comparison = compare_runs(runs, translations, pairs, info.bleu_tokenizer, examples)
    return CompareResult(comparison, evaluations, info, split, paths, overlap)
