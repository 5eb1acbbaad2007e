"""W&B, offline only: real runs are read back with W&B's own reader."""

import json
import subprocess
import sys

import pytest
import wandb
from test_training import train

from lowres.errors import RunPruned
from lowres.training.tracking import wandb_mode


@pytest.fixture
def logged_out(monkeypatch, tmp_path):
    for name in ("WANDB_MODE", "WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE", "WANDB_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    yield
    wandb.teardown()


def summary(folder):
    return json.loads(subprocess.check_output([sys.executable, "-m", "wandb", "leet", "summary", folder]))


def test_each_run_is_its_own_offline_run_and_is_closed_however_it_ends(logged_out, workspace, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    finished = train(workspace, {"regularization.dropout": 0.1}).result
    with pytest.raises(RunPruned):
        train(workspace, should_prune=lambda point: True)
    first, second = sorted(workspace.root.glob("wandb/offline-run-*"), key=lambda path: finished.id not in path.name)
    first, second = summary(first), summary(second)
    assert (first["summary"]["state"], second["summary"]["state"]) == ("finished", "pruned")
    assert first["summary"]["valid/loss"] == pytest.approx(finished.curve[-1].loss)
    assert (first["config"]["regularization.dropout"], second["config"]["regularization.dropout"]) == (0.1, 0)
    assert wandb.run is None


def test_wandb_goes_online_only_for_a_user_who_is_logged_in(logged_out, monkeypatch, tmp_path):
    assert wandb_mode() == "offline"
    monkeypatch.setenv("WANDB_MODE", "online")
    assert wandb_mode() == "offline"
    (tmp_path / "netrc").write_text("machine api.wandb.ai login user password made-up\n")
    assert wandb_mode() == "online"
    monkeypatch.setenv("WANDB_MODE", "offline")
    assert wandb_mode() == "offline"


def test_no_failure_of_wandb_fails_a_run(logged_out, workspace, monkeypatch, capsys):
    class Broken:
        def define_metric(self, *_, **__):
            pass

        def log(self, values):
            raise OSError("its service is gone")

    def init(mode, **_):
        if mode == "online":
            raise wandb.errors.CommError("no network")
        return Broken()

    monkeypatch.setattr(wandb, "init", init)
    monkeypatch.setenv("WANDB_API_KEY", "made-up")
    assert train(workspace).result.updates == 12
    errors = capsys.readouterr().err
    assert errors.count("W&B could not start online") == errors.count("W&B stopped recording") == 1
