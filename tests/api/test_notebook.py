"""The example notebook, and the stop button, in a real kernel."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from run_support import SETTINGS, store

from lowres.core.messages import note, progress

TOUR = Path(__file__).parents[2] / "examples" / "tour.ipynb"
STOPPED = """
import os, signal, threading, time
def press_stop(runs=plain.folder.parent):
    while not any(runs.glob("*/checkpoint.pt")):
        time.sleep(0.02)
    os.killpg(os.getpid(), signal.SIGINT)  # as Jupyter does: the kernel leads a process group of its own
threading.Thread(target=press_stop, daemon=True).start()
endless = SETTINGS | {"train.max_updates": 10**6, "train.validate_every": 10**6, "train.checkpoint_every": 100}
"""


@pytest.fixture
def execute(workspace, tmp_path, monkeypatch):
    """The tour with a smaller model and corpus, or its first cells, and then some more."""
    store(workspace)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))

    def run(cells, *more):
        notebook = nbformat.read(TOUR, as_version=4)
        assert not any(cell.get("outputs") for cell in notebook.cells)
        (parameters,) = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())]
        parameters.source = f"CORPUS, SETTINGS = 'mine', {SETTINGS}"
        notebook.cells[cells or len(notebook.cells) :] = map(nbformat.v4.new_code_cell, more)
        client = NotebookClient(notebook, timeout=600, allow_errors=True, resources={"metadata": {"path": tmp_path}})
        return [cell.outputs for cell in client.execute().cells if cell.cell_type == "code"]

    return run


def errors(cells):
    return [f"{one.ename}: {one.evalue}" for outputs in cells for one in outputs if one.output_type == "error"]


def test_the_tour_runs_and_the_stop_button_saves_a_run_and_spares_the_kernel(execute):
    *tour, stopped, after = execute(
        None,
        STOPPED + "lowres.train('tiny', corpus=CORPUS, settings=endless)",
        "print(sorted(lowres.list_runs().state), sorted(study.trials['noise.deviation']), list(table.cells.state))",
    )
    assert errors(tour) == []
    pages = [one.data["text/html"] for outputs in tour for one in outputs if one.output_type == "execute_result"]
    assert len(pages) == 6 and all("<table" in page for page in pages)
    (error,) = errors([stopped])
    assert "stopped by SIGINT" in error and "is saved at update" in error
    assert after[0].text == f"{['finished'] * 3 + ['interrupted']} [0.1, 0.3] {['finished'] * 2}\n"


@pytest.mark.slow
@pytest.mark.parametrize("call", ["train('tiny', processes=2", "table('quickstart', workers=2"])
def test_the_stop_button_ends_several_processes(execute, call):
    *_, stopped, after = execute(
        4,
        STOPPED + f"lowres.{call}, corpus=CORPUS, settings=endless)",
        "import multiprocessing; print(sorted(set(lowres.list_runs().state)), multiprocessing.active_children())",
    )
    assert errors([stopped])[0].startswith("KeyboardInterrupt")
    assert after[0].text == "['finished', 'interrupted'] []\n"


def test_progress_in_a_notebook_is_one_line_that_makes_way_for_messages(monkeypatch, capsys):
    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    monkeypatch.setattr("lowres.core.messages.NOTEBOOK_LINE_SECONDS", 0)
    with progress("run", 10) as show:
        show(1, "a long detail")
        note("a note")
        show(2, "")
    message, line = capsys.readouterr().err.split("\n")
    assert "\rrun: 1/10" in message and message.endswith(" \ra note")
    assert line.startswith("\rrun: 2/10") and line.endswith(" \r")
