"""How often tables and verdicts err, and what they find: on simulated scores, and on the bank of `seed_bank.py`.

    python benchmarks/calibration.py [--draws 20000]

Nothing is trained. Gains and margins are in standard deviations of one replicate's paired difference.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import special, stats

from lowres.experiments.verdicts.sequential import FIRST_LOOK, look_level, verdict_of
from lowres.metrics.noise import Floats, estimate_noise
from lowres.metrics.significance import LEVEL, RESAMPLES

BANK = Path(__file__).parent / "verdicts" / "bank.npz"
ROWS, SAMPLES, REPLICATES = 10, 3, 10
SIZES = (0.5, 1, 1.5, 2, 3, 5)
RANDOM = np.random.default_rng(1)

# Scores, [draws, rows, replicates], and for two rows the covariance of their differences over the sentences.
Drawn = tuple[Floats, Callable[[int, int], Floats]]
Source = Callable[[int, int, int], Drawn]


def simulated(noisy: float = 1, collapses: float = 0, sentences: float = 0, row: int | None = None) -> Source:
    """One row has `noisy` times the others' deviation, or loses 20 deviations in a share of its runs.

    `sentences` is the deviation of a difference that the choice of sentences gives to all replicates alike.
    """

    def draw(draws: int, rows: int, replicates: int) -> Drawn:
        scores, odd = RANDOM.normal(0, 0.5**0.5, (draws, rows, replicates)), rows // 2 if row is None else row
        scores[:, odd] *= noisy
        scores[:, odd] -= 20 * (RANDOM.random((draws, replicates)) < collapses)
        scores += RANDOM.normal(0, sentences * 0.5**0.5, (draws, rows, 1)) + RANDOM.normal(0, 2, (draws, 1, replicates))
        return scores, lambda *_: np.full((replicates, replicates), float(sentences**2))

    return draw


def real(metric: int) -> Source:
    """Seeds of one recipe, dealt out to the rows at random."""
    bank = np.load(BANK)
    unit = bank["base_scores"][:, metric].std(ddof=1) * 2**0.5
    scores, between = bank["base_scores"][:, metric] / unit, np.cov(bank["base_shifts"][:, metric].astype(float) / unit)

    def draw(draws: int, rows: int, replicates: int) -> Drawn:
        seeds = RANDOM.random((draws, len(scores))).argsort()[:, : rows * replicates].reshape(draws, rows, replicates)

        def block(first: int, second: int) -> Floats:
            return between[seeds[:, first, :, None], seeds[:, second, None, :]]

        return scores[seeds], lambda a, b: block(a, a) + block(b, b) - block(a, b) - block(b, a)

    return draw


def marks(drawn: Drawn, gain: float = 0, against_first: bool = False) -> Floats:
    """[today and cf14870, draws, comparisons]: which pass Holm's first step. The last row gains `gain`."""
    scores, covariance = drawn
    rows = scores.shape[1]
    level, found = LEVEL / (rows - 1), []
    for row in range(1, rows):
        baseline = 0 if against_first else row - 1
        ours, theirs = scores[:, row] + gain * (row == rows - 1), scores[:, baseline]
        noise = estimate_noise(ours, theirs, np.delete(scores, [row, baseline], 1), covariance(row, baseline))
        today = np.abs((ours - theirs).mean(1)) > noise.half_width(level)
        found.append([today, first_release_p_value(ours - theirs, covariance(row, baseline)) < level])
    return np.moveaxis(np.array(found), 0, -1)


def first_release_p_value(gains: Floats, covariance: Floats) -> Floats:
    """Of cf14870: the pair's own t, added to each resample of the mean. Normal quantiles stand in for the resamples."""
    replicates, quantiles = gains.shape[1], stats.norm.ppf((np.arange(25) + 0.5) / 25)
    resampled = np.sqrt(covariance.mean((-2, -1)))[..., None] * quantiles if covariance.any() else np.zeros(1)
    gaps = (np.abs(gains.mean(1, keepdims=True)) - resampled) / stats.sem(gains, axis=1)[:, None]
    return (2 * special.stdtr(replicates - 1, -gaps).mean(1) * RESAMPLES + 1) / (RESAMPLES + 1)


def verdicts(drawn: Drawn, gain: float = 0, margin: float = 0) -> tuple[Floats, Floats]:
    """Each draw's verdict, and the replicates that it took."""
    scores, covariance = drawn[0], drawn[1](1, 0)
    found, used = np.full(len(scores), "undecided", dtype="U10"), np.full(len(scores), np.inf)
    for count in range(FIRST_LOOK, scores.shape[2] + 1):
        going = np.flatnonzero(found == "undecided")
        ours, theirs = scores[going, 1, :count] + gain, scores[going, 0, :count]
        of_sentences = (covariance[going] if covariance.ndim == 3 else covariance)[..., :count, :count]
        noise = estimate_noise(ours, theirs, np.empty((len(going), 0, count)), of_sentences)
        found[going] = verdict_of((ours - theirs).mean(1), noise.half_width(look_level(count)), margin)
        used[going[found[going] != "undecided"]] = count
    return found, used


def both(shares: Floats) -> str:
    return "{:.1%} ({:.1%})".format(*shares.mean(1))


def report_errors(draws: int) -> None:
    sources = {
        "equal variances": simulated(),
        "also noise from the sentences": simulated(sentences=0.5),
        **{f"one row {times:.3g} times as noisy": simulated(noisy=times) for times in (2, 10**0.5, 5, 10)},
        "the first row 10 times as noisy": simulated(noisy=10, row=0),
        "one row collapses in one run of five": simulated(collapses=0.2),
        "real seeds, BLEU": real(0),
        "real seeds, chrF++": real(1),
    }
    print(f"Columns of {ROWS} rows and {SAMPLES} samples, with cf14870 in parentheses; verdicts of {REPLICATES} pairs.")
    print(f"{draws:,} draws: a share near 5% has a standard error of {(0.05 * 0.95 / draws) ** 0.5:.2%}.\n")
    print("| Scores | Any false mark, in a ladder | against row 1 | Gain of 3 marked | False better or worse |")
    print("|---|---|---|---|---|")
    for name, source in sources.items():
        drawn = source(draws, ROWS, SAMPLES)
        false = [both(marks(drawn, against_first=first).any(2)) for first in (False, True)]
        wrong = np.mean(verdicts(source(draws, 2, REPLICATES))[0] != "undecided")
        print(f"| {name} | {' | '.join(false)} | {both(marks(drawn, gain=3)[..., -1])} | {wrong:.1%} |")


def report_shapes(draws: int) -> None:
    print("\n| Rows | Samples | Any false mark | with one row 5 times as noisy | 10 times | Gain of 3 marked |")
    print("|---|---|---|---|---|---|")
    for shape in ((3, 3), (6, 3), (16, 3), (10, 2), (3, 5), (10, 4), (10, 5)):
        false = [both(marks(simulated(noisy)(draws, *shape)).any(2)) for noisy in (1, 5, 10)]
        found = both(marks(simulated()(draws, *shape), gain=3)[..., -1])
        print(f"| {shape[0]} | {shape[1]} | {' | '.join(false)} | {found} |")


def report_coverage(draws: int) -> None:
    """It is also that row's chance of a false mark where Holm's steps have marked every other row."""
    print("\nHow often the 95% interval of a row misses, by how many times as noisy as the others it is:")
    for noisy in (1, 2, 3, 5, 10):
        scores, covariance = simulated(noisy, row=0)(draws, ROWS, SAMPLES)
        noise = estimate_noise(scores[:, 0], scores[:, 1], scores[:, 2:], covariance(0, 1))
        print(f"{noisy}: {np.mean(np.abs((scores[:, 0] - scores[:, 1]).mean(1)) > noise.half_width(LEVEL)):.1%}")


def report_replicates(draws: int) -> None:
    drawn = simulated()(draws, 2, 100)
    print(f"\n| Gain or margin | {' | '.join(map(str, SIZES))} |\n|---{'|---' * len(SIZES)}|")
    for wanted, option in (("better", "gain"), ("negligible", "margin")):
        ends = (verdicts(drawn, **{option: size}) for size in SIZES)
        needs = [
            np.quantile(np.where(found == wanted, used, np.inf), [0.5, 0.8], method="higher") for found, used in ends
        ]
        print(f"| Pairs to `{wanted}`: half / 80% | {' | '.join(f'{half:g} / {most:g}' for half, most in needs)} |")
    print(f"\nFalse better or worse within 100 pairs: {np.mean(verdicts(drawn)[0] != 'undecided'):.1%}")
    print(f"Negligible, for a gain that equals the margin: {np.mean(verdicts(drawn, 1, 1)[0] == 'negligible'):.1%}")


def report_noisy_baseline(draws: int) -> None:
    """The worst case known: every comparison shares the row that can look calmer than it is."""
    false = marks(simulated(noisy=4, row=0)(draws, ROWS, SAMPLES), against_first=True).any(2)
    print(f"\nAny false mark against a first row that is 4 times as noisy: {both(false)}")


def report_pairing() -> None:
    bank = np.load(BANK)
    base = bank["base_scores"]
    print("\n| Deviation of a difference, with its 95% interval | Seeds | BLEU | chrF++ |\n|---|---|---|---|")
    lines = {"other seeds": base * 2**0.5}
    names = {"changed_own_masks": "same weights and batches", "changed": "same masks too", "slight": "a slight change"}
    for arm, name in names.items():
        lines[name] = bank[f"{arm}_scores"] - base[: len(bank[f"{arm}_scores"])]
    for name, gains in lines.items():
        low, high = np.sqrt((len(gains) - 1) / stats.chi2.ppf([0.975, 0.025], len(gains) - 1))
        shown = (f"{one:.2f} [{one * low:.2f}, {one * high:.2f}]" for one in gains.std(0, ddof=1))
        print(f"| {name} | {len(gains)} | {' | '.join(shown)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=20_000)
    draws = parser.parse_args().draws
    report_errors(draws)
    report_shapes(draws // 4)
    report_coverage(draws)
    report_replicates(draws // 4)
    report_noisy_baseline(draws)
    report_pairing()


if __name__ == "__main__":
    main()
