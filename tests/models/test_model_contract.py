"""What every Model must do: each kind of network, and an ensemble."""

import pytest
import torch
from networks import CPU, RNN, TRANSFORMER, examples, forced, forced_score, gradients, network, sentences
from torch.testing import assert_close

from lowres.data.batching.batches import Batch
from lowres.data.batching.packing import Packed
from lowres.data.batching.subwords import END, PAD, START
from lowres.models.decoding.beam_search import beam_search, length_limit
from lowres.models.decoding.ensemble import Ensemble
from lowres.store.identity import Decoding

NETWORKS = {
    "post-norm": (TRANSFORMER, {}),
    "pre-norm": (TRANSFORMER, {"norm_position": "pre", "tied_embeddings": "none"}),
    "distance-bias": (TRANSFORMER, {"distance_bias": True, "tied_embeddings": "decoder", "decoder_layers": 3}),
    "shortcut-scale": (TRANSFORMER, {"lexical_shortcut": True, "decoder_layers": 3, "norm": "scale", "fixnorm": True}),
    "rms": (TRANSFORMER, {"norm": "rms", "norm_position": "pre"}),
    "rnn-shortcut": (RNN, {"lexical_shortcut": True, "fixnorm": True, "reverse_source": True}),
    "rnn-shortcut-feeding": (RNN, {"lexical_shortcut": True, "input_feeding": True}),
    "no-attention": (RNN, {"attention": "none", "reverse_source": True, "bidirectional": False}),
    "gru-residual": (RNN, {"cell": "gru", "residual": True, "reverse_source": True, "encoder_layers": 3}),
    "lstm-norm": (RNN, {"layer_norm": True, "input_feeding": True, "residual": True}),
    "bahdanau": (RNN, {"arrangement": "bahdanau", "attention": "additive", "cell": "gru", "layer_norm": True}),
    "bahdanau-local": (RNN, {"arrangement": "bahdanau", "window": "local-m", "window_radius": 1}),
}
for score in ("dot", "general", "additive", "location"):
    for window in ({}, {"window": "local-m", "window_radius": 2}, {"window": "local-p", "window_radius": 2}):
        for feeding in (False, True):
            name = f"{score}-{window.get('window', 'global')}{'-feeding' * feeding}"
            NETWORKS[name] = (RNN, {"attention": score, "input_feeding": feeding, **window})


def build(name):
    base, settings = NETWORKS[name]
    return network(base, **settings)


@pytest.fixture(params=[*NETWORKS, "ensemble"])
def model(request):
    if request.param == "ensemble":
        return Ensemble([build(name) for name in ("pre-norm", "bahdanau", "no-attention")])
    return build(request.param)


def close(actual, expected):
    assert_close(actual, expected, atol=5e-5, rtol=1e-4)


@pytest.mark.parametrize("steps", [[1] * 24, [3, 1, 18, 2]])
@torch.no_grad()
def test_decoding_in_steps_equals_decoding_whole_sentences(model, steps):
    pairs = list(zip(sentences([6, 2, 4]), sentences([23] * 3, seed=1), strict=True))
    state, done, parts = model.encode(Packed.of([[*source, END] for source, _ in pairs])), 0, []
    for count in steps:
        log_probs, _, state = model.extend(state, Packed.of([[START, *t][done : done + count] for _, t in pairs]))
        parts.append(log_probs.view(3, count, -1))
        done += count
    close(torch.cat(parts, dim=1), torch.stack(forced(model, pairs)))


def test_padding_filler_and_batch_order_change_nothing(model):
    pairs = examples()
    alone = [forced(model, [pair])[0] for pair in pairs]
    close(forced(model, pairs), alone)
    close(forced(model, pairs[::-1], multiple=16)[::-1], alone)


@torch.no_grad()
def test_selected_rows_go_on_as_if_they_had_been_alone(model):
    sources = sentences([3, 6, 2])
    state = model.encode(Packed.of([[*source, END] for source in sources]))
    state = model.extend(state, Packed.of([[START]] * 3)).state.select(torch.tensor([[2, 2], [0, 0]]))
    state = model.extend(state, Packed.of([[5], [6], [7], [8]])).state.select(torch.tensor([[3], [1], [0]]))
    last = model.extend(state, Packed.of([[9]] * 3)).log_probs
    expected = forced(model, [(sources[0], [8, 9]), (sources[2], [6, 9]), (sources[2], [5, 9])])
    close(last, torch.stack([log_probs[-1] for log_probs in expected]))


@torch.no_grad()
def test_joined_states_go_on_as_if_they_had_been_apart(model):
    sources, states = sentences([2, 7, 4]), []
    for part, kept in ((sources[:1], [[0, 0]]), (sources[1:], [[0, 1], [3, 2]])):
        state = model.encode(Packed.of([[*source, END] for source in part]))
        state = model.extend(state, Packed.of([[START]] * len(part))).state
        state = state.select(torch.arange(len(part))[:, None].expand(-1, 2))
        states.append(model.extend(state, Packed.of([[5] * 7, [6] * 7] * len(part))).state.select(torch.tensor(kept)))
    last = model.extend(states[0].join(states[1]), Packed.of([[9]] * 6)).log_probs
    pairs = [(sources[row // 2], [token] * 7 + [9]) for row, token in enumerate([5, 5, 5, 6, 6, 5])]
    close(last, torch.stack([log_probs[-1] for log_probs in forced(model, pairs)]))


@torch.no_grad()
def test_a_beams_score_equals_its_forced_score(model):
    sources = sentences([4, 1, 6])
    for source, found in zip(sources, beam_search(model, sources, Decoding(beam=3), CPU), strict=True):
        assert len({tuple(hypothesis.tokens) for hypothesis in found}) == 3
        for tokens, score, _ in found:
            assert not {PAD, START, END} & set(tokens)
            assert score == pytest.approx(forced_score(model, source, tokens) / (len(tokens) + 1), abs=1e-4)


@torch.no_grad()
def test_beam_one_equals_greedy_search(model):
    sources = sentences([3, 1])
    for source, (found,) in zip(sources, beam_search(model, sources, Decoding(beam=1), CPU), strict=True):
        greedy = []
        while len(greedy) < length_limit(len(source)):
            log_probs = forced(model, [(source, greedy)])[0][-1]
            log_probs[[PAD, START] if greedy else [PAD, START, END]] = -torch.inf
            if log_probs.argmax() == END:
                break
            greedy.append(int(log_probs.argmax()))
        assert found.tokens == greedy


@torch.no_grad()
def test_attention_falls_on_real_source_tokens_only(model):
    batch = Batch.of(examples())
    attention = model.extend(model.encode(batch.source), batch.target, with_attention=True).attention
    assert (attention is not None) == model.has_attention
    if attention is not None:
        for weights, sentence in zip(attention, batch.target.sentence, strict=True):
            assert not weights[..., batch.source.lengths[sentence] :].any()
            assert ((weights.sum(-1) > 0) & (weights.sum(-1) < 1 + 1e-5)).all()


@pytest.mark.parametrize("name", NETWORKS)
def test_gradients_match_finite_differences_with_the_regularizers_on(name):
    base, settings = NETWORKS[name]
    rates = {"dropout": 0.2, "label_smoothing": 0.3, "source_word_dropout": 0.2}
    rates |= {"activation_dropout": 0.2} if base is TRANSFORMER else {"hidden_dropout": 0.2}
    rates |= {"attention_dropout": 0.2} if settings.get("attention") != "none" else {}
    batch = Batch.of(examples(), multiple=16)

    def loss():
        torch.manual_seed(3)
        return model(batch)[0]

    model = network(base, **settings, **rates).train()
    single = gradients(model, loss())
    model.zero_grad()
    model.double()
    torch.set_default_dtype(torch.float64)
    try:
        for key, parameter in model.named_parameters():
            original = parameter.detach().clone()
            direction = torch.randn_like(original)
            ends = []
            with torch.no_grad():
                for step in (1e-7, -1e-7, 0):
                    parameter.copy_(original + step * direction)
                    ends.append(float(loss()) if step else None)
            slope = float((single[key] * direction).sum())
            assert slope == pytest.approx((ends[0] - ends[1]) / 2e-7, rel=5e-3, abs=2e-3), key
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "name",
    [
        "pre-norm",
        "post-norm",
        "shortcut-scale",
        "rms",
        "rnn-shortcut",
        "general-global",
        "lstm-norm",
        "bahdanau",
        "dot-local-p-feeding",
    ],
)
def test_bf16_gives_nearly_the_loss_and_gradients_of_fp32(name):
    model, batch = build(name).train(), Batch.of(examples(), multiple=16)
    exact = model(batch)[0]
    expected = torch.cat([gradient.flatten() for gradient in gradients(model, exact).values()])
    with torch.autocast("cpu", torch.bfloat16):
        reduced = model(batch)[0]
    actual = torch.cat([gradient.flatten() for gradient in gradients(model, reduced).values()])
    assert reduced.item() != exact.item() and reduced.item() == pytest.approx(exact.item(), rel=0.01)
    assert torch.cosine_similarity(actual, expected, dim=0) > 0.99
