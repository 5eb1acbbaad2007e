"""Several processes from a script without a `__main__` guard."""

import subprocess
import sys

import pytest
from run_support import SETTINGS, store

STARTS_A_PROCESS = """
import multiprocessing
from lowres.training.processes import start_process
print("the script runs", flush=True)
start_process(print, "the process runs").join()
multiprocessing.set_start_method("fork")
"""


@pytest.mark.parametrize(
    "way", [["script.py"], ["-m", "script"], ["-c", STARTS_A_PROCESS], ["-"]], ids=lambda way: way[0]
)
def test_a_new_process_does_not_run_the_script_again(tmp_path, way):
    (tmp_path / "script.py").write_text(STARTS_A_PROCESS)
    done = subprocess.run([sys.executable, *way], input=STARTS_A_PROCESS, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "the script runs\nthe process runs\n", "")


@pytest.mark.slow
def test_a_script_trains_with_two_processes_and_two_workers_and_keeps_its_environment(workspace, tmp_path):
    store(workspace)
    (tmp_path / "script.py").write_text(
        "import os, lowres, pytorch_lightning, torch._dynamo\n"
        "before = dict(os.environ)\n"
        f"options = dict(corpus='mine', settings={SETTINGS})\n"
        "print(lowres.train('tiny', processes=2, **options).record.provenance[0].processes)\n"
        "print(*lowres.table('quickstart', rows=1, workers=2, **options).cells.state)\n"
        "assert os.environ == before\n"
    )
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "2\nfinished finished finished\n"), done.stderr
