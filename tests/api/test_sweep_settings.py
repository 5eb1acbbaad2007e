"""KEY=VALUE on a study and a table."""

import re

import pytest
from run_support import SETTINGS, TRAIN, store

import lowres as api

CHANGES = TRAIN[4:]
MINE = ["quickstart", "--corpus", "mine"]


@pytest.fixture(autouse=True)
def in_this_process(workspace, monkeypatch):
    store(workspace)
    monkeypatch.setattr("lowres.experiments.workers.launch.supervise", lambda work, runtimes, _: work(runtimes[0]))


def test_other_settings_make_another_study_and_the_same_ones_go_on(lowres, tmp_path):
    first = lowres("study", *MINE, "--trials", 1, *CHANGES, "--json").json
    assert first["best"]["run"] == lowres(*TRAIN, "--json").json["run"]
    other = lowres("study", *MINE, "--trials", 1, *CHANGES, "train.max_updates=2", "--json").json
    assert other["study"] != first["study"] and other["trials"][0]["updates"] == 2

    again = api.study("quickstart", corpus="mine", trials=2, settings=dict(reversed(SETTINGS.items())))
    assert again.names == [first["study"]] and list(again.trials["regularization.dropout"]) == [0, 0.1]
    assert again.best.id == again.trials.query("best").run.item() and again.best.id in again._repr_html_()
    (plain,) = lowres("study", *MINE, "--dry-run", "--json").json["studies"]
    assert (plain["name"], plain["finished"]) == ("quickstart-mine-full", 0)
    page = tmp_path / "page.html"
    assert "KEY=VALUE" in " ".join(lowres("report", *MINE, "--output", page, "--json").json["notes"])
    assert lowres("report", *MINE, *CHANGES, "--output", page).status == 0
    assert again.best.id[:8] in page.read_text() and other["best"]["run"][:8] not in page.read_text()
    stem = first["study"].removesuffix("-mine-full")
    assert "model.width was 16 and is now" in lowres("study", *MINE, "--name", stem).error


def test_a_table_names_its_settings_and_shares_no_score_with_the_plain_one(lowres):
    changed = lowres("table", *MINE, "--rows", 1, *CHANGES, "--json").json
    assert "train.max_updates=4" in changed["title"] and changed["rows"][0]["cells"][0]["state"] == "complete"
    assert set(api.table("quickstart", corpus="mine", no_train=True).cells.state) == {"missing"}


def test_a_setting_that_the_sweep_would_override_everywhere_is_refused(lowres):
    assert "the study searches it" in lowres("study", *MINE, "regularization.dropout=0.2").error
    sweep = {"recipe": "tiny", "table": {"rows": [{"set": {"model.layers": 1}}, {"set": {"model.width": 16}}]}}
    with pytest.raises(api.InputError, match=r"model\.layers would be ignored: every row sets it"):
        api.table(sweep, corpus="mine", settings={"model.layers": 3}, dry_run=True)
    assert "did you mean train.max_updates" in lowres("table", *MINE, "train.max_update=2").error


OWN_VALUES = {
    "recipe": "tiny",
    "table": {
        "mode": "independent",
        "rows": [{}, {"set": {"model.layers": 1}}, {"set": {"model.decoder_layers": 1}}, {"ensemble": [1, 2]}],
    },
}


def test_a_setting_that_every_chosen_row_would_override_is_refused():
    with pytest.raises(api.InputError, match=r"model\.layers would be ignored: every chosen row sets it"):
        api.table(OWN_VALUES, corpus="mine", settings={"model.layers": 3}, rows=2, dry_run=True)


@pytest.mark.parametrize(("rows", "named"), [(None, "rows 2, 3, 4"), ([1, 3], "row 3"), (1, None)])
def test_the_caption_names_the_rows_for_which_the_title_is_wrong(rows, named):
    given = {"model.layers": 3, "train.max_updates": 4}
    table = api.table(OWN_VALUES, corpus="mine", settings=given, rows=rows, no_train=True)
    for text in (table.to_markdown(), table.to_latex()):
        assert re.findall(r"The title's (\S+) does not hold for (.*?)\.", text) == [("model.layers", named)] * bool(
            named
        )
