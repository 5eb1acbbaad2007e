"""`lowres.compare`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import fspath
from pathlib import Path
from typing import Literal

from lowres.api.arguments import (
    PathArgument,
    Plugins,
    RunArgument,
    as_path,
    make_runtime,
    named_plugins,
    open_workspace,
)
from lowres.api.error_files import ErrorFiles
from lowres.api.results import DataFrame, Result, data_frame
from lowres.api.verb import verb
from lowres.core.errors import InputError
from lowres.core.settings.loading import validate
from lowres.core.settings.runtime import Precision
from lowres.data.corpora.catalog import open_corpus
from lowres.experiments.verdicts.compare import Comparison, compare_runs
from lowres.metrics.catalog import chosen_metrics, sentence_metric
from lowres.metrics.collapse import collapse_sign, warn_of_collapse
from lowres.metrics.significance import SentenceStatistics
from lowres.runs.analysis.sentences import RankedSentences, Sentence, rank_sentences
from lowres.runs.analysis.words import COLUMNS, System, WordAccuracy, accuracy_by_frequency
from lowres.runs.evaluate import get_or_evaluate, hypotheses_path
from lowres.runs.outside import score_file
from lowres.runs.scored_corpus import corpus_to_score
from lowres.store.corpora import CorpusInfo, Split
from lowres.store.identity import Decoding
from lowres.store.run_lookup import find_finished_run, runs_named
from lowres.store.run_records import Evaluation, RunResult
from lowres.store.runs import RunFolder, run_ids
from lowres.store.workspace import Workspace, read_lines


@dataclass(frozen=True, repr=False)
class CompareResult(Result):
    """Two runs or files of translations side by side. In each DataFrame, `a` is the first and `b` the second."""

    comparison: Comparison
    evaluations: list[Evaluation]
    corpus: CorpusInfo
    split: Split
    hypotheses: list[Path]
    overlap: str
    ranked: RankedSentences
    extremes: list[Sentence]
    words: WordAccuracy
    collapsed: list[bool]
    processing: list[tuple[str, ...]]
    """What was done to a file's text to give it the corpus's form."""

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
    def sentences(self) -> DataFrame:
        """Every sentence with both translations and their scores, from b's greatest gain to its greatest loss."""
        return data_frame(self.ranked.rows(), self.ranked.columns())

    @property
    def examples(self) -> DataFrame:
        """The few `sentences` whose scores differ most, in either direction."""
        return data_frame(self.ranked.rows(self.extremes), self.ranked.columns())

    @property
    def word_accuracy(self) -> DataFrame:
        """A line for each band of frequencies in training and each run. If it is empty, `words.note` says why."""
        return data_frame(self.words.rows(), list(COLUMNS))

    def summary(self) -> list[str]:
        info, specs = self.corpus, [evaluation.spec for evaluation in self.evaluations]
        beam = next((f", beam {spec.decoding.beam}" for spec in specs if spec.runs), "")
        return [
            ", ".join(
                f"{side} = {'run' if spec.runs else 'file'} {name}{' (collapsed)' * collapsed}"
                for side, spec, name, collapsed in zip("AB", specs, self.runs, self.collapsed, strict=True)
            ),
            f"{info.pairs[self.split]:,} {self.split} sentences of {info.name} ({info.form} text){beam}",
        ]

    def display_parts(self) -> Iterator["str | DataFrame"]:
        yield from (*self.summary(), self.overlap)
        yield from (self.settings, self.scores)
        yield "The interval and the p-values cover the choice of sentences only; lowres.verdict covers training too."
        yield from (self.word_accuracy, self.words.note, self.examples)


@verb
def compare(
    first: RunArgument,
    second: RunArgument,
    *,
    split: Literal["test", "valid"] = "test",
    corpus: str | None = None,
    beam: int = 5,
    metric: Sequence[str] | str = (),
    plugins: Plugins = (),
    examples: int = 3,
    tsv: PathArgument | None = None,
    device: str = "auto",
    precision: Precision = "auto",
    threads: int | None = None,
    workspace: PathArgument | None = None,
) -> CompareResult:
    """How two runs or files of translations differ. `lowres compare --help` explains the options."""
    if examples < 0:
        raise InputError(f"--examples is {examples} but must be 0 or more")
    files = None if tsv is None else ErrorFiles.named(tsv)
    metrics = chosen_metrics(metric, named_plugins(plugins))
    home = open_workspace(workspace, first, second)
    decoding, runtime = validate(Decoding, {"beam": beam}), make_runtime(device, precision, threads)
    given = [_run_or_file(home, each) for each in (first, second)]
    results = [RunResult.read(each.result) if isinstance(each, RunFolder) else None for each in given]
    if runs := [run for run in results if run]:
        scored_on, overlap = corpus_to_score(home, runs, split, corpus)
    elif corpus:
        scored_on = open_corpus(home, corpus)
        overlap = scored_on.info.overlap_note(split)
    else:
        raise InputError("two files do not say what they translate; name their corpus with --corpus")
    pairs, info = scored_on.read(split), scored_on.info
    # First, so that a file is refused before a run is decoded.
    scored = {each: score_file(each, scored_on, split, metrics) for each in given if isinstance(each, Path)}
    evaluations = [
        scored[each].evaluation
        if isinstance(each, Path)
        else get_or_evaluate(home, [each], scored_on, split, decoding, runtime, metrics)
        for each in given
    ]
    paths = [hypotheses_path(home, evaluation) for evaluation in evaluations]
    translations = [read_lines(path) for path in paths]
    sources, references = zip(*pairs, strict=True)
    signs = [collapse_sign(one.scores, lines, references) for one, lines in zip(evaluations, translations, strict=True)]
    for side, sign in zip("AB", signs, strict=True):
        if sign:
            warn_of_collapse(side, sign)
    sides = [SentenceStatistics(lines, references, info.bleu_tokenizer, metrics, sources) for lines in translations]
    # Most sentences have a BLEU of 0.
    ranking = sentence_metric(metrics)
    scores = [[side.score(ranking.name, [row]) for row in range(len(pairs))] for side in sides]
    ranked = rank_sentences(ranking, pairs, translations, scores)
    systems = [
        System(name, lines, [run] if run else []) for name, lines, run in zip("AB", translations, results, strict=True)
    ]
    words = accuracy_by_frequency(scored_on, split, systems)
    if files:
        files.write(ranked, words, scored_on, split)
    named = [run or str(each) for run, each in zip(results, given, strict=True)]
    comparison, extremes = compare_runs(named, sides), ranked.extremes(examples)
    collapsed = [sign is not None for sign in signs]
    steps = [scored[each].steps if isinstance(each, Path) else () for each in given]
    return CompareResult(
        comparison, evaluations, info, split, paths, overlap, ranked, extremes, words, collapsed, steps
    )


def _run_or_file(workspace: Workspace, given: RunArgument) -> RunFolder | Path:
    """A run's name or id goes before a file of that name."""
    word, path = fspath(given), as_path(given)
    if runs_named(workspace, word) or word in run_ids(workspace) or path.is_dir():
        return find_finished_run(workspace, word)
    if not path.exists() and (path.suffix in (".txt", ".hyp", ".out") or len(path.parts) > 1):
        raise InputError(f"{word!r} is neither a run's id or name nor an exported folder, and no such file exists")
    return path if path.exists() else find_finished_run(workspace, word)
