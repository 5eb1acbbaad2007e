"""Word copy, concatenation and the plug-ins that the sweeps try, on pairs whose translation is known."""

import random
from collections import Counter

import numpy as np
import pytest

from lowres import load_recipe
from lowres.core.settings.loading import shipped_folder
from lowres.data.batching.training_pairs import TrainingPairs, learn_subwords
from lowres.regularizers import pair_hooks
from lowres.regularizers.pair_hooks import PairHooks
from lowres.store.corpora import Bitext

GUIDED = {"regularization.guided_alignment": 1}


def translation(words):
    """In capitals, and each word that begins with a `b` changes places with the next."""
    words, place = [word.upper() for word in words], 0
    while place < len(words):
        if words[place][0] == "B":
            words[place : place + 2] = words[place + 1], words[place]
            place += 1
        place += 1
    return words


def pools(settings, plugin=None):
    generator, pairs = random.Random(0), []
    for _ in range(300):
        words = []
        for noun in generator.sample(["nu", "ne", "ni", "no", "na", "mu", "me", "mi"], 5):
            words += [f"b{noun}", noun] if generator.random() < 0.3 else [noun]
        pairs.append((" ".join(words), " ".join(translation(words))))
    plugins = [shipped_folder("sweeps") / plugin] if plugin else []
    recipes = [load_recipe("tiny", {"subwords.kind": "word"} | one, plugins) for one in ({}, settings)]
    subwords = learn_subwords([Bitext(pairs)], recipes[0])
    drawn = (TrainingPairs([Bitext(pairs)], subwords, one, 1, PairHooks(one)).pool(0) for one in recipes)
    return ([(*(subwords.decode(side).split() for side in one[:2]), one.guide) for one in pool] for pool in drawn)


def share_pointing_right(pool):
    right = [source[row.argmax()].upper() == word for source, *rest in pool for word, row in zip(*rest, strict=True)]
    return np.mean(right)


def test_a_swapped_phrase_stood_between_the_same_words_and_keeps_the_pair_true():
    plain, swapped = pools(GUIDED | {"aligned_phrase_swap.rate": 0.1}, "aligned_phrase_swap.py")
    assert all(sorted(map(str.upper, source)) == sorted(target) for source, target, _ in swapped)
    assert sum(len(before[0]) != len(after[0]) for before, after in zip(plain, swapped, strict=True)) > 100
    assert share_pointing_right(swapped) > 0.95

    def bigrams(pool):
        return {one for _, target, _ in pool for one in zip(["", *target], [*target, ""], strict=True)}

    plain, swapped = pools({"aligned_phrase_swap.rate": 0.02}, "aligned_phrase_swap.py")
    assert plain != swapped and bigrams(swapped) <= bigrams(plain)


@pytest.mark.parametrize("others", [{}, {"regularization.word_swap": 0.5, "regularization.subword_dropout": 0.1}])
def test_word_copy_puts_a_word_of_two_rare_halves_into_the_same_place_on_both_sides_at_its_rate(others):
    generator, words = random.Random(0), [a + b + c for a in "klmnpr" for b in "aeiou" for c in "stvwxz"]
    lines = [" ".join(generator.sample(words, 5)) for _ in range(600)] + ["bade", "figo", "huci"]
    bitexts = [Bitext([(line, line.upper()) for line in lines])]
    recipe = load_recipe("tiny", GUIDED | others | {"regularization.word_copy": 0.2})
    subwords, copied, swapped = learn_subwords(bitexts, recipe), [], 0
    pools = (TrainingPairs(bitexts, subwords, one, 1, PairHooks(one)).pool(0) for one in (load_recipe("tiny"), recipe))
    for plain, (source, target, _) in zip(*pools, strict=True):
        pairs = list(zip(subwords.decode(source).split(), subwords.decode(target).split(), strict=True))
        assert all(right in (left, left.upper()) for left, right in pairs)
        copied += [left for left, right in pairs if left == right]
        before = subwords.decode(plain.source).split()
        swapped += sum(left not in (old, right) for old, (left, right) in zip(before, pairs, strict=True))
    uncommon = sum(count for _, count in Counter(" ".join(lines).split()).most_common()[100:])
    assert len(copied) / uncommon == pytest.approx(0.2, abs=0.04)
    assert swapped / uncommon == pytest.approx(0.8 * recipe.regularization.word_swap, abs=0.06)
    assert set(copied) == {first + second for first in ("ba", "fi", "hu") for second in ("de", "go", "ci")}


def test_concatenation_appends_whole_pairs_at_its_rate_and_up_to_its_limit(monkeypatch):
    plain, joined = pools(GUIDED | {"regularization.concatenation": 0.5})
    counts = [sum(word[0] != "b" for word in source) // 5 for source, _, _ in joined]
    assert np.bincount(counts)[1:4] / 300 == pytest.approx([0.5, 0.25, 0.125], abs=0.06)
    for (first, _, _), (source, target, _) in zip(plain, joined, strict=True):
        assert source[: len(first)] == first and target == translation(source)
    assert share_pointing_right(joined) > 0.95
    monkeypatch.setattr(pair_hooks, "LONGEST_CONCATENATION", 20)
    _, joined = pools({"regularization.concatenation": 0.99})
    assert max(len(source) for source, _, _ in joined) == 20
