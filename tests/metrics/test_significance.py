import itertools
import random

import numpy as np
import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.significance import PairedTest
from scipy import stats

from lowres.metrics.noise import Noise, estimate_noise
from lowres.metrics.significance import LEVEL, RESAMPLES, Resampled, SentenceStatistics, holm, paired_difference

WORDS = [f"{first}{second}o" for first in "bdfgklm" for second in "aeiu"]


def references(count=150):
    draw = random.Random(0)
    return [" ".join(draw.choices(WORDS, k=draw.randint(5, 12))) for _ in range(count)]


def translations(error_rate, seed, count=150):
    draw = random.Random(seed)
    return [
        " ".join(draw.choice(WORDS) if draw.random() < error_rate else word for word in line.split())
        for line in references(count)
    ]


def resample(lines):
    return SentenceStatistics(lines, references(len(lines)), "13a").resample()


def sacrebleu_test(**options):
    metrics = {"bleu": sacrebleu.BLEU(), "chrf": sacrebleu.CHRF(word_order=2)}
    named = [(str(number), lines) for number, lines in enumerate(SYSTEMS)]
    return PairedTest(named, metrics, [references()], **options)()[1]


SYSTEMS = [translations(rate, seed) for seed, rate in enumerate([0.3, 0.3, 0.28, 0.26, 0.34, 0.1], 1)]


def test_p_values_and_intervals_equal_those_of_sacrebleus_paired_bootstrap():
    reported = sacrebleu_test(test_type="bs")
    baseline, *others = map(resample, SYSTEMS)
    for metric, name in (("bleu", "BLEU"), ("chrf", "chrF2++")):
        for ours, theirs in zip(others, reported[name][1:], strict=True):
            low, high = ours[metric].interval
            assert ours[metric].score == pytest.approx(theirs.score)
            assert (high - low) / 2 == pytest.approx(float(theirs.ci), abs=1e-4)
            assert paired_difference([ours[metric]], [baseline[metric]]).p_value == pytest.approx(theirs.p_value)
    assert len({round(result.p_value, 2) for result in reported["BLEU"][1:]}) > 2


def test_two_sided_p_values_agree_with_sacrebleus_randomization_test():
    reported = sacrebleu_test(test_type="ar", n_samples=2000)
    baseline, *others = map(resample, SYSTEMS)
    for ours, theirs in zip(others, reported["BLEU"][1:], strict=True):
        test = paired_difference([ours["bleu"]], [baseline["bleu"]])
        assert test.p_two_sided == pytest.approx(theirs.p_value, abs=0.04)


@pytest.mark.parametrize("samples", [1, 3])
def test_identical_systems_are_never_significant(samples):
    system = [resample(lines)["bleu"] for lines in SYSTEMS[:samples]]
    test = paired_difference(system, system)
    assert (test.value, test.p_value, test.p_two_sided) == (0, 1, 1)


def test_a_selection_of_sentences_scores_as_sacrebleu_scores_it():
    rows = [3, 50, 51, 149]
    expected = sacrebleu.corpus_bleu([SYSTEMS[0][row] for row in rows], [[references()[row] for row in rows]]).score
    assert SentenceStatistics(SYSTEMS[0], references(), "13a").score("bleu", rows) == pytest.approx(expected)


def test_empty_translations_score_zero_and_can_be_tested():
    empty = resample([""] * 150)
    assert empty["bleu"].interval == empty["chrf"].interval == (0, 0)
    assert paired_difference([empty["bleu"]], [resample(SYSTEMS[0])["bleu"]]).p_two_sided < 0.002


def test_unequal_numbers_of_lines_and_unequal_resamples_are_refused():
    with pytest.raises(ValueError, match="149 translations against 150"):
        SentenceStatistics(SYSTEMS[0][1:], references(), "13a")
    with pytest.raises(ValueError, match="same resamples"):
        paired_difference([resample(SYSTEMS[0])["bleu"]], [resample(translations(0.3, 1, count=20))["bleu"]])


def test_without_sentence_noise_the_test_is_the_paired_t_test():
    ours, theirs = [14.1, 15.0, 13.2], [13.0, 13.1, 12.9]
    sides = [[Resampled(score, np.full(RESAMPLES, score), "") for score in side] for side in (ours, theirs)]
    assert paired_difference(*sides).p_two_sided == pytest.approx(stats.ttest_rel(ours, theirs).pvalue, abs=1e-3)


@given(st.lists(st.floats(0, 1), max_size=6))
def test_holm_matches_closed_testing_by_brute_force(p_values):
    indices = range(len(p_values))
    subsets = [subset for size in indices for subset in itertools.combinations(indices, size + 1)]
    expected = [
        max(min(1, len(subset) * min(p_values[i] for i in subset)) for subset in subsets if index in subset)
        for index in indices
    ]
    assert holm(p_values) == pytest.approx(expected)


def share_of_columns_with_a_mark(rows, samples, run_noise, effect=0.0, columns=400, sentences=200):
    """Rows differ by chance: on each sentence, in each run, and on each sentence in each run."""
    generator = np.random.default_rng(1)
    weights = generator.multinomial(sentences, [1 / sentences] * sentences, RESAMPLES).T / sentences
    marked = 0
    for _ in range(columns):
        merit = generator.normal(size=(rows, 1, sentences)) + generator.normal(size=(rows, samples, sentences))
        merit += generator.normal(size=(rows, samples, 1)) * np.reshape(run_noise, (-1, 1, 1))
        merit[-1] += effect
        cells = [
            [Resampled(run.mean(), scores, "") for run, scores in zip(row, resampled, strict=True)]
            for row, resampled in zip(
                merit, (merit.reshape(-1, sentences) @ weights).reshape(rows, samples, -1), strict=True
            )
        ]
        p_values = [
            paired_difference(cells[row], cells[row - 1], np.delete(merit.mean(2), [row, row - 1], 0)).p_two_sided
            for row in range(1, rows)
        ]
        marked += min(holm(p_values)) < LEVEL
    return marked / columns


@pytest.mark.parametrize(
    ("rows", "samples", "run_noise"),
    [(2, 1, 0), (6, 1, 0), (2, 2, 1), (2, 3, 0), (2, 3, 0.1), (2, 3, 1), (7, 3, 1), (7, 3, [1] + [0.1] * 6)],
)
def test_under_the_null_marks_appear_no_more_often_than_their_level(rows, samples, run_noise):
    columns = 400
    most_by_chance = stats.binom.ppf(0.99, columns, LEVEL) / columns
    assert share_of_columns_with_a_mark(rows, samples, run_noise, columns=columns) <= most_by_chance


def test_a_real_effect_is_found():
    assert share_of_columns_with_a_mark(4, 3, 0.1, effect=1.5, columns=50) > 0.9


def test_in_a_column_of_ten_a_gain_of_three_deviations_is_marked_four_times_in_five():
    scores = np.random.default_rng(2).normal(size=(8000, 10, 3))
    noise = estimate_noise(scores[:, 0], scores[:, 1], scores[:, 2:], np.zeros((3, 3)))
    assert np.mean((scores[:, 0] - scores[:, 1]).mean(1) + 3 * 2**0.5 > noise.half_width(LEVEL / 9)) > 0.8


def test_what_the_sentences_give_to_every_replicate_is_not_averaged_away():
    """By brute force: the variance of the mean difference over new sentences and new runs."""
    generator = np.random.default_rng(3)
    gains = generator.normal(0, 1, (4000, 1, 100)) + generator.normal(0, 2, (4000, 5, 100))
    gains += generator.normal(0, 0.2, (4000, 5, 1))
    covariance = np.array([np.cov(one) / 100 for one in gains])
    noise = estimate_noise(gains.mean(2), np.zeros((4000, 5)), np.empty((4000, 0, 5)), covariance)
    assert noise.sentences.mean() == pytest.approx(1 / 100, rel=0.02)
    assert (noise.training + noise.sentences).mean() == pytest.approx(gains.mean((1, 2)).var(), rel=0.1)


@pytest.mark.parametrize("gain", [0.1, 0.5, 2.0])
def test_the_interval_excludes_zero_exactly_when_the_test_rejects(gain):
    noise = Noise(np.array(0.02), np.array(4.5), np.array(0.01))
    assert noise.half_width(noise.p_value(gain)) == pytest.approx(gain, rel=1e-4)
