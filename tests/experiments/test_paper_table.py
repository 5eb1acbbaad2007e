"""Tables for a paper, on runs of a few updates: seeds, their ensemble, other systems and several corpora."""

import pytest
from run_support import SETTINGS, store

from lowres.store.runs import run_folder, run_ids

SET = "\n".join(f'"{key}" = {value}' for key, value in (SETTINGS | {"train.validate_every": 4}).items())


@pytest.fixture
def sweep(tmp_path, workspace):
    store(workspace)

    def write(table, head='corpus = "mine"'):
        path = tmp_path / "sweep.toml"
        path.write_text(f'{head}\nrecipe = "tiny"\n[set]\n{SET}\n[table]\ndecoding.beam = 1\n{table}')
        return path

    return write


def test_an_ensemble_of_replicates_decodes_with_every_seed_of_its_row(lowres, workspace, sweep):
    rows = "[[table.rows]]\n[[table.rows]]\ndecoding.length_penalty = 0.5\n[[table.rows]]\nensemble = 1"
    table = lowres("table", sweep(f"seeds = [2, 1]\n{rows}"), "--json").json
    single, _, ensemble = (row["cells"][0] for row in table["rows"])
    members = [sample["runs"][0] for sample in single["samples"]]
    assert [run_folder(workspace, run).read_result().spec.seed for run in members] == [2, 1]
    assert sorted(run_ids(workspace)) == sorted(members) and ensemble["samples"][0]["runs"] == members
    assert (table["rows"][2]["label"], table["rows"][2]["baseline"]) == ("ensemble of row 1's 2 seeds", 1)
    evaluations = len(list(workspace.evaluations.iterdir()))
    assert ensemble["mean"] == lowres("evaluate", *members, "--beam", "1", "--json").json["bleu"]
    assert len(list(workspace.evaluations.iterdir())) == evaluations and ensemble["deviation"] is None

    # The samples of a whole corpus are seeds too. One of them alone must not train the other.
    by_sample = sweep(f"samples = [1, 2]\n{rows}")
    assert lowres("table", by_sample, "--no-train", "--json").json["rows"][2]["cells"][0]["mean"] == ensemble["mean"]
    assert lowres("table", by_sample, "--dry-run", "--samples", "1", "--json").json["runs"] == 1


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("sizes = [20]\nsamples = [1, 2]\n[[table.rows]]\n[[table.rows]]\nensemble = 1", "seeds = [1, 2, 3]"),
        ("[[table.rows]]\n[[table.rows]]\nensemble = 1", "several runs on the same pairs"),
        ("seeds = [1, 2]\nrows = [{}, {ensemble = 1}, {ensemble = [1, 2]}]", "row 2 is an ensemble of replicates"),
    ],
)
def test_a_table_that_cannot_be_made_is_refused_before_training(lowres, workspace, sweep, table, words):
    assert words in lowres("table", sweep(table)).error
    assert not run_ids(workspace)
