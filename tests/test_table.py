"""`lowres table` and `lowres compare` on real, very small runs."""

import json
import re
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import pytest
import sacrebleu

from lowres import cli
from lowres.data import generated
from lowres.data.corpus import store_corpus
from lowres.estimate import Estimator
from lowres.experiments.ablation import load_ablation
from lowres.experiments.sweep import load_sweep
from lowres.recipe import load_recipe
from lowres.records import run_folder, run_ids
from lowres.reports.result_records import make_record, read_records
from lowres.settings import shipped_folder
from lowres.workspace import Workspace, read_lines

HEAD = """
corpus = "few"
recipe = "tiny"

[set]
model.layers = 1
model.width = 32
subwords.kind = "word"
train = {max_updates = 120, warmup_updates = 10, learning_rate = 0.02, batch_tokens = 256, validation_sentences = 10}
"""
SWEEP = (
    HEAD
    + """
[table]
sizes = [300]
samples = [1, 2]
decoding = {beam = 2}

[[table.rows]]
[[table.rows]]
set = {"train.max_updates" = 60}
[[table.rows]]
decoding = {replace_unknown = true}
[[table.rows]]
ensemble = [1, 2]
"""
)
SPLITS = {split: pairs[: 400 if split == "train" else 40] for split, pairs in generated.splits().items()}


def prepare(workspace, name="few", splits=SPLITS):
    store_corpus(workspace, name, generated.LANGUAGES, splits, generated=True, tokenized=True, lowercased=True)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with the sweep, the workspace in which all of it was trained, and its exported records."""
    folder = tmp_path_factory.mktemp("trained")
    (folder / "sweep.toml").write_text(SWEEP)
    prepare(Workspace(folder / "workspace"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOWRES_HOME", str(folder / "workspace"))
        assert cli.run(["table", str(folder / "sweep.toml"), "--export", str(folder / "exported")]) == 0
    return folder


@pytest.fixture
def sweep(trained, tmp_path):
    return Path(shutil.copy(trained / "sweep.toml", tmp_path))


@pytest.fixture
def finished(trained, workspace):
    shutil.copytree(trained / "workspace", workspace.root)
    return workspace


def cells(table):
    return [row["cells"][0] for row in table["rows"]]


def runs_of(table, row):
    return [sample["runs"][0] for sample in cells(table)[row - 1]["samples"]]


def record_files(trained, sample):
    paths = sorted((trained / "exported").iterdir())
    return [path for path in paths if json.loads(path.read_text())["runs"][0]["sample"] == sample]


def copy_into(folder, paths):
    folder.mkdir(parents=True)
    for path in paths:
        shutil.copy(path, folder)
    return folder


def test_a_cell_is_the_mean_of_sacrebleus_scores_of_its_runs_translations(lowres, finished, sweep):
    references = [[target for _, target in SPLITS["test"]]]
    bleu, chrf = (lowres("table", sweep, "--json", "--metric", metric).json for metric in ("bleu", "chrf"))
    paths = [lowres("evaluate", run, "--beam", "2", "--json").json["hypotheses"] for run in runs_of(bleu, 1)]
    translations = [read_lines(Path(path)) for path in paths]
    for table, metric in ((bleu, sacrebleu.BLEU(force=True)), (chrf, sacrebleu.CHRF(word_order=2))):
        scores = [metric.corpus_score(lines, references).score for lines in translations]
        assert cells(table)[0]["mean"] == pytest.approx(statistics.mean(scores))
        assert cells(table)[0]["deviation"] == pytest.approx(statistics.stdev(scores)) != 0
        assert table["signature"] == str(metric.get_signature())


def test_decoding_and_ensemble_rows_reuse_the_runs_above_them(lowres, finished, sweep):
    table = lowres("table", sweep, "--json").json
    assert len(run_ids(finished)) == 4
    assert runs_of(table, 3) == runs_of(table, 2)
    assert cells(table)[3]["samples"][1]["runs"] == [runs_of(table, 1)[1], runs_of(table, 2)[1]]
    plan = lowres("table", sweep, "--dry-run", "--json").json
    assert (plan["runs"], plan["finished"], plan["estimated_seconds"]) == (4, 4, 0)


def test_a_cells_seed_is_its_sample_unless_the_table_fixes_one(lowres, finished, sweep):
    results = [run_folder(finished, run).read_result() for run in runs_of(lowres("table", sweep, "--json").json, 1)]
    assert [(result.size, result.sample, result.spec.seed) for result in results] == [(300, 1, 1), (300, 2, 2)]
    sweep.write_text(SWEEP.replace("[table]", "[table]\nseed = 1"))
    plan = lowres("table", sweep, "--dry-run", "--json").json["plan"]
    assert {(run["sample"], run["state"]) for run in plan} == {(1, "finished"), (2, "missing")}


def test_records_alone_rebuild_the_table_without_the_corpus_or_torch(lowres, finished, trained, sweep, tmp_path):
    expected = lowres("table", sweep, "--json").json
    assert all(cell["p_adjusted"] for cell in cells(expected)[1:])
    shutil.rmtree(finished.root)
    shutil.copytree(trained / "exported", tmp_path / "records" / "sweep")
    script = "import sys; from lowres import cli; cli.run(sys.argv[1:]); assert 'torch' not in sys.modules"
    printed = subprocess.check_output([sys.executable, "-c", script, "table", sweep, "--no-train", "--json"])
    assert json.loads(printed) == expected
    assert lowres("table", sweep, "--json").json == expected
    plan = lowres("table", sweep, "--dry-run", "--json").json
    assert (plan["runs"], plan["finished"], plan["recorded"], plan["missing"]) == (4, 0, 4, 0)
    assert lowres("table", sweep, "--dry-run", "--no-records", "--json").json["missing"] == 4
    assert not finished.root.exists()


def test_records_are_small_and_hold_no_text_and_no_path(trained):
    paths = list((trained / "exported").iterdir())
    words = {word for pairs in SPLITS.values() for pair in pairs for word in " ".join(pair).split() if len(word) > 3}
    assert len(paths) == 8
    for path in paths:
        text = path.read_text()
        assert len(text) < 40_000 and str(trained) not in text and '"/' not in text
        assert not words & set(re.findall("[a-z]+", text))


def test_a_record_stays_small_however_long_the_learning_curves(trained):
    record = max(read_records([trained / "exported"]).values(), key=lambda record: len(record.runs))
    curve = [record.runs[0].best.model_copy(update={"update": update}) for update in range(1, 5000)]
    runs = [run.model_copy(update={"curve": curve}) for run in record.runs]
    thinned = make_record(record.evaluation, runs, ["a"], ["a"])
    assert len(thinned.model_dump_json(indent=1)) < 100_000
    assert [(len(run.curve), run.curve[-1].update) for run in thinned.runs] == [(100, 4999)] * 2


def test_records_of_a_corpus_with_another_name_are_pointed_out(lowres, trained, sweep):
    done = lowres("table", sweep, "--no-train", "--corpus", "other", "--records", trained / "exported")
    assert done.out.count("| missing") == 4 and "try --corpus few" in done.err


def test_records_of_two_machines_merge_and_one_machines_alone_are_marked_partial(lowres, trained, sweep, tmp_path):
    one, two = (copy_into(tmp_path / str(sample), record_files(trained, sample)) for sample in (1, 2))
    show = ("table", sweep, "--no-train", "--json", "--records")
    assert lowres(*show, one, "--records", two).json == lowres(*show, trained / "exported").json
    for cell in cells(lowres(*show, one).json):
        assert (cell["state"], cell["best"], cell["p_value"]) == ("partial", False, None)


def test_a_half_finished_table_continues_on_a_new_machine(lowres, workspace, trained, sweep, tmp_path):
    whole = lowres("table", sweep, "--no-train", "--json", "--rows", "2", "--records", trained / "exported").json
    half = copy_into(tmp_path / "half", record_files(trained, 1))
    prepare(workspace, "renamed")
    table = lowres("table", sweep, "--json", "--rows", "2", "--records", half, "--corpus", "renamed").json
    assert run_ids(workspace) == [runs_of(whole, 1)[1]]
    assert cells(table)[0]["samples"] == cells(whole)[0]["samples"]


def test_selecting_rows_changes_no_p_value(lowres, finished, sweep):
    whole, part = (lowres("table", sweep, "--json", *options).json for options in ([], ["--rows", "2"]))
    assert cells(part)[0] | {"best": None} == cells(whole)[1] | {"best": None}


@pytest.mark.parametrize(
    ("skipped_pairs", "split", "warns"), [(0, "test", False), (1, "test", True), (0, "valid", True)]
)
def test_records_of_another_sample_draw_a_warning_only_if_they_fit_no_cell(
    lowres, workspace, trained, sweep, tmp_path, skipped_pairs, split, warns
):
    prepare(workspace, splits=SPLITS | {"test": SPLITS["test"][skipped_pairs:]})
    first = copy_into(tmp_path / "first", record_files(trained, 1))
    done = lowres("table", sweep, "--dry-run", "--samples", "2", "--split", split, "--records", first)
    assert (done.status, "no result record" in done.err) == (0, warns)


def test_records_of_other_data_are_not_used(lowres, workspace, trained, sweep):
    prepare(workspace, splits=SPLITS | {"test": SPLITS["test"][1:]})
    done = lowres("table", sweep, "--no-train", "--json", "--records", trained / "exported")
    assert {cell["state"] for cell in cells(done.json)} == {"missing"}
    assert "no result record of the 8 found" in done.err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"draw": "', '"draw": "x', "resampled differently"),
        ("|version:", "|version:0.", "different sacrebleu signatures"),
        ('"bleu": "', '"bleu": "1 ', "is damaged"),
        ('"chrf": "', '"other": "', "is damaged"),
        ('"test": "', '"test": "0', "2 different corpora named few"),
        ('"format": 1', '"format": 99', "newer lowres"),
    ],
)
def test_a_record_that_does_not_fit_is_refused(lowres, trained, sweep, tmp_path, old, new, message):
    folder = copy_into(tmp_path / "records", (trained / "exported").iterdir())
    path = min(folder.iterdir())
    path.write_text(path.read_text().replace(old, new))
    assert message in lowres("table", sweep, "--no-train", "--records", folder).error


def test_records_of_another_sacrebleu_are_refused_before_training(lowres, workspace, trained, sweep, tmp_path):
    folder = copy_into(tmp_path / "records", record_files(trained, 1))
    for path in folder.iterdir():
        path.write_text(path.read_text().replace("|version:", "|version:0."))
    prepare(workspace)
    assert "is installed" in lowres("table", sweep, "--records", folder).error
    assert run_ids(workspace) == []


def test_no_train_scores_finished_runs_and_trains_none(lowres, finished, sweep):
    sweep.write_text(SWEEP + '[[table.rows]]\nset = {"regularization.dropout" = 0.1}')
    table = lowres("table", sweep, "--no-train", "--json", "--split", "valid", "--rows", "1,5").json
    assert [cell["state"] for cell in cells(table)] == ["complete", "missing"]
    assert len(run_ids(finished)) == 4 and "validation set" in table["caption"]


def test_a_failed_run_is_marked_tried_once_and_does_not_stop_the_others(lowres, workspace, sweep):
    rows = [
        'set = {"train.learning_rate" = 1e30, "train.clip_norm" = 0}',
        "decoding = {beam = 1}",
        'recipe = "tiny"\nset = {"train.max_updates" = 3}',
    ]
    sweep.write_text(HEAD + "[table]\n" + "".join(f"[[table.rows]]\n{row}\n" for row in rows))
    prepare(workspace)
    done = lowres("table", sweep, "--json")
    assert done.status == 1 and done.err.count("warning: row") == 1
    assert [cell["state"] for cell in cells(json.loads(done.out))] == ["failed", "failed", "complete"]
    assert lowres("table", sweep, "--no-train").out.count("| failed") == 2


def test_a_size_above_the_corpus_is_refused_before_training_but_can_be_left_out(lowres, finished, sweep):
    sweep.write_text(SWEEP.replace("[300]", '[200, 300, "5k"]'))
    assert "400 training pairs, too few for 5k" in lowres("table", sweep).error
    assert len(run_ids(finished)) == 4
    assert lowres("table", sweep, "--dry-run", "--json").json["runs"] == 12
    assert lowres("table", sweep, "--sizes", "300", "--json").json["sizes"] == ["300"]


def test_two_workers_make_the_same_table_and_each_score_once(lowres, lowres_process, workspace, trained, sweep):
    expected = lowres("table", sweep, "--no-train", "--json", "--records", trained / "exported").json
    prepare(workspace)
    done = lowres_process("table", sweep, "--workers", "2", "--threads", "1", "--json")
    assert done.json == expected
    assert sorted(re.findall(r"\[(\d)/8\]", done.err)) == list("12345678")


def test_the_estimate_for_a_finished_runs_recipe_follows_from_its_speed(finished):
    result = run_folder(finished, run_ids(finished)[-1]).read_result()
    recipe = result.spec.recipe
    training = result.updates * 256 / result.tokens_per_second
    expected = training * result.seconds / (result.seconds - result.validation_seconds)
    assert Estimator(finished).seconds(recipe, 300) == pytest.approx(expected)
    assert Estimator(finished).seconds(recipe.override({"train.accumulation": 3}), 300) == pytest.approx(3 * expected)
    assert "finished runs" in Estimator(finished).basis


def test_the_estimate_passes_over_runs_with_other_threads(finished):
    oldest, *_, newest = (run_folder(finished, run_id) for run_id in run_ids(finished))
    recipe, before = oldest.read_result().spec.recipe, Estimator(finished)
    slow = newest.read_result()
    provenance = [slow.provenance[-1].model_copy(update={"threads": 7})]
    changes = {"provenance": provenance, "tokens_per_second": slow.tokens_per_second / 10}
    wider = slow.spec.model_copy(update={"recipe": recipe.override({"model.width": 36})})
    slow.model_copy(update=changes | {"spec": wider}).write(newest.result)
    after = Estimator(finished)
    assert after.seconds(recipe, 300) == pytest.approx(10 * before.seconds(recipe, 300), rel=0.1)
    assert "7 threads" in after.basis


def test_without_finished_runs_the_estimate_states_its_assumption(workspace):
    # Transformer-base multiplies by 44 million weights in its layers and 19 million in its output layer.
    expected = 100_000 * 4096 * 6 * 63e6 / 50e9
    assert Estimator(workspace).seconds(load_recipe("transformer-base"), None) == pytest.approx(expected, rel=0.01)
    assert "assuming 50 GFLOP/s" in Estimator(workspace).basis


@pytest.fixture
def pair(lowres, finished, sweep):
    """Two runs whose scores are close."""
    return runs_of(lowres("table", sweep, "--json").json, 1)


def test_compare_agrees_with_the_sacrebleu_command(lowres, pair, tmp_path):
    result = lowres("compare", *pair, "--beam", "2", "--json").json
    references = tmp_path / "references.txt"
    references.write_text("".join(f"{target}\n" for _, target in SPLITS["test"]))
    options = ["--paired-bs", "-m", "bleu", "chrf", "--chrf-word-order", "2", "-f", "text", "-w", "4", "-q"]
    command = [sys.executable, "-m", "sacrebleu", references, "-i", *result["hypotheses"], *options]
    printed = subprocess.check_output(command).decode()
    metrics = result["metrics"].values()
    assert re.findall(r"p = ([\d.]+)\)", printed) == [f"{metric['p_value']:.4f}" for metric in metrics]
    assert re.findall(r"([\d.]+) \(\d", printed) == [f"{each['scores'][run]:.4f}" for run in (0, 1) for each in metrics]
    assert set(result["settings"]) == {"sample", "seed", "train_digest"}


def test_compare_scores_by_length_and_shows_the_sentences_that_differ_most(lowres, pair):
    result = lowres("compare", *pair, "--beam", "2", "--examples", "1", "--json").json
    first, second = (read_lines(Path(path)) for path in result["hypotheses"])
    references = [target for _, target in SPLITS["test"]]
    gains = [
        sacrebleu.sentence_chrf(b, [target], word_order=2).score
        - sacrebleu.sentence_chrf(a, [target], word_order=2).score
        for a, b, target in zip(first, second, references, strict=True)
    ]
    best, worst = result["examples"]
    assert [gains[best["line"] - 1], gains[worst["line"] - 1]] == [max(gains), min(gains)]
    assert (best["source"], best["reference"]) == SPLITS["test"][best["line"] - 1]
    (band,) = result["by_length"]
    assert (band["tokens"], band["sentences"], band["scores"]["bleu"]) == (
        "0-10",
        40,
        result["metrics"]["bleu"]["scores"],
    )
    printed = lowres("compare", *pair, "--beam", "2").out
    assert best["translations"][1] in printed and f"{result['metrics']['bleu']['p_value']:.4f}" in printed


def test_a_run_compared_with_itself_differs_in_nothing(lowres, pair):
    result = lowres("compare", pair[0], pair[0][:8], "--beam", "2", "--json").json
    assert (result["settings"], result["examples"], result["metrics"]["bleu"]["p_value"]) == ({}, [], 1)


def test_runs_with_different_test_sets_are_compared_only_on_a_named_corpus(lowres, finished, pair):
    prepare(finished, "other", SPLITS | {"test": SPLITS["test"][:9]})
    other = lowres("train", "tiny-rnn", "--corpus", "other", "train.max_updates=2", "--json").json["run"]
    assert "different test sets" in lowres("compare", pair[0], other).error
    result = lowres("compare", pair[0], other, "--corpus", "other", "--json").json
    assert result["by_length"][0]["sentences"] == 9
    assert result["settings"]["model.kind"] == ["transformer", "rnn"] and result["settings"]["model.heads"] == [2, None]


@pytest.mark.slow
@pytest.mark.parametrize("row", range(1, 11))
def test_every_row_of_araabi_table2_trains_at_its_full_size(lowres, workspace, tmp_path, row):
    short = "train = {max_updates = 3, batch_tokens = 32, validation_sentences = 2}\n"
    text = (shipped_folder("sweeps") / "araabi_table2.toml").read_text()
    sweep = tmp_path / "short.toml"
    sweep.write_text(text.replace("[set]\n", f"[set]\n{short}").replace("sizes = [", 'sizes = ["full", '))
    prepare(workspace, splits=SPLITS | {"test": SPLITS["test"][:2]})
    part = ("--rows", row, "--sizes", "full", "--samples", 1)
    (run,) = runs_of(lowres("table", sweep, "--corpus", "few", "--json", *part).json, 1)
    result, (paper,) = (
        run_folder(workspace, run).read_result(),
        load_ablation(load_sweep("araabi_table2")).rows[row - 1].recipes["5k"],
    )
    assert (result.spec.recipe.model, result.spec.recipe.regularization) == (paper.model, paper.regularization)
    assert result.updates == 3 and 0 < result.best.loss < 100
    shutil.rmtree(workspace.root)  # the weights take up to 700 MB
