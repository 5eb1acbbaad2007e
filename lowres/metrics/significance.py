"""Paired tests that work from scores alone, so that a result can be tested without its text.

Every system is scored on the same resamples of the sentences. Two systems' resampled scores are then paired by
position, wherever and whenever each was computed.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from lowres.core.settings.metric_info import MetricInfo
from lowres.metrics.catalog import BLEU, STANDARD
from lowres.metrics.noise import Floats, Noise, estimate_noise
from lowres.metrics.scoring import Scorer
from lowres.metrics.shipped.bleu import REFERENCE_LENGTH

# sacrebleu's defaults, so that `sacrebleu --paired-bs` draws the very same resamples.
RESAMPLES = 1000
SEED = 12345
LEVEL = 0.05
TIE = 1e-9


@dataclass(frozen=True)
class Resampled:
    """One system's score on the whole set of sentences, and on each resample of it."""

    score: float
    scores: Floats
    draw: str
    """A digest of the resamples. NumPy does not promise the same random stream in every version."""

    @property
    def interval(self) -> tuple[float, float]:
        """The central 95% of the resampled scores."""
        ordered, tail = np.sort(self.scores), len(self.scores) // 40
        return float(ordered[tail]), float(ordered[-1 - tail])

    def minus(self, other: "Resampled") -> "Resampled":
        if self.draw != other.draw:
            raise ValueError("scores can be paired only on the same resamples of the same sentences")
        return Resampled(self.score - other.score, self.scores - other.scores, self.draw)


@dataclass(frozen=True)
class Difference:
    value: float
    p_value: float
    """As sacrebleu's paired bootstrap counts it. That looks only in the direction of the observed difference."""
    p_two_sided: float
    """The one to hold against a level: about twice `p_value`."""
    interval: tuple[float, float]
    """Of 95%. With one run a side it covers the choice of sentences alone."""
    noise: Noise | None = None
    """None with one run a side."""


class SentenceStatistics:
    """Each sentence's statistics for some metrics, from which any selection of the sentences is scored."""

    def __init__(
        self,
        hypotheses: Sequence[str],
        references: Sequence[str],
        bleu_tokenizer: str,
        metrics: Sequence[MetricInfo] = STANDARD,
        sources: Sequence[str] = (),
    ) -> None:
        if not references or len(hypotheses) != len(references):
            raise ValueError(f"cannot score {len(hypotheses)} translations against {len(references)} references")
        self.sentences = len(references)
        self.scorers = {metric.name: Scorer(metric, references, bleu_tokenizer, sources) for metric in metrics}
        self._counts = {name: scorer.statistics(hypotheses) for name, scorer in self.scorers.items()}

    def score(self, metric: str, rows: Sequence[int]) -> float:
        return self.scorers[metric].value(self._counts[metric][list(rows)].sum(axis=0))

    def reference_lengths(self) -> list[int]:
        """As BLEU counts them, which must be among the metrics."""
        return self._counts[BLEU.name][:, REFERENCE_LENGTH].astype(int).tolist()

    def resample(self) -> Mapping[str, Resampled]:
        return {name: resample(self._counts[name], scorer.value) for name, scorer in self.scorers.items()}


def resample(statistics: Floats, value: Callable[[Floats], float]) -> Resampled:
    """statistics: [sentences, statistics]. `value` scores a sum of its rows."""
    scores = [value(times_drawn @ statistics) for times_drawn in _resamples(len(statistics))]
    return Resampled(value(statistics.sum(axis=0)), np.array(scores), draw_digest(len(statistics)))


@cache
def draw_digest(sentences: int) -> str:
    """Of the resamples that this NumPy draws from so many sentences."""
    digest = hashlib.sha256()
    for times_drawn in _resamples(sentences):
        digest.update(times_drawn.astype("<u2").tobytes())
    return digest.hexdigest()[:16]


def _resamples(sentences: int) -> Iterator[NDArray[np.intp]]:
    generator = np.random.default_rng(SEED)
    return (np.bincount(generator.choice(sentences, sentences), minlength=sentences) for _ in range(RESAMPLES))


def paired_difference(
    system: Sequence[Resampled], baseline: Sequence[Resampled], others: Sequence[Sequence[float]] = ()
) -> Difference:
    """Test the mean difference between two systems, each trained once on each of the same replicates.

    `others` are the scores of further systems on those replicates, which tell more of training's noise. The choice of
    replicates is not bootstrapped, since resampling three values finds far too many effects.
    """
    pairs = [ours.minus(theirs) for ours, theirs in zip(system, baseline, strict=True)]
    if len(pairs) == 1:
        return _bootstrap_test(pairs[0])
    value = float(np.mean([pair.score for pair in pairs]))
    value = value if abs(value) >= TIE else 0.0
    ours, theirs = (np.array([one.score for one in side]) for side in (system, baseline))
    rest = np.array(others, dtype=float).reshape(len(others), len(pairs))
    noise = estimate_noise(ours, theirs, rest, np.cov([pair.scores for pair in pairs]))
    p_value, reach = float(noise.p_value(value)), float(noise.half_width(LEVEL))
    return Difference(value, p_value / 2 if value else 1.0, p_value, (value - reach, value + reach), noise)


def _bootstrap_test(pair: Resampled) -> Difference:
    if abs(pair.score) < TIE:  # sacrebleu never counts a tie, and so calls identical systems highly significant
        return Difference(0.0, 1.0, 1.0, pair.interval)

    def share_beyond(noise: Floats) -> float:
        return float(np.sum(noise > abs(pair.score)) + 1) / (len(noise) + 1)

    sizes, centered = np.abs(pair.scores), pair.scores - pair.scores.mean()
    return Difference(pair.score, share_beyond(sizes - sizes.mean()), share_beyond(np.abs(centered)), pair.interval)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted p-values: the chance that any true null gets one below a level is at most that level."""
    adjusted, floor = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = adjusted[index] = min(1.0, max(floor, p_values[index] * (len(p_values) - rank)))
    return adjusted
