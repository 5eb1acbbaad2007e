"""Uncommitted edits to lowres's own training code, in a real git repository."""

# ruff: noqa: F401, F811  (imported fixtures)

import subprocess

import pytest
import tomli_w
from run_support import TRAIN, command_in, store
from study_support import DROPOUT, SMALLEST, in_process

from lowres.training import edits

REAL_PACKAGE = edits.PACKAGE


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """`edit(name, text)` writes a file of the package, and `edit()` commits all."""
    package = tmp_path / "clone" / "lowres"
    monkeypatch.setattr(edits, "PACKAGE", package)
    monkeypatch.setattr(edits, "_checkout", edits._checkout.__wrapped__)
    monkeypatch.delenv(edits.OVERRIDE)

    def edit(name=None, text="edited"):
        if name:
            (package / name).parent.mkdir(parents=True, exist_ok=True)
            (package / name).write_text(text)
            return
        for command in ("init", "add .", "-c user.name=a -c user.email=a@example.org commit -m change"):
            subprocess.run(["git", *command.split()], cwd=package.parent, check=True, capture_output=True)

    edit("models/network.py", "first")
    edit()
    return edit


def test_only_the_files_that_decide_a_result_count(clone):
    deciding = ["data/batching/batches.py", "metrics/scoring.py", "models/decoding/beam_search.py", "training/muon.py"]
    others = ["cli/train.py", "data/readers/tmx.py", "data/corpora/subsets.py", "metrics/significance.py"]
    for name in [*deciding, *others, "models/decoding/ensemble.py", "training/signals.py"]:
        assert (REAL_PACKAGE / name).exists()
        clone(name)
    clone("models/notes.txt")
    assert edits._checkout().edited == [f"lowres/{name}" for name in deciding]
    assert all((REAL_PACKAGE / name).exists() for name in (*edits.DECIDING, *edits.NOT_DECIDING))


def test_only_runs_of_other_code_are_refused_and_the_message_says_how_to_retrain(clone, lowres, workspace):
    store(workspace)
    assert not lowres(*TRAIN, "--json").json["cached"]
    clone("models/network.py", "second")
    refusal = lowres(*TRAIN).error
    assert "before the uncommitted edits to lowres/models/network.py" in refusal
    assert lowres(*command_in(refusal)).status == 0
    assert [lowres(*TRAIN, "--json").json["cached"] for _ in range(2)] == [False, True]
    clone("models/network.py", "first")
    assert "was trained with uncommitted edits" in lowres(*TRAIN).error
    clone("models/network.py", "second")
    clone()
    assert lowres(*TRAIN, "--json").json["cached"]


@pytest.mark.parametrize("command", ["study", "table"])
def test_a_finished_study_or_table_does_not_answer_for_edited_code(
    command, clone, lowres, workspace, tmp_path, in_process
):
    store(workspace)
    study = {"sampler": "grid", "finalists": 0, "space": {DROPOUT: [0.0]}}
    sweep = {"corpus": "mine", "recipe": "tiny", "set": SMALLEST | {"subwords.size": 290, "train.max_updates": 2}}
    path = tmp_path / "sweep.toml"
    path.write_text(tomli_w.dumps(sweep | {"study": study, "table": {"rows": [{}], "decoding": {"beam": 1}}}))
    assert lowres(command, path).status == 0
    clone("regularizers/mine.py")
    assert lowres(*command_in(lowres(command, path).error)).status == 0
    again = lowres(command, path)
    assert again.status == 0 and "40 pairs" in again.err
