"""A user's metric, TER and the loss, from a sweep to trials, tables and reports. The models are real."""

import csv
import io
import math
import random
import shutil
from collections import Counter
from contextlib import suppress

import pytest
import tomli_w
from run_support import SETTINGS, TRAIN, request, store
from study_support import in_process  # noqa: F401
from wandb_support import logged_out, offline, offline_runs, read_run  # noqa: F401

import lowres as api
from lowres import cli
from lowres.core.errors import RunPruned
from lowres.core.settings.loading import flatten
from lowres.core.settings.recipe_files import load_recipe
from lowres.core.settings.runtime import Runtime
from lowres.data.batching.subwords import UNKNOWN, Subwords
from lowres.data.corpora.storing import store_corpus
from lowres.runs.train import RunRequest, get_or_train
from lowres.runs.translator import Translator
from lowres.store.run_records import RunProgress
from lowres.store.runs import run_folder, run_ids
from lowres.store.workspace import Workspace, read_lines

MISSED = """
from collections import Counter

import lowres


class Missed(lowres.Metric):
    label = "missed words"
    higher_is_better = False
    decimals = 2

    def statistics(self, translation, reference):
        return (Counter(reference.split()) - Counter(translation.split())).total(), len(reference.split())

    def score(self, totals):
        return 100 * totals[0] / totals[1]
"""
SWEEP = """
corpus = "few"
recipe = "tiny"
plugins = ["missed.py"]

[set]
model = {layers = 1, width = 32, feedforward = 32, norm_position = "pre", tied_embeddings = "none"}
train = {max_updates = 40, warmup_updates = 5, learning_rate = 0.01, batch_tokens = 256, validate_every = 20}
"model.lexical_shortcut" = true
subwords.kind = "word"

[table]
seeds = [1, 2, 3]
metric = ["missed", "bleu"]
decoding = {beam = 1}
rows = [{set = {"subwords.size" = 23}}, {set = {"subwords.size" = 28}}]

[study]
sampler = "grid"
space = {"subwords.size" = [23, 28]}
"""
# Each of 12 words has one translation, so a vocabulary of 28 holds them all.
SOURCES = [random.Random(seed).sample("abcdefghijkl", 4) for seed in range(260)]
PAIRS = [(" ".join(words), " ".join(2 * word.upper() for word in words)) for words in SOURCES]
SPLITS = {"train": PAIRS[:200], "valid": PAIRS[200:230], "test": PAIRS[230:]}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    (folder / "sweep.toml").write_text(SWEEP)
    (folder / "missed.py").write_text(MISSED)
    store_corpus(Workspace(folder / "workspace"), "few", ("de", "en"), SPLITS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOWRES_HOME", str(folder / "workspace"))
        assert cli.run(["table", str(folder / "sweep.toml"), "--export", str(folder / "exported")]) == 0
    return folder


@pytest.fixture
def sweep(trained, tmp_path, workspace):
    """Of a finished table, in a copy of its folder."""
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    return tmp_path / "sweep.toml"


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr("lowres.training.fit.fit", lambda *_: pytest.fail("a run was trained"))


@pytest.fixture
def no_translating(monkeypatch, no_training):
    monkeypatch.setattr("lowres.runs.translator.translate_lines", lambda *_, **__: pytest.fail("it translated"))


def cells(table):
    return [row["cells"][0] for row in table["rows"]]


def first_runs(table):
    return [cell["samples"][0]["runs"][0] for cell in cells(table)]


def translated(run, split="test"):
    return read_lines(api.evaluate(run, split=split, beam=1).hypotheses)


def missed(translations, split):
    pairs = [(line.split(), target.split()) for line, (_, target) in zip(translations, SPLITS[split], strict=True)]
    lacking = sum(max(0, wanted.count(word) - got.count(word)) for got, wanted in pairs for word in Counter(wanted))
    return 100 * lacking / sum(len(wanted) for _, wanted in pairs)


def edit(sweep, old, new, name="missed.py"):
    path = sweep.with_name(name)
    path.write_text(path.read_text().replace(old, new))


def test_a_plugin_marks_a_table_and_lower_is_better(lowres, sweep, no_translating):
    table = lowres("table", sweep, "--json").json
    small, whole = cells(table)
    assert whole["mean"] < small["mean"] and not small["collapsed"]
    assert (whole["significant"], whole["best"], small["best"]) == ("better", True, False)
    translations = translated(first_runs(table)[1])
    assert whole["samples"][0]["score"] == pytest.approx(missed(translations, "test"))
    assert [one["metric"] for one in (table, *table["further_metrics"])] == ["missed", "bleu"]
    printed = lowres("table", sweep).out
    assert f"**{whole['mean']:.2f}**" in printed and "missed words and BLEU on the test set" in printed
    lines = csv.DictReader(io.StringIO(lowres("table", sweep, "--format", "csv").out))
    assert [line["metric"] for line in lines] == ["missed", "missed", "bleu", "bleu"]


def test_an_edit_gives_new_scores_from_the_same_translations(lowres, sweep, no_translating):
    before = lowres("table", sweep, "--json").json
    run = first_runs(before)[0]
    scored = ("evaluate", run, "--beam", 1, "--plugin", sweep.with_name("missed.py"), "--json")
    assert lowres(*scored).json["metrics"]["missed"]["score"] == pytest.approx(cells(before)[0]["samples"][0]["score"])
    edit(sweep, "100 *", "10 *")
    after = lowres("table", sweep, "--json").json
    assert [10 * cell["mean"] for cell in cells(after)] == pytest.approx([cell["mean"] for cell in cells(before)])
    assert after["signature"] != before["signature"] and first_runs(after) == first_runs(before)
    assert lowres(*scored).json["metrics"]["missed"]["score"] == pytest.approx(cells(after)[0]["samples"][0]["score"])


def test_another_metric_needs_only_the_translations(lowres, sweep, workspace, no_translating):
    from sacrebleu import corpus_ter

    run = first_runs(lowres("table", sweep, "--json").json)[0]
    expected = corpus_ter(translated(run), [[t for _, t in SPLITS["test"]]])
    shutil.rmtree(workspace.runs)
    table = lowres("table", sweep, "--metric", "ter", "--json").json
    assert cells(table)[0]["samples"][0]["score"] == pytest.approx(expected.score)
    assert lowres("report", sweep, "--metric", "plain_chrf", "--output", sweep.with_name("r.html")).status == 0
    assert "nw:0" in sweep.with_name("r.html").read_text()


def test_lost_translations_are_made_again_from_the_weights(lowres, sweep, workspace, no_training):
    before = lowres("table", sweep, "--json").json
    shutil.rmtree(workspace.evaluations)
    shutil.rmtree(workspace.records / "metrics")
    assert lowres("table", sweep, "--json").json == before


def test_records_open_without_the_plugin_and_say_what_they_lack(lowres, sweep, workspace, no_translating):
    means = [cell["mean"] for cell in cells(lowres("table", sweep, "--json").json)]
    for folder in (workspace.runs, workspace.evaluations, workspace.records):
        shutil.rmtree(folder)
    sweep.with_name("missed.py").unlink()
    (sweep.parent / "records").mkdir()
    (sweep.parent / "exported").rename(sweep.parent / "records" / "sweep")
    table = lowres("table", sweep, "--json").json
    assert [cell["mean"] for cell in cells(table)] == means and cells(table)[1]["significant"] == "better"
    for metric in ("ter", "loss"):
        lacking = lowres("table", sweep, "--metric", metric)
        assert lacking.status == 1 and "6 result records lack" in lacking.out and "--no-records" in lacking.out


def test_the_loss_is_the_validation_sets_in_bits_per_character(lowres, sweep, workspace, no_translating):
    table = lowres("table", sweep, "--metric", "loss", "--json").json
    assert (table["split"], cells(table)[1]["significant"]) == ("valid", "better")
    folder, targets = run_folder(workspace, first_runs(table)[0]), [target for _, target in SPLITS["valid"]]
    words, (tokens,) = " ".join(targets).split(), Subwords(folder.subwords.read_bytes()).encode([" ".join(targets)])
    spelled = sum(len(word) + 1 for word, token in zip(words, tokens, strict=True) if token == UNKNOWN)
    bits = folder.read_result().best.loss * (len(tokens) + len(targets)) / math.log(2) + 8 * spelled
    expected = bits / sum(len(target) + 1 for target in targets)
    assert spelled and cells(table)[0]["samples"][0]["score"] == pytest.approx(expected, rel=1e-4)


def test_an_unknown_word_costs_its_bytes_and_sentences_keep_their_order(sweep, workspace):
    runs, runtime = [run_folder(workspace, run_ids(workspace)[0])], Runtime(precision="fp32")
    pairs = [*SPLITS["valid"][:5], ("x", "ü"), ("x", "üabc")]
    together = Translator(runs, runtime).sentence_losses(pairs)
    assert together[-1] - together[-2] == pytest.approx(24, abs=1e-3)
    assert together == pytest.approx(
        [Translator(runs * 2, runtime).sentence_losses([pair])[0] for pair in pairs], rel=1e-4
    )


def test_a_plugin_drives_a_study_and_an_edit_does_not_resume_it(lowres, sweep, workspace, in_process):  # noqa: F811
    edit(sweep, "[study]", '[study]\nobjectives = "missed"\nfinalists = 0\npruner = {metric = "ter"}', "sweep.toml")
    known = set(run_ids(workspace))
    study = lowres("study", sweep, "--json").json
    assert study["objectives"] == ["missed"] and study["best"]["params"] == {"subwords.size": 28}
    best = study["best"]["run"]
    translations = translated(best, "valid")
    assert best not in known and study["best"]["value"] == pytest.approx(missed(translations, "valid"))
    run = api.train(workspace.studies / study["study"] / "best.toml", corpus="few")
    assert run.id == best and run.curve["missed"].min() == study["best"]["value"] and "ter" in run.curve
    edit(sweep, "100 *", "10 *")
    assert "the source of the metric missed was" in lowres("study", sweep).error
    sweep.with_name("missed.py").unlink()
    assert lowres("report", sweep, "--output", sweep.with_name("r.html")).status == 0
    assert "valid missed words" in sweep.with_name("r.html").read_text()


def test_a_second_objective_is_measured_on_finished_runs(lowres, sweep, in_process, no_training):  # noqa: F811
    edit(sweep, "[study]", '[study]\nobjectives = ["bleu", "missed"]', "sweep.toml")
    edit(sweep, "100 *", "10 *")
    for trial in lowres("study", sweep, "--json").json["trials"]:
        translations = translated(trial["run"], "valid")
        assert trial["values"][1] == pytest.approx(missed(translations, "valid") / 10)


def test_only_a_metric_that_picks_checkpoints_is_part_of_the_run_id(lowres, workspace, tmp_path):
    store(workspace)
    (path := tmp_path / "missed.py").write_text(MISSED)
    deciding = (*TRAIN, "--plugin", path, "train.validation_metric=missed", "--json")
    assert lowres(*TRAIN, "--plugin", path, "--json").json["run"] == lowres(*TRAIN, "--json").json["run"]
    first = lowres(*deciding).json["run"]
    assert (run_folder(workspace, first).path / "plugins" / "missed.py").read_text() == MISSED
    path.write_text(MISSED + "# edited\n")
    assert lowres(*deciding).json["run"] != first
    path.unlink()
    assert lowres("export", first, tmp_path / "exported").status == 0
    assert lowres("evaluate", tmp_path / "exported", "--beam", 1).status == 0
    run_folder(workspace, first).result.unlink()
    assert "never runs the code in a record" in lowres("train", first).error


@pytest.mark.parametrize("is_finished", [True, False])
def test_a_run_that_goes_on_after_an_edit_shows_no_old_value(workspace, tmp_path, is_finished):
    store(workspace)
    (path := tmp_path / "missed.py").write_text(MISSED.replace("100 * totals[0] / totals[1]", "1"))
    begun = RunRequest(load_recipe("tiny", SETTINGS, [path]), request(workspace).subset)
    with suppress(RunPruned):
        get_or_train(workspace, begun, Runtime(), lambda validation: not is_finished)
    edit(path, "return 1", "return 2")
    run = api.train("tiny", corpus="mine", settings=SETTINGS, plugins=path)
    assert (run.id, run.cached, set(run.curve["missed"].dropna())) == (begun.id, is_finished, {2})
    assert "missed words 2.00" in run.summary()[-1]


def test_a_list_shows_the_validation_that_an_unfinished_run_would_keep(lowres, workspace, tmp_path):
    store(workspace)
    (path := tmp_path / "missed.py").write_text(MISSED)
    assert "a metric has no settings" in lowres(*TRAIN, "--plugin", path, "missed.decimals=3").error
    recipe = load_recipe("tiny", SETTINGS | {"train.validation_metric": "missed"}, [path])
    begun = RunRequest(recipe, request(workspace).subset)
    with suppress(RunPruned):
        get_or_train(workspace, begun, Runtime(), lambda validation: True)
    folder = run_folder(workspace, begun.id)
    (point,), key = folder.read_progress().curve, recipe.metrics[0].key
    curve = [point.model_copy(update={"bleu": bleu, "extra": {key: value}}) for bleu, value in ((1, 30), (2, 40))]
    RunProgress(curve=curve).write(folder.progress)
    assert api.list_runs()[["valid_bleu", "valid_missed"]].to_numpy().tolist() == [[1, 30]]


def test_a_class_of_a_cell_picks_the_checkpoint_that_it_prefers(workspace):
    class Countdown(api.Metric):
        """The first validation is the best."""

        higher_is_better = True

        def setup(self):
            self.left = 10

        def statistics(self, translation, reference):
            return 1

        def score(self, totals):
            self.left -= 1
            return self.left

    store(workspace)
    settings = SETTINGS | {"train.validation_metric": "countdown", "train.max_updates": 20, "train.patience": 4}
    run = api.train("tiny", corpus="mine", settings=settings, plugins=[Countdown])
    assert list(run.curve["countdown"]) == [9, 8, 7] and run.record.best.update == 2


@pytest.mark.slow
def test_wandb_gets_a_plugins_curve_and_table_score(lowres, workspace, tmp_path, offline):  # noqa: F811
    store(workspace)
    (tmp_path / "missed.py").write_text(MISSED)
    sweep = {"corpus": "mine", "recipe": "tiny", "plugins": ["missed.py"], "set": SETTINGS}
    (path := tmp_path / "sweep.toml").write_text(tomli_w.dumps(sweep | {"table": {"metric": "missed", "rows": [{}]}}))
    table = lowres("table", path, "--json").json
    logged = {key: value for run in offline_runs(workspace) for key, value in flatten(read_run(run)["summary"]).items()}
    result = run_folder(workspace, first_runs(table)[0]).read_result()
    assert logged["test/missed"] == pytest.approx(cells(table)[0]["mean"])
    assert logged["valid/missed"] == pytest.approx(result.curve[-1].flat()["missed"])
