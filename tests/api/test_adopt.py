"""Models from a user's own Trainer."""

import shutil
from pathlib import Path

import pytest
import torch
from pytorch_lightning import Trainer
from run_support import PAIRS, SETTINGS, store, truncate

import lowres as api
from lowres import InputError, TransformerModule, TranslationDataModule

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RECIPE = api.load_recipe("tiny", SETTINGS | {"train.ema_decay": 0.5})
STORED = Path(__file__).parents[1] / "formats" / "1"
QUIET = dict.fromkeys(("logger", "enable_progress_bar", "enable_model_summary", "enable_checkpointing"), False)


def fitted(data, module=None, **options):
    torch.manual_seed(1)
    trainer = Trainer(accelerator="cpu", max_epochs=1, **QUIET)
    trainer.fit(module or TransformerModule(data.recipe, data.vocabulary_size), data, **options)
    return trainer


def loss_of(module, data):
    return Trainer(accelerator="cpu", **QUIET).validate(module, data, verbose=False)[0]["valid_loss"]


def test_an_adopted_model_is_scored_and_exported_and_never_stands_in_for_a_trained_run(lowres, workspace, tmp_path):
    store(workspace)
    data = TranslationDataModule.from_corpus(RECIPE, "mine")
    trainer = fitted(data)
    run = api.adopt(trainer.model, data, name="own", precision="fp32")
    assert run.updates == 4 and run.valid_loss == pytest.approx(float(trainer.callback_metrics["valid_loss"]))
    trained = api.train(RECIPE, corpus="mine")
    assert not trained.cached and trained.id != run.id and "your own Trainer" in lowres("show", "own").out

    scored = api.evaluate("own", beam=1).sentences
    exported = api.export(run, tmp_path / "model")
    assert api.Translator.load(exported).translate(scored.source, beam=1) == list(scored.translation)
    card = (exported.folder / "README.md").read_text()
    assert "does not repeat this model" in card and "this repeats it" not in card
    store(workspace, "leaky", train=PAIRS[60:], test=PAIRS[:3])
    with pytest.raises(InputError, match="was trained on text of 3 of the 3 test pairs"):
        api.evaluate(run, corpus="leaky")

    truncate(run.folder / "weights.safetensors")
    assert "call lowres.adopt" in lowres("train", "own").error
    trainer.save_checkpoint(tmp_path / "last.ckpt")
    again = api.adopt(TransformerModule.load_from_checkpoint(tmp_path / "last.ckpt"), data)
    assert (again.id, again.updates) == (run.id, 4) and api.train("own").cached


def test_a_model_from_lists_is_checked_against_them_and_other_data_is_refused(workspace):
    store(workspace, train=PAIRS[60:], test=PAIRS[:3])
    data = TranslationDataModule(RECIPE, PAIRS[:40], PAIRS[40:43])
    module = fitted(data).model
    with pytest.raises(InputError, match="name their languages"):
        api.adopt(module, data)
    run = api.adopt(module, data, langs=("de", "en"))
    with pytest.raises(InputError, match="came with no test set"):
        api.evaluate(run)
    with pytest.raises(InputError, match="was trained on text of 3"):
        api.evaluate(run, corpus="mine")
    store(workspace, "clean", train=PAIRS[60:], test=PAIRS[50:53])
    assert api.evaluate(run, corpus="clean", beam=1).overlap == ""

    other = TranslationDataModule(RECIPE, PAIRS[3:40], PAIRS[40:43], subword_model=data.subword_model)
    with pytest.raises(InputError, match="trained on other pairs"):
        api.adopt(module, other, langs=("de", "en"))
    module.validated_network.add_module("extra", torch.nn.ReLU())
    with pytest.raises(InputError, match="not the one that its recipe describes"):
        api.adopt(module, data, langs=("de", "en"))


def test_a_checkpoint_of_the_first_release_loads_resumes_and_is_adopted(workspace, capsys):
    """Both losses are those that the first release measured, at the checkpoint and at the end of its unbroken run."""
    shutil.copytree(STORED / "workspace", workspace.root)
    checkpoint = STORED / "own_trainer" / "update-7.ckpt"
    loaded = TransformerModule.load_from_checkpoint(checkpoint)
    data = TranslationDataModule.from_corpus(loaded.recipe, "stored")
    run = api.adopt(loaded, data, precision="fp32")
    assert (run.updates, run.valid_loss) == (7, pytest.approx(2.302011, rel=1e-5))
    assert "no full record of its training text" in capsys.readouterr().err
    resumed = fitted(data, ckpt_path=checkpoint).model
    assert (resumed.updates, loss_of(resumed, data)) == (12, pytest.approx(1.994495, rel=1e-4))
