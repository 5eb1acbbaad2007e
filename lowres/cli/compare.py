"""`lowres compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import lowres
from lowres.cli.common import AUTOMATIC, HardwareOptions, JsonFlag, print_columns, print_json
from lowres.core.messages import counted
from lowres.core.settings.labels import format_value
from lowres.experiments.verdicts.compare import Comparison
from lowres.runs.analysis.sentences import RankedSentences, Sentence, readable
from lowres.runs.analysis.words import WordAccuracy
from lowres.store.corpora import CorpusInfo


def compare(
    first: str,
    second: str,
    /,
    *,
    split: Literal["test", "valid"] = "test",
    corpus: str | None = None,
    beam: int = 5,
    metric: tuple[str, ...] = (),
    plugin: tuple[str, ...] = (),
    examples: int = 3,
    tsv: Path | None = None,
    hardware: HardwareOptions = AUTOMATIC,
    as_json: JsonFlag = False,
) -> None:
    """Show how two runs, or files of translations, differ in settings, scores and translations.

    Parameters
    ----------
    first
        The baseline: a run's name, id, id prefix or exported folder, or a file as `lowres score` takes it.
    second
        The run or file to compare with it.
    split
        The sentences to score.
    corpus
        Score on this corpus instead of the one that the runs were trained on. Two files need it.
    beam
        Hypotheses kept at each step.
    metric
        Also compare by this metric; repeat it for several. The first one sorts the sentences in place of chrF++.
    plugin
        A Python file whose metrics to add.
    examples
        Sentences to show in favor of each run.
    tsv
        Write every sentence with both translations to this file, sorted by gain, and the accuracy by word
        frequency to NAME.words.tsv beside it.
    """
    chosen: dict[str, Any] = {"metric": metric, "plugins": plugin, "examples": examples, "tsv": tsv}
    result = lowres.compare(first, second, split=split, corpus=corpus, beam=beam, **chosen, **asdict(hardware))
    comparison, evaluation = result.comparison, result.evaluations[0]
    if as_json:
        about = {"corpus": result.corpus.name, "split": split, "overlap": result.overlap, "collapsed": result.collapsed}
        signatures = {"signature": evaluation.scores.signature, "chrf_signature": evaluation.scores.chrf_signature}
        shown = [asdict(one) for one in result.extremes]
        for one in shown:
            one[result.ranked.metric.name] = one.pop("scores")
        errors = {"examples": shown, "word_accuracy": result.words.rows(), "word_accuracy_note": result.words.note}
        paths = {"hypotheses": [str(path) for path in result.hypotheses], "processing": result.processing}
        print_json(asdict(comparison) | errors | about | paths | signatures)
        return
    scores = evaluation.all_scores()
    labels = {score.metric.name: score.metric.label for score in scores}
    print(*result.summary(), sep="\n")
    print(f"{result.overlap}\n" if result.overlap else "")
    if all(evaluation.spec.runs for evaluation in result.evaluations):
        _print_settings(comparison)
    _print_scores(comparison, labels)
    print(*(f"{score.metric.label} {score.signature}" for score in scores), "", sep="\n")
    _print_lengths(comparison, labels)
    _print_words(result.words)
    _print_examples(result.ranked, result.extremes, result.corpus)


def _print_settings(comparison: Comparison) -> None:
    rows = [
        [key, *("-" if value is None else format_value(value) for value in values)]
        for key, values in comparison.settings.items()
    ]
    if rows:
        print_columns(["setting", "A", "B"], rows)
    else:
        print("The settings are the same.")
    print()


def _print_scores(comparison: Comparison, labels: Mapping[str, str]) -> None:
    def with_interval(value: float, interval: tuple[float, float], form: str = ".2f") -> str:
        return f"{value:{form}} [{interval[0]:{form}}, {interval[1]:{form}}]"

    rows = [
        [
            labels[metric],
            *map(with_interval, result.scores, result.intervals),
            with_interval(result.difference, result.difference_interval, "+.2f"),
            f"{result.p_value:.4f}",
            f"{result.p_two_sided:.4f}",
        ]
        for metric, result in comparison.metrics.items()
    ]
    print_columns(["metric", "A", "B", "B - A", "p", "two-sided p"], rows)
    print("Brackets hold 95% intervals; p is that of sacrebleu's paired bootstrap, which looks in one direction.")
    print("Both cover the choice of sentences only, not the randomness of training.")


def _print_lengths(comparison: Comparison, labels: Mapping[str, str]) -> None:
    header = ["reference tokens", "sentences", *(f"{name} {side}" for name in labels.values() for side in "AB")]
    rows = [
        [band.tokens, f"{band.sentences:,}", *(f"{score:.2f}" for both in band.scores.values() for score in both)]
        for band in comparison.by_length
    ]
    print_columns(header, rows)


def _print_words(words: WordAccuracy) -> None:
    def shown(share: float | None, form: str = ".1f") -> str:
        return "-" if share is None else f"{share:{form}}"

    rows = []
    for band in words.bands:
        first, second = band.systems
        gain = None if first.f1 is None or second.f1 is None else second.f1 - first.f1
        shares = [*map(shown, (first.recall, second.recall, first.f1, second.f1)), shown(gain, "+z.1f")]
        rows.append([band.label, f"{band.reference_words:,}", *shares])
    print()
    if rows:
        header = [f"{words.unit} frequency", "in references", "recall A", "recall B", "F1 A", "F1 B", "F1 B - A"]
        print_columns(header, rows)
    print(words.note)


def _print_examples(ranked: RankedSentences, examples: Sequence[Sentence], corpus: CorpusInfo) -> None:
    better, worse, level = ranked.tally()
    label, form = ranked.metric.label, f".{ranked.metric.decimals}f"
    print(f"\nBy {label}, B is better in {counted(better, 'sentence')}, A in {worse:,}, and neither in {level:,}.")
    for example in examples:
        first, second = example.scores
        winner = "B" if example.gain > 0 else "A"
        print(f"\nline {example.line}: {winner} is better ({label} {first:{form}} → {second:{form}})")
        texts = (example.source, example.reference, *example.translations)
        for name, text in zip(("source", "reference", "A", "B"), texts, strict=True):
            print(f"  {name:<9}  {readable(text, corpus)}")
