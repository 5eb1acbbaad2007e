import sys
import unicodedata
from collections import Counter

import numpy as np
import pytest
from gender_support import PERSONS, pairs

from lowres import InputError, load_recipe
from lowres.core.settings.sections import SubwordSettings
from lowres.data.batching import german_genders
from lowres.data.batching.gender_tags import (
    TAG_SHIFT,
    TOKEN_BITS,
    tagged_by_letters,
    with_tag_letters,
    without_tag_letters,
)
from lowres.data.batching.german_genders import person_genders
from lowres.data.batching.subwords import Subwords
from lowres.data.batching.training_pairs import TrainingPairs, learn_subwords
from lowres.data.corpora.processing import process
from lowres.regularizers.pair_hooks import PairHooks
from lowres.store.corpora import Bitext

TEXT = [
    "Die Ärztin und zwei Zahnärztinnen helfen dem Arzt, den Ärzten und einem Kind.",
    "Eine Tennis-Spielerin, eine Spielerin und die Fußballspieler trinken Wein in Berlin.",
    "Ein Geschäftsmann, zwei Frauen und eine Turnerin sitzen am Tisch beim Kamin.",
    "Ein Lehrer kommt herein, " + "a" * 100_000 + "in",
]
GENDERS = {
    **dict.fromkeys(["ärztin", "zahnärztinnen", "spielerin", "frauen", "turnerin"], "F"),
    **dict.fromkeys(["arzt", "ärzten", "fußballspieler", "geschäftsmann"], "M"),
}


@pytest.mark.parametrize("form", [str, str.lower, lambda line: unicodedata.normalize("NFD", line)])
def test_the_tags_are_those_that_run_ids_stand_for(form):
    assert person_genders(map(form, TEXT)) == GENDERS


def test_a_missing_tagger_or_another_version_is_refused(monkeypatch):
    monkeypatch.setattr(german_genders, "_analyzer", german_genders._analyzer.__wrapped__)
    monkeypatch.setattr(german_genders.metadata, "version", lambda name: "9.0")
    with pytest.raises(InputError, match=r"HanTa 1\.2\.1, not 9\.0"):
        person_genders(TEXT)
    monkeypatch.setitem(sys.modules, "HanTa.HanoverTagger", None)
    with pytest.raises(InputError, match=r"pip install '\.\[gender\]'"):
        person_genders(TEXT)


def tagged_words(tokens, subwords):
    """Each word with its tag, which all of its pieces must share."""
    tokens = np.array([token for token in tokens if token not in subwords.tags.values()])
    words = np.split(tokens, np.flatnonzero(subwords.starts_word[tokens & TOKEN_BITS])[1:])
    assert all(len({*(word >> TAG_SHIFT)}) == 1 for word in words)
    return [(subwords.decode(word & TOKEN_BITS), " MF"[word[0] >> TAG_SHIFT].strip()) for word in words]


def pool_of(bitexts, settings, both_directions=False):
    recipe = load_recipe("tiny", {"model.gender_tags": True, "subwords.size": 400} | settings)
    subwords = learn_subwords(bitexts, recipe)
    return TrainingPairs(bitexts, subwords, recipe, 1, PairHooks(recipe)).pool(0, both_directions), subwords


@pytest.mark.parametrize(
    "settings",
    [{}, {"subwords.kind": "word"}, {"regularization.word_swap": 0.9, "regularization.subword_dropout": 0.2}],
)
def test_half_of_the_persons_carry_the_gender_that_their_target_has_now(settings, monkeypatch):
    monkeypatch.setattr("lowres.regularizers.word_swap.COMMON_WORDS", 7)
    corpus = pairs(400)
    examples, subwords = pool_of([Bitext(corpus, ("en", "de"))], settings)
    targets, tagged = [subwords.decode(example.target) for example in examples], Counter()
    for example, target in zip(examples, targets, strict=True):
        for word, tag in tagged_words(example.source, subwords):
            assert tag in ("", "F" if target.split()[1].endswith("in") else "M")
            tagged[word in PERSONS] += bool(tag)
    assert tagged[True] == pytest.approx(200, abs=30) and tagged[False] < 10
    assert (Counter(targets) != Counter(target for _, target in corpus)) == ("regularization.word_swap" in settings)


def test_only_pairs_that_go_into_german_are_tagged():
    bitexts = [
        Bitext(pairs(150), ("en", "de")),
        Bitext(pairs(150, 2), ("en", "nl")),
        Bitext(pairs(150, 3), ("fr", "de")),
    ]
    examples, subwords = pool_of(bitexts, {"train.both_directions_share": 0.5}, both_directions=True)
    assert {example.source[0] for example in examples} == set(subwords.tags.values())
    assert {example.source[0] for example in examples if max(example.source) > TOKEN_BITS} == {subwords.tags["de"]}
    assert max(max(example.target) for example in examples) < subwords.size


@pytest.mark.parametrize(
    ("bitext", "message"),
    [
        (Bitext(pairs(20), ("de", "en")), "goes into German, not from de to en"),
        (Bitext([("the table", "der tisch")] * 5, ("en", "de")), "no German noun for a man or woman"),
    ],
)
def test_a_corpus_that_gives_no_tags_is_refused(bitext, message):
    with pytest.raises(InputError, match=message):
        pool_of([bitext], {})


@pytest.mark.parametrize("kind", ["bpe", "unigram", "char"])
@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ((), [("Pilot's", "F"), ("(poet),", "M"), ("Zoë.", "F")]),
        (("tokenize", "lowercase"), [("pilot", "F"), ("poet", "M"), ("zoë", "F")]),
    ],
)
def test_a_written_tag_stays_on_its_word_and_changes_no_token(kind, steps, expected):
    subwords = Subwords.learn([source for source, _ in pairs(30)], SubwordSettings(kind=kind, size=300))
    written = 'The Pilot|F\'s "friend" (poet|M), a|b & x|Force met Zoë|f.'
    plain = 'The Pilot\'s "friend" (poet), a|b & x|Force met Zoë.'
    line, untagged = process([with_tag_letters(written), plain], "en", steps)
    assert without_tag_letters(line) == untagged
    tokens = tagged_by_letters(line, subwords.encode([untagged])[0], subwords)
    assert [(word, tag) for word, tag in tagged_words(tokens, subwords) if tag] == expected
