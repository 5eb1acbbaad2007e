"""Which text a run is scored on, and what its card says of its data."""

import json
import re
import shlex
import shutil

import pytest
from corpus_support import write_aligned
from run_support import PAIRS, TRAIN, store, train, truncate

from lowres.core.settings.runtime import Runtime
from lowres.runs.evaluate import get_or_evaluate
from lowres.store.identity import Decoding
from lowres.store.runs import run_folder
from lowres.store.workspace import Workspace


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("trained"))
    store(workspace)
    return workspace, train(workspace).id


@pytest.fixture
def run(trained, workspace):
    shutil.copytree(trained[0].root, workspace.root)
    return trained[1]


@pytest.fixture(params=["evaluate", "compare"])
def score(request, run, lowres):
    runs = [run] * (2 if request.param == "compare" else 1)
    return lambda *options: lowres(request.param, *runs, "--beam", 1, "--json", *options)


def test_a_run_that_two_test_sets_share_is_scored_on_the_one_named(score, workspace):
    store(workspace, "other", test=PAIRS[50:55])
    assert "corpora mine and other share run" in score().error
    assert [score("--corpus", name).json["corpus"] for name in ("mine", "other")] == ["mine", "other"]
    assert score("--split", "valid").json["corpus"] == "mine"


def test_a_test_set_that_was_replaced_is_the_one_scored(run, workspace, lowres):
    store(workspace, test=PAIRS[50:55])
    assert lowres("evaluate", run, "--beam", 1).out.startswith("mine test, 5 sentences")


def test_training_text_is_never_scored(score, workspace):
    store(workspace, "recut", train=PAIRS[60:], valid=PAIRS[46:48], test=[*PAIRS[:2], *PAIRS[48:51]])
    assert "trained on text of 2 of the 5 test pairs of corpus recut" in score("--corpus", "recut").error
    assert score("--corpus", "recut", "--split", "valid").json["overlap"] == ""


@pytest.mark.parametrize("languages", [("en", "de"), ("fr", "en"), ("de", "fr")])
def test_other_languages_and_the_reverse_direction_are_refused(languages, score, workspace):
    store(workspace, "other", languages, valid=PAIRS[50:52], test=PAIRS[52:54])
    assert f"translates de to en, but corpus other is {' to '.join(languages)}" in score("--corpus", "other").error


def test_text_in_another_form_is_refused_until_it_is_prepared_like_the_runs(workspace, lowres, tmp_path):
    def prepare(name, pairs, *options):
        path = write_aligned(tmp_path / name, [(f"{a.title()}.", f"{b.title()}.") for a, b in pairs])
        assert lowres("prepare", name, "--langs", "de", "en", "--train", path, "--held-out", 2, *options).status == 0

    prepare("mine", PAIRS[:40], "--tokenize", "--lowercase")
    prepare("raw", PAIRS[50:60])
    evaluate = ["evaluate", lowres(*TRAIN, "--json").json["run"], "--corpus", "raw", "--beam", 1]
    prepare("raw", PAIRS[50:60], *re.search("prepare it with (.*?),", lowres(*evaluate).error)[1].split())
    assert "2 sentences of tokenized, lower-cased text" in lowres(*evaluate).out


def test_other_names_of_the_same_languages_are_accepted(score, workspace):
    store(workspace, "other", ("German", "eng"), valid=PAIRS[50:52], test=PAIRS[52:54])
    assert score("--corpus", "other").json["corpus"] == "other"


def test_overlap_that_a_corpus_keeps_goes_with_every_score(run, workspace, lowres, tmp_path):
    store(workspace, test=[PAIRS[0], *PAIRS[50:52]])
    said = "1 of 3 test pairs shares text with the training set"
    for command in (["evaluate", run, "--beam", 1], ["compare", run, run, "--beam", 1]):
        assert said in lowres(*command).out and lowres(*command, "--json").json["overlap"] == said
    lowres("export", run, tmp_path / "model")
    assert said in (tmp_path / "model/README.md").read_text()


def test_a_listed_score_has_its_overlap_also_if_the_first_release_made_it(workspace, lowres):
    store(workspace, test=[PAIRS[0], *PAIRS[50:52]])
    run, said = train(workspace).id, "1 of 3 test pairs shares text with the training set"
    lowres("evaluate", run, "--beam", 1)
    (path,) = workspace.evaluations.glob("*.json")
    record = json.loads(path.read_text())
    del record["corpus"]["overlap"], record["corpus"]["scoring"]
    path.write_text(json.dumps(record))
    assert said in lowres("status").out and said in lowres("show", run).out
    assert lowres("status", "--json").json["runs"][0]["test_overlap"] == said


def test_compare_marks_a_collapsed_model_in_its_result(run, lowres, monkeypatch):
    monkeypatch.setattr("lowres.runs.translator.Translator.translate", lambda _, lines, **__: ["red"] * len(lines))
    assert f"B = run {run} (collapsed)" in lowres("compare", run, run).out
    assert lowres("compare", run, run, "--json").json["collapsed"] == [True, True]


def test_a_score_says_when_the_training_text_could_not_be_checked(trained, workspace, lowres):
    store(workspace, "other", train=PAIRS[60:], valid=PAIRS[50:52], test=PAIRS[52:54])
    done = lowres("evaluate", trained[0].runs / trained[1], "--corpus", "other", "--beam", 1, "--json")
    assert "is unknown, since that text is not in this workspace" in done.json["overlap"]


def test_a_stored_score_on_training_text_stays_off_the_card(run, workspace, lowres, tmp_path):
    recut = store(workspace, "recut", train=PAIRS[60:], valid=PAIRS[46:48], test=PAIRS[:3])
    get_or_evaluate(workspace, [run_folder(workspace, run)], recut, "test", Decoding(beam=1), Runtime())
    assert "leaves out a stored score" in lowres("export", run, tmp_path / "model").err
    assert "recut" not in (tmp_path / "model/README.md").read_text()


def test_the_cards_commands_repeat_the_run_in_an_empty_workspace(workspace, lowres, tmp_path, monkeypatch):
    too_long = ("rot " * 40 + "blau", "red " * 40 + "blue")
    files = ["--train", write_aligned(tmp_path / "text", [*PAIRS[:40], *PAIRS[:5], too_long])]
    options = ["--drop", "duplicate", "--held-out", 2, "--lowercase"]
    assert lowres("prepare", "mine", "--langs", "de", "en", *files, *options).status == 0
    run = lowres(*TRAIN, "train.max_length=30", "--json").json["run"]
    lowres("export", run, tmp_path / "model")
    card = (tmp_path / "model/README.md").read_text()
    assert "Of those, 1 pair was too long to train on" in card
    shutil.rmtree(workspace.root)
    monkeypatch.chdir(tmp_path / "model")
    prepare, repeat = map(shlex.split, re.findall("lowres ((?:prepare|train) [^`\n]*)", card))
    assert lowres(*prepare, *files).status == 0 and lowres(*repeat, "--json").json["run"] == run


def test_the_cards_command_repeats_a_run_with_a_plug_in(workspace, lowres, tmp_path, monkeypatch):
    store(workspace)
    (tmp_path / "scale.py").write_text(
        "import lowres\n\n\nclass Scale(lowres.Regularizer):\n    by: float = 1.0\n\n"
        "    def embeddings(self, embedded):\n        return embedded * self.by\n"
    )
    run = lowres(*TRAIN, "scale.by=2", "--plugin", tmp_path / "scale.py", "--json").json["run"]
    lowres("export", run, tmp_path / "model")
    monkeypatch.chdir(tmp_path / "model")
    truncate(run_folder(workspace, run).weights)
    assert "--plugin" in lowres("train", run).error and run_folder(workspace, run).result.exists()
    assert lowres("train", run, "--plugin", "plugins/scale.py", "--json").json["run"] == run
    repeat = re.search("lowres (train .*)", (tmp_path / "model/README.md").read_text())[1]
    assert lowres(*shlex.split(repeat), "--json").json["run"] == run
