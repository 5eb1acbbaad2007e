"""A score belongs to the weights, the subwords and the precision that made it."""

import json
import os
import shutil
from pathlib import Path

import pytest
import safetensors.numpy
from run_support import TRAIN, store, train, train_halfway, truncate

from lowres.store.runs import RunFolder, model_digest, run_folder
from lowres.store.workspace import Workspace

STORED = Path(__file__).parents[1] / "formats" / "1"
OLD_RUN, OLD_EVALUATION = "b4f7f3f9e20248f7", "20b8f5041be97e25"


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """Two workspaces whose one run has the same id, trained in fp32 and in bf16."""
    workspaces = [Workspace(tmp_path_factory.mktemp(precision)) for precision in ("fp32", "bf16")]
    for workspace, precision in zip(workspaces, ("fp32", "bf16"), strict=True):
        store(workspace)
        run = train(workspace, precision).id
    return run, *workspaces


@pytest.fixture
def run(twins, workspace):
    shutil.copytree(twins[1].root, workspace.root)
    return twins[0]


@pytest.fixture
def twin(twins, tmp_path):
    return shutil.copytree(twins[2].runs / twins[0], tmp_path / "twin")


@pytest.fixture
def decoded_by_model(monkeypatch):
    """Makes every model's output its own, which a few updates would not."""

    def translate(translator, sentences, **options):
        return [f"{float(translator._model.output_weight.detach().sum())}"] * len(sentences)

    monkeypatch.setattr("lowres.runs.translator.Translator.translate", translate)


def translations(lowres, *arguments):
    return Path(lowres("evaluate", *arguments, "--json").json["hypotheses"]).read_text()


def test_two_models_with_one_id_keep_their_own_translations(run, twin, lowres, decoded_by_model):
    theirs, ours = translations(lowres, twin), translations(lowres, run)
    assert ours != theirs and translations(lowres, twin) == theirs
    compared = lowres("compare", run, twin, "--json").json
    assert [Path(path).read_text() for path in compared["hypotheses"]] == [ours, theirs]
    assert compared["settings"].keys() == {"precision", "model_digest"}


def test_a_card_has_no_score_of_another_model_with_its_id(run, twin, lowres, tmp_path):
    assert lowres("evaluate", twin, "--beam", 1).status == 0
    assert "has no test score" in lowres("export", run, tmp_path / "ours").err
    assert "has no test score" not in lowres("export", twin, tmp_path / "theirs").err
    assert model_digest(RunFolder(twin)) in (tmp_path / "theirs/README.md").read_text()


def test_a_run_that_was_deleted_and_trained_again_is_scored_again(run, workspace, lowres, decoded_by_model):
    before = translations(lowres, run)
    shutil.rmtree(workspace.runs / run)
    assert train(workspace, "bf16").id == run and translations(lowres, run) != before


def test_an_explicit_precision_never_gets_a_finished_run_of_another(run, lowres):
    message = lowres(*TRAIN, "--precision", "bf16").error
    assert "trained in fp32, not bf16; leave out --precision" in message and "LOWRES_HOME" in message
    assert lowres(*TRAIN, "--json").json["cached"] and lowres(*TRAIN, "--precision", "fp32", "--json").json["cached"]


def test_an_explicit_precision_never_resumes_a_run_of_another(twins, workspace, lowres):
    store(workspace)
    train_halfway(workspace)
    folder = run_folder(workspace, twins[0])
    assert f"or delete {folder.checkpoint}" in lowres(*TRAIN, "--precision", "bf16").error
    folder.checkpoint.unlink()
    assert lowres(*TRAIN, "--precision", "bf16").status == 0
    assert model_digest(folder) == model_digest(run_folder(twins[2], twins[0]))


def test_each_precision_is_decoded_once_and_the_first_answers_auto(run, lowres):
    def evaluate(precision):
        return lowres("evaluate", run, "--beam", 1, "--precision", precision, "--json").json

    full, half = evaluate("fp32"), evaluate("bf16")
    assert (full["precision"], half["precision"]) == ("fp32", "bf16") and full["hypotheses"] != half["hypotheses"]
    assert [evaluate(precision) for precision in ("fp32", "bf16", "auto")] == [full, half, full]


def test_translations_are_scored_again_after_an_upgrade_of_sacrebleu(run, workspace, lowres):
    today = lowres("evaluate", run, "--beam", 1, "--json").json
    (path,) = workspace.evaluations.glob("*.json")
    record = json.loads(path.read_bytes())
    record["scores"] |= {"bleu": 77, "signature": "nrefs:1|version:1.0.0"}
    path.write_text(json.dumps(record))
    assert lowres("evaluate", run, "--beam", 1, "--json").json == today


@pytest.fixture
def old_run(workspace):
    shutil.copytree(STORED / "workspace", workspace.root, copy_function=shutil.copy)
    return run_folder(workspace, OLD_RUN)


def test_a_stored_run_gains_a_digest_and_keeps_its_evaluation(old_run, lowres, tmp_path):
    before, exported = json.loads(old_run.result.read_bytes()), shutil.copytree(STORED / "export", tmp_path / "export")
    for name in (exported, OLD_RUN, exported):
        assert Path(lowres("evaluate", name, "--json").json["hypotheses"]).stem == OLD_EVALUATION
    gained = {"model_digest": model_digest(old_run), "digest_added_later": True}
    assert json.loads(old_run.result.read_bytes()) == before | gained
    assert (exported / "result.json").read_bytes() == (STORED / "export/result.json").read_bytes()


def test_an_evaluation_without_digests_is_not_given_to_a_later_model(old_run, workspace, lowres):
    os.utime(workspace.evaluations / f"{OLD_EVALUATION}.json", (0, 0))
    assert Path(lowres("evaluate", OLD_RUN, "--json").json["hypotheses"]).stem != OLD_EVALUATION


@pytest.mark.parametrize("best_is_last", [True, False])
def test_damaged_weights_gain_no_digest(best_is_last, old_run, lowres):
    record = json.loads(old_run.result.read_bytes())
    record["best"]["update"] = record["updates"] - (not best_is_last)
    old_run.result.write_text(json.dumps(record))
    weights = safetensors.numpy.load_file(old_run.weights)
    weights["embeddings.0"] = weights["embeddings.0"] * (1.001 if best_is_last else 0)
    safetensors.numpy.save_file(weights, old_run.weights)
    assert "damaged or belong to another run" in lowres("evaluate", OLD_RUN).error
    assert not old_run.read_result().model_digest


def test_cut_translations_without_a_digest_are_decoded_again(old_run, workspace, lowres):
    path = workspace.evaluations / f"{OLD_EVALUATION}.txt"
    whole = path.read_text()
    truncate(path)
    assert translations(lowres, OLD_RUN, "--precision", "fp32") == whole
