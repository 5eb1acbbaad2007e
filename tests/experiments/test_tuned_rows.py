"""Table rows that take their recipe from a study's winner."""

# ruff: noqa: F401, F811  (imported fixtures)

import tomllib

import pytest
import tomli_w
from study_support import DROPOUT, SMALLEST, SMOOTHING, in_process, sweep, training

from lowres.data.corpora.catalog import open_corpus
from lowres.data.corpora.subsets import select_subset
from lowres.experiments.sweep import load_sweep
from lowres.experiments.tables.ablation import load_ablation
from lowres.runs.train import RunRequest

GRID = {"sampler": "grid", "space": {DROPOUT: [0.1, 0.3]}}


def with_table(path, rows, **table):
    table = {"sizes": [200], "samples": [4], "rows": rows} | table
    path.write_text(tomli_w.dumps(tomllib.loads(path.read_text()) | {"table": table}))
    return path


def test_a_row_has_the_winner_of_its_network_and_size_and_the_caption_its_budget(lowres, sweep, training, workspace):
    space = {"model.kind": ["transformer", "rnn"], DROPOUT: [0.3]}
    path = sweep(set={DROPOUT: 0.1}, sampler="grid", space=space, sizes=[100, 200])  # [set] has model.heads too
    rows = [{}, {"study": "search", "network": "rnn"}, {"set": {SMOOTHING: 0.2}}, {"study": "search-generated-100"}]
    winners = lowres("study", with_table(path, rows, sizes=[100, 200]), "--json").json["winners"]
    table = load_ablation(load_sweep(path), workspace=workspace)
    for winner in (one for one in winners if one["network"] == "rnn"):
        subset = select_subset(open_corpus(workspace, "generated"), winner["size"])
        assert RunRequest(*table.rows[1].recipes[winner["size"]], subset).id == winner["run"]
    assert [row.recipes["200"][0].regularization.dropout for row in table.rows] == [0.1, 0.3, 0.3, 0.3]
    assert [row.label for row in table.rows[1:3]] == ["best rnn of search", "2 + label smoothing (0 → 0.2)"]
    assert (
        "Tuning budget on validation data for row 1: none here; rows 2, 3: 1 trial (500 updates) at size 100, "
        "1 trial (500 updates) at size 200; row 4: 2 trials (1,000 updates) at size 100."
    ) in " ".join(lowres("table", path, "--no-train").out.split())


def test_the_tables_set_changes_a_winner_except_where_the_study_chose(lowres, sweep, training, workspace):
    lowres("study", sweep(**GRID))
    path = with_table(sweep("other", set={DROPOUT: 0.2, "model.layers": 1}), [{"study": "search.toml"}])
    (recipe,) = load_ablation(load_sweep(path), workspace=workspace).rows[0].recipes["200"]
    assert (recipe.regularization.dropout, recipe.model.decoder_layers) == (0.3, 1)


@pytest.mark.parametrize(
    ("size", "table", "way_out"),
    [(200, {"samples": [2, 5]}, "samples = [3, 4]"), ("full", {"samples": [7], "seeds": [1]}, "seeds = [3]")],
)
def test_the_runs_that_chose_a_winner_are_refused(lowres, sweep, training, size, table, way_out):
    path = sweep(trials=1, finalists=1, reruns=1, sizes=[size])
    lowres("study", path)
    assert lowres("table", with_table(path, [{"study": "search"}], sizes=[size], **table)).error.endswith(way_out)
    with_table(path, [{"study": "search"}], sizes=[size], **table | tomllib.loads(way_out))
    assert lowres("table", path, "--dry-run", "--json").json["finished"] == 0


def test_before_its_study_a_row_is_missing_and_takes_no_other_rows_runs(lowres, sweep, training):
    path = with_table(sweep(**GRID), [{}, {"study": "search"}, {"ensemble": [1, 2]}])
    assert "row 2: study search-generated-200 has no winner yet" in lowres("table", path).error
    assert lowres("table", path, "--dry-run", "--rows", "1-2", "--json").json["runs"] == 2
    assert "has no winner yet" in lowres("table", path, "--no-train").out
    lowres("study", path)
    assert "no complete rnn trial" in lowres("table", with_table(path, [{"study": "search", "network": "rnn"}])).error
    for row, message in [({"network": "rnn"}, "among a study's"), ({"study": "a", "recipe": "tiny"}, "not both")]:
        assert message in lowres("table", with_table(path, [row]), "--dry-run").error


def test_an_exported_row_needs_no_study_and_outlasts_a_longer_search(lowres, sweep, in_process, tmp_path, monkeypatch):
    path = with_table(sweep(set=SMALLEST, trials=1, pruner="none"), [{"study": "search"}], decoding={"beam": 1})
    lowres("study", path)
    made = lowres("table", path, "--export", tmp_path / "records" / "search").out
    assert "1 trial (6 updates)" in made and "missing" not in made
    lowres("study", path, "--trials", 2)
    again = lowres("table", path, "--no-train")
    assert again.out == made and "delete that to follow the study" in again.err
    monkeypatch.setenv("LOWRES_HOME", str(tmp_path / "empty"))
    assert lowres("table", path, "--no-train").out == made
