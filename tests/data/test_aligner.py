import math
import random
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowres.data.batching import aligner
from lowres.data.batching.aligner import FLOOR, NULL_SHARE, TENSION, Aligner

SENTENCES = st.lists(st.integers(0, 6), max_size=5)
PAIRS = st.lists(st.tuples(SENTENCES, SENTENCES), min_size=1, max_size=6).filter(lambda pairs: any(map(all, pairs)))


def posteriors(given_words, words, table):
    """[words, given words]: that a word comes from each given one. `table[None, word]` is its coming from nothing."""
    rows = []
    for place, word in enumerate(words):
        distances = [
            abs((place + 0.5) / len(words) - (other + 0.5) / len(given_words)) for other in range(len(given_words))
        ]
        prior = [math.exp(-TENSION * distance) for distance in distances]
        joint = [
            (1 - NULL_SHARE) * p / sum(prior) * table[other, word] for p, other in zip(prior, given_words, strict=True)
        ]
        rows.append([p / (sum(joint) + NULL_SHARE * table[None, word]) for p in joint])
    return np.array(rows).reshape(len(words), len(given_words))


def normalized(counts):
    totals = defaultdict(float)
    for (given_word, _), count in counts.items():
        totals[given_word] += count
    return defaultdict(lambda: FLOOR, {key: max(count / totals[key[0]], FLOOR) for key, count in counts.items()})


def fitted_by_loops(pairs, passes):
    onward = backward = defaultdict(lambda: 1.0)
    for _ in range(passes):
        onward_counts, backward_counts = defaultdict(float), defaultdict(float)
        for source, target in filter(all, pairs):
            there, back = posteriors(source, target, onward), posteriors(target, source, backward)
            for j, target_word in enumerate(target):
                onward_counts[None, target_word] += 1 - there[j].sum()
                for i, source_word in enumerate(source):
                    onward_counts[source_word, target_word] += there[j, i] * back[i, j]
                    backward_counts[target_word, source_word] += there[j, i] * back[i, j]
            for i, source_word in enumerate(source):
                backward_counts[None, source_word] += 1 - back[i].sum()
        onward, backward = normalized(onward_counts), normalized(backward_counts)
    return onward, backward


def shuffled_translations(count, seed):
    """Word w becomes w + 100 in a random place, and 99 translates nothing. Yields each pair and its true origins."""
    draw = random.Random(seed)
    for _ in range(count):
        source = draw.sample(range(40), draw.randint(3, 8))
        origins = draw.sample(range(len(source)), len(source))
        yield (source, [*(source[origin] + 100 for origin in origins), 99]), origins


@given(PAIRS, st.tuples(*[st.lists(st.integers(0, 9), max_size=4)] * 2), st.integers(1, 3))
def test_links_equal_those_of_loops_written_from_the_definition(pairs, unseen, passes):
    onward, backward = fitted_by_loops(pairs, passes)
    asked = [*pairs, unseen]
    for (source, target), links in zip(asked, Aligner.fit(pairs, passes).links(asked), strict=True):
        np.testing.assert_allclose(links.onward, posteriors(source, target, onward), atol=1e-3)
        np.testing.assert_allclose(links.backward, posteriors(target, source, backward).T, atol=1e-3)


def test_known_alignments_are_recovered_in_new_sentences_whatever_the_word_order():
    fitted = Aligner.fit([pair for pair, _ in shuffled_translations(300, seed=1)])
    for pair, origins in shuffled_translations(50, seed=2):
        (links,) = fitted.links([pair])
        assert links.onward[:-1].argmax(axis=1).tolist() == origins
        assert (links.onward * links.backward).argmax(axis=0).tolist() == np.argsort(origins).tolist()
        assert links.onward[-1].sum() < 0.5


def test_a_repeated_word_is_linked_to_the_copy_nearest_the_diagonal():
    (links,) = Aligner.fit([([1], [11]), ([2], [12])]).links([([1, 2, 1], [11, 12, 11])])
    assert links.onward.argmax(axis=1).tolist() == [0, 1, 2]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("pair", [([], []), ([1, 2], []), ([], [1, 2])])
def test_an_empty_sentence_has_no_links_and_changes_no_other(pair):
    full = ([1, 2], [3, 4, 5])
    (alone,), fitted = Aligner.fit([full]).links([full]), Aligner.fit([pair, full, pair])
    empty, beside = fitted.links([pair, full])
    assert empty.onward.shape == fitted.links([pair])[0].backward.shape == (len(pair[1]), len(pair[0]))
    np.testing.assert_array_equal(beside, alone)
    assert fitted.links([]) == []


def test_ids_that_fitting_never_saw_get_the_prior_alone():
    (links,) = Aligner.fit([([1], [2])]).links([([0, 2**31 - 1], [500, 0])])
    near = (1 - NULL_SHARE) / (1 + math.exp(-TENSION / 2))
    np.testing.assert_allclose(links.onward, [[near, 1 - NULL_SHARE - near], [1 - NULL_SHARE - near, near]], rtol=1e-5)


@pytest.mark.parametrize("cells", [1, 12, 100])
def test_the_size_of_chunks_changes_nothing(monkeypatch, cells):
    pairs = [pair for pair, _ in shuffled_translations(30, seed=1)]
    pairs = [*pairs[:10], ([], [1]), *pairs[10:], ([1], [])]
    whole = Aligner.fit(pairs).links(pairs)
    monkeypatch.setattr(aligner, "CHUNK_CELLS", cells)
    arrays = [(np.array(source, np.int32), np.array(target, np.int32)) for source, target in pairs]
    for chunked, expected in zip(Aligner.fit(arrays).links(arrays), whole, strict=True):
        np.testing.assert_allclose(chunked, expected, atol=1e-5)
