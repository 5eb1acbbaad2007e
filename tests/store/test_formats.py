"""A workspace and an export as format 1 stored them must keep opening whole."""

import shutil
from pathlib import Path

import pytest
import torch

from lowres import Translator
from lowres.data.corpora.catalog import open_corpus
from lowres.experiments.studies.design import load_design
from lowres.experiments.studies.plan import plan_studies
from lowres.experiments.sweep import load_sweep
from lowres.models import hooks
from lowres.models.fast.masks import MaskSeeds
from lowres.store.run_records import RunResult
from lowres.store.runs import run_folder
from lowres.store.workspace import read_lines
from lowres.training.validation import ValidationSet, validate

STORED = Path(__file__).parents[1] / "formats" / "1"
TRANSFORMER, RNN, PRUNED = "b4f7f3f9e20248f7", "5fe17b32a1879d0a", "1dabbbc3cdf04dd4"


@pytest.fixture(autouse=True)
def stored_workspace(workspace):
    shutil.copytree(STORED / "workspace", workspace.root)


def test_runs_studies_and_tables_are_found_and_nothing_is_trained_again(lowres, workspace):
    study = lowres("study", STORED / "sweep.toml", "--json").json
    assert [(trial["state"], trial["run"]) for trial in study["trials"]] == [
        ("COMPLETE", TRANSFORMER),
        ("COMPLETE", RNN),
    ]
    planned = lowres("table", STORED / "sweep.toml", "--dry-run", "--json").json
    assert (planned["runs"], planned["finished"]) == (1, 1)
    assert "| 0.8 " in lowres("table", STORED / "sweep.toml", "--no-train").out
    states = {run["run"]: run["state"] for run in lowres("status", "--json").json["runs"]}
    assert states == {TRANSFORMER: "finished", RNN: "finished", PRUNED: "pruned"}


def test_a_stored_study_goes_on_with_the_rnn_that_it_began_with(workspace):
    design, point = load_design(load_sweep(STORED / "sweep.toml")), {"model.kind": "rnn", "model.hidden": 4}
    (stored,), (new,) = (plan_studies(workspace, design, name=name) for name in (None, "new"))
    assert stored.run_id(point) == RNN != new.run_id(point)
    assert [plan.design.recipe(point).model.revision for plan in (stored, new)] == [1, 2]


@pytest.mark.parametrize("run", [TRANSFORMER, RNN])
def test_stored_weights_still_give_their_recorded_loss(run, workspace):
    translator = Translator.load(run, device="cpu", precision="fp32")
    data = ValidationSet(open_corpus(workspace, "stored").read("valid"), translator._subwords, "13a")
    recorded = RunResult.read(run_folder(workspace, run).result).best
    assert validate(translator._model, data, beam=1)["loss"] == pytest.approx(recorded.loss, rel=1e-5)


@pytest.fixture
def masks_of_format_1(monkeypatch):
    """All came from one stream, so that a run can be held against the very loss that was recorded then."""
    monkeypatch.setattr(MaskSeeds, "begin_batch", lambda seeds: None)
    monkeypatch.setattr(MaskSeeds, "next", lambda seeds, place: [int(torch.randint(2**62, ())), 0])
    draw = hooks.surviving_layers
    monkeypatch.setattr(hooks, "surviving_layers", lambda layers, rate, on: draw(layers, rate, on and rate > 0))


def test_a_stored_checkpoint_resumes_to_the_loss_of_the_unbroken_run(lowres, workspace, masks_of_format_1):
    options = ("--corpus", "stored", "--seed", 2, "--device", "cpu", "--precision", "fp32", "--json")
    resumed = lowres("train", STORED / "recipe.toml", *options).json
    assert (resumed["run"], resumed["resumed_from"]) == (PRUNED, 30)
    assert RunResult.read(run_folder(workspace, PRUNED).result).curve[-1].loss == pytest.approx(1.39353, rel=1e-3)


def test_a_stored_export_gives_its_stored_translations(workspace):
    sources = [source for source, _ in open_corpus(workspace, "stored").read("test")]
    (stored,) = workspace.evaluations.glob("*.txt")
    assert Translator.load(STORED / "export", precision="fp32").translate(sources) == read_lines(stored)
