import math
from itertools import product

import pytest
import torch
from networks import CPU, RNN, TRANSFORMER, forced, forced_score, network, sentences
from torch.testing import assert_close

from lowres import InputError
from lowres.core.errors import RunFailed
from lowres.core.settings.sections import SubwordSettings
from lowres.data.batching.batches import Batch
from lowres.data.batching.subwords import END, PAD, START, UNKNOWN, Subwords
from lowres.models.decoding.beam_search import beam_search, length_limit
from lowres.models.decoding.candidates import best_continuations
from lowres.models.decoding.ensemble import Ensemble
from lowres.models.decoding.text import translate_lines
from lowres.models.interface import Step
from lowres.store.identity import Decoding

BOTH = pytest.mark.parametrize("base", [TRANSFORMER, RNN], ids=["transformer", "rnn"])


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


class Scripted:
    """Writes the given tokens, the last one forever, while attending to the given source positions."""

    has_attention = True

    def __init__(self, tokens, vocabulary, positions=(0,)):
        self.tokens, self.vocabulary, self.positions, self.time = tokens, vocabulary, positions, 0

    def encode(self, source):
        self.time, self.longest = 0, source.longest
        return self

    def select(self, rows):
        return self

    def extend(self, state, target, with_attention=False):
        log_probs = torch.full((target.count, self.vocabulary), -torch.inf)
        log_probs[:, self.tokens[min(self.time, len(self.tokens) - 1)]] = 0
        attention = torch.eye(self.longest)[self.positions[self.time % len(self.positions)]]
        self.time += 1
        return Step(log_probs, attention.expand(target.count, 1, 1, -1) if with_attention else None, self)


@BOTH
@pytest.mark.parametrize(
    "penalties", [{}, {"length_penalty": 0.0}, {"length_form": "gnmt", "length_penalty": 0.6, "coverage_penalty": 0.4}]
)
def test_a_wide_beam_ranks_every_sentence_as_brute_force_does(base, penalties):
    model, decoding, source = network(base, vocabulary=7), Decoding(beam=100, **penalties), [4, 6, 5]

    def score(target):
        length = len(target) + 1
        divisor = ((5 + length) / 6 if decoding.length_form == "gnmt" else length) ** decoding.length_penalty
        batch = Batch.of([(source, target)])
        attention = model.extend(model.encode(batch.source), batch.target, True).attention[:, -1].mean(1)
        coverage = sum(math.log(min(1, total)) for total in attention.sum(0).tolist())
        return forced_score(model, source, target) / divisor + decoding.coverage_penalty * coverage

    expected = {target: score(target) for length in (1, 2, 3) for target in product((4, 5, 6), repeat=length)}
    found = beam_search(model, [source, [4] * 6], decoding, CPU, banned=[UNKNOWN], limits=[3, 2])[0]
    assert {tuple(one.tokens): one.score for one in found} == pytest.approx(expected, abs=1e-4)
    assert len(found) == 39 and tuple(found[0].tokens) == max(expected, key=expected.get)


def plain_beam_search(model, source, beam):
    """fairseq's rules, one hypothesis at a time and with no cache."""
    open_ones, finished, limit = [(0.0, [])], [], length_limit(len(source))
    while len(finished) < beam and open_ones:
        candidates = []
        for total, tokens in open_ones:
            for token, log_prob in enumerate(forced(model, [(source, tokens)])[0][-1].tolist()):
                allowed = (
                    token == END if len(tokens) == limit else token not in (PAD, START) and (tokens or token != END)
                )
                if allowed:
                    candidates.append((total + log_prob, [*tokens, token]))
        candidates.sort(reverse=True)
        finished += [(total / len(tokens), tokens[:-1]) for total, tokens in candidates[:beam] if tokens[-1] == END]
        open_ones = [candidate for candidate in candidates if candidate[1][-1] != END][:beam]
    return [tokens for _, tokens in sorted(finished[:beam], reverse=True)]


@BOTH
@pytest.mark.parametrize("vocabulary", [9, 300])
def test_batched_search_equals_plain_search_while_sentences_leave_the_batch(base, vocabulary):
    model = network(base, vocabulary=vocabulary, tied_embeddings="none", seed=2)
    model.output_weight[END] *= 3
    sources = sentences([1, 2, 3, 4, 1, 2, 3, 4, 2, 1], vocabulary=vocabulary)
    found = beam_search(model, sources, Decoding(beam=3), CPU)
    assert len({len(hypotheses[0].tokens) for hypotheses in found}) > 1
    for source, hypotheses in zip(sources, found, strict=True):
        assert [one.tokens for one in hypotheses] == plain_beam_search(model, source, 3)


def test_a_model_that_never_ends_is_stopped_at_each_sentences_own_limit():
    found = beam_search(Scripted([5], 8), [[4], [4] * 9], Decoding(), CPU)
    assert [hypotheses[0].tokens for hypotheses in found] == [[5] * 12, [5] * 28]


@BOTH
@pytest.mark.parametrize("vocabulary", [9, 300])
def test_weights_that_are_not_numbers_give_a_clear_error(base, vocabulary):
    model = network(base, vocabulary=vocabulary)
    model.output_weight[5] = torch.nan
    with pytest.raises(RunFailed, match="not a number"):
        beam_search(model, [[4, 6]], Decoding(), CPU)


def test_an_ensemble_averages_probabilities():
    members, pairs = [network(TRANSFORMER), network(RNN)], [([4, 5], [6, 7])]
    mean = sum(forced(member, pairs)[0].exp() for member in members) / 2
    assert_close(forced(Ensemble(members), pairs)[0].exp(), mean)


def test_unknown_words_are_replaced_by_the_attended_source_word():
    words = Subwords.learn(["der der Hund Hund"], SubwordSettings(kind="word", size=6))
    model = Scripted([UNKNOWN, *words.encode(["Hund"])[0], UNKNOWN, END], words.size, positions=[2, 0, 1, 3])
    plain, replaced = (
        translate_lines(model, words, ["der Zoë  Núñez"], Decoding(replace_unknown=flag), CPU)[0][0].text
        for flag in (False, True)
    )
    assert (plain, replaced) == ("<unk> Hund <unk>", "Núñez Hund Zoë")


def test_bytes_that_spell_line_ends_never_reach_the_output():
    subwords = Subwords.learn(["a b"], SubwordSettings(kind="char"))
    tokens = [*subwords.encode(["a\rb\u2028a"])[0], subwords.vocabulary.index("<0x0A>"), END]
    ((best, *_),) = translate_lines(Scripted(tokens, subwords.size), subwords, ["a b a b"], Decoding(), CPU)
    assert best.text.startswith("a b a") and len(best.text.splitlines()) == 1 and "\n" not in best.text


def test_search_settings_that_would_be_ignored_are_errors():
    subwords = Subwords.learn(["a b"], SubwordSettings(kind="char"))
    with pytest.raises(InputError, match="replace_unknown would be ignored"):
        translate_lines(network(RNN), subwords, ["a"], Decoding(replace_unknown=True), CPU)
    with pytest.raises(InputError, match="coverage_penalty needs attention"):
        translate_lines(network(RNN, attention="none"), subwords, ["a"], Decoding(coverage_penalty=0.2), CPU)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", [(1, 7, 7), (1, 64, 5), (3, 130, 1), (5, 700, 5), (100, 5, 100)])
def test_the_best_continuations_are_those_of_ranking_all(shape, seed):
    (hypotheses, vocabulary, count), generator = shape, torch.Generator().manual_seed(seed)
    log_probs = torch.randn(4, hypotheses, vocabulary, generator=generator)
    scores = torch.randn(4, hypotheses, generator=generator)
    log_probs[0, :, -1] += 5  # in the last block, which is short
    totals, owners, tokens = best_continuations(log_probs, scores, count)
    expected = (log_probs + scores[:, :, None]).flatten(1).topk(count)
    assert torch.equal(totals, expected.values) and torch.equal(owners * vocabulary + tokens, expected.indices)


@pytest.mark.parametrize("beam", [1, 3])
def test_stragglers_that_join_later_batches_save_steps_and_change_no_result(monkeypatch, beam):
    monkeypatch.setattr("lowres.models.decoding.beam_search.WAITING_SHARE", 0.6)
    members = [network(base, vocabulary=9, tied_embeddings="none", seed=2) for base in (TRANSFORMER, RNN)]
    model, steps, progress = Ensemble(members), [], []
    extend, decoding = model.extend, Decoding(beam=beam, coverage_penalty=0.2)
    model.extend = lambda *given: steps.append(1) or extend(*given)
    sources = sentences([1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 6, 6], vocabulary=9)
    limits, batches = [2, 3, 14, 2, 5, 9, 1, 1, 6, 4, 4, 3], [range(start, start + 3) for start in range(0, 12, 3)]
    options = {"banned": [END], "limits": limits} if beam == 1 else {"limits": limits}
    apart = [beam_search(model, sources, decoding, CPU, batches=[batch], **options) for batch in batches]
    steps_apart = len(steps)
    found = beam_search(model, sources, decoding, CPU, batches=batches, on_progress=progress.append, **options)
    assert len(steps) - steps_apart < steps_apart and progress == sorted(progress) and progress[-1] == 12
    for index, hypotheses in enumerate(found):
        expected = [one._replace(score=pytest.approx(one.score, abs=1e-4)) for one in apart[index // 3][index]]
        assert hypotheses == expected != []


def test_many_stragglers_are_not_padded_to_one_long_source():
    model, grids = network(TRANSFORMER), []
    extend = model.extend
    model.extend = lambda state, *given: grids.append(state.source_bias.numel()) or extend(state, *given)
    sources, limits = sentences([1] * 40 + [99]), [1] * 32 + [5] * 9
    found = beam_search(model, sources, Decoding(beam=1), CPU, [END], limits, batches=[range(40), [40]])
    assert max(grids) <= 2 * 100 and [len(best.tokens) for (best,) in found] == limits
