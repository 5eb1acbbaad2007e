"""The rule of `auto`, and the fitting of a schedule to a time."""

import math
import random
from dataclasses import replace

import pytest

from lowres import InputError, load_recipe
from lowres.experiments.sweep import load_sweep
from lowres.runs.budgets.auto import auto_recipe, ruled
from lowres.runs.budgets.changes import differences
from lowres.runs.budgets.reference import aligning_seconds, reference_pace
from lowres.runs.budgets.schedule import Pace, fitted_schedule
from lowres.runs.budgets.statistics import Statistics

TED = Statistics()


def seconds_of(train, pace, valid_pairs):
    """Counted as the trainer goes: it validates at each multiple of the interval, and at the end."""
    validations = len({*range(train.validate_every, train.max_updates + 1, train.validate_every), train.max_updates})
    sentences = min(train.validation_sentences or valid_pairs, valid_pairs)
    return train.max_updates * pace.update + validations * sentences * pace.sentence


def test_statistics_count_what_a_reader_would():
    train = [("Ein Hund.", "a d+g"), ("ein Kater, ja", "a cat's")]
    found = Statistics.of(train, [("Ein Vogel und ein Hund", "a d+g")])
    assert (found.pairs, found.source_length, found.target_length, found.valid_stretch) == (2, 11, 6, 2)
    assert found.unseen_words == (2 / 5 + 0) / 2
    assert Statistics.of(train, [("Ja, Bob kam her", "ja, bob!"), ("kam", "bob")]).copied_words == 1 / 5


def test_the_unit_of_compute_is_the_recorded_time_of_lowres_5k():
    recipe = load_recipe("lowres-5k")
    assert seconds_of(recipe.train, reference_pace(recipe, TED), 1000) / 60 == pytest.approx(21, abs=0.3)


def test_any_corpus_and_budget_give_a_recipe_that_costs_that_budget():
    draw = random.Random(0)
    for _ in range(25):
        pairs, minutes = round(500 * 330 ** draw.random()), 0.5 * 2000 ** draw.random()
        corpus = Statistics(
            pairs,
            *(draw.uniform(15, 200) for _ in range(2)),
            alphabet=draw.choice([40, 200, 4000]),
            word_length=draw.choice([5, 9, 40]),
            unseen_words=draw.uniform(0, 0.5),
            valid_pairs=draw.choice([50, 1000, 7000]),
            valid_stretch=draw.uniform(0.5, 3),
            copied_words=draw.uniform(0, 0.1),
        )
        recipe = auto_recipe(corpus, minutes)
        aligning = aligning_seconds(corpus) if recipe.regularization.guided_alignment else 0
        seconds = aligning + seconds_of(recipe.train, reference_pace(recipe, corpus), corpus.valid_pairs)
        assert 0.88 < seconds / (60 * minutes) <= 1
        assert recipe.subwords.size > 260 + corpus.alphabet and recipe.train.warmup_updates < recipe.train.max_updates


def test_the_network_grows_with_text_and_time_and_the_regularization_with_epochs():
    def widths(recipes):
        return [recipe.model.width for recipe in recipes]

    by_time = [auto_recipe(replace(TED, pairs=165_000), minutes) for minutes in (0.2, 3, 30, 300, 3000)]
    by_text = [auto_recipe(replace(TED, pairs=pairs), 3000) for pairs in (500, 5000, 40_000, 165_000)]
    assert widths(by_time) == [64, 128, 192, 256, 512] and widths(by_text) == [128, 192, 256, 512]
    assert [recipe.regularization.dropout for recipe in by_time] == [0, 0, 0.05, 0.1, 0.15]
    assert [bool(recipe.regularization.guided_alignment) for recipe in by_time] == [False, False, True, True, True]


def test_a_script_without_spaces_gets_room_for_its_characters_and_no_method_that_needs_words():
    recipe = auto_recipe(replace(TED, alphabet=3000, word_length=30, unseen_words=0.9, copied_words=0.1), 30)
    assert recipe.subwords.size > 3260 and recipe.train.validation_metric == "chrf"
    assert recipe.regularization.word_swap == recipe.regularization.word_copy == 0


def test_copied_words_bring_word_copy_and_as_much_more_vocabulary_as_the_text_supports():
    def chosen(**corpus):
        recipe = auto_recipe(replace(TED, **corpus), 30)
        return recipe.regularization.word_copy, recipe.subwords.size

    assert chosen() == (0, 2000) and chosen(pairs=500) == (0, 1100)
    assert chosen(copied_words=0.05) == (0.4, 4000) and chosen(copied_words=0.05, pairs=1200) == (0.4, 2500)
    copying = replace(TED, copied_words=0.05)
    assert not auto_recipe(copying, 30, aligning_minutes=0.1).regularization.word_copy
    words = {"subwords.kind": "word"}
    assert not ruled(load_recipe("lowres-5k", words), auto_recipe(copying, 30), copying, words).regularization.word_copy
    with pytest.raises(InputError, match="cannot spell a made-up word"):
        auto_recipe(copying, 30).override(words)


@pytest.mark.parametrize(
    "kept", [{"model.layers": 1}, {"subwords.kind": "char"}, {"model.kind": "rnn"}, {"regularization.dropout": 0.2}]
)
def test_the_users_settings_outrank_the_rule(kept):
    asked, rule = load_recipe("lowres-5k", kept), auto_recipe(replace(TED, unseen_words=0.3), 2)
    recipe = ruled(asked, rule, TED, kept)
    assert not differences(recipe, recipe.override(kept)) and recipe.train.max_updates == rule.train.max_updates


def test_the_rates_follow_the_epochs_that_the_users_settings_leave():
    kept = {"train.max_updates": 300}  # under 10 epochs
    rule = auto_recipe(TED, 30)
    recipe = ruled(load_recipe("lowres-5k", kept), rule, TED, kept)
    assert (rule.regularization.dropout, recipe.regularization.dropout) == (0.2, 0.05)
    assert rule.train.both_directions_share and not recipe.train.both_directions_share


def test_a_shortened_schedule_does_not_stop_early():
    train = load_recipe("sennrich-rnn").train
    assert fitted_schedule(train, Pace(2, 0.1), 3600, 1000)["train.patience"] == 0
    assert "train.patience" not in fitted_schedule(train, Pace(1e-4, 1e-6), 3600, 1000)


def test_a_fitted_schedule_takes_its_time_whatever_the_recipe_and_the_pace():
    draw, recipes = random.Random(0), [load_recipe(name) for name in ("tiny", "lowres-5k", "araabi-5k", "luong")]
    for _ in range(100):
        recipe, update = draw.choice(recipes), 10 ** draw.uniform(-2.5, 0.5)
        pace, seconds = Pace(update, update * draw.uniform(0.005, 0.1)), update * 10 ** draw.uniform(2, 6)
        kept = draw.choice([(), ("train.validate_every",), ("train.validation_sentences", "train.warmup_updates")])
        changes = fitted_schedule(recipe.train, pace, seconds + 100 * update, 1000, kept)
        train = recipe.override(changes).train
        assert 0.88 < seconds_of(train, pace, 1000) / (seconds + 100 * update) < 1.001 and not changes.keys() & kept
        assert "train.warmup_updates" in kept or train.warmup_updates <= math.ceil(
            train.max_updates * max(0.1, recipe.train.warmup_updates / recipe.train.max_updates)
        )


@pytest.mark.parametrize(
    ("language", "corpus"),
    [
        ("bribri", Statistics(7508, 33.0, 26.8, 115, 5.3, 13.0, 0.248, 996, 1.92, 0.073)),
        ("wixarika", Statistics(8966, 41.2, 41.5, 100, 7.5, 10.4, 0.315, 994, 1.54, 0.056)),
        ("yoruba", Statistics(6644, 132.2, 123.3, 182, 6.1, 24.0, 0.092, 1544, 1.18, 0.027)),
    ],
)
def test_rows_that_are_labeled_auto_state_what_the_rule_gives(language, corpus):
    rows = [row for row in load_sweep(f"auto_{language}").sections["table"]["rows"] if row["label"].startswith("auto:")]
    stated = [load_recipe("lowres-5k", row["set"]).flat() for row in rows]
    assert rows and stated == [auto_recipe(corpus, float(row["label"][5:])).flat() for row in rows]
