import re
from pathlib import Path

import pytest

from lowres import InputError, Recipe, load_recipe
from lowres.core.settings.first_values import FIRST_DECODING, added_settings, first_recipe_values
from lowres.core.settings.loading import shipped_names
from lowres.core.settings.overrides import parse_overrides
from lowres.store.identity import Decoding, EvaluationSpec, RunSpec, digest_of


def run_id(recipe, **others):
    return RunSpec(**{"recipe": recipe, "train_digest": "a", "valid_digest": "b", "seed": 1} | others).id


@pytest.mark.parametrize("name", shipped_names("recipes"))
def test_a_shipped_recipe_survives_being_written_out(name, tmp_path):
    recipe = load_recipe(name)
    (tmp_path / "copy.toml").write_text(recipe.to_toml())
    assert run_id(load_recipe(tmp_path / "copy.toml")) == run_id(recipe)


def test_ids_are_those_that_stored_runs_have():
    first = Recipe().override({"train.max_length": 256, "train.output_ratio": 2})
    rnn = first.override({"model.kind": "rnn", "model.revision": 1})
    assert run_id(first) == "b471f21319485ca4"
    assert run_id(rnn.override({"regularization.dropout": 0.3, "model.layers": 1})) == "563ddd93e8c9fde3"
    assert EvaluationSpec(runs=("b", "a"), split_digest="c").id == "843ccb72df0cc5b4"


def test_first_values_cover_every_setting_and_begin_as_the_first_release_had_them():
    first = {}
    for kind in ("transformer", "rnn"):
        values = first_recipe_values(kind) | {"model.kind": kind}
        assert values.keys() == Recipe().override({"model.kind": kind}).flat().keys()
        first[kind] = {key: value for key, value in values.items() if key not in added_settings(kind)}
    assert FIRST_DECODING.keys() == Decoding.model_fields.keys()
    assert digest_of([first["transformer"], first["rnn"], FIRST_DECODING])[:16] == "dd276aa680bcfc23"


def test_a_changed_default_gives_a_new_id_and_a_record_keeps_the_value_that_it_ran_with():
    assert run_id(Recipe()) != "b471f21319485ca4"
    assert run_id({"model": {"kind": "transformer"}}) == "b471f21319485ca4"


def test_an_id_ignores_spelling_and_what_changes_no_result():
    same = [
        {"regularization.dropout": 0.3},
        {"regularization": {"dropout": 0.1 + 0.2, "label_smoothing": -0.0}},
        {"regularization.dropout": 0.3, "model.layers": 2, "train.clip_norm": 1, "train.checkpoint_every": 7},
    ]
    assert len({run_id(load_recipe("tiny", changes)) for changes in same}) == 1


def test_an_id_changes_with_everything_else():
    tiny = load_recipe("tiny")
    changes = [{"seed": 2}, {"train_digest": "x"}, {"valid_digest": "x"}, {"bleu_tokenizer": "zh"}, {"numerics": 2}]
    ids = [run_id(tiny), *(run_id(tiny, **change) for change in changes)]
    ids += [run_id(tiny.override({f"regularization.{name}": 0.1})) for name in ("dropout", "attention_dropout")]
    ids += [run_id(Recipe().override({"model.kind": kind})) for kind in ("rnn", "transformer")]
    assert len(set(ids)) == len(ids)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        (
            "tiny",
            "regularization.droput=0.1",
            "unknown setting regularization.droput; did you mean regularization.dropout?",
        ),
        ("tiny", "dropout=0.1", "did you mean regularization.dropout?"),
        (
            "tiny",
            "regularization.layerdrop=0.1",
            "regularization.encoder_layerdrop or regularization.decoder_layerdrop?",
        ),
        ("tiny", "layer_drop=0.1", "did you mean regularization.encoder_layerdrop or"),
        ("tiny", "regularization.word_dropout=0.1", "source_word_dropout or regularization.target_word_dropout?"),
        ("tiny", "regularization.word_droput=0.1", "did you mean regularization.source_word_dropout or"),
        ("tiny-rnn", "model.window=local-m model.window_radius=99999999999999999999", "must be less than"),
        ("tiny", "train.learning_rate=1e300", "must be less than"),
        ("tiny", "regularization.dropout=1", "regularization.dropout is 1 but must be less than 1"),
        ("tiny", "regularization.dropout=nan", "regularization.dropout is nan"),
        ("tiny", "regularization.dropout=0,3", "regularization.dropout is '0,3' but must be a valid number"),
        ("tiny", "model.layers=true", "model.layers is True but must be a valid integer"),
        ("tiny", "model.heads=3", "width (64) must be a multiple of heads (3)"),
        ("tiny", "model.kind=cnn", "model.kind is 'cnn'"),
        ("tiny", "train.schedule=cosin", "did you mean cosine?"),
        ("tiny", "train.max_updates", "not of the form KEY=VALUE"),
        ("tiny", "model.attention=dot", "model.attention would be ignored"),
        ("tiny", "regularization.hidden_dropout=0.1", "hidden_dropout would be ignored"),
        ("tiny", "subwords.kind=unigram regularization.subword_dropout=0.1", "subword_dropout would be ignored"),
        ("tiny-rnn", "model.heads=2", "model.heads would be ignored"),
        ("tiny-rnn", "regularization.activation_dropout=0.1", "activation_dropout would be ignored"),
        ("tiny-rnn", "model.residual=false regularization.decoder_layerdrop=0.1", "layerdrop would be ignored"),
        ("tiny-rnn", "model.attention=none regularization.attention_dropout=0.1", "attention_dropout would be ignored"),
        ("tiny-rnn", "model.attention=none model.input_feeding=true", "input_feeding would be ignored"),
        ("tiny-rnn", "model.window_radius=3", "window_radius would be ignored"),
        ("tiny-rnn", "model.attention=none regularization.guided_alignment=1", "guided_alignment would be ignored"),
        ("tiny-rnn", "model.attention=none model.lexical_shortcut=true", "lexical_shortcut would be ignored"),
        ("tiny", "regularization.word_dropout_form=unknown", "word_dropout_form would be ignored"),
        ("tiny", "regularization.simcut_rate=0.1", "simcut_rate would be ignored"),
        ("tiny", "train.muon_learning_rate=0.01", "muon_learning_rate would be ignored"),
        ("tiny", "train.decay_share=0.5", "decay_share would be ignored"),
        ("tiny", "train.ema_decay=0.9 train.average_last=3", "average_last would be ignored"),
        ("tiny", "regularization.dropout=0.99999999999", "must be less than 1"),
        ("tiny.toml", "", "'tiny.toml' is neither a file"),
        ("tinny", "", "did you mean tiny?"),
    ],
)
def test_a_bad_setting_gets_one_message_and_starts_nothing(name, settings, message, lowres, workspace):
    assert message in lowres("train", name, "--corpus", "generated", *settings.split()).error
    assert not workspace.root.exists()


@pytest.mark.parametrize("attention", ["none", "dot", "general", "additive", "location"])
def test_tiny_rnn_takes_any_attention(attention):
    assert load_recipe("tiny-rnn", parse_overrides([f"model.attention={attention}"])).model.attention == attention


def test_values_are_read_as_people_type_them():
    typed = ["a=1e-4", "b=.3", "c=no", "d=true", "e = 5_000", "f=local-p", 'g="x y"']
    assert list(parse_overrides(typed).values()) == [0.0001, 0.3, "no", True, 5000, "local-p", "x y"]


def test_a_file_extends_a_neighbor_even_when_saved_by_notepad(tmp_path):
    (tmp_path / "base.toml").write_text('extends = "tiny"\nmodel.width = 32\n')
    (tmp_path / "mine.toml").write_bytes(b'\xef\xbb\xbfextends = "base.toml"\r\n[model]\r\nkind = "rnn"')
    recipe = load_recipe(tmp_path / "mine.toml")
    assert (recipe.model.kind, recipe.model.width, recipe.train) == ("rnn", 32, load_recipe("tiny").train)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[train]\nmax_update = 1", "unknown setting train.max_update; did you mean train.max_updates"),
        (b"[train]\nmax_updates: 1", "not valid TOML.*line 2"),
        (b'extends = "mine.toml"', "extends itself"),
        (b'extends = "nothing"', "extends: 'nothing' is neither"),
        (b"# nothing yet", "holds no settings"),
        ("# é".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_named(content, message, tmp_path):
    (tmp_path / "mine.toml").write_bytes(content)
    with pytest.raises(InputError, match=f"mine.toml.*{message}"):
        load_recipe(tmp_path / "mine.toml")


def test_the_manual_lists_every_setting_with_its_default():
    manual = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text()
    settings = Recipe().override({"model.kind": "rnn"}).flat() | Recipe().flat()
    for key, default in settings.items():
        section, name = key.split(".")
        text = manual.partition(f"## `[{section}]`")[2].partition("\n#")[0]
        stated = re.findall(rf"`{name}`(?: \((.*?)\))?", text)
        assert stated and max(stated) == (str(default).lower() if default else ""), key
