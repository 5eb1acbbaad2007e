import gc
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from lowres import cli
from lowres.store.workspace import Workspace

# Tests never reach W&B, and run side by side on one thread each.
os.environ.update(WANDB_MODE="disabled", WANDB_ERROR_REPORTING="false", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

os.environ["LOWRES_IGNORE_EDITS"] = "1"  # the stored runs of the tests are also for a checkout with uncommitted edits

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=50)
settings.load_profile("seeded")


@dataclass
class Completed:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        """The one message of a command that refused its input."""
        assert self.status == 2, (self.status, self.out, self.err)
        assert self.out == "" and "Traceback" not in self.err
        (message,) = [line for line in self.err.splitlines() if line.startswith("error: ")]
        return message


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Every run ends with a garbage collection, which would walk all of the imported libraries each time."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("LOWRES_HOME", str(tmp_path / "workspace"))
    return Workspace()


@pytest.fixture
def lowres(workspace, capsys):
    """Run a command in this process, which spares importing torch again."""

    def run(*arguments):
        capsys.readouterr()
        status = cli.run([str(argument) for argument in arguments])
        return Completed(status, *capsys.readouterr())

    return run


@pytest.fixture
def lowres_process(workspace):
    """Run a command in a process of its own."""

    def run(*arguments, stdin=b"", **options):
        command = [sys.executable, "-m", "lowres", *map(str, arguments)]
        done = subprocess.run(command, input=stdin, capture_output=True, timeout=600, **options)
        return Completed(done.returncode, done.stdout.decode(), done.stderr.decode())

    return run


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("LOWRES_TEST_DATA"):
        pytest.skip("set LOWRES_TEST_DATA to the folder of real corpora, which may not be redistributed")
    return Path(os.environ["LOWRES_TEST_DATA"])
