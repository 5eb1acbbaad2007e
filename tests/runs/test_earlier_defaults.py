"""A request that gave another run before a default changed says so, and its advice reaches that run."""

import json
import re
import shutil
import unicodedata
from types import SimpleNamespace

import pytest
import sacrebleu
from run_support import PAIRS, SETTINGS, TRAIN, store, train_halfway

from lowres.data.corpora.storing import prepared_corpus
from lowres.data.corpora.subsets import select_subset
from lowres.runs.train import RunRequest
from lowres.store.run_records import RunInfo, RunResult
from lowres.store.runs import run_folder

FIRST = ["train.max_length=256", "train.output_ratio=2"]
LONG_TARGET = ("rot", "red and " * 40 + "blue")


def advice(done):
    return re.search(r"add (.*?) to (the command|go on)", done.err)[1].split()


@pytest.fixture
def sweep(tmp_path):
    settings = "".join(f"{key} = {value}\n" for key, value in SETTINGS.items())
    (tmp_path / "s.toml").write_text(f'corpus = "mine"\nrecipe = "tiny"\n[set]\n{settings}[[table.rows]]\n')
    return tmp_path / "s.toml"


def test_train_and_table_name_the_changed_defaults_and_their_advice_trains_nothing(lowres, workspace, sweep, tmp_path):
    store(workspace, train=[*PAIRS[:40], LONG_TARGET])
    run = lowres(*TRAIN, *FIRST, "--json").json["run"]
    assert advice(lowres("table", sweep, "--dry-run")) == FIRST
    assert lowres("table", sweep, *FIRST, "--no-train", "--export", tmp_path / "records" / "s").status == 0
    again = lowres(*TRAIN)
    assert f"the earlier run {run} differs" in again.err and advice(again) == FIRST
    assert "earlier run" not in lowres("table", sweep, "--dry-run").err

    for folder in (workspace.runs, workspace.records):  # only the exported records are left
        shutil.rmtree(folder)
    planned = lowres("table", sweep, "--dry-run")
    assert "no result record" not in planned.err
    assert lowres("table", sweep, *advice(planned), "--dry-run", "--json").json["missing"] == 0
    assert "earlier run" not in lowres("table", sweep, "train.max_length=100", "--dry-run").err


def test_a_run_with_only_some_first_values_is_named_too(lowres, workspace, sweep):
    store(workspace, train=[*PAIRS[:40], LONG_TARGET])
    rnn = ["model.kind=rnn", "model.hidden=8"]
    assert lowres(*TRAIN, *rnn, "model.revision=1").status == 0
    assert advice(lowres("table", sweep, *rnn, "--dry-run")) == ["model.revision=1"]


def test_a_run_that_was_validated_by_the_earlier_scoring_is_named(lowres, workspace, sweep):
    corpus = store(workspace, train=[*PAIRS[:40], ("neu", "tuntun ọ\u0300rọ\u0300")])
    record = workspace.corpora / "mine.json"
    corpus.info.model_copy(update={"scoring": {}}).write(record)
    run = lowres(*TRAIN, "--json").json["run"]
    corpus.info.write(record)
    told = lowres("table", sweep, "--dry-run").err
    assert "is now scored differently" in told and f"`lowres evaluate {run}`" in told


def test_an_unfinished_run_of_the_earlier_scoring_goes_on_with_it(lowres, workspace, monkeypatch):
    composed = "one two th\u00e9 four five"
    corpus = store(workspace, valid=[(source, unicodedata.normalize("NFD", composed)) for source, _ in PAIRS[40:42]])
    record = workspace.corpora / "mine.json"
    corpus.info.model_copy(update={"scoring": {}}).write(record)
    train_halfway(workspace)
    corpus.info.write(record)
    (folder,) = workspace.runs.iterdir()
    info = RunInfo.read(folder / "run.json")
    info.model_copy(update={"corpus": info.corpus.model_copy(update={"scoring": None})}).write(folder / "run.json")
    perfect = [[SimpleNamespace(text=composed)]] * 2
    monkeypatch.setattr("lowres.training.validation.translate_lines", lambda *_, **__: perfect)
    resumed = lowres("train", folder.name, "--json").json
    assert (resumed["run"], resumed["resumed_from"]) == (folder.name, 2)
    expected = sacrebleu.corpus_bleu([composed] * 2, [[unicodedata.normalize("NFD", composed)] * 2]).score
    assert run_folder(workspace, folder.name).read_result().curve[-1].bleu == pytest.approx(expected) != 100
    assert lowres(*TRAIN, "--json").json["valid_bleu"] == pytest.approx(100)


def test_preparing_a_corpus_of_the_first_release_again_names_the_options_that_give_it_back(lowres, workspace, tmp_path):
    splits = {"train": [*PAIRS[:40], PAIRS[43]], "valid": PAIRS[40:43], "test": PAIRS[43:46]}
    earlier = store(workspace, **splits).info
    record = workspace.corpora / "mine.json"
    record.write_text(json.dumps({key: one for key, one in json.loads(record.read_text()).items() if key != "scoring"}))
    command = ["prepare", "mine", "--langs", "de", "en", "--json"]
    for split, pairs in splits.items():
        (tmp_path / f"{split}.tsv").write_text("de\ten\n" + "".join(f"{a}\t{b}\n" for a, b in pairs))
        command += [f"--{split}", tmp_path / f"{split}.tsv"]
    again = lowres(*command)
    assert again.json["digest"] != earlier.digest == lowres(*command, *advice(again)).json["digest"]


def test_a_stored_recipe_repeats_a_parent_that_needs_other_limits(lowres, workspace, sweep, tmp_path, monkeypatch):
    store(workspace)
    store(workspace, "other", train=[*PAIRS[50:90], LONG_TARGET], valid=PAIRS[90:93], test=PAIRS[93:96])
    table = ["table", sweep, "transfer.parent_corpus=other", "--records", tmp_path / "out"]
    assert lowres(*table, "--export", tmp_path / "out").status == 0
    (run,) = (one["run"] for one in lowres("status", "--json").json["runs"] if one["corpus"] == "mine")
    spec = RunResult.read(run_folder(workspace, run).result).spec
    parent = RunResult.read(run_folder(workspace, spec.parent).result).spec.recipe.train
    assert (parent.max_length, parent.output_ratio) == (0, 32)
    assert RunRequest(spec.recipe, select_subset(prepared_corpus(workspace, "mine"))).id == run
    monkeypatch.setenv("LOWRES_HOME", str(tmp_path / "empty"))
    assert lowres(*table, "--dry-run", "--json").json["recorded"] == 1
