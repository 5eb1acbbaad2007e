"""`lowres table` and `lowres compare` on real, very small runs."""

import errno
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import pytest
import sacrebleu
from table_support import give_model_of

from lowres import cli
from lowres.core.errors import RunFailed, RunPruned
from lowres.core.settings.loading import shipped_folder
from lowres.data.corpora import generated
from lowres.data.corpora.storing import store_corpus
from lowres.experiments.sweep import load_sweep
from lowres.experiments.tables.ablation import load_ablation
from lowres.experiments.tables.result_records import make_record, read_records
from lowres.store.runs import run_folder, run_ids
from lowres.store.workspace import Workspace, read_lines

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


def as_own(table):
    """A table's JSON, whoever made its records."""
    return json.loads(json.dumps(table).replace('"imported": true', '"imported": false'))


def runs_of(table, row):
    return [sample["runs"][0] for sample in cells(table)[row - 1]["samples"]]


def record_files(trained, sample):
    paths = sorted((trained / "exported").glob("*.json"))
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


def test_seeds_repeat_the_runs_on_one_subset(lowres, finished, sweep):
    sweep.write_text(SWEEP.replace("samples = [1, 2]", "samples = [2]\nseeds = [2, 7]"))
    plan = lowres("table", sweep, "--dry-run", "--json").json["plan"]
    assert {(run["sample"], run["seed"], run["state"]) for run in plan} == {(2, 2, "finished"), (2, 7, "missing")}
    table = lowres("table", sweep, "--no-train", "--json").json
    assert "over seeds 2, 7 on sample 2." in table["caption"] and "only k of the n seeds" in table["caption"]
    assert [(one["sample"], one["seed"]) for one in cells(table)[0]["samples"]] == [(2, 2), (2, 7)]
    for written, message in (("samples = [1, 2]", "on one sample"), ("seed = 1", "not both")):
        sweep.write_text(SWEEP.replace("samples = [1, 2]", f"{written}\nseeds = [1, 2]"))
        assert message in lowres("table", sweep, "--dry-run").error


def test_records_alone_rebuild_the_table_without_the_corpus_or_torch(lowres, finished, trained, sweep, tmp_path):
    expected = lowres("table", sweep, "--json").json
    assert all(cell["p_adjusted"] for cell in cells(expected)[1:])
    shutil.rmtree(finished.root)
    shutil.copytree(trained / "exported", tmp_path / "records" / "sweep")
    script = "import sys; from lowres import cli; cli.run(sys.argv[1:]); assert 'torch' not in sys.modules"
    printed = subprocess.check_output([sys.executable, "-c", script, "table", sweep, "--no-train", "--json"])
    assert as_own(json.loads(printed)) == expected and all(cell["imported"] for cell in cells(json.loads(printed)))
    assert lowres("table", sweep, "--json").json == json.loads(printed)
    plan = lowres("table", sweep, "--dry-run", "--json").json
    assert (plan["runs"], plan["finished"], plan["recorded"], plan["missing"]) == (4, 0, 4, 0)
    assert lowres("table", sweep, "--dry-run", "--no-records", "--json").json["missing"] == 4
    assert not finished.root.exists()


def test_records_are_small_and_hold_no_text_and_no_path(trained):
    paths = list((trained / "exported").glob("*.json"))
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
    assert cells(as_own(table))[0]["samples"] == cells(as_own(whole))[0]["samples"]
    assert [sample["imported"] for sample in cells(table)[0]["samples"]] == [True, False]
    assert "Imported result records" in table["caption"] and "Imported" not in whole["caption"]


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
        ('"test": "', '"test": "0', "2 different corpora named few"),
    ],
)
def test_a_record_that_does_not_fit_is_refused(lowres, trained, sweep, tmp_path, old, new, message):
    folder = copy_into(tmp_path / "records", (trained / "exported").glob("*.json"))
    path = min(folder.iterdir())
    path.write_text(path.read_text().replace(old, new))
    assert message in lowres("table", sweep, "--no-train", "--records", folder).error


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"bleu": "', '"bleu": "1 ', "is damaged"),
        ('"chrf": "', '"other": "', "is damaged"),
        ('"format": 1', '"format": 99', "newer lowres"),
        ('"regularization": {', '"regularization": {"novel": 1,', "upgrade lowres"),
    ],
)
def test_a_record_that_cannot_be_read_is_named_and_hides_no_other(lowres, trained, sweep, tmp_path, old, new, message):
    folder = copy_into(tmp_path / "records", (trained / "exported").glob("*.json"))
    path = min(folder.iterdir())
    path.write_text(path.read_text().replace(old, new))
    done = lowres("table", sweep, "--no-train", "--json", "--records", folder)
    assert sorted(cell["state"] for cell in cells(done.json)) == ["complete"] * 3 + ["partial"]
    assert str(path) in done.err and message in done.err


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
        'set = {"train.learning_rate" = 1e12, "train.clip_norm" = 0}',
        "decoding = {beam = 1}",
        'recipe = "tiny"\nset = {"train.max_updates" = 3}',
    ]
    sweep.write_text(HEAD + "[table]\n" + "".join(f"[[table.rows]]\n{row}\n" for row in rows))
    prepare(workspace)
    done = lowres("table", sweep, "--json")
    assert done.status == 1 and done.err.count("warning: row") == 1
    assert [cell["state"] for cell in cells(json.loads(done.out))] == ["failed", "failed", "complete"]
    assert lowres("table", sweep, "--no-train").out.count("| failed") == 2


def test_a_vocabulary_that_is_too_small_fails_its_cell_alone(lowres, finished, sweep):
    small = 'set = {"subwords.kind" = "bpe", "subwords.size" = 10}'
    sweep.write_text(
        SWEEP.replace("[[table.rows]]\nensemble = [1, 2]", f"[[table.rows]]\n{small}\ndecoding.replace_unknown = false")
    )
    done = lowres("table", sweep, "--json")
    assert [cell["state"] for cell in cells(json.loads(done.out))] == ["complete"] * 3 + ["failed"]
    assert done.status == 1 and "subwords.size" in done.err


def ending_with(error, monkeypatch):
    """Every training ends with this error. The list gains each run that was tried."""
    tried = []

    def train(info, *_):
        tried.append(info)
        raise error

    monkeypatch.setattr("lowres.training.fit._train", train)
    return tried


def test_a_full_disk_stops_the_table(lowres, workspace, sweep, monkeypatch):
    prepare(workspace)
    tried = ending_with(OSError(errno.ENOSPC, "No space left on device"), monkeypatch)
    done = lowres("table", sweep)
    assert (done.status, done.out, len(tried)) == (1, "", 1) and "No space left" in done.err


def test_a_run_that_is_stopped_from_outside_leaves_its_cell_missing(lowres, workspace, sweep, monkeypatch):
    prepare(workspace)
    tried = ending_with(RunPruned("stopped"), monkeypatch)
    done = lowres("table", sweep, "--json")
    assert (done.status, len(tried)) == (1, 4)
    assert {cell["state"] for cell in cells(json.loads(done.out))} == {"missing"}


def test_a_failed_parent_fails_its_row_at_every_size_and_is_tried_once(lowres, workspace, sweep, monkeypatch):
    prepare(workspace)
    prepare(workspace, "other", {split: pairs[-40:] for split, pairs in generated.splits().items()})
    sweep.write_text(HEAD + '[table]\nsizes = [100, 200]\n[[table.rows]]\nset = {"transfer.parent_corpus" = "other"}')
    tried = ending_with(RunFailed("the loss is not finite"), monkeypatch)
    for attempt in (1, 2):
        (row,) = json.loads(lowres("table", sweep, "--json").out)["rows"]
        assert [cell["state"] for cell in row["cells"]] == ["failed"] * 2 and len(tried) == attempt


def test_rows_whose_vocabularies_leave_out_different_pairs_are_refused_before_training(lowres, workspace, sweep):
    prepare(workspace)
    rows = '[table]\n[[table.rows]]\n[[table.rows]]\nset = {"subwords.kind" = "char"}'
    text = HEAD.replace("max_updates = 120", "max_updates = 2, max_length = 30") + rows
    sweep.write_text(text)
    message = lowres("table", sweep).error
    assert "(0 in row 1, " in message and "set it to 0" in message and run_ids(workspace) == []
    sweep.write_text(text.replace("max_length = 30", "max_length = 0"))
    assert [cell["left_out"] for cell in cells(lowres("table", sweep, "--json").json)] == [0, 0]


def test_one_pair_in_over_a_thousand_does_not_refuse_a_table(lowres, workspace, sweep, monkeypatch):
    prepare(workspace, splits=SPLITS | {"train": [(f"s{n}", "t" * (40 if n == 0 else 1)) for n in range(1200)]})
    rows = '[table]\n[[table.rows]]\n[[table.rows]]\nset = {"subwords.kind" = "char"}'
    sweep.write_text(HEAD.replace("max_updates = 120", "max_length = 30") + rows)
    tried = ending_with(RunPruned("stopped"), monkeypatch)
    assert "left out 1 training pair" in lowres("table", sweep).err and len(tried) == 2


def test_a_run_with_new_weights_gets_a_new_score_whatever_is_recorded(lowres, finished, trained, sweep):
    before = lowres("table", sweep, "--json").json
    give_model_of(finished, runs_of(before, 2)[0], to=runs_of(before, 1)[0])
    after = lowres("table", sweep, "--json", "--no-train", "--records", trained / "exported").json
    old, other, new = (cells(table)[row]["samples"][0] for table, row in ((before, 0), (before, 1), (after, 0)))
    assert new["score"] == other["score"] != old["score"] and not new["imported"]


def test_records_without_digests_count_unless_the_run_here_has_other_weights(lowres, finished, trained, sweep):
    before = lowres("table", sweep, "--json").json
    for path in (finished.root / "records").iterdir():
        record = json.loads(path.read_text())
        del record["collapsed"], record["evaluation"]["model_digests"]
        for run in record["runs"]:
            del run["model_digest"]
        path.write_text(json.dumps(record))
    done = lowres("table", sweep, "--json")
    assert (done.json, done.err) == (before, "")
    give_model_of(finished, runs_of(before, 2)[0], to=runs_of(before, 1)[0])
    assert cells(lowres("table", sweep, "--json").json)[0]["mean"] != cells(before)[0]["mean"]


def test_an_explicit_precision_is_never_answered_with_anothers_score(lowres, finished, trained, sweep):
    used = run_folder(finished, run_ids(finished)[0]).read_result().provenance[0].precision
    other, show = {"fp32": "bf16", "bf16": "fp32"}[used], ("table", sweep, "--no-train", "--json")
    assert lowres(*show, "--precision", used).json == lowres(*show).json
    assert f"trained in {used}, not {other}" in lowres(*show, "--precision", other).error
    shutil.rmtree(finished.root)
    done = lowres(*show, "--precision", other, "--records", trained / "exported")
    assert {cell["state"] for cell in cells(done.json)} == {"missing"} and f"not made in {other}" in done.err


def test_export_keeps_a_record_that_differs_and_adds_the_rest(lowres, finished, trained, sweep, tmp_path):
    kept, *_ = record_files(trained, 1)
    folder = copy_into(tmp_path / "shared", [kept])
    other = kept.read_text().replace('"weights_sha256": "', '"weights_sha256": "0')
    (folder / kept.name).write_text(other)
    assert lowres("table", sweep, "--export", folder).error.endswith(f"delete them first: {folder / kept.name}")
    assert (folder / kept.name).read_text() == other and len(list(folder.glob("*.json"))) == 8
    (folder / kept.name).unlink()
    assert lowres("table", sweep, "--export", folder).status == 0
    assert (folder / kept.name).read_text() == kept.read_text()


@pytest.mark.parametrize("is_imported", [False, True])
@pytest.mark.parametrize("harm", [lambda path: os.truncate(path, 900), os.remove], ids=["cut", "deleted"])
def test_a_lost_record_is_made_again(lowres, finished, sweep, tmp_path, is_imported, harm):
    expected, folder = lowres("table", sweep, "--json").json, finished.root / "records"
    if is_imported:
        (tmp_path / "records").mkdir()
        folder = folder.rename(tmp_path / "records" / "sweep")
    harm(min(folder.iterdir()))
    table = as_own(lowres("table", sweep, "--json").json)
    assert table["rows"] == expected["rows"]


def test_a_damaged_run_costs_its_own_cell_alone(lowres, finished, sweep):
    expected = lowres("table", sweep, "--json", "--samples", 1).json
    (run,) = runs_of(expected, 2)
    shutil.rmtree(finished.root / "records")
    os.truncate(run_folder(finished, run).weights, 100)
    done = lowres("table", sweep, "--json", "--samples", 1)
    assert [cell["state"] for cell in cells(json.loads(done.out))] == ["complete", *["missing"] * 3]
    assert done.status == 1 and f"`lowres train {run}`" in done.err
    assert lowres("train", run).status == 0
    assert lowres("table", sweep, "--json", "--samples", 1).json == expected


@pytest.mark.parametrize(("old", "new"), [("|version:", "|version:0."), ('"draw": "', '"draw": "0')])
def test_a_half_finished_table_goes_on_after_an_upgrade(lowres, finished, sweep, old, new):
    expected = lowres("table", sweep, "--json").json
    unscored, textless, *_ = records = sorted((finished.root / "records").iterdir())
    for path in [*records, *finished.evaluations.glob("*.json")]:
        path.write_text(path.read_text().replace(old, new))
    unscored.unlink()
    next(finished.evaluations.glob(f"{textless.stem}*.txt")).unlink()
    assert lowres("table", sweep).error.endswith(f"made anew: {textless}")
    textless.unlink()
    assert lowres("table", sweep, "--json").json == expected


def test_the_caption_and_the_json_say_what_the_test_set_shares_with_training(lowres, workspace, sweep):
    splits = SPLITS | {"test": SPLITS["train"][:3] + SPLITS["test"][3:]}
    store_corpus(workspace, "few", generated.LANGUAGES, splits, overlap={"test": 3})
    table = lowres("table", sweep, "--no-train", "--json").json
    assert table["overlap"].startswith("3 of 40 test pairs share") and table["overlap"] in table["caption"]


def test_a_size_above_the_corpus_is_refused_before_training_but_can_be_left_out(lowres, finished, sweep):
    sweep.write_text(SWEEP.replace("[300]", '[200, 300, "5k"]'))
    assert "400 training pairs, too few for 5k" in lowres("table", sweep).error
    assert len(run_ids(finished)) == 4
    assert lowres("table", sweep, "--dry-run", "--json").json["runs"] == 8
    assert lowres("table", sweep, "--sizes", "300", "--json").json["sizes"] == ["300"]


def test_two_workers_make_the_same_table_and_each_score_once(lowres, lowres_process, workspace, trained, sweep):
    expected = lowres("table", sweep, "--no-train", "--json", "--records", trained / "exported").json
    prepare(workspace)
    done = lowres_process("table", sweep, "--workers", "2", "--threads", "1", "--json")
    assert done.json == as_own(expected)
    assert sorted(re.findall(r"\[(\d)/8\]", done.err)) == list("12345678")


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
