"""Tables for a paper, on runs of a few updates: seeds, their ensemble, other systems and several corpora."""

import statistics
from itertools import product

import pytest
import sacrebleu
from run_support import PAIRS, SETTINGS, store
from scipy import stats

from lowres.api.view import view
from lowres.store.runs import run_folder, run_ids
from lowres.store.workspace import write_lines

PARTS = ("train", slice(40)), ("valid", slice(40, 43)), ("test", slice(43, 46))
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
    decoded = lowres("evaluate", members[0], "--beam", "1", "--json").json
    compared = lowres("compare", members[0], decoded["hypotheses"], "--beam", "1", "--json").json
    assert compared["metrics"]["chrf"]["scores"] == [decoded["chrf"]] * 2 and compared["settings"] == {}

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
        ('rows = [{}, {translations = "gone.txt"}]', "gone.txt does not exist"),
        ('rows = [{}, {translations = "sweep.toml"}]', "lines, but the test set of mine has 3"),
        ('rows = [{}, {translations = {mien = "a.txt"}}]', "has no file for mine"),
        ('rows = [{translations = "a.txt", decoding.beam = 2}]', "takes no decoding"),
        ('rows = [{translations = "a.txt"}, {}, {ensemble = [1, 2]}]', "row 1 is a file of translations"),
        ('label = "tab}"\nrows = [{}]', "such as tab:main"),
    ],
)
def test_a_table_that_cannot_be_made_is_refused_before_training(lowres, workspace, sweep, table, words):
    assert words in lowres("table", sweep(table)).error
    assert not run_ids(workspace)


def test_two_corpora_stand_side_by_side_and_sizes_may_be_added(lowres, workspace, sweep):
    store(workspace, "back", ("en", "de"), **{split: [pair[::-1] for pair in PAIRS[part]] for split, part in PARTS})
    path = sweep('sizes = [20]\nmetric = ["bleu", "chrf"]\nrows = [{}]', 'corpus = ["mine", "back"]')
    plan = lowres("table", path, "--dry-run", "--sizes", "full,10", "--json").json["plan"]
    assert {(run["corpus"], run["size"]) for run in plan} == set(product(("mine", "back"), ("10", "full")))
    both = lowres("table", path, "--json").json
    alone = lowres("table", path, "--corpus", "back", "--no-train", "--json").json
    assert both["further_corpora"][0]["rows"] == alone["rows"] != both["rows"] and len(run_ids(workspace)) == 2
    header = [text.strip() for text in lowres("table", path).out.splitlines()[2].split("|")[3:-1]]
    assert header == [f"{name}: {label}, 20" for name in ("mine de→en", "back en→de") for label in ("BLEU", "chrF++")]


def test_a_file_is_a_row_and_its_record_counts_only_for_its_text(lowres, workspace, sweep, tmp_path, monkeypatch):
    references = [target for _, target in PAIRS[43:46]]
    outputs = {1: [references[0], "red", "old new"], 2: [*references[:2], "old"], 3: ["red blue", "new", references[2]]}
    for seed, lines in outputs.items():
        write_lines(tmp_path / f"ours-{seed}.txt", lines)
    write_lines(nllb := tmp_path / "nllb.txt", references)
    rows = 'rows = [{translations = "ours-{seed}.txt"}, {translations = "nllb.txt"}, {translations = {mine = ""}}]'
    path = sweep(f'seeds = [1, 2, 3]\nmetric = ["chrf", "ter", "loss"]\n{rows}')

    def cells(*options):
        table = lowres("table", path, "--json", *options).json
        return [[row["cells"][0] for row in one["rows"]] for one in (table, *table["further_metrics"])]

    (ours, other, none), ter, loss = cells("--export", tmp_path / "records" / "sweep")
    scores = [sacrebleu.corpus_chrf(lines, [references], word_order=2).score for lines in outputs.values()]
    assert (ours["mean"], ours["deviation"]) == pytest.approx((statistics.mean(scores), statistics.stdev(scores)))
    assert (other["mean"], other["deviation"], ter[1]["mean"]) == (100, None, 0)
    # The choice of sentences adds to the noise of a t test against a constant. The empty row is no further test.
    assert stats.ttest_1samp(scores, 100).pvalue <= other["p_two_sided"] == other["p_adjusted"] < 1
    assert {cell["state"] for cell in (none, *loss)} == {"n/a"}
    assert view(path).read()[0].topics["size"].caption.endswith("over seeds.")

    write_lines(nllb, outputs[1])
    assert cells()[0][1]["mean"] == pytest.approx(scores[0])
    assert "have changed since" in lowres("table", path, "--export", tmp_path / "records" / "sweep").error
    write_lines(nllb, references[:2])
    assert "row 2: " in lowres("table", path, "--no-train").error
    assert cells("--rows", "1")[0][0]["mean"] == ours["mean"]

    monkeypatch.setenv("LOWRES_HOME", str(tmp_path / "empty"))
    assert cells("--no-train")[0][1]["state"] == "missing"
    assert "has changed since its record was made" in lowres("table", path).error
    nllb.unlink()
    assert cells()[0][1] | {"imported": False, "samples": []} == other | {"samples": []}
    assert "nllb.txt does not exist" in lowres("table", path, "--no-records", "--rows", "2").error
