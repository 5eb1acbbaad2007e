"""Phrase swap and concatenation, on pairs whose translation is known."""

import random

import numpy as np
import pytest

from lowres import load_recipe
from lowres.data.batching.training_pairs import TrainingPairs, learn_subwords
from lowres.regularizers import pair_hooks, word_swap
from lowres.regularizers.pair_hooks import PairHooks
from lowres.store.corpora import Bitext


def translation(words):
    """In capitals, and each word that begins with a `b` changes places with the next."""
    words, place = [word.upper() for word in words], 0
    while place < len(words):
        if words[place][0] == "B":
            words[place : place + 2] = words[place + 1], words[place]
            place += 1
        place += 1
    return words


def pools(settings):
    generator, pairs = random.Random(0), []
    for _ in range(300):
        words = []
        for noun in generator.sample(["nu", "ne", "ni", "no", "na", "mu", "me", "mi"], 5):
            words += [f"b{noun}", noun] if generator.random() < 0.3 else [noun]
        pairs.append((" ".join(words), " ".join(translation(words))))
    recipes = [load_recipe("tiny", {"subwords.kind": "word", "regularization": one}) for one in ({}, settings)]
    subwords = learn_subwords([Bitext(pairs)], recipes[0])
    drawn = (TrainingPairs([Bitext(pairs)], subwords, one, 1, PairHooks(one)).pool(0) for one in recipes)
    return ([(*(subwords.decode(side).split() for side in one[:2]), one.guide) for one in pool] for pool in drawn)


def share_pointing_right(pool):
    right = [source[row.argmax()].upper() == word for source, *rest in pool for word, row in zip(*rest, strict=True)]
    return np.mean(right)


@pytest.mark.parametrize("words", [0, 0.3])
def test_swapped_phrases_keep_pairs_true_and_their_guides_right(words, monkeypatch):
    monkeypatch.setattr(word_swap, "COMMON_WORDS", 0)
    plain, swapped = pools({"phrase_swap": 0.1, "word_swap": words, "guided_alignment": 1})
    assert all(sorted(map(str.upper, source)) == sorted(target) for source, target, _ in swapped)
    assert sum(len(before[0]) != len(after[0]) for before, after in zip(plain, swapped, strict=True)) > 100
    assert share_pointing_right(swapped) > 0.95


def test_a_phrase_is_replaced_by_one_that_stood_between_the_same_words():
    plain, swapped = pools({"phrase_swap": 0.02})

    def bigrams(pool):
        return {one for _, target, _ in pool for one in zip(["", *target], [*target, ""], strict=True)}

    assert plain != swapped and bigrams(swapped) <= bigrams(plain)


def test_concatenation_appends_whole_pairs_at_its_rate_and_up_to_its_limit(monkeypatch):
    plain, joined = pools({"concatenation": 0.5, "guided_alignment": 1})
    counts = [sum(word[0] != "b" for word in source) // 5 for source, _, _ in joined]
    assert np.bincount(counts)[1:4] / 300 == pytest.approx([0.5, 0.25, 0.125], abs=0.06)
    for (first, _, _), (source, target, _) in zip(plain, joined, strict=True):
        assert source[: len(first)] == first and target == translation(source)
    assert share_pointing_right(joined) > 0.95
    monkeypatch.setattr(pair_hooks, "LONGEST_CONCATENATION", 20)
    _, joined = pools({"concatenation": 0.99})
    assert max(len(source) for source, _, _ in joined) == 20
