"""`lowres compare`."""

from dataclasses import asdict
from typing import Literal

from lowres.cli.common import AUTOMATIC, Hardware, JsonFlag, print_columns, print_json
from lowres.core.errors import InputError
from lowres.core.messages import warn
from lowres.core.settings.labels import format_value
from lowres.core.settings.loading import validate
from lowres.experiments.verdicts.compare import Comparison, compare_runs
from lowres.metrics.collapse import collapse_sign
from lowres.metrics.significance import METRIC_NAMES
from lowres.runs.evaluate import get_or_evaluate, hypotheses_path
from lowres.runs.scored_corpus import corpus_to_score
from lowres.store.identity import Decoding
from lowres.store.runs import RunResult, find_finished_run
from lowres.store.workspace import Workspace, read_lines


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
    if examples < 0:
        raise InputError(f"--examples is {examples} but must be 0 or more")
    workspace, decoding, runtime = Workspace(), validate(Decoding, {"beam": beam}), hardware.runtime()
    folders = [find_finished_run(workspace, name) for name in (first, second)]
    runs = [RunResult.read(folder.result) for folder in folders]
    scored_on, overlap = corpus_to_score(workspace, runs, split, corpus)
    pairs, info = scored_on.read(split), scored_on.info
    evaluations = [get_or_evaluate(workspace, [folder], scored_on, split, decoding, runtime) for folder in folders]
    paths = [hypotheses_path(workspace, evaluation) for evaluation in evaluations]
    translations = [read_lines(path) for path in paths]
    for side, evaluation, lines in zip("AB", evaluations, translations, strict=True):
        if sign := collapse_sign(evaluation.scores, lines, [target for _, target in pairs]):
            warn(f"{side} {sign}; it has collapsed or has not trained for long")
    comparison = compare_runs(runs, translations, pairs, info.bleu_tokenizer, examples)
    scores = evaluations[0].scores
    if as_json:
        about = {"corpus": info.name, "split": split, "overlap": overlap, "hypotheses": [str(path) for path in paths]}
        print_json(
            asdict(comparison) | about | {"signature": scores.signature, "chrf_signature": scores.chrf_signature}
        )
        return
    print(f"A = run {runs[0].id}, B = run {runs[1].id}")
    print(f"{len(pairs):,} {split} sentences of {info.name} ({info.form} text), beam {beam}")
    print(f"{overlap}\n" if overlap else "")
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
