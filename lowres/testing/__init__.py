"""Checks for the authors of plug-ins. They train very small networks on generated text, and store nothing."""

import logging
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer

from lowres.core.errors import InputError
from lowres.core.plugins.sources import Named
from lowres.core.settings.loaded_plugins import plugin_sections
from lowres.core.settings.recipe import Recipe
from lowres.core.settings.recipe_files import load_recipe
from lowres.data.batching.batches import Batch
from lowres.data.corpora import generated
from lowres.models.build import build_network
from lowres.training.datamodule import TranslationDataModule
from lowres.training.distributed import Processes
from lowres.training.modules import TranslationModule

PAIRS, UPDATES, STOP = 8, 6, 4  # the stop lies past the first epoch
SHORT = {"train.max_updates": UPDATES, "train.warmup_updates": 1, "train.batch_tokens": 128, "subwords.size": 320}
SMALL = {"tiny": {"model.width": 16, "model.feedforward": 32}, "tiny-rnn": {"model.width": 16, "model.hidden": 16}}


def check_regularizer(plugin: Named, settings: Mapping[str, Any], *, recipe: str | None = None) -> list[str]:
    """Raise AssertionError unless a regularizer, a class or a file, behaves as studies and tables rely on.

    `settings` switch it on, such as {"noise.deviation": 0.3}. It is checked in `recipe`, `tiny` or `tiny-rnn`, or by
    default in each of them that has its sites. Returns the names of those.
    """
    if recipe is not None and recipe not in SMALL:
        raise InputError(f"recipe is {recipe!r} but must be 'tiny' or 'tiny-rnn'; change it through `settings`")
    sections, recipes, refusals = plugin_sections([plugin]), {}, []
    for name in [recipe] if recipe else SMALL:
        try:
            recipes[name] = load_recipe(name, SHORT | SMALL[name], sections).override(settings)
        except InputError as error:
            refusals.append(error)
    if not recipes:
        raise refusals[0]
    for name, one in recipes.items():
        if not one.without_idle_plugins().plugins:
            raise InputError("these settings leave the plug-in off; give one of them another value than its default")
        with _quietly(), tempfile.TemporaryDirectory() as folder:
            _check(name, one.without_idle_plugins(), Path(folder, "stopped.ckpt"))
    return list(recipes)


def _check(name: str, recipe: Recipe, checkpoint: Path) -> None:
    def require(holds: bool, problem: str) -> None:
        if not holds:
            raise AssertionError(f"{' and '.join(plugin.name for plugin in recipe.plugins)} in {name}: {problem}")

    splits = generated.splits()
    text = splits["train"][:PAIRS], splits["valid"][:4]
    subwords = TranslationDataModule(_without_plugins(recipe), *text).subword_model

    def build(recipe: Recipe) -> tuple[TranslationModule, TranslationDataModule]:
        data = TranslationDataModule(recipe, *text, subword_model=subwords)
        torch.manual_seed(1)
        return TranslationModule(recipe, data.vocabulary_size), data

    noisy = recipe.override({"regularization.dropout": recipe.regularization.dropout or 0.1})
    plain, (module, data) = _fit(*build(_without_plugins(noisy))), build(noisy)
    _fit(module, data, _SaveOnce(checkpoint))
    weights = module.state_dict()
    require(all(one.isfinite().all() for one in module.parameters()), "training gives weights that are not finite")

    alone = build_network(recipe, data.vocabulary_size)
    alone.load_state_dict(module.network.state_dict())
    batch = next(iter(build(_without_plugins(noisy))[1].train_dataloader()))
    with torch.no_grad():
        same = torch.equal(module.network.eval()(batch)[1], alone.eval()(batch)[1])
    require(same, "it changes evaluation, so an export would translate differently; leave the network's code alone")

    same = _equal(module.network.state_dict(), plain.network.state_dict())
    require(not same, "switched on, it does not change the weights; is a result detached, or not returned?")

    same = _equal(_fit(*build(noisy), resume=checkpoint).state_dict(), weights)
    require(same, "a resumed run differs from an unbroken one; keep state in buffers, and use no generator of your own")

    # Training never calls a plug-in that is off, so this forces it: 0 and 1e-9 must not lie far apart.
    quiet = recipe.override({"regularization.dropout": 0.0})
    forced = tuple(one.with_values(one.defaults).model_copy(update={"defaults": {}}) for one in quiet.plugins)
    off, without = _step(*build(quiet.model_copy(update={"plugins": forced}))), _step(*build(_without_plugins(quiet)))
    same = all(
        a.shape == b.shape and torch.allclose(a, b, rtol=1e-3, atol=1e-5) for a, b in zip(off, without, strict=True)
    )
    require(same, "its hooks change training at the default settings, at which lowres takes it to be off")


def _without_plugins(recipe: Recipe) -> Recipe:
    return recipe.model_copy(update={"plugins": ()})


def _step(module: TranslationModule, data: TranslationDataModule) -> list[torch.Tensor]:
    """The first batch, its gradients, and the weights after `after_update` has seen a plain step."""
    batch: Batch = next(iter(data.train_dataloader()))
    torch.manual_seed(batch.seed)
    weights = list(module.network.parameters())
    gradients = torch.autograd.grad(module(batch)[0] / batch.update_tokens, weights, materialize_grads=True)
    with torch.no_grad():
        torch._foreach_sub_(list(weights), gradients)
    if module.hooks:
        module.hooks.after_update(module.network, 1.0)
    return [batch.source.tokens, batch.labels, *gradients, *weights]


def _equal(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    return all(torch.equal(torch.as_tensor(first[name]), torch.as_tensor(second[name])) for name in first)


class _SaveOnce(Callback):
    def __init__(self, path: Path) -> None:
        self.path = path

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        if trainer.global_step == STOP and not self.path.exists():
            trainer.save_checkpoint(self.path)


def _fit(
    module: TranslationModule, data: TranslationDataModule, *callbacks: Callback, resume: Path | None = None
) -> TranslationModule:
    trainer = Trainer(
        accelerator="cpu",
        plugins=[Processes()],
        max_epochs=1,
        limit_val_batches=0,
        accumulate_grad_batches=module.recipe.train.accumulation,
        callbacks=list(callbacks),
        barebones=True,
    )
    trainer.fit(module, data, ckpt_path=resume)
    return module


@contextmanager
def _quietly() -> Iterator[None]:
    """Without Lightning's notes, and leaving the caller's random numbers as they were."""
    before = logging.root.manager.disable
    logging.disable(logging.INFO)
    try:
        with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield
    finally:
        logging.disable(before)
