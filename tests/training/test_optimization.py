"""Muon, the warm-up-stable-decay schedule, weight averaging, and the norms."""

import pytest
import safetensors.torch
import torch
from networks import RNN, TRANSFORMER, examples, forced, network
from pytorch_lightning import Trainer
from torch.testing import assert_close
from training.test_training import QUICK, train

from lowres import Recipe, TranslationDataModule, TranslationModule, load_recipe
from lowres.data.batching.packing import Packed
from lowres.store.runs import run_folder
from lowres.training import supervisor
from lowres.training.checkpoint import copy_weights
from lowres.training.optimizer import build_optimizer, rate_factor


def train_settings(**settings):
    return Recipe().override({"train": settings}).train


@pytest.mark.parametrize("base", [TRANSFORMER, RNN | {"model.attention": "additive"}], ids=["transformer", "rnn"])
@pytest.mark.parametrize("bf16", [False, True])
def test_muon_moves_hidden_matrices_as_torchs_does_and_adamw_moves_the_rest(base, bf16):
    ours, theirs, start = (network(base) for _ in range(3))
    settings = train_settings(optimizer="muon", muon_learning_rate=0.02, learning_rate=0.01, weight_decay=0.3)
    named = dict(theirs.named_parameters())
    hidden = {name for name, value in named.items() if value.ndim == 2 and "embeddings" not in name and len(value) > 1}
    rest = [{"params": [named[name]], "weight_decay": 0.3 * (named[name].ndim > 1)} for name in named.keys() - hidden]
    optimizers = [
        build_optimizer(ours, settings, bf16),
        torch.optim.Muon([named[name] for name in hidden], 0.02, 0.3, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, 0.01, (0.9, 0.98)),
    ]
    for _ in range(3):
        for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            other.grad = torch.randn_like(other)
            mine.grad = other.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for (name, mine), other, first in zip(ours.named_parameters(), named.values(), start.parameters(), strict=True):
        # torch's Muon always multiplies in bf16.
        assert (mine - other).norm() < (0.05 if name in hidden else 1e-4) * (other - first).norm(), name


def test_wsd_warms_up_holds_and_falls_linearly_over_its_share():
    settings = train_settings(schedule="wsd", decay_share=0.4, max_updates=10, warmup_updates=2)
    assert [rate_factor(settings, update) for update in range(1, 11)] == [0.5, 1, 1, 1, 1, 1, 1, 0.75, 0.5, 0.25]
    whole = train_settings(schedule="wsd", decay_share=1, max_updates=10, warmup_updates=2)
    linear = train_settings(schedule="linear", max_updates=10, warmup_updates=2)
    assert all(rate_factor(whole, update) == rate_factor(linear, update) for update in range(1, 12))


@pytest.mark.parametrize(
    ("setting", "weight_of_update"),
    [
        ({"train.ema_decay": 0.7}, lambda update: 0.7 ** (14 - update)),
        ({"train.average_last": 3}, lambda update: update in (8, 12, 14)),
        ({"train.average_last": 9}, lambda update: update in (4, 8, 12, 14)),
    ],
)
def test_a_run_validates_and_keeps_the_average_of_the_weights_it_trained(
    setting, weight_of_update, workspace, monkeypatch
):
    trained, validated = [], []
    real_step, real_validate = supervisor.Supervisor.on_train_batch_end, supervisor.validate

    def step(self, *arguments):
        trained.append(copy_weights(self.module.network))
        real_step(self, *arguments)

    def validate(model, *arguments):
        validated.append(copy_weights(model))
        return real_validate(model, *arguments) | {"bleu": len(validated)}

    plain = train(workspace, {"train.max_updates": 14}).result
    monkeypatch.setattr(supervisor.Supervisor, "on_train_batch_end", step)
    monkeypatch.setattr(supervisor, "validate", validate)
    result = train(workspace, setting | {"train.max_updates": 14}).result
    shares = [weight_of_update(update) for update in range(1, 15)]
    kept = safetensors.torch.load_file(run_folder(workspace, result.id).weights)
    expected = {name: sum(s * w[name] for s, w in zip(shares, trained, strict=True)) / sum(shares) for name in kept}
    assert_close((kept, validated[-1]), (expected, expected))
    assert result.weights_sha256 == plain.weights_sha256


def test_a_lightning_checkpoint_holds_the_average(workspace, tmp_path):
    recipe = load_recipe("tiny", QUICK | {"train.ema_decay": 0.9, "train.optimizer": "muon"})
    data = TranslationDataModule.from_corpus(recipe, "generated", size=50)
    module = TranslationModule(recipe, data.vocabulary_size)
    trainer = Trainer(accelerator="cpu", max_epochs=1, barebones=True)
    trainer.fit(module, data)
    trainer.save_checkpoint(tmp_path / "last.ckpt")
    loaded = TranslationModule.load_from_checkpoint(tmp_path / "last.ckpt")
    assert_close(loaded.validated_network.state_dict(), module.validated_network.state_dict())
    assert not torch.equal(loaded.validated_network.output_weight, loaded.network.output_weight)


def test_the_norms_follow_their_formulas():
    rows = torch.randn(5, 16)
    scale, rms = (network(TRANSFORMER, norm=norm, norm_position="pre").encoder_norm for norm in ("scale", "rms"))
    assert_close(scale(rows), scale.gain * rows / rows.square().sum(1, keepdim=True).sqrt())
    assert_close(rms(rows), rms.weight * rows / rows.square().mean(1, keepdim=True).sqrt(), atol=1e-4, rtol=1e-4)
    assert scale.gain.shape == (1,) and scale.gain.item() == pytest.approx(4, abs=0.7)


@pytest.mark.parametrize("base", [TRANSFORMER, RNN], ids=["transformer", "rnn"])
@torch.no_grad()
def test_under_fixnorm_only_the_direction_of_an_embedding_counts(base):
    model = network(base, fixnorm=True, tied_embeddings="none")
    before = forced(model, examples())
    for matrix in model.embeddings:
        matrix *= torch.rand(len(matrix), 1) + 0.5
    assert_close(forced(model, examples()), before)
    assert_close(model.output_weight.norm(dim=1), torch.ones(len(model.output_weight)))
    assert_close(model.embed_source(Packed.of([[5, 6]])).norm(dim=1), torch.full((2,), model.scale))
