"""Adjusted effects and interactions, on made-up scores whose true effects are known."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from lowres.core.errors import InputError
from lowres.experiments.effects.estimates import effects_of, interaction_of, leading_interaction
from lowres.experiments.effects.factors import choose_factors, find_factors
from lowres.experiments.effects.observations import Observation, grouped
from lowres.metrics.significance import Resampled, paired_difference

DROPOUT, SMOOTHING, LAYERDROP, SOURCE, TARGET = KEYS = [
    f"regularization.{name}"
    for name in ("dropout", "label_smoothing", "decoder_layerdrop", "source_word_dropout", "target_word_dropout")
]


def groups_of(points, scores, replicates=None):
    """Each point has values for the first of KEYS, or is a dict."""
    points = [point if isinstance(point, dict) else dict(zip(KEYS, point, strict=False)) for point in points]
    replicates = replicates or [()] * len(points)
    lines = zip(points, scores, replicates, strict=True)
    return grouped(Observation(5000, {"model.kind": "rnn"} | point, *rest) for point, *rest in lines)


def table_of(points, scores, sentences=None):
    """scores: [rows, replicates]; sentences: [rows, resamples], what each resample adds."""
    sentences = np.zeros((len(points), 4)) if sentences is None else sentences
    rows = [[Resampled(one, one + added, "") for one in row] for row, added in zip(scores, sentences, strict=True)]
    return groups_of(points, np.mean(scores, axis=1), rows)


def effect(groups, word):
    factors = find_factors(groups)
    (found,) = effects_of(groups, factors, *choose_factors(factors, [word]))
    return found.estimates[0][1] if found.estimates else None


def interaction(groups, *words):
    factors = find_factors(groups)
    return interaction_of(groups, factors, *choose_factors(factors, words)).crossings


def covers(estimate, truth):
    return estimate.interval[0] <= truth <= estimate.interval[1]


def test_a_table_shows_every_change_that_a_network_tried_from_its_own_lowest_value():
    gains = {"transformer": {0.1: 0, 0.3: 4}, "rnn": {0.0: 0, 0.1: 0.2, 0.2: 4, 0.5: 3}}
    points = [{"model.kind": kind, DROPOUT: rate} for kind, rates in gains.items() for rate in rates]
    groups = table_of(points, [[8 + gains[point["model.kind"]][point[DROPOUT]]] for point in points])
    effects = effects_of(groups, factors := find_factors(groups), factors[0])
    found = {(group.network, one.start, one.end): each.value for one in effects for group, each in one.estimates}
    wanted = {("RNN", 0, 0.1): 0.2, ("RNN", 0, 0.2): 4, ("RNN", 0, 0.5): 3, ("Transformer", 0.1, 0.3): 4}
    assert found == pytest.approx(wanted) and not any(one.untold for one in effects)


def unbalanced(rng, count):
    """High dropout mostly comes with high smoothing, and is tried the less often."""
    dropout = rng.choice([0.0, 0.1, 0.3], count, p=[0.5, 0.25, 0.25])
    smoothing = np.where(rng.random(count) < 0.15 + 2 * dropout, 0.2, 0.0)
    return np.stack([dropout, smoothing, rng.uniform(0, 0.4, count)], axis=1)


def planted(points):
    dropout, smoothing, layerdrop = points.T
    return 10 + 1.5 * (dropout == 0.1) + 2 * (dropout == 0.3) - 5 * smoothing + 8 * layerdrop - 30 * layerdrop**2


def test_intervals_cover_planted_effects_as_often_as_they_claim():
    """The noise is larger at the highest dropout. benchmarks/effects_coverage.py has more designs and more draws."""
    rng, truths = (
        np.random.default_rng(1),
        {"dropout=0,0.3": 2, "label_smoothing": -1, "decoder_layerdrop=0.1,0.3": -0.8},
    )
    hits, plain = np.zeros(4), []
    for _ in range(200):
        points = unbalanced(rng, 50)
        scores = planted(points) + rng.normal(0, np.where(points[:, 0] == 0.3, 1.0, 0.5))
        groups = groups_of(points.tolist(), scores)
        crossed = groups_of(points.tolist(), scores - 25 * points[:, 0] * points[:, 1])
        hits[:3] += [covers(effect(groups, word), truth) for word, truth in truths.items()]
        hits[3] += all(covers(each.excess, -0.5) for each in interaction(crossed, "dropout=0,0.1", "label_smoothing"))
        plain.append(scores[points[:, 1] > 0].mean() - scores[points[:, 1] == 0].mean())
    assert all(182 <= count <= 199 for count in hits), hits
    assert np.mean(plain) > -0.3, "plain means would miss most of smoothing's harm"


def test_one_setting_alone_gets_students_interval():
    scores = [5.0, 5.4, 4.9, 6.1, 6.6, 6.0]
    runs = [(0.1 * (index > 2), index % 3) for index in range(6)]
    groups = groups_of([{DROPOUT: rate, "subwords.kind": f"kind {block}"} for rate, block in runs], scores)
    assert effect(groups, "dropout").interval == pytest.approx(
        stats.ttest_rel(scores[3:], scores[:3]).confidence_interval()
    )


def test_a_ladder_has_the_tables_own_intervals_and_none_without_replicates():
    rng, ladder = np.random.default_rng(2), [[0.1 * (step < row) for step in range(5)] for row in range(6)]
    groups = table_of(ladder, rng.normal(10, 1, (6, 3)), rng.normal(0, 0.2, (6, 50)))
    rows = [each.replicates for each in groups[0].observations]
    tested = paired_difference(rows[2], rows[1], [[one.score for one in row] for row in (rows[0], *rows[3:])])
    assert effect(groups, "label_smoothing").interval == pytest.approx(tested.interval)
    alone = table_of(ladder, [[1], [2], [4.5], [5], [5], [5]])
    assert (effect(alone, "label_smoothing").value, effect(alone, "label_smoothing").interval) == (
        pytest.approx(2.5),
        None,
    )
    assert leading_interaction(groups, find_factors(groups)) is None


def test_an_effect_that_depends_on_the_sentences_widens_the_interval():
    points = np.array(list(product([0, 0.1], repeat=3)))
    with_dropout = np.outer(points[:, 0] > 0, [-0.5, 0.5])
    estimate = effect(table_of(points.tolist(), 10 * points[:, :1], with_dropout), "dropout")
    assert estimate.interval == pytest.approx((1 - 1.96 * 0.5, 1 + 1.96 * 0.5), abs=1e-3)


def test_settings_that_change_together_are_one_and_no_effect_is_made_up():
    rows = [(0, 0, 0, 0, 0), (0, 0, 0, 0.1, 0.2), (0.1, 0.1, 0, 0, 0), (0.1, 0.1, 0, 0.1, 0.2), (0.1, 0.1, 0.2, 0, 0)]
    factors = find_factors(table_of(rows, [[1], [2], [3], [4], [5]]))
    assert [factor.name for factor in factors] == ["dropout and label smoothing", "decoder LayerDrop", "word dropout"]
    assert factors[2].levels == {0: "0", 0.1: "0.1/0.2"}
    tangled = table_of([(0, 0), (0.1, 0.1), (0.2, 0.1)], [[1], [2], [4]])
    assert effect(tangled, "label_smoothing") is None and effect(tangled, "dropout=0.1,0.2").value == pytest.approx(2)
    assert effect(tangled, "dropout=0.1,0.15") is None, "a table's values are not interpolated"
    draws = np.random.default_rng(3).uniform(0, 0.4, (3, 2)).tolist()
    assert (
        len(find_factors(groups_of(draws, [1, 2, 3]))) == 2
        and effect(groups_of(draws, [1, 2, 3]), "dropout=0.1,0.2") is None
    )


def test_a_continuous_search_is_shown_at_round_values():
    points = np.random.default_rng(5).uniform(0, 0.4, (40, 2))
    groups = groups_of(points.tolist(), 16 * points[:, 0] - 30 * points[:, 0] ** 2 + points[:, 1])
    factors = find_factors(groups)
    (found,) = effects_of(groups, factors, factors[0])
    assert (found.change, found.estimates[0][1].value) == ("0 → 0.2", pytest.approx(2))


def test_the_leading_interaction_is_of_the_strongest_regularizers_and_names_what_it_is_tangled_with():
    full = list(product([0, 0.1], repeat=4))
    half = [point for point in full if point.count(0) % 2 == 0]
    for points, tangled in ((full, []), (half, [(DROPOUT, LAYERDROP)])):
        groups = table_of(points, [[a + 20 * b + 2 * c + 30 * d - 100 * b * d] for a, b, c, d in points])
        found = leading_interaction(groups, find_factors(groups))
        (crossing,) = found.crossings
        assert (found.first.key, found.second.key, crossing.excess.value) == (SOURCE, SMOOTHING, pytest.approx(-1))
        assert [change.value for change in crossing.changes.values()] == pytest.approx([0, 2, 3, 4])
        assert [(a.key, b.key) for a, b in crossing.tangled] == tangled


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["droput"], "did you mean dropout"),
        (["model.width"], "those that do: regularization.dropout, regularization.label_smoothing"),
        (["dropout", DROPOUT], "names dropout twice"),
        (["dropout=0.1"], "needs two values"),
        *[
            ([f"dropout=0,{value}"], f"has '{value}' for dropout, whose values are 0 to 0.1")
            for value in ("0.9", "x", "nan", "")
        ],
    ],
)
def test_a_wrong_choice_of_settings_is_refused(words, message):
    with pytest.raises(InputError, match=message):
        choose_factors(find_factors(groups_of([(0.0, 0.0), (0.1, 0.0), (0.1, 0.1)], [1, 2, 3])), words)
