import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowres.metrics.word_accuracy import word_accuracy, word_splitter

# Each word is its own frequency, on both sides of every edge between bands.
BANDS = {0: "0", 1: "1", 2: "2", 3: "3", 4: "4", 5: "5-9", 9: "5-9", 10: "10-99", 99: "10-99"}
BANDS |= {100: "100-999", 999: "100-999", 1000: "1000+"}
TRAINING = [f"{count} " * count for count in BANDS]
SENTENCE = st.lists(st.sampled_from(list(BANDS)), max_size=8)


@given(st.lists(st.tuples(SENTENCE, SENTENCE), min_size=1, max_size=6))
def test_accuracy_matches_crossing_words_off_one_by_one(sentences):
    expected = {}
    for reference, translation in sentences:
        for word in reference:
            expected.setdefault(BANDS[word], [0, 0, 0])[0] += 1
        unused = list(reference)
        for word in translation:
            expected.setdefault(BANDS[word], [0, 0, 0])[1] += 1
            if word in unused:
                unused.remove(word)
                expected[BANDS[word]][2] += 1
    references, translations = ([" ".join(map(str, words)) for words in side] for side in zip(*sentences, strict=True))
    found = {band.label: band.systems[0] for band in word_accuracy(TRAINING, references, [translations], str.split)}
    assert {key: [one.reference_words, one.translation_words, one.matches] for key, one in found.items()} == expected
    for key, (wanted, written, right) in expected.items():
        assert found[key].recall == (pytest.approx(100 * right / wanted) if wanted else None)
        assert found[key].precision == (pytest.approx(100 * right / written) if written else None)
        assert found[key].f1 == pytest.approx(200 / (wanted / right + written / right) if right else 0)


@pytest.mark.parametrize(
    ("tokenizer", "is_tokenized", "line", "words"),
    [
        ("13a", False, "«Don't», a well-known 3.5...", "« Don't » , a well-known 3.5 . . ."),
        ("13a", False, "यह घर है।", "यह घर है ।"),
        ("none", True, "it &apos;s dr. who .", "it &apos;s dr. who ."),
        ("zh", False, "我用 Python。", "我 用 Python 。"),
        ("char", False, "猫が ねる", "猫 が ね る"),
    ],
)
def test_words_fit_the_script_and_the_form_of_the_text(tokenizer, is_tokenized, line, words):
    assert word_splitter(tokenizer, is_tokenized)(line) == words.split()


def test_a_word_is_the_same_in_either_unicode_form():
    (band,) = word_accuracy([unicodedata.normalize("NFD", "ọjọ́")], ["ọjọ́"], [["ọjọ́"]], str.split)
    assert (band.label, band.systems[0].f1) == ("1", 100)
