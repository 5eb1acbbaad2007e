"""Word copy, on pairs whose translation is their text in capitals."""

import random

import numpy as np
import pytest

from lowres import load_recipe
from lowres.data.batching.training_pairs import TrainingPairs, learn_subwords
from lowres.regularizers import word_swap
from lowres.regularizers.pair_hooks import PairHooks
from lowres.store.corpora import Bitext

WORDS = [first + second for first in ("nu", "me", "li", "ko") for second in ("ta", "ri", "so")]


def pool(settings):
    generator = random.Random(0)
    lines = [" ".join(generator.sample(WORDS, 5)) for _ in range(300)]
    bitexts, recipe = [Bitext([(line, line.upper()) for line in lines])], load_recipe("tiny", settings)
    subwords = learn_subwords(bitexts, recipe)
    return subwords, TrainingPairs(bitexts, subwords, recipe, 1, PairHooks(recipe)).pool(0)


def test_a_made_up_word_stands_in_the_same_place_on_both_sides_at_its_rate(monkeypatch):
    monkeypatch.setattr(word_swap, "COMMON_WORDS", 0)
    subwords, examples = pool({"regularization": {"word_copy": 0.2, "guided_alignment": 1}})
    copied = []
    for source, target, guide in examples:
        words = list(zip(subwords.decode(source).split(), subwords.decode(target).split(), strict=True))
        assert len(words) == 5 and all(left == right or left.upper() == right for left, right in words)
        assert np.array_equal(guide.argmax(1), range(len(source)))
        copied += [left for left, right in words if left == right]
    assert len(copied) / (5 * len(examples)) == pytest.approx(0.2, abs=0.04)
    assert len(set(copied)) > 0.9 * len(copied)


def test_whole_words_have_no_pieces_to_make_a_word_from(monkeypatch):
    monkeypatch.setattr(word_swap, "COMMON_WORDS", 0)
    plain, copied = (pool({"subwords.kind": "word", "regularization.word_copy": rate})[1] for rate in (0, 0.5))
    assert [list(one.source) for one in plain] == [list(one.source) for one in copied]
