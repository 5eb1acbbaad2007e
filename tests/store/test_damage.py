"""Each stored file of a run, an evaluation and an export is harmed; the message leads to the undisturbed result."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from run_support import HARMS, TRAIN, command_in, store, train, train_halfway, truncate

from lowres import cli
from lowres.core.errors import InputError
from lowres.data.batching.subwords import Subwords
from lowres.runs.estimate import Estimator
from lowres.store.run_records import RunResult
from lowres.store.runs import run_folder
from lowres.store.workspace import Damaged, Workspace

FP32 = ("--precision", "fp32", "--json")
EVALUATE = ("evaluate", "--beam", "1", *FP32)
STORED = Path(__file__).parents[1] / "formats" / "1" / "workspace"
each_harm = pytest.mark.parametrize("harm", HARMS)


def harms_to(*names, **further):
    """Only the harms that differ in kind, since each case trains."""
    cases = [(name, harm) for name in names for harm in ("truncated", "deleted")]
    return pytest.mark.parametrize(("name", "harm"), cases + [(name, harm) for harm, name in further.items()])


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    halfway, finished = (Workspace(tmp_path_factory.mktemp(name)) for name in ("halfway", "finished"))
    for workspace in (halfway, finished):
        store(workspace)
    train_halfway(halfway)
    result = train(finished)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOWRES_HOME", str(finished.root))
        assert cli.run([*EVALUATE, result.id]) == 0
    (translations,) = finished.evaluations.glob("*.txt")
    return SimpleNamespace(halfway=halfway, finished=finished, result=result, translations=translations.read_bytes())


@pytest.fixture
def finished(undisturbed, workspace):
    shutil.copytree(undisturbed.finished.root, workspace.root)
    return run_folder(workspace, undisturbed.result.id)


def translations(done):
    return Path(done.json["hypotheses"]).read_bytes()


@harms_to("checkpoint.pt", "progress.json", "subwords.model", "run.json", zeroed="checkpoint.pt")
def test_an_unfinished_run_heals_itself(name, harm, undisturbed, workspace, lowres):
    shutil.copytree(undisturbed.halfway.root, workspace.root)
    folder = run_folder(workspace, undisturbed.result.id)
    HARMS[harm](folder.path / name)
    assert lowres("status").status == lowres("clean", "--dry-run").status == 0
    assert lowres(*TRAIN, *FP32).json["resumed_from"] == (0 if name == "checkpoint.pt" else 2)
    assert folder.read_result().model_digest == undisturbed.result.model_digest


@harms_to("weights.safetensors", "subwords.model", "result.json")
def test_a_finished_run_is_repaired_by_the_command_in_the_message(name, harm, undisturbed, finished, lowres, tmp_path):
    run = undisturbed.result.id
    HARMS[harm](finished.path / name)
    message = lowres(*EVALUATE, run).error
    assert lowres("export", run, tmp_path / "model").error == message and not (tmp_path / "model").exists()
    assert lowres(*command_in(message), *FP32).json["cached"] is False
    assert finished.read_result().model_digest == undisturbed.result.model_digest
    assert translations(lowres(*EVALUATE, run)) == undisturbed.translations


def test_train_does_not_call_a_run_with_damaged_weights_finished(undisturbed, finished, lowres):
    truncate(finished.weights)
    assert command_in(lowres(*TRAIN).error) == ["train", undisturbed.result.id]


@each_harm
def test_a_finished_run_needs_no_run_json(harm, undisturbed, finished, lowres):
    before = finished.info.read_bytes()
    HARMS[harm](finished.info)
    assert [run["state"] for run in lowres("status", "--json").json["runs"]] == ["finished"]
    assert translations(lowres(*EVALUATE, undisturbed.result.id)) == undisturbed.translations
    assert lowres(*TRAIN, *FP32).json["cached"] and finished.info.read_bytes() == before


@each_harm
@pytest.mark.parametrize("suffix", ["json", "txt"])
def test_an_evaluation_is_decoded_again(suffix, harm, undisturbed, finished, workspace, lowres, tmp_path):
    run = undisturbed.result.id
    before = lowres(*EVALUATE, run).json
    HARMS[harm](next(workspace.evaluations.glob(f"*.{suffix}")))
    assert lowres("export", run, tmp_path / "model").status == 0
    again = lowres(*EVALUATE, run)
    assert again.json | {"seconds": 0} == before | {"seconds": 0} and translations(again) == undisturbed.translations


@each_harm
@pytest.mark.parametrize("name", ["weights.safetensors", "subwords.model", "result.json"])
def test_a_damaged_export_is_refused_and_made_again(name, harm, undisturbed, finished, lowres, tmp_path):
    run, folder = undisturbed.result.id, tmp_path / "my model"
    lowres("export", run, folder)
    HARMS[harm](folder / name)
    command = [run if word == "RUN" else word for word in command_in(lowres(*EVALUATE, folder).error)]
    assert lowres(*command).status == 0
    assert translations(lowres(*EVALUATE, command[-1])) == undisturbed.translations


@pytest.mark.parametrize("name", ["README.md", "recipe.toml"])
def test_an_export_gets_back_a_file_that_was_deleted(name, undisturbed, finished, lowres, tmp_path):
    export, path = ("export", undisturbed.result.id, tmp_path / "model"), tmp_path / "model" / name
    lowres(*export)
    before = path.read_bytes()
    truncate(path)
    assert f"{path} exists with other content; name a new folder, or delete the file" in lowres(*export).error
    path.unlink()
    assert lowres(*export).status == 0 and path.read_bytes() == before


def test_subwords_of_a_checkpoint_without_their_digest_heal_too(workspace, lowres):
    shutil.copytree(STORED, workspace.root)
    folder = run_folder(workspace, "1dabbbc3cdf04dd4")
    vocabulary = Subwords(folder.subwords.read_bytes()).vocabulary
    folder.subwords.write_bytes(b"")
    assert lowres("train", folder.path.name, *FP32).json["resumed_from"] == 30
    assert Subwords(folder.subwords.read_bytes()).vocabulary == vocabulary


def test_one_damaged_run_hides_no_other(workspace, lowres):
    shutil.copytree(STORED, workspace.root)
    truncate(run_folder(workspace, "5fe17b32a1879d0a").result)
    truncate(run_folder(workspace, "1dabbbc3cdf04dd4").progress)
    states = {run["run"][:4]: run["state"] for run in lowres("status", "--json").json["runs"]}
    assert states == {"5fe1": "damaged", "b4f7": "finished", "1dab": "interrupted"}
    assert lowres("clean").out == "nothing to free\n"
    assert "this workspace's finished runs" in Estimator(workspace).basis


@pytest.mark.parametrize("change", [{"from_the_future": 1}, {"schedule": "from_the_future"}])
def test_a_record_with_an_unknown_setting_is_not_called_damaged(change, finished):
    record = json.loads(finished.result.read_bytes())
    record["spec"]["recipe"]["train"] |= change
    finished.result.write_text(json.dumps(record))
    with pytest.raises(InputError, match=f"setting {next(iter(change))}, which .*; upgrade lowres") as raised:
        RunResult.read(finished.result)
    assert not isinstance(raised.value, Damaged)
