"""Two runs side by side: settings, scores, a paired test, and scores by length."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lowres.metrics.significance import SentenceStatistics, paired_difference
from lowres.store.run_records import RunResult

LENGTH_BANDS = ((0, 10), (11, 20), (21, 30), (31, 50), (51, None))


@dataclass(frozen=True)
class MetricComparison:
    scores: list[float]
    intervals: list[tuple[float, float]]
    difference: float
    """The second run's score minus the first's."""
    difference_interval: tuple[float, float]
    p_value: float
    p_two_sided: float


@dataclass(frozen=True)
class LengthBand:
    tokens: str
    """Of the reference, as BLEU counts them."""
    sentences: int
    scores: dict[str, list[float]]


@dataclass(frozen=True)
class Comparison:
    """Each list of two holds the first run's value and then the second's."""

    runs: list[str]
    settings: dict[str, list[Any]]
    metrics: dict[str, MetricComparison]
    by_length: list[LengthBand]


def compare_runs(systems: Sequence[RunResult | str], sides: Sequence[SentenceStatistics]) -> Comparison:
    """A string names a file of translations, which has no settings."""
    runs = [system for system in systems if isinstance(system, RunResult)]
    return Comparison(
        runs=[system if isinstance(system, str) else system.id for system in systems],
        settings=_differing_settings(runs) if len(runs) == len(systems) else {},
        metrics=_compare_metrics(sides),
        by_length=_by_length(sides),
    )


def _differing_settings(runs: Sequence[RunResult]) -> dict[str, list[Any]]:
    """None stands where one network has no such setting."""
    first, second = (
        {
            "corpus": run.corpus.name,
            "size": run.size,
            "sample": run.sample,
            "train_digest": run.spec.train_digest[:12],
            "valid_digest": run.spec.valid_digest[:12],
            "helper_digest": run.spec.helper_digest[:12],
            "monolingual_digest": run.spec.monolingual_digest[:12],
            "parent": run.spec.parent,
            "adopted": run.spec.adopted[:12],
            "seed": run.spec.seed,
            "numerics": run.spec.numerics,
            "precision": " and ".join(sorted({stretch.precision for stretch in run.provenance})),
            **({"model_digest": run.model_digest[:12]} if runs[0].id == runs[1].id else {}),
            **run.spec.recipe.flat(),
        }
        for run in runs
    )
    return {key: [first.get(key), second.get(key)] for key in first | second if first.get(key) != second.get(key)}


def _compare_metrics(sides: Sequence[SentenceStatistics]) -> dict[str, MetricComparison]:
    resampled = [side.resample() for side in sides]
    comparisons = {}
    for metric in sides[0].scorers:
        first, second = (measures[metric] for measures in resampled)
        test = paired_difference([second], [first])
        comparisons[metric] = MetricComparison(
            scores=[first.score, second.score],
            intervals=[first.interval, second.interval],
            difference=test.value,
            difference_interval=test.interval,
            p_value=test.p_value,
            p_two_sided=test.p_two_sided,
        )
    return comparisons


def _by_length(sides: Sequence[SentenceStatistics]) -> list[LengthBand]:
    lengths, bands = sides[0].reference_lengths(), []
    for shortest, longest in LENGTH_BANDS:
        rows = [row for row, length in enumerate(lengths) if shortest <= length <= (longest or length)]
        if rows:
            scores = {metric: [side.score(metric, rows) for side in sides] for metric in sides[0].scorers}
            bands.append(LengthBand(f"{shortest}-{longest}" if longest else f"{shortest}+", len(rows), scores))
    return bands
