from collections import Counter
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowres import InputError, load_recipe
from lowres.data.batching import training_pairs
from lowres.data.batching.batches import Batch, BatchStream, cut_by_budget
from lowres.data.batching.subwords import END, PAD, START, Subwords
from lowres.data.batching.training_pairs import TrainingPairs
from lowres.data.corpora import generated
from lowres.store.corpora import Bitext

PAIRS = generated.splits()["train"][:120]
SUBWORDS = Subwords.learn([line for pair in PAIRS for line in pair], load_recipe("tiny").subwords)


def stream(settings=(), seed=1, pairs=PAIRS, **options):
    recipe = load_recipe("tiny", {"train.batch_tokens": 100, **dict(settings)})
    return BatchStream(TrainingPairs([Bitext(pairs)], SUBWORDS, recipe, seed), **options)


def texts(batch):
    sides = [side.tokens[: side.real].split(side.lengths.tolist()) for side in (batch.source, batch.target)]
    return [tuple(SUBWORDS.decode(tokens.tolist()) for tokens in pair) for pair in zip(*sides, strict=True)]


@given(st.lists(st.tuples(st.integers(0, 90), st.integers(0, 40)), min_size=1, max_size=60), st.integers(1, 120))
def test_batches_hold_every_pair_once_within_the_budget(lengths, budget):
    examples = [([row] * source, [row] * target) for row, (source, target) in enumerate(lengths)]
    cut = cut_by_budget(examples, budget)
    assert sorted(example for batch in cut for example in batch) == sorted(examples)
    for batch in cut:
        assert len(batch) == 1 or 0 < sum(len(target) + 1 for _, target in batch) <= budget
        assert len(batch) == 1 or len(batch) * max(len(source) for source, _ in batch) <= 4 * budget


def test_labels_are_the_targets_one_step_ahead_and_filler_has_none():
    batch = Batch.of([([7], [8, 9]), ([], [])], multiple=6)
    assert batch.source.tokens.tolist() == [7, END, END, PAD, PAD, PAD]
    assert batch.target.tokens.tolist() == [START, 8, 9, START, PAD, PAD]
    assert batch.labels.tolist() == [8, 9, END, END, PAD, PAD]


@pytest.mark.parametrize("pool", [1000, 50])
def test_each_epoch_shows_every_pair_once_in_a_new_order(pool, monkeypatch):
    monkeypatch.setattr(training_pairs, "POOL_PAIRS", pool)
    seen = [pair for batch in islice(stream(), 60) for pair in texts(batch)]
    assert Counter(seen[:120]) == Counter(seen[120:240]) == Counter(PAIRS) and seen[:120] != seen[120:240]
    assert seen[:120] != [pair for batch in islice(stream(seed=2), 60) for pair in texts(batch)][:120]


@pytest.mark.parametrize("stop", [1, 6, 7, 8, 20])
def test_a_stream_goes_on_from_its_saved_state(stop):
    settings = {"regularization.subword_dropout": 0.2, "train.accumulation": 2, "train.max_updates": 25}
    settings["train.both_directions_share"] = 0.28
    first, second = stream(settings), stream(settings)
    unbroken = iter(first)
    list(islice(unbroken, 2 * stop))
    second.load_state_dict(first.state_dict())
    resumed, rest = ([(batch.labels.tolist(), batch.seed) for batch in left] for left in (second, unbroken))
    assert resumed == rest and len(rest) == 2 * (25 - stop)


def test_both_directions_come_first_and_then_only_the_corpus_own():
    batches = [texts(batch) for batch in stream({"train.max_updates": 100, "train.both_directions_share": 0.4})]
    early = [pair for batch in batches[:40] for pair in batch]
    turned = [pair for pair in early if pair not in PAIRS]
    assert all(pair[::-1] in PAIRS for pair in turned) and len(turned) / len(early) == pytest.approx(0.5, abs=0.1)
    assert not set(batches[39]) <= set(PAIRS) and all(set(batch) <= set(PAIRS) for batch in batches[40:])


def test_the_budget_counts_tokens_after_subword_dropout():
    sizes = [batch.target.real for batch in islice(stream({"regularization.subword_dropout": 0.6}), 50)]
    assert 90 < max(sizes) <= 100


@pytest.mark.parametrize("budget", [100, 5])
def test_processes_get_equally_many_batches_that_add_up_to_the_whole(budget):
    settings = {"train.max_updates": 9, "train.batch_tokens": budget}
    shares = [stream(settings, rank=rank, processes=3) for rank in range(3)]
    for whole, *parts in zip(stream(settings), *shares, strict=True):
        counted = [label for part in parts for label in part.labels.tolist() if label != PAD]
        assert Counter(counted) == Counter(whole.labels.tolist())
        assert {part.update_tokens for part in parts} == {len(counted)}


def test_over_long_pairs_are_left_out_with_a_note(capsys):
    long = ("paka " * 300, "bede")
    assert long not in [pair for batch in islice(stream(pairs=[long, *PAIRS[:5]]), 5) for pair in texts(batch)]
    assert "left out 1 training pair longer than 1,020 characters" in capsys.readouterr().err
    with pytest.raises(InputError, match="every training pair is longer"):
        stream(pairs=[long])
