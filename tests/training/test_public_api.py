"""The public classes in a user's own Trainer."""

import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger

import lowres
from lowres import InputError, RNNModule, TransformerModule, TranslationDataModule, load_recipe
from lowres.data.corpora import generated

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SETTINGS = {"model.width": 16, "regularization.dropout": 0.2, "train.batch_tokens": 128, "train.max_updates": 20}
SETTINGS |= {"train.validation_sentences": 4, "train.warmup_updates": 2}
SPLITS = generated.splits()


def build(module_class=TransformerModule, name="tiny", **settings):
    recipe = load_recipe(name, SETTINGS | settings)
    data = TranslationDataModule(recipe, SPLITS["train"][:60], SPLITS["valid"])
    torch.manual_seed(0)
    return module_class(recipe, data.vocabulary_size), data


def trainer(folder, **options):
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": CSVLogger(folder)}
    return Trainer(default_root_dir=folder, accelerator="cpu", **quiet, **options)


def test_the_names_of_the_first_release_are_public_and_every_public_name_exists():
    names = {"InputError", "LowresError", "Recipe", "load_recipe", "Translator", "TranslationDataModule"}
    assert set(lowres.__all__) >= names | {"TranslationModule", "TransformerModule", "RNNModule", "__version__"}
    assert all(getattr(lowres, name) for name in lowres.__all__)


@pytest.mark.parametrize(("module_class", "name"), [(TransformerModule, "tiny"), (RNNModule, "tiny-rnn")])
def test_a_module_trains_validates_and_loads_in_a_stock_trainer(module_class, name, tmp_path):
    module, data = build(module_class, name)
    (before,) = trainer(tmp_path).validate(module, data, verbose=False)
    best = ModelCheckpoint(monitor="valid_loss")
    fitted = trainer(tmp_path, callbacks=[best], val_check_interval=10, gradient_clip_val=5.0)
    fitted.fit(module, data)
    assert fitted.global_step == 20 and {"train_loss", "valid_bleu", "valid_chrf"} <= set(fitted.callback_metrics)
    (after,) = trainer(tmp_path).validate(module_class.load_from_checkpoint(best.best_model_path), data, verbose=False)
    assert (
        after["valid_loss"] == pytest.approx(float(best.best_model_score))
        and after["valid_loss"] < before["valid_loss"]
    )


def test_lightnings_own_resume_gives_the_same_weights(tmp_path):
    unbroken, data = build()
    saver = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=9, save_top_k=-1)
    trainer(tmp_path, callbacks=[saver]).fit(unbroken, data)
    resumed, data = build()
    trainer(tmp_path).fit(resumed, data, ckpt_path=tmp_path / "step=9.ckpt")
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), atol=0, rtol=0)


def test_a_module_refuses_what_it_would_ignore(tmp_path):
    with pytest.raises(InputError, match=r"RNNModule needs model\.kind = rnn"):
        build(RNNModule, "tiny")
    with pytest.raises(InputError, match="accumulate_grad_batches=2"):
        trainer(tmp_path).fit(*build(**{"train.accumulation": 2}))
    with pytest.raises(InputError, match="accumulate_grad_batches=1"):
        trainer(tmp_path, accumulate_grad_batches=4).fit(*build())
    with pytest.raises(InputError, match="must be a multiple of 2"):
        trainer(tmp_path, accumulate_grad_batches=2, val_check_interval=3).fit(*build(**{"train.accumulation": 2}))


def test_a_vocabulary_that_had_to_shrink_is_reported(capsys):
    size = build(**{"subwords.size": 30_000})[1].vocabulary_size
    assert f"subwords.size is 30,000 but this text yields only {size:,}" in capsys.readouterr().err
