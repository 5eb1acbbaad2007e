"""Studies, tables and the ready workspace, with the real W&B client and a stand-in for its server."""

# ruff: noqa: F401, F811  (imported fixtures)
import json
import re
from pathlib import Path

import pytest
import tomli_w
from study_support import DROPOUT, SMALLEST, in_process, wait_until
from wandb.sdk.lib.run_stopping import RunStopChecker
from wandb_server import ENTITY
from wandb_support import logged_out, offline, offline_runs, server

from lowres.data.corpora.storing import store_corpus
from lowres.reports.dashboards.wandb.tracker import Tracker
from lowres.store.runs import run_ids

LAYERS = "model.layers"


@pytest.fixture
def write_sweep(workspace, tmp_path):
    pairs = {
        split: [(f"{split} s{n} a b c", f"{split} t{n} d e f") for n in range(count)]
        for split, count in (("train", 40), ("valid", 3), ("test", 3))
    }
    store_corpus(workspace, "few", ("de", "en"), pairs)

    def write(rates=(0.0, 0.1), **table):
        study = {"sampler": "grid", "pruner": "none", "finalists": 0, "space": {DROPOUT: list(rates)}}
        settings = SMALLEST | {"subwords.kind": "char", "train.max_updates": 8, "train.validate_every": 8}
        settings["train.learning_rate"] = 0.1
        del settings["subwords.size"]
        sweep = {"corpus": "few", "recipe": "tiny", "set": settings, "study": study}
        path = tmp_path / "drop+ls.toml"
        path.write_text(tomli_w.dumps(sweep | ({"table": table} if table else {})))
        return path

    return write


def keys_shown(panel):
    """What a panel reads, as `history:KEY`, `summary:KEY` or `config:KEY`, from the view as it was sent."""
    config, kind = panel["config"], panel["viewType"]
    if kind == "Run History Line Plot":
        return {f"history:{key}" for key in (config["xAxis"], *config["metrics"])}
    if kind == "Parallel Coordinates Plot":
        return {column["accessor"].removesuffix(".value") for column in config["columns"]}
    if kind == "Scatter Plot":
        return {config[axis].removesuffix(".value") for axis in ("xAxis", "yAxis")}
    if kind == "Parameter Importance":
        return {f"summary:{config['targetKey']}"}
    if kind == "Media Browser":
        return {f"history:{key}" for key in config["mediaKeys"]}
    assert kind == "Weave"
    return {f"summary:{key}" for key in re.findall(r'"type": "string", "val": "(\w+)"', json.dumps(config))}


def keys_logged(run):
    history = {key for row in run.history for key in row}
    kinds = {"history": history, "summary": run.summary, "config": run.config}
    return {f"{kind}:{key}" for kind, keys in kinds.items() for key in keys}


def panels_of(view):
    sections = json.loads(view["spec"])["section"]["panelBankConfig"]["sections"]
    return [panel for section in sections for panel in section["panels"]]


def test_a_plugins_setting_is_in_each_runs_name_and_config_even_where_it_is_off(
    server, write_sweep, in_process, lowres
):
    path, noise = write_sweep(), Path(__file__).parents[2] / "examples" / "noise.py"
    path.write_text(path.read_text().replace(DROPOUT, "noise.deviation"))
    assert lowres("study", path, "--plugin", noise).status == 0
    runs = {run.fields["displayName"].split()[0]: run.config["noise.deviation"] for run in server.of_type("train")}
    assert runs == {"noise.deviation=0": 0, "noise.deviation=0.1": 0.1}


def test_a_sweeps_runs_have_names_and_scores_and_fill_every_panel(server, write_sweep, in_process, lowres, monkeypatch):
    monkeypatch.setenv("LOWRES_WANDB_TEXT", "1")
    rows = [{"label": "plain"}, {"label": "deeper", "set": {LAYERS: 2}}, {"label": "beam", "decoding": {"beam": 2}}]
    path = write_sweep(rows=rows, decoding={"beam": 1}, metric="chrf")
    study = lowres("study", path, "--json")
    assert study.err.count("W&B") == 1 and f"W&B: online at {server.url}" in study.err
    table = lowres("table", path, "--json").json
    runs = {run.fields["displayName"].removesuffix(f" {run.id[:4]}"): run for run in server.of_type("train")}
    assert set(runs) == {"dropout=0 40", "dropout=0.1 40", "deeper 40"}

    # The study trained the first row's run, and the third row decodes the second's.
    scored = [runs["dropout=0 40"], runs["deeper 40"]]
    assert [(run.config["row"], run.config["system"], run.config["size"]) for run in scored] == [
        (1, "plain", 40),
        (2, "deeper", 40),
    ]
    means = [row["cells"][0]["mean"] for row in table["rows"][:2]]
    assert [run.summary["test/chrf"] for run in scored] == means and any(means)
    assert [run.fields["groupName"] for run in scored] == [study.json["study"], "drop+ls"]
    assert all(run.fields["tags"] == ["finished"] and run.updates("valid/bleu") == [8] for run in scored)
    (cells,) = (run.table("cells") for run in server.of_type("summary") if run.fields["groupName"] == "drop+ls")
    assert {(cell["corpus"], cell["metric"]) for cell in cells} == {(table["corpus"], "chrf")}
    server.requests.clear()
    assert lowres("table", path).status == 0 and not server.requests

    saved = lowres("dashboard", path, "--wandb")
    assert saved.status == 0 and f"/{ENTITY}/lowres?nw=" in saved.out, saved.err
    (view,) = server.views
    assert all(json.dumps(run.fields["groupName"]) in view["spec"] for run in server.runs.values())
    logged = [keys_logged(run) for run in server.runs.values()]
    logged.append({"summary:importances"})  # it takes more trials; test_tracking.py reads it from a longer study
    for shown in map(keys_shown, panels_of(view)):
        assert shown and any(shown <= keys for keys in logged), shown
    axes = {f"config:{DROPOUT}", "config:model.encoder_layers", "config:model.decoder_layers", "summary:best/bleu"}
    assert axes in map(keys_shown, panels_of(view))

    monkeypatch.delenv("LOWRES_WANDB_TEXT")
    assert lowres("dashboard", "--wandb").status == 0
    assert "history:attention" not in set().union(*map(keys_shown, panels_of(server.views[1])))
    assert "drop+ls" not in server.views[1]["spec"]


def test_a_refused_workspace_gets_one_message(server, lowres):
    server.failure = 401
    done = lowres("dashboard", "--wandb")
    assert done.status == 1 and done.err.startswith("error: W&B did not save the workspace")


def test_the_stop_button_prunes_one_trial(server, write_sweep, in_process, lowres, monkeypatch):
    monkeypatch.setitem(RunStopChecker.__init__.__kwdefaults__, "poll_interval", 0.05)
    server.stops_first_run, log = True, Tracker.log

    def log_once_the_stop_has_arrived(tracker, update, values):
        if len(server.runs) == 1:
            wait_until(lambda: tracker.stop_requested)
        log(tracker, update, values)

    monkeypatch.setattr(Tracker, "log", log_once_the_stop_has_arrived)
    trials = lowres("study", write_sweep(), "--json").json["trials"]
    assert [trial["state"] for trial in trials] == ["PRUNED", "COMPLETE"]
    assert [server.runs[trial["run"]].fields["tags"] for trial in trials] == [["pruned"], ["finished"]]


def test_runs_keep_their_own_ids_under_a_wandb_agent(offline, workspace, write_sweep, in_process, lowres, monkeypatch):
    monkeypatch.setenv("WANDB_SWEEP_ID", "abc123")
    monkeypatch.setenv("WANDB_RUN_ID", "oldrun1")
    assert lowres("study", write_sweep()).status == 0
    ids = {folder.name.rpartition("-")[2] for folder in offline_runs(workspace)}
    assert len(ids) == 3 and set(run_ids(workspace)) < ids
