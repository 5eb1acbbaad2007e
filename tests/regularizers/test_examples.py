"""The regularizers in examples/, each against its definition."""

import ast
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from networks import RNN, TRANSFORMER, examples, gradients, network
from torch.testing import assert_close

import lowres
from lowres.data.batching.batches import Batch
from lowres.data.batching.training_pairs import TrainingPairs, learn_subwords
from lowres.data.corpora import generated
from lowres.models.fast.consistency import consistency_loss
from lowres.regularizers.network_hooks import NetworkHooks
from lowres.regularizers.pair_hooks import PairHooks
from lowres.store.corpora import Bitext

EXAMPLES = Path(__file__).parents[2] / "examples"
ON = {
    "noise.deviation": 0.3,
    "switch_out.temperature": 1.0,
    "drop_head.rate": 0.4,
    "confidence_penalty.weight": 0.5,
    "adversarial.radius": 1.0,
    "r_drop.alpha": 5.0,
}
BOTH = pytest.mark.parametrize("base", [TRANSFORMER, RNN | {"model.input_feeding": True}], ids=["transformer", "rnn"])
SIDES = ("source", "target")
TEXT = Bitext(generated.splits()["train"][:600])


def file_of(key):
    return EXAMPLES / f"{key.partition('.')[0]}.py"


def hooked(key, base, **settings):
    model = network(base, **settings).train()
    recipe = lowres.Recipe().with_plugins([file_of(key)]).override(base | {key: ON[key]})
    return model, NetworkHooks.of(recipe, model)


def pools(key, **settings):
    """One epoch without the plug-in and with it, in the same order."""
    plain = lowres.load_recipe("tiny", settings, [file_of(key)])
    subwords = learn_subwords([TEXT], plain)
    recipes = plain, plain.override({key: ON[key]})
    return [TrainingPairs([TEXT], subwords, recipe, 1, PairHooks(recipe)).pool(0) for recipe in recipes]


def cross_entropy(model, batch):
    log_probs = model.extend(model.encode(batch.source), batch.target).log_probs
    return torch.nn.functional.nll_loss(log_probs, batch.labels, reduction="sum"), log_probs


def assert_same_training(model, loss, expected):
    assert_close((loss, gradients(model, loss)), (expected, gradients(model, expected)), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("key", ON)
def test_an_example_uses_public_names_only(key):
    tree = ast.parse(file_of(key).read_text())
    used = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    assert {node.attr for node in used if getattr(node.value, "id", "") == "lowres"} <= set(lowres.__all__)
    assert not [node.attr for node in used if node.attr.startswith("_") and node.attr != "_replace"]
    assert "from lowres" not in ast.unparse(tree)


@pytest.mark.parametrize("key", [pytest.param(key, marks=() if "head" in key else pytest.mark.slow) for key in ON])
def test_an_example_passes_the_authors_checks_in_each_network_that_has_its_sites(key):
    checked = lowres.testing.check_regularizer(file_of(key), {key: ON[key]})
    assert checked == (["tiny"] if key == "drop_head.rate" else ["tiny", "tiny-rnn"])


def test_switch_out_changes_as_many_tokens_as_its_temperature_implies():
    changed = expected = 0
    for before, after in zip(*pools("switch_out.temperature"), strict=True):
        for old, new in zip(before[:2], after[:2], strict=True):
            changed += sum(a != b for a, b in zip(old, new, strict=True))
            weights = [math.exp(-n) for n in range(len(old) + 1)]
            expected += np.average(range(len(weights)), weights=weights)
    assert changed == pytest.approx(expected, rel=0.15)


def test_random_tokens_keep_a_finite_guide_under_subword_dropout():
    settings = {"regularization.guided_alignment": 1.0, "regularization.subword_dropout": 0.2}
    for source, target, guide in pools("switch_out.temperature", **settings)[1]:
        assert guide.shape == (len(target), len(source)) and np.isfinite(guide).all()


def test_drop_head_zeroes_whole_heads_of_a_sentence_and_scales_the_rest():
    (plain, _), (model, hooks) = (hooked("drop_head.rate", TRANSFORMER) for _ in range(2))
    batch, read = Batch.of([pair for seed in range(50) for pair in examples(seed)]), []
    for one in (plain, model):
        one.encoder[0].self_attention.output.register_forward_pre_hook(
            lambda _, inputs: read.append(inputs[0].detach())
        )
    plain(batch), hooks(model, batch)
    lost = 0
    for before, after in zip(*(one.view(-1, 4, 4).split(batch.source.lengths.tolist()) for one in read), strict=True):
        kept = after.abs().sum((0, 2)) > 0
        assert_close(after, before * kept[:, None] * 4 / max(1, kept.sum()))
        lost += int((~kept).sum())
    assert lost / (4 * batch.source.count) == pytest.approx(0.4, abs=0.06)


@BOTH
def test_the_confidence_penalty_subtracts_the_entropy(base):
    model, hooks = hooked("confidence_penalty.weight", base)
    loss, log_probs = cross_entropy(model, Batch.of(examples()))
    expected = loss - 0.5 * torch.distributions.Categorical(logits=log_probs).entropy().sum()
    assert_same_training(model, hooks(model, Batch.of(examples(), multiple=16))[0], expected)


@BOTH
def test_adversarial_noise_averages_the_loss_before_and_after_a_normalized_step(base, monkeypatch):
    model, hooks = hooked("adversarial.radius", base)
    loss, batch = hooks(model, Batch.of(examples(), multiple=16))[0], Batch.of(examples())
    shifts = {side: torch.zeros(getattr(batch, side).real, base["model.width"]).requires_grad_() for side in SIDES}
    for side in SIDES:
        embed = getattr(model, f"embed_{side}")
        monkeypatch.setattr(model, f"embed_{side}", lambda *given, embed=embed, side=side: embed(*given) + shifts[side])
    cross_entropy(model, batch)[0].backward()
    clean = cross_entropy(model, batch)[0]
    for side in SIDES:
        sentences = shifts[side].grad.split(getattr(batch, side).lengths.tolist())
        shifts[side] = torch.cat([gradient / gradient.norm() for gradient in sentences])
    attacked = cross_entropy(model, batch)[0]
    assert attacked > clean
    assert_same_training(model, loss, (clean + attacked) / 2)


@BOTH
def test_r_drop_gives_the_fused_loss_of_the_same_two_passes(base, monkeypatch):
    model, hooks = hooked("r_drop.alpha", base, dropout=0.3, label_smoothing=0.1)
    batch, passes, decode = Batch.of(examples(), multiple=16), [], model.decode
    monkeypatch.setattr(model, "decode", lambda *given: passes.append(decode(*given)) or passes[-1])
    loss, features = hooks(model, batch)[0], torch.stack([one.features for one in passes])
    rates = model.regularization.model_copy(update={"rdrop": 5.0})
    fused = consistency_loss(features, model.output_weight, batch.labels, rates)[0]
    assert not torch.allclose(*features)
    at = [one.features for one in passes] + [model.output_weight]
    ours, theirs = ((one, torch.autograd.grad(one, at, retain_graph=True)) for one in (loss, fused))
    assert_close(ours, theirs, atol=1e-3, rtol=1e-3)
