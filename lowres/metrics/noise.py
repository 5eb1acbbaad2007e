"""How far chance can move the mean difference between two systems that were each trained several times.

Chance enters twice: in training, and in the choice of sentences. Every function takes arrays with any number of leading
axes, so that `benchmarks/calibration.py` simulates this very code.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

# These four were set by simulation. Borrowing more finds more gains, but lets a noisy row that looks calm earn marks.
MOST_BORROWED = 10  # degrees of freedom; a column lends one for each row beyond its fourth
FEWEST_TO_BORROW = 3  # replicates; two cannot show that a row is unstable
SUSPICION = 0.1  # a row whose scatter is less likely than this, given the others', borrows less in proportion
OUTLIER = 16  # a row with this many times the median row's variance lends nothing
TINY = 1e-24


@dataclass(frozen=True)
class Noise:
    """The two variances of a mean difference."""

    training: Floats
    freedom: Floats
    """Of `training`. The sentences are many, so their variance counts as known."""
    sentences: Floats

    def half_width(self, level: ArrayLike) -> Floats:
        """Of the interval that misses with this chance. Each variance has its own quantile, as in Banerjee (1961)."""
        from scipy.special import ndtri, stdtrit  # slow to import

        tail = np.asarray(level) / 2
        return np.sqrt(stdtrit(self.freedom, tail) ** 2 * self.training + ndtri(tail) ** 2 * self.sentences)

    def p_value(self, difference: ArrayLike) -> Floats:
        """Two-sided: the level at which the interval just reaches 0, down to 1e-12."""
        size = np.abs(difference)
        low, high = np.full(size.shape, -12.0), np.zeros(size.shape)
        for _ in range(24):
            middle = (low + high) / 2
            reaches = self.half_width(10**middle) >= size
            low, high = np.where(reaches, middle, low), np.where(reaches, high, middle)
        return 10**high


def estimate_noise(system: Floats, baseline: Floats, others: Floats, covariance: Floats) -> Noise:
    """system, baseline: [replicates] of scores; others: [rows, replicates], of the column's other runs, if any.

    covariance: [replicates, replicates], of the replicates' differences over resamples of the sentences. What two
    replicates have in common belongs to the sentences, and no number of replicates averages it away. The rest is
    training's, so it is in the scatter of the scores already, and only sets a floor under that.
    """
    count = system.shape[-1]
    alone = np.trace(covariance, axis1=-2, axis2=-1)
    shared = np.maximum(0, (covariance.sum((-2, -1)) - alone) / (count * (count - 1)))
    variance, freedom = _moderated_variance(system, baseline, others)
    return Noise(np.maximum(variance, alone / count - shared) / count, freedom, shared)


def _moderated_variance(system: Floats, baseline: Floats, others: Floats) -> tuple[Floats, Floats]:
    """Of one replicate's difference, and its degrees of freedom.

    As in limma (Smyth 2004), it is the mean of the comparison's own variance and the column's, weighted by degrees of
    freedom. As in its robust form (Phipson et al. 2016), an outlier borrows fewer. The column's variance is that of a
    two-way layout of rows by replicates, since comparisons that share a baseline would count its noise many times.
    """
    own, freedom = np.var(system - baseline, axis=-1, ddof=1), system.shape[-1] - 1
    allowed = min(others.shape[-2] - 2, MOST_BORROWED)
    if allowed < 1 or system.shape[-1] < FEWEST_TO_BORROW:
        return own, np.full(own.shape, float(freedom))
    from scipy.special import fdtrc  # slow to import

    rows = np.concatenate([system[..., None, :], baseline[..., None, :], others], axis=-2)
    rows = rows - rows.mean(-1, keepdims=True)
    scatter = np.var(rows - np.median(rows, -2, keepdims=True), axis=-1)
    lends = scatter <= OUTLIER * np.median(scatter, -1, keepdims=True)
    lends[..., :2] = False
    lenders = np.maximum(1, lends.sum(-1))
    replicate_effects = (rows * lends[..., None]).sum(-2) / lenders[..., None]
    squares = np.square(rows - replicate_effects[..., None, :]).sum(-1)
    lent = (lenders - 1) * freedom
    of_a_run = (squares * lends).sum(-1) / np.maximum(1, lent)
    noisier = squares[..., :2].max(-1) / freedom / (1 + 1 / lenders)
    likelihood = fdtrc(freedom, np.maximum(1, lent), (noisier + TINY) / (of_a_run + TINY))
    borrowed = np.minimum(lent, allowed) * np.minimum(1, likelihood / SUSPICION)
    return (borrowed * 2 * of_a_run + freedom * own) / (borrowed + freedom), borrowed + freedom
