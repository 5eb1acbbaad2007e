"""Paired bootstrap tests that work from scores alone, so that a result can be tested without its text.

Every system is scored on the same resamples of the sentences. Two systems' resampled scores are then paired by
position, wherever and whenever each was computed.
"""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from lowres.core.settings.metric_info import MetricInfo
from lowres.metrics.catalog import BLEU, STANDARD
from lowres.metrics.scoring import Scorer
from lowres.metrics.shipped.bleu import REFERENCE_LENGTH

Floats = NDArray[np.float64]
Metric = Literal["bleu", "chrf"]
METRIC_NAMES: dict[Metric, str] = {"bleu": "BLEU", "chrf": "chrF++"}

# sacrebleu's defaults, so that `sacrebleu --paired-bs` draws the very same resamples.
RESAMPLES = 1000
SEED = 12345
LEVEL = 0.05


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


def paired_difference(system: Sequence[Resampled], baseline: Sequence[Resampled]) -> Difference:
    """Test the mean difference between two systems, each trained once on each of the same samples.

    Chance enters twice. The choice of sentences is bootstrapped. The choice of samples is not, since resampling
    three values finds far too many effects; its share follows Student's t, and is added to each resample.
    """
    pairs = [ours.minus(theirs) for ours, theirs in zip(system, baseline, strict=True)]
    by_sample = np.array([pair.score for pair in pairs])
    value = float(by_sample.mean())
    if abs(value) < 1e-9:  # sacrebleu never counts a tie, and so calls identical systems highly significant
        return Difference(0.0, 1.0, 1.0)
    resampled = np.mean([pair.scores for pair in pairs], axis=0)
    spread = float(by_sample.std(ddof=1)) / math.sqrt(len(pairs)) if len(pairs) > 1 else 0.0

    def times_beyond(noise: Floats) -> float:
        """In how many resamples chance alone exceeds the difference."""
        gap = abs(value) - noise
        if not spread:
            return float(np.sum(gap < 0))
        from scipy.special import stdtr  # Student's distribution function; slow to import

        return float(np.sum(stdtr(len(pairs) - 1, -gap / spread)))

    centered, sizes = resampled - resampled.mean(), np.abs(resampled)
    one_way = times_beyond(sizes - sizes.mean())
    either_way = times_beyond(centered) + times_beyond(-centered)
    return Difference(value, (one_way + 1) / (len(resampled) + 1), (either_way + 1) / (len(resampled) + 1))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted p-values: the chance that any true null gets one below a level is at most that level."""
    adjusted, floor = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = adjusted[index] = min(1.0, max(floor, p_values[index] * (len(p_values) - rank)))
    return adjusted
