import shutil
import sys

import pytest
import run_support
from bias_support import MOODS, write_lines
from gender_support import PERSONS, pairs

from lowres import Translator, export, prepare, train
from lowres.data.batching import german_genders
from lowres.data.corpora.storing import store_corpus
from lowres.experiments.bias.challenge import Case
from lowres.experiments.bias.persons import generated_challenge, person_nouns
from lowres.experiments.bias.words import words_of
from lowres.store.identity import Decoding
from lowres.store.workspace import Workspace

SPLITS = {"train": pairs(300), "valid": pairs(4, 2), "test": pairs(4, 3)}
SETTINGS = {
    "model.layers": 1,
    "model.width": 32,
    "subwords.kind": "word",
    "train.max_updates": 100,
    "train.validate_every": 100,
    "train.warmup_updates": 10,
    "train.learning_rate": 0.01,
    "train.batch_tokens": 192,
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("gender"))
    store_corpus(
        workspace,
        "mine",
        ("en", "de"),
        SPLITS,
        processing=("tokenize", "lowercase"),
        moses_source=True,
        lowercased=True,
    )
    return workspace.root


def trained(home, **changes):
    return train("tiny", corpus="mine", settings=SETTINGS | {"model.gender_tags": True} | changes, workspace=home)


def untagged(home):
    return trained(home, **{"model.gender_tags": False, "train.max_updates": 1})


@pytest.mark.parametrize("network", [{}, {"model.kind": "rnn", "model.hidden": 32}], ids=["transformer", "rnn"])
def test_a_tag_decides_the_gender_and_an_export_needs_no_tagger(home, network, tmp_path, monkeypatch):
    export(trained(home, **network), tmp_path / "model", workspace=home)
    monkeypatch.setattr(german_genders, "_analyzer", german_genders._analyzer.__wrapped__)
    monkeypatch.setitem(sys.modules, "HanTa.HanoverTagger", None)
    translator = Translator.load(tmp_path / "model")
    for tag, expected in [("|F", ("Die", True)), ("|M", ("Der", False))]:
        found = translator.translate([f"The {person}{tag} is late." for person in PERSONS])
        assert {(article, noun.endswith("in")) for article, noun, *_ in map(str.split, found)} == {expected}
    plain = translator.translate([f"The {person} is late." for person in PERSONS])
    assert all(line.endswith(" ist spät.") for line in plain) and sum("Der " in line for line in plain) > 5, plain
    assert "|F" in (tmp_path / "model" / "README.md").read_text(encoding="utf-8")


def test_tags_reach_an_ensemble_an_attention_map_and_the_pieces_of_a_long_line(home):
    run, sentence = trained(home), "The poet|F is late."
    mixed = Translator.load(untagged(home), run, workspace=home)
    assert mixed.translate([sentence]) == ["Die dichterin ist spät."]
    translator = Translator.load(run, workspace=home)
    drawn = translator.attention(sentence, Decoding())
    assert (drawn.source[1], drawn.target[1]) == ("poet", "dichterin")
    (long,) = translator.translate([f"{sentence} The poet|M is late. " * 150], beam=1)
    assert long == " ".join(["Die dichterin ist spät. Der dichter ist spät."] * 150)


def test_a_run_without_tags_says_that_it_reads_them_as_text(home, caplog):
    translator = Translator.load(untagged(home), workspace=home)
    assert translator.attention("The poet|F is late.", Decoding(beam=1)).source[1:4] == ["poet", "&#124;", "f"]
    assert "without model.gender_tags" in caplog.text


def test_a_resumed_run_ends_with_the_weights_of_an_undisturbed_one(tmp_path, monkeypatch):
    noise = {
        f"regularization.{name}": 0.2 for name in ("word_swap", "subword_dropout", "source_word_dropout", "simcut")
    }
    monkeypatch.setattr(run_support, "SETTINGS", run_support.SETTINGS | noise | {"model.gender_tags": True})
    whole, resumed = Workspace(tmp_path / "whole"), Workspace(tmp_path / "resumed")
    for workspace in (whole, resumed):
        run_support.store(workspace, languages=("en", "de"), **SPLITS | {"train": pairs(40)})
    run_support.train_halfway(resumed)
    assert run_support.train(resumed).weights_sha256 == run_support.train(whole).weights_sha256


def test_back_translation_leaves_the_tags_out_of_its_reverse_model(workspace, tmp_path):
    run_support.store(workspace, languages=("en", "de"), **SPLITS | {"train": pairs(40)})
    prepare("mine", monolingual=write_lines(tmp_path / "more.de", ["die pilotin ist froh und müde ."]))
    settings = {"model.gender_tags": True, "transfer.back_translation": 1, "train.max_updates": 1}
    recipe = run_support.train(workspace, settings=settings).spec.recipe
    assert recipe.model.gender_tags and not recipe.of_reverse_model().model.gender_tags


def test_person_nouns_are_the_heads_that_the_text_has_in_both_genders():
    others = [
        ("a tennis player is here", "eine tennisspielerin ist hier"),
        ("a tennis player is glad", "ein tennisspieler ist froh"),
        ("a doctor is here", "eine ärztin ist hier"),
        ("two doctors", "ein arzt und noch einer"),
        ("a baker is here", "ein bäcker ist hier"),
        ("a dog is here", "eine hündin ist hier"),
        ("a dog is glad", "ein hund ist froh"),
        ("the fireplace is here", "der kamin ist hier"),
    ]
    assert person_nouns(SPLITS["train"] + others) == sorted([*PERSONS, "doctor", "player"])


def test_generated_rows_point_at_their_entity_and_gold_tags_mark_it_alone():
    rows = generated_challenge(["artist", "poet"]).rows
    assert all(words_of(row.sentence)[row.start] == row.entity for row in rows)
    assert all(("her" in words_of(row.sentence)) == (row.gender == "female") for row in rows)
    assert rows[1].tagged == "An artist|F is sitting on a bench with her dog."
    sentence = "The driver's son met the bus driver."
    assert Case("male", sentence, "bus driver", 6).tagged == "The driver's son met the bus|M driver|M."
    assert Case("neutral", sentence, "bus driver", 6).tagged == sentence


def test_bias_reports_covered_rows_apart_and_gold_tags_raise_their_accuracy(lowres, home, tmp_path, monkeypatch):
    run, plain = trained(home), untagged(home)
    monkeypatch.setenv("LOWRES_HOME", str(shutil.copytree(home, tmp_path / "home")))
    rows = [
        f"{gender}\t1\tThe {person} is {mood}.\t{person}"
        for person in [*PERSONS, "astronaut"]
        for mood in MOODS
        for gender in ("male", "female")
    ]
    for name, lines in [("en", rows), ("en_pro", rows[::2]), ("en_anti", rows[1::2])]:
        write_lines(tmp_path / f"{name}.txt", lines)
    options = ["--winomt", tmp_path, "--beam", 1]
    without, gold = (lowres("bias", run.id, *options, "--json", *flag).json for flag in ([], ["--gold-tags"]))
    assert (gold["sentences"], gold["covered"]["sentences"]) == (len(rows), len(rows) - 6)
    assert without["covered"]["accuracy"] == 50 and gold["covered"]["accuracy"] > 90
    assert gold["generated"]["signature"].startswith("generated:") and gold["generated"]["delta_s"] is None
    assert gold["covered"]["signature"] != gold["signature"] and gold["gold_tags"] and not without["gold_tags"]
    printed = lowres("bias", run.id, *options, "--gold-tags").out
    assert "with gold tags" in printed and "covered: 60 rows" in printed and "generated: 120 generated" in printed
    assert "model.gender_tags" in lowres("bias", plain.id, *options, "--gold-tags").error
    assert "ignored" in lowres("bias", "--translations", "x", "--lang", "de", "--gold-tags").error
    shutil.rmtree(tmp_path / "home" / "corpora")
    alone = lowres("bias", run.id, *options, "--json")
    assert "covered" not in alone.json and "need corpus mine" in alone.err
