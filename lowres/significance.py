"""Paired bootstrap tests that work from scores alone, so that a result can be tested without its text.

Every system is scored on the same resamples of the sentences. Two systems' resampled scores are then paired by
position, wherever and whenever each was computed.
"""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics.base import Metric as SacrebleuMetric
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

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
    """Each sentence's n-gram counts, from which sacrebleu scores any selection of the sentences."""

    def __init__(self, hypotheses: Sequence[str], references: Sequence[str], bleu_tokenizer: str) -> None:
        if not references or len(hypotheses) != len(references):
            raise ValueError(f"cannot score {len(hypotheses)} translations against {len(references)} references")
        self.sentences = len(references)
        self._metrics: dict[Metric, SacrebleuMetric] = {
            "bleu": BLEU(tokenize=bleu_tokenizer, force=True),
            "chrf": CHRF(word_order=2),
        }
        # sacrebleu has no public call for the counts; its own significance tests use this one.
        self._counts = {
            name: np.array(metric._extract_corpus_statistics(hypotheses, [references]), dtype=np.float64)
            for name, metric in self._metrics.items()
        }

    def score(self, metric: Metric, rows: Sequence[int]) -> float:
        return self._score(metric, self._counts[metric][list(rows)].sum(axis=0))

    def reference_lengths(self) -> list[int]:
        return self._counts["bleu"][:, 1].astype(int).tolist()

    def resample(self) -> Mapping[Metric, Resampled]:
        generator, digest = np.random.default_rng(SEED), hashlib.sha256()
        scores = {name: np.empty(RESAMPLES) for name in self._metrics}
        for index in range(RESAMPLES):
            times_drawn = np.bincount(generator.choice(self.sentences, self.sentences), minlength=self.sentences)
            digest.update(times_drawn.astype("<u2").tobytes())
            for name, counts in self._counts.items():
                scores[name][index] = self._score(name, times_drawn @ counts)
        everything, draw = range(self.sentences), digest.hexdigest()[:16]
        return {name: Resampled(self.score(name, everything), scores[name], draw) for name in self._metrics}

    def _score(self, metric: Metric, totals: Floats) -> float:
        return self._metrics[metric]._compute_score_from_stats(totals.astype(int).tolist()).score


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
        return float(np.sum(student_tail(gap / spread, len(pairs) - 1) if spread else gap < 0))

    centered, sizes = resampled - resampled.mean(), np.abs(resampled)
    one_way = times_beyond(sizes - sizes.mean())
    either_way = times_beyond(centered) + times_beyond(-centered)
    return Difference(value, (one_way + 1) / (len(resampled) + 1), (either_way + 1) / (len(resampled) + 1))


def student_tail(t: Floats, freedom: int) -> Floats:
    """P(T > t) under Student's t, by the finite series that whole degrees of freedom allow."""
    angle = np.arctan(t / math.sqrt(freedom))
    odd = freedom % 2
    term, series = np.cos(angle) ** odd, np.zeros_like(angle)
    for power in range(odd, freedom - 1, 2):
        series += term
        term = term * np.cos(angle) ** 2 * (power + 1) / (power + 2)
    within = (angle + np.sin(angle) * series) * 2 / math.pi if odd else np.sin(angle) * series
    return (1 - within) / 2


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted p-values: the chance that any true null gets one below a level is at most that level."""
    adjusted, floor = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = adjusted[index] = min(1.0, max(floor, p_values[index] * (len(p_values) - rank)))
    return adjusted
