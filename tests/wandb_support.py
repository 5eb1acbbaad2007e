"""Reading real offline W&B runs back, with W&B's own reader."""

import json
import subprocess
import sys

import pytest
import wandb
from wandb.proto.wandb_internal_pb2 import Record


@pytest.fixture
def logged_out(monkeypatch, tmp_path):
    for name in ("WANDB_MODE", "WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE", "WANDB_BASE_URL", "WANDB_DATA_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    yield
    wandb.teardown()


@pytest.fixture
def offline(logged_out, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")


def offline_runs(workspace, run_id="*"):
    return sorted(workspace.root.glob(f"wandb/offline-run-*-{run_id}"))


def read_run(folder):
    return json.loads(subprocess.check_output([sys.executable, "-m", "wandb", "leet", "summary", folder]))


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
