"""A study's stored files: damaged, edited by hand, or written by the first release."""

# ruff: noqa: F401, F811  (imported fixtures)

import json
import re
import shutil
import signal
import tomllib
from pathlib import Path

import pytest
from study_support import DROPOUT, SMALLEST, SMOOTHING, in_process, outline, raising, states, sweep, training

from lowres.core.errors import Interrupted
from lowres.core.plugins.sources import PluginFailed
from lowres.experiments.studies.attempts import Attempt
from lowres.store.run_records import RunResult
from lowres.store.runs import run_folder, run_lock_name
from lowres.store.studies import list_studies

NAME = "search-generated-200"
STORED = Path(__file__).parents[1] / "formats" / "1"


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def delete(path):
    path.unlink()


def scribble(path):
    path.write_bytes(path.read_bytes()[:-9] + b"\0\0\0\n")


def follow_the_message(lowres, *command):
    """Run the command, and if it says what to do, do that and run it again."""
    done = lowres(*command)
    if found := re.search(r"delete it to get \S+ in its place", done.err):
        Path(re.search(r"(\S+) differs from", done.err)[1]).unlink()
    elif done.status and (found := re.search(r"`lowres (train \w+)`", done.error)):
        lowres(*found[1].split())
    elif done.status:
        assert "delete it and repeat" in done.error
        Path(done.error.split()[1]).unlink()
    else:
        return done.json
    return lowres(*command).json


@pytest.mark.parametrize("damage", [truncate, delete, scribble])
@pytest.mark.parametrize("file", ["study.json", "trials.json", "journal.log", "attempt", "best.toml", "result.json"])
def test_a_damaged_study_ends_as_an_undisturbed_one(lowres, sweep, training, workspace, file, damage, monkeypatch):
    monkeypatch.setattr("lowres.runs.train._is_whole", lambda folder: False)  # the stand-in writes no real weights

    def path(name, enqueue):  # the first trials cannot be found again from the sweep as it is later
        return sweep(name, trials=5, finalists=1, reruns=1, pruner={"startup_trials": 1}, enqueue=enqueue)

    first = [{DROPOUT: 0.3, SMOOTHING: 0.1}]
    best = lowres("study", path("search", first), "--trials", 3, "--json").json["best"]
    training.before_validation = raising(Interrupted(signal.SIGTERM), lambda _, update: update == 200)
    assert lowres("study", path("search", [])).status == 143
    training.before_validation = lambda *_: None
    folder = workspace.studies / NAME
    attempt = folder / "attempts" / f"{json.loads((folder / 'trials.json').read_text())['trials'][3]['run']}.json"
    Attempt(update=100, starts=1).write(attempt)  # as a killed worker leaves it
    damage({"attempt": attempt, "result.json": run_folder(workspace, best["run"]).result}.get(file, folder / file))

    mended = follow_the_message(lowres, "study", path("search", []), "--json")
    assert run_folder(workspace, mended["best"]["run"]).result.exists()
    assert len(training.trained) == len(set(training.trained))
    calm = lowres("study", path("calm", first), "--json").json
    assert "PRUNED" in states(calm)
    assert (mended["trials"], mended["finalists"]) == (calm["trials"], calm["finalists"])
    assert (folder / "best.toml").read_text() == Path(calm["best"]["recipe"]).read_text()
    assert list_studies(workspace)[1].counts == list_studies(workspace)[0].counts


@pytest.fixture
def released(workspace):
    """The first release's two studies, stopped in their second trial."""
    for made in (STORED, STORED / "half_finished"):
        shutil.copytree(made / "workspace", workspace.root, dirs_exist_ok=True)
    return lambda name: STORED / "half_finished" / f"{name}.toml"


def listed_runs(workspace, name):
    return [trial["run"] for trial in json.loads((workspace.studies / name / "trials.json").read_text())["trials"]]


@pytest.mark.parametrize("objective", ["bleu", "loss"])
def test_a_half_finished_study_of_the_first_release_goes_on(lowres, released, in_process, workspace, objective):
    runs = listed_runs(workspace, f"{objective}-stored-full")
    study = lowres("study", released(objective), "--json").json
    assert states(study) == ["COMPLETE"] * 3 and study["objectives"] == [objective]
    assert [trial["run"] for trial in study["trials"][:2]] == runs
    results = [RunResult.read(run_folder(workspace, trial["run"]).result) for trial in study["trials"]]
    assert results[1].provenance[-1].from_update == 32
    assert [trial["value"] for trial in study["trials"]] == [getattr(result.best, objective) for result in results]
    train = tomllib.loads(Path(study["best"]["recipe"]).read_text())["train"]
    assert (train["max_length"], train["validation_metric"]) == (256, "bleu")
    assert lowres("study", released(objective), "--dry-run", "--json").json["studies"][0]["finished"] == 3


def test_a_damaged_checkpoint_costs_no_trial(lowres, sweep, in_process, workspace, monkeypatch, tmp_path):
    from lowres.experiments.studies.pruners import CurveReporter

    def stop_once_saved(self, curve):
        if any(point.update == 4 for point in curve):
            raise Interrupted(signal.SIGTERM)

    def weights(study):
        (result,) = (path for path in Path(study["best"]["recipe"]).parents[2].glob("runs/*/result.json"))
        return outline(study), RunResult.read(result).weights_sha256

    path = sweep(set=SMALLEST, trials=1)
    calm = weights(lowres("study", path, "--json").json)
    for damage in (truncate, delete):
        monkeypatch.setenv("LOWRES_HOME", str(tmp_path / damage.__name__))
        with monkeypatch.context() as patch:
            patch.setattr(CurveReporter, "should_prune", stop_once_saved)
            assert lowres("study", path).status == 143
        damage(*tmp_path.glob(f"{damage.__name__}/runs/*/checkpoint.pt"))
        assert weights(follow_the_message(lowres, "study", path, "--json")) == calm


def test_the_first_releases_best_recipe_is_not_taken_for_an_edited_one(lowres, released, workspace):
    best = lowres("study", STORED / "sweep.toml", "--json").json["best"]
    assert Path(best["recipe"]).name == "best.toml"


def test_a_lost_study_json_without_a_copy_is_made_again_only_by_the_same_sweep(lowres, released, workspace, tmp_path):
    (workspace.studies / "sweep-stored-full" / "study.json").unlink()
    shutil.copy(STORED / "recipe.toml", tmp_path)
    (tmp_path / "sweep.toml").write_text((STORED / "sweep.toml").read_text().replace("[study]", "[study]\nseed = 2"))
    assert "the sweep gives other runs" in lowres("study", tmp_path / "sweep.toml").error
    for _ in range(2):  # the second time from the new study.json
        assert states(lowres("study", STORED / "sweep.toml", "--json").json) == ["COMPLETE"] * 2


def test_a_trial_is_recorded_with_the_run_and_the_score_that_it_really_has(lowres, sweep, training, workspace):
    training.before_validation = raising(Interrupted(signal.SIGTERM), lambda *_: len(training.trained) == 7)
    lowres("study", sweep(trials=2))
    training.before_validation = lambda *_: None
    first, second = listed_runs(workspace, NAME)
    for file in ("journal.log", "trials.json"):  # as if a fix had changed the half-trained run's id
        path = workspace.studies / NAME / file
        path.write_text(path.read_text().replace(second, "0" * 16))
    run_folder(workspace, first).result.unlink()
    run_folder(workspace, first).progress.unlink()
    training.score = lambda spec: 40  # as if on other hardware
    trials = lowres("study", sweep(trials=2), "--json").json["trials"]
    assert [(trial["run"], trial["value"]) for trial in trials] == [(first, 40), (second, 40)]


def test_a_deleted_run_is_trained_again_only_if_it_wins(lowres, sweep, training, workspace):
    study = lowres("study", sweep(trials=3), "--json").json
    shutil.rmtree(workspace.runs)
    assert lowres("study", sweep(trials=3), "--json").json == study
    assert [path.name for path in workspace.runs.iterdir()] == [study["best"]["run"]]


@pytest.mark.parametrize(
    ("file", "damage"), [("study.json", truncate), ("study.json", delete), ("trials.json", truncate)]
)
def test_one_damaged_study_hides_no_other(lowres, sweep, training, workspace, file, damage, tmp_path):
    path = sweep(trials=1, sizes=[100, 200])
    lowres("study", path)
    damage(workspace.studies / NAME / file)
    healthy, damaged = lowres("status", "--json").json["studies"]
    assert (healthy["counts"], damaged["counts"]) == ({"complete": 1}, {"damaged": 1})
    assert "repeat the `lowres study` command" in damaged["message"]
    assert file in lowres("study", path, "--dry-run").error
    lowres("study", path)
    assert [study.counts for study in list_studies(workspace)] == [{"complete": 1}] * 2


def test_hand_edits_are_kept_and_the_new_files_go_beside_them(lowres, sweep, training, workspace):
    path = sweep(space=None, trials=None, finalists=None, steps=[{SMOOTHING: [0.1]}, {DROPOUT: [0.3]}])
    lowres("study", path, "--trials", 1)
    lowres("study", path, "--trials", 2)
    files = sorted((workspace.studies / NAME).glob("*.toml"))
    assert len(files) == 3  # untouched ones were replaced
    edits = {file: file.read_text() + "# mine\n" for file in files}
    for file, text in edits.items():
        file.write_text(text)
    for _ in range(2):
        study = lowres("study", path, "--json").json
    assert {file: file.read_text() for file in files} == edits
    assert len(list((workspace.studies / NAME).glob("*.toml"))) == 6
    assert tomllib.loads(Path(study["best"]["recipe"]).read_text())["regularization"]["dropout"] == 0.3
    assert lowres("table", study["ablation"], "--dry-run", "--json").json["runs"] == 9


def test_a_removed_study_leaves_its_runs_and_frees_its_name(lowres, sweep, training, workspace):
    run = lowres("study", sweep(trials=1), "--json").json["best"]["run"]
    assert "--force deletes" in lowres("remove", NAME).error
    assert "would remove study" in lowres("remove", NAME, "--dry-run").out
    assert "no run id" in lowres("remove", NAME, "0000", "--force").error
    (result := run_folder(workspace, run).result).rename(aside := result.with_name("aside"))
    with workspace.lock(run_lock_name(run)):
        assert "stop its command first" in lowres("remove", NAME, "--force").error
    aside.rename(result)
    assert lowres("remove", NAME, "--force", "--json").json["studies"] == [NAME]
    assert not list(workspace.studies.iterdir()) and result.exists()
    assert lowres("study", sweep(trials=1, seed=2)).status == 0


NOISE = """
import lowres

class Noise(lowres.Regularizer):
    steps: int = 0

    def embeddings(self, embedded):
        return embedded
"""


def test_a_plug_in_may_be_mended_until_a_trial_has_ended_and_goes_with_the_best_recipe(
    lowres, sweep, training, tmp_path
):
    (plugin := tmp_path / "noise.py").write_text(NOISE)
    command = ("study", sweep(space={"noise.steps": {"low": 1, "high": 4}}, trials=2), "--plugin", plugin, "--json")
    training.before_validation = raising(PluginFailed("noise.py, line 7"), lambda *_: True)
    assert lowres(*command).status == 1
    training.before_validation = lambda *_: None
    plugin.write_text(NOISE.replace("return embedded", "return +embedded"))
    study = lowres(*command).json
    assert states(study) == ["COMPLETE"] * 2 and isinstance(study["best"]["params"]["noise.steps"], int)
    plugin.write_text(NOISE)
    assert "cannot resume" in lowres(*command).error
    again = lowres("train", study["best"]["recipe"], "--corpus", "generated", "--size", 200, "--json").json
    assert (again["run"], again["cached"]) == (study["best"]["run"], True)


def test_what_the_sweep_does_not_state_stays_as_stored(lowres, sweep, training, monkeypatch):
    stated = {"objectives": "chrf", "set": {"train.weight_decay": 0.7}}
    stated["pruner"] = {"kind": "median", "startup_trials": 1}
    lowres("study", sweep(**stated), "--trials", 2)
    whole = lowres("study", sweep("whole", **stated), "--json").json
    monkeypatch.setattr("lowres.experiments.studies.pruners.GRACE_SHARE", {"median": 0.1})
    done = lowres("study", sweep(), "--json")
    assert done.json["trials"] == whole["trials"] and "PRUNED" in states(whole)
    assert "goes on as it began, with train.weight_decay=0.7" in done.err
