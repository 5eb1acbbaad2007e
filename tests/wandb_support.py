"""Surroundings in which the real W&B client reaches nothing but a stand-in, and readers of its offline runs."""

import json
import os
import subprocess
import sys

import pytest
import wandb
from wandb.proto.wandb_internal_pb2 import Record
from wandb.util import get_core_path
from wandb_server import Server

KEY = "0" * 40


@pytest.fixture
def logged_out(monkeypatch, tmp_path):
    """A user with an empty home folder, whose wandb knows only the stand-in, which this yields."""
    for name in [name for name in os.environ if "WANDB" in name or name.startswith(("NETRC", "XDG_"))]:
        monkeypatch.delenv(name)
    (tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path / "home")
    with Server() as server:
        for name, value in {
            "HOME": str(tmp_path / "home"),
            "WANDB_BASE_URL": server.url,
            "WANDB_ERROR_REPORTING": "false",
            "WANDB_X_DISABLE_STATS": "true",  # the system monitor asks a cloud metadata address
            "WANDB_X_DISABLE_MACHINE_INFO": "true",
            "WANDB_SILENT": "true",
            "no_proxy": "127.0.0.1",
        }.items():
            monkeypatch.setenv(name, value)
        wandb.teardown()
        yield server
        wandb.teardown()


@pytest.fixture
def server(logged_out, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    return logged_out


@pytest.fixture
def offline(logged_out, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")


def wandb_command(*arguments):
    """Afterwards this process reads wandb's settings afresh, as a new command would."""
    wandb.teardown()
    done = subprocess.run([sys.executable, "-m", "wandb", *arguments], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stderr


def offline_runs(workspace, run_id="*"):
    return sorted(workspace.root.glob(f"wandb/offline-run-*-{run_id}"))


def read_run(folder):
    """As `wandb leet summary` does, without starting Python."""
    command = [get_core_path(), "leet", "summary", "--no-observability", "--run-file", next(folder.glob("*.wandb"))]
    return json.loads(subprocess.check_output([*command, folder.parent]))


def read_table(folder, key):
    (path,) = folder.glob(f"files/media/table/{key}_*.table.json")
    table = json.loads(path.read_bytes())
    return [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]


def identity(folder):
    """The group and the job type, which W&B's summary leaves out. The run's record lies in the file's first block."""
    content, start = next(folder.glob("*.wandb")).read_bytes(), 7
    while True:
        length = int.from_bytes(content[start + 4 : start + 6], "little")
        record = Record.FromString(content[start + 7 : start + 7 + length])
        if record.HasField("run"):
            return record.run.run_group, record.run.job_type
        start += 7 + length
