import random
import subprocess
import sys
from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowres import InputError
from lowres.core.settings.sections import SubwordSettings
from lowres.data.batching.subwords import END, UNKNOWN, Subwords
from lowres.data.corpora import generated

LINES = [line for pair in generated.splits()["train"][:300] for line in pair] + ["a ▁literal  mark", "ünï cödé"]
AWKWARD = [
    "… ½ ² ™ ﬁ ，。 ำ",
    "می\u200cخواهم \u200d",
    "no\u00a0break",
    "two  spaces, a\ttab and a ▁ mark",
    " edges ",
    "<unk> <s> </s> <pad> <0x41>",
    "ọ̀pọ̀lọpọ̀ 😀",
    "a\rb\u0085c\u2028d",
    "",
]
lines = st.text(st.characters(codec="utf-8", exclude_characters="\n") | st.sampled_from(" ▁pak"), max_size=30)


def learn(text=LINES, **settings):
    return Subwords.learn(text, SubwordSettings(**settings))


BPE = learn(size=400)
LOSSLESS = [BPE, learn(kind="unigram", size=400), learn(kind="char")]


@pytest.mark.parametrize("subwords", LOSSLESS, ids=["bpe", "unigram", "char"])
def test_awkward_text_round_trips(subwords):
    assert [subwords.decode(ids) for ids in subwords.encode(AWKWARD)] == AWKWARD


@given(lines, st.sampled_from(LOSSLESS))
def test_any_line_round_trips_without_markers(line, subwords):
    (ids,) = subwords.encode([line])
    assert subwords.decode(ids) == line and all(token > END for token in ids)


@given(lines, st.floats(0, 0.99))
def test_subword_dropout_keeps_the_text(line, rate):
    assert BPE.decode(BPE.sample(line, rate, random.Random(0))) == line


def test_subword_dropout_at_zero_equals_sentencepiece_and_splits_more_as_it_rises():
    def sampled(rate):
        generator = random.Random(0)
        return [BPE.sample(line, rate, generator) for line in LINES + AWKWARD]

    assert sampled(0.0) == BPE.encode(LINES + AWKWARD)
    lengths = [sum(map(len, sampled(rate))) for rate in (0.0, 0.1, 0.5)]
    assert lengths[0] * 1.05 < lengths[1] < lengths[2] / 1.2


def test_subword_dropout_draws_segmentations_as_the_papers_algorithm():
    word, rate, draws = max(LINES[0].split(), key=len), 0.3, 20_000
    ranks = {piece: rank for rank, piece in enumerate(BPE.vocabulary)}
    generator = random.Random(0)

    def by_the_paper():
        pieces = ["▁", *word]
        while True:
            merges = [(ranks.get(left + right), at) for at, (left, right) in enumerate(pairwise(pieces))]
            kept = [merge for merge in merges if merge[0] is not None and generator.random() >= rate]
            if not kept:
                return tuple(pieces)
            _, at = min(kept)
            pieces[at : at + 2] = [pieces[at] + pieces[at + 1]]

    expected = Counter(by_the_paper() for _ in range(draws))
    actual = Counter(tuple(BPE.pieces(BPE.sample(word, rate, generator))) for _ in range(draws))
    assert len(expected) > 5
    assert max(abs(actual[pieces] - expected[pieces]) for pieces in expected | actual) < 0.015 * draws


def test_batches_with_subword_dropout_repeat_across_processes():
    program = """
import hashlib, itertools, lowres
from lowres.data.batching import batches
from lowres.store import corpora as corpus
from lowres.data.corpora import generated
from lowres.data.batching import subwords
recipe = lowres.load_recipe("tiny", {"regularization.subword_dropout": 0.2})
pairs = generated.splits()["train"]
learned = subwords.Subwords.learn([line for pair in pairs for line in pair], recipe.subwords)
stream = batches.BatchStream(batches.TrainingPairs([corpus.Bitext(pairs)], learned, recipe, 1))
print(hashlib.sha256(str([batch.labels.tolist() for batch in itertools.islice(stream, 60)]).encode()).hexdigest())
"""
    first, second = (subprocess.check_output([sys.executable, "-c", program]) for _ in range(2))
    assert first == second and len(first) == 65


@pytest.mark.parametrize("kind", ["bpe", "unigram", "word"])
def test_a_size_above_what_the_text_allows_shrinks(kind):
    assert 100 < learn(kind=kind, size=30_000).size < 5000


def test_too_small_a_size_names_the_smallest_that_works():
    with pytest.raises(InputError, match=r"subwords.size is 100 .* need \d+") as raised:
        learn(size=100)
    needed = int(str(raised.value).split("need ")[1].split(";")[0])
    assert learn(size=needed).size == needed


def test_very_long_lines_count_in_learning():
    assert "▁xyz" in learn(["xyz " * 2000], size=300).vocabulary


def test_a_word_vocabulary_gives_one_token_per_word():
    words = learn(["a a a b b c"], kind="word", size=6)
    (ids,) = words.encode(["a c  d b"])
    assert ids[1:3] == [UNKNOWN, UNKNOWN] and words.decode(ids) == "a <unk> <unk> b"


def test_ctrl_c_while_the_text_is_read_is_not_blamed_on_the_text():
    def lines():
        yield "a first line"
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Subwords.learn(lines(), SubwordSettings(size=300))
