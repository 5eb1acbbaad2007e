"""Guided alignment and the lexical shortcut."""

import random
from itertools import islice, pairwise

import numpy as np
import pytest
import torch
from networks import RNN, TRANSFORMER, examples, gradients, network
from torch.testing import assert_close

from lowres import Example, Recipe, load_recipe
from lowres.data.batching.batches import Batch, BatchStream
from lowres.data.batching.guides import resegment
from lowres.data.batching.subwords import END
from lowres.data.batching.training_pairs import TrainingPairs, learn_subwords
from lowres.regularizers import word_swap
from lowres.regularizers.network_hooks import NetworkHooks
from lowres.regularizers.pair_hooks import PairHooks
from lowres.store.corpora import Bitext

DEEP = TRANSFORMER | {"model.decoder_layers": 3}
BASES = pytest.mark.parametrize(("base", "layers"), [(DEEP, [1, 2]), (RNN, [0])], ids=["transformer", "rnn"])


def guided_batch(multiple=1):
    generator = np.random.default_rng(0)
    return Batch.of([Example(s, t, generator.random((len(t), len(s))) / 4) for s, t in examples()], multiple)


def hooked(model, batch):
    recipe = Recipe().override({"regularization.guided_alignment": model.regularization.guided_alignment})
    return NetworkHooks.of(recipe, model)(model, batch)


def attention(model, batch):
    return model.extend(model.encode(batch.source), batch.target, with_attention=True).attention


def test_a_batch_guides_end_to_end_skips_a_tag_and_caps_each_row():
    tagged = Example([4, 8, 9], [7, 7], np.array([[0.2, 0.1], [1.5, 0.5]]))
    guide = Batch.of([tagged, Example([4], [], np.zeros((0, 0)))], multiple=5).guide
    expected = [[0, 0.2, 0.1, 0], [0, 0.75, 0.25, 0], [0, 0, 0, 1], [0, 1, 0, 0], [0, 0, 0, 0]]
    assert_close(guide, torch.tensor(expected))


@BASES
@pytest.mark.parametrize("rdrop", [0, 1])
def test_the_loss_is_the_cross_entropy_of_the_first_head_of_the_upper_layers(base, layers, rdrop):
    plain, guided = (network(base, guided_alignment=weight, rdrop=rdrop).train() for weight in (0, 0.5))
    batch = guided_batch()
    weights = attention(plain, batch)
    cells = batch.guide.nonzero().tolist()
    terms = [batch.guide[row, at] * weights[row, layer, 0, at].log() for row, at in cells for layer in layers]
    expected = plain(batch)[0] - 0.5 * sum(terms) / len(layers)
    loss = hooked(guided, guided_batch(multiple=16))[0]
    assert_close((loss, gradients(guided, loss)), (expected, gradients(plain, expected)), atol=1e-3, rtol=1e-3)
    assert_close(guided.eval()(batch), plain.eval()(batch))
    assert hooked(guided.train(), batch.without_loss())[0] == 0


@BASES
@torch.no_grad()
def test_the_shortcut_adds_the_projected_sum_of_the_attended_embeddings(base, layers):
    model, pair = network(base, lexical_shortcut=True), examples()[0]
    batch = Batch.of([pair])
    weights = attention(model, batch)[:, layers, 0].mean(1)
    features = model.decode(model.encode(batch.source), batch.target, False).features
    projection, model.shortcut = model.shortcut.projection, None
    without = model.decode(model.encode(batch.source), batch.target, False).features
    assert_close(features, without + projection(weights @ model.embeddings[0][[*pair[0], END]] * model.scale))


def test_layerdrop_may_take_every_aligning_head():
    model = network(DEEP, lexical_shortcut=True, guided_alignment=0.5, decoder_layerdrop=0.999).train()
    assert gradients(model, hooked(model, guided_batch())[0])["shortcut.projection.weight"] is None


def test_a_guide_follows_the_bytes_into_another_segmentation():
    widths = np.arange(5)  # each token is as wide as its id
    moved = resegment(np.array([[0.8, 0.2], [0.0, 0.5]]), ([4, 2], [2, 2]), ([3, 1, 2], [1, 2, 1]), widths)
    assert moved == pytest.approx(np.array([[0.6, 0.2, 0.2], [0.3, 0.1, 0.35], [0, 0, 0.5]]))


def shouting_pairs():
    generator = random.Random(0)
    words = ["".join(generator.choices("abcdéf", k=generator.randint(3, 6))) for _ in range(30)]
    pairs = []
    for _ in range(300):
        source = generator.sample(words, 6)
        swapped = [source[index] for index in (1, 0, 2, 4, 3, 5)]  # so that the diagonal is not the answer
        pairs.append((" ".join(source), " ".join(swapped).upper()))
    return pairs


def test_a_word_swap_keeps_pairs_true_and_common_words_in_place_and_acts_at_its_rate(monkeypatch):
    monkeypatch.setattr(word_swap, "COMMON_WORDS", 1)
    pairs = [(f"{source} .", f"{target} .") for source, target in shouting_pairs()]
    recipe = load_recipe("tiny", {"regularization.word_swap": 0.3})
    subwords = learn_subwords([Bitext(pairs)], recipe)
    plain, swapped = (
        TrainingPairs([Bitext(pairs)], subwords, one, 1, PairHooks(one)).pool(0)
        for one in (load_recipe("tiny"), recipe)
    )
    bigrams = {bigram for _, target in pairs for bigram in pairwise(["", *target.split()])}
    changed = 0
    for before, after in zip(plain, swapped, strict=True):
        old, source, target = (subwords.decode(tokens).split() for tokens in (before.target, *after[:2]))
        assert [source[index].upper() for index in (1, 0, 2, 4, 3, 5, 6)] == target and target[-1] == "."
        assert all(bigram in bigrams for bigram in zip(["", *old], target, strict=False)) and after.guide is None
        changed += sum(word != new for word, new in zip(old, target, strict=True))
    assert changed / (6 * len(pairs)) == pytest.approx(0.3, abs=0.04)


NOISE = {"regularization.subword_dropout": 0.3, "train.both_directions_share": 0.5}


@pytest.mark.parametrize("noise", [{}, NOISE, NOISE | {"regularization.word_swap": 0.5}])
def test_training_batches_point_at_the_known_translation_of_each_word(noise, monkeypatch):
    monkeypatch.setattr(word_swap, "COMMON_WORDS", 0)
    pairs = shouting_pairs()
    recipe = load_recipe("tiny", {"regularization.guided_alignment": 1, "train.max_updates": 8, **noise})
    subwords = learn_subwords([Bitext(pairs)], recipe)

    def word_of_each_token(tokens):
        starts = np.cumsum([piece.startswith("▁") for piece in subwords.pieces(tokens)])
        return np.array(subwords.decode(tokens).lower().split())[starts - 1]

    right = rows = 0
    for batch in islice(BatchStream(TrainingPairs([Bitext(pairs)], subwords, recipe, 1, PairHooks(recipe))), 8):
        sources = batch.source.tokens.split(batch.source.lengths.tolist())
        targets, guides = (values.split(batch.target.lengths.tolist()) for values in (batch.labels, batch.guide))
        for source, target, guide in zip(sources, targets, guides, strict=True):
            same = word_of_each_token(target[:-1].tolist())[:, None] == word_of_each_token(source[:-1].tolist())
            right += float((guide[:-1, : len(source) - 1].numpy() * same).sum())
            rows += len(same)
    assert right / rows > 0.9
