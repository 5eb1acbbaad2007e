"""Offline W&B: real runs are read back with W&B's own reader."""

# ruff: noqa: F401, F811  (imported fixtures)
import random

import numpy as np
import pytest
import torch
import wandb
from PIL import Image
from reports.test_report import AWKWARD, table_sweep, table_workspace
from study_support import DROPOUT, in_process, sweep, training
from training.test_training import NOISY, train
from wandb_support import identity, logged_out, offline, offline_runs, read_run, read_table

from lowres import Translator
from lowres.core.errors import RunFailed, RunPruned
from lowres.core.settings.runtime import Runtime
from lowres.reports.dashboards.wandb.observer import WandbObserver
from lowres.reports.dashboards.wandb.workspace import CURVES, SCORE
from lowres.store.workspace import Workspace


@pytest.fixture(autouse=True)
def with_text(offline, monkeypatch):
    monkeypatch.setenv("LOWRES_WANDB_TEXT", "1")


def random_state():
    return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()


def test_a_run_is_mirrored_with_its_samples_and_trains_as_it_would_without(offline, workspace, monkeypatch, tmp_path):
    result = train(
        workspace, NOISY, runtime=Runtime(precision="fp32", wandb_group="ladder", observer=WandbObserver())
    ).result
    state_after = random_state()
    (folder,) = offline_runs(workspace, result.id)
    run = read_run(folder)
    assert (run["summary"]["state"], run["exit_code"], run["tags"]) == ("finished", 0, ["finished"])
    assert run["summary"]["valid/loss"] == pytest.approx(result.curve[-1].loss)
    assert (run["config"]["regularization.dropout"], run["config"]["size"]) == (0.2, 50)
    assert set(CURVES) <= set(run["history_keys"]) and run["summary"][SCORE] == result.best.bleu
    assert identity(folder) == ("ladder", "train")
    samples = read_table(folder, "samples")
    translations = Translator.load(result.id).translate([row["source"] for row in samples], raw=False, beam=1)
    assert len(samples) == 5 and [row["translation"] for row in samples] == translations
    (picture,) = folder.glob("files/media/images/attention_*.png")
    assert min(Image.open(picture).size) > 50
    assert list(workspace.root.glob("wandb/artifacts/staging/*")) and wandb.run is None

    monkeypatch.setenv("WANDB_MODE", "disabled")
    assert train(Workspace(tmp_path / "other"), NOISY).result.weights_sha256 == result.weights_sha256
    assert random_state() == state_after


def test_samples_of_a_run_with_helpers_come_from_its_averaged_weights(offline, workspace):
    result = train(workspace, {"transfer.helpers": "generated:20", "train.ema_decay": 0.9}).result
    (folder,) = offline_runs(workspace)
    samples = read_table(folder, "samples")
    translations = Translator.load(result.id).translate([row["source"] for row in samples], raw=False, beam=1)
    assert [row["translation"] for row in samples] == translations
    assert list(folder.glob("files/media/images/attention_*.png"))


def test_pruned_and_failed_runs_are_marked(offline, workspace):
    with pytest.raises(RunPruned):
        train(workspace, {"model.attention": "none"}, "tiny-rnn", should_prune=lambda point: True)
    (pruned,) = offline_runs(workspace)
    with pytest.raises(RunFailed):
        train(workspace, {"train.learning_rate": 1e12})
    (failed,) = set(offline_runs(workspace)) - {pruned}
    marks = [(run["summary"]["state"], run["tags"], run["exit_code"]) for run in map(read_run, (pruned, failed))]
    assert marks == [("pruned", ["pruned"], 0), ("failed", ["failed"], 1)]
    assert read_table(pruned, "samples") and not list(pruned.glob("files/media/images/*"))


def test_a_study_gets_one_summary_run_with_its_trials_and_importances(offline, workspace, lowres, training, sweep):
    path = sweep(trials=None, sampler="grid", pruner="none")
    answer = lowres("study", path, "--json").json
    assert lowres("study", path).status == 0
    (folder,) = offline_runs(workspace)
    assert identity(folder) == (answer["study"], "summary")
    rows = [(row["trial"], row["bleu"], row[DROPOUT]) for row in read_table(folder, "trials")]
    assert rows == [(trial["number"], trial["value"], trial["params"][DROPOUT]) for trial in answer["trials"]]
    assert {row["setting"]: row["importance"] for row in read_table(folder, "importances")} == answer["importances"]


def test_a_finished_table_gets_a_summary_run(offline, workspace, lowres, table_sweep):
    assert lowres("table", table_sweep, "--no-train", "--rows", "1-2").status == 0 and not offline_runs(workspace)
    table = lowres("table", table_sweep, "--rows", "1-2", "--json").json
    (folder,) = offline_runs(workspace)
    assert identity(folder) == (table_sweep.stem, "summary")
    means = [cell["mean"] for row in table["rows"] for cell in row["cells"]]
    assert [cell["mean"] for cell in read_table(folder, "cells")] == means
    first = read_table(folder, "table")[0]
    assert first["System"] == AWKWARD and first["BLEU, 20"].startswith(f"{means[0]:.1f} ± ")


def test_a_failure_of_wandb_is_told_once_and_fails_no_run(offline, workspace, monkeypatch, capsys):
    def log(run, values):
        raise OSError("its service is gone")

    monkeypatch.setattr(wandb.Run, "log", log)
    assert train(workspace).result.updates == 12
    assert capsys.readouterr().err.count("W&B stopped recording") == 1
    assert read_run(*offline_runs(workspace))["summary"]["state"] == "finished"
