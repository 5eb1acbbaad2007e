"""`lowres compare`."""

from dataclasses import asdict
from typing import Literal

import lowres
from lowres.cli.common import AUTOMATIC, Hardware, JsonFlag, print_columns, print_json
from lowres.core.settings.labels import format_value
from lowres.experiments.verdicts.compare import Comparison
from lowres.metrics.significance import METRIC_NAMES


def compare(
    first: str,
    second: str,
    /,
    *,
    split: Literal["test", "valid"] = "test",
    corpus: str | None = None,
    beam: int = 5,
    examples: int = 3,
    hardware: Hardware = AUTOMATIC,
    as_json: JsonFlag = False,
) -> None:
    """Show how two runs differ in settings, scores and translations.

    Parameters
    ----------
    first
        The baseline: a run id, a unique prefix of one, or an exported folder.
    second
        The run to compare with it.
    split
        The sentences to score.
    corpus
        Score on this corpus instead of the one that the runs were trained on.
    beam
        Hypotheses kept at each step.
    examples
        Sentences to show in favor of each run.
    """
    result = lowres.compare(first, second, split=split, corpus=corpus, beam=beam, examples=examples, **asdict(hardware))
    comparison, scores = result.comparison, result.evaluations[0].scores
    if as_json:
        about = {"corpus": result.corpus.name, "split": split, "overlap": result.overlap}
        signatures = {"signature": scores.signature, "chrf_signature": scores.chrf_signature}
        print_json(asdict(comparison) | about | {"hypotheses": [str(path) for path in result.hypotheses]} | signatures)
        return
    print(*result.summary(), sep="\n")
    print(f"{result.overlap}\n" if result.overlap else "")
    _print_settings(comparison)
    _print_scores(comparison)
    print(f"BLEU {scores.signature}\nchrF++ {scores.chrf_signature}\n")
    _print_lengths(comparison)
    _print_examples(comparison)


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


def _print_scores(comparison: Comparison) -> None:
    def with_interval(value: float, interval: tuple[float, float], form: str = ".2f") -> str:
        return f"{value:{form}} [{interval[0]:{form}}, {interval[1]:{form}}]"

    rows = [
        [
            METRIC_NAMES[metric],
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


def _print_lengths(comparison: Comparison) -> None:
    header = ["reference tokens", "sentences", *(f"{name} {side}" for name in METRIC_NAMES.values() for side in "AB")]
    rows = [
        [band.tokens, f"{band.sentences:,}", *(f"{score:.2f}" for both in band.scores.values() for score in both)]
        for band in comparison.by_length
    ]
    print_columns(header, rows)


def _print_examples(comparison: Comparison) -> None:
    for example in comparison.examples:
        first, second = example.chrf
        print(f"\nline {example.line}: {'B' if second > first else 'A'} is better (chrF++ {first:.1f} → {second:.1f})")
        texts = (example.source, example.reference, *example.translations)
        for name, text in zip(("source", "reference", "A", "B"), texts, strict=True):
            print(f"  {name:<9}  {text}")
