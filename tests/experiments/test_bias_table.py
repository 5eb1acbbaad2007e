"""Gender bias of real, very small runs, and as a table's metric."""

import csv
import io
import json
import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from bias_support import scenes, stereotype, write_challenge
from table_support import give_model_of

from lowres import cli
from lowres.data.corpora.moses import tokenize
from lowres.data.corpora.storing import store_corpus
from lowres.experiments.bias import challenge
from lowres.experiments.bias.measures import BIAS_NAMES, BiasResult, Verdict
from lowres.experiments.tables.cells import Cell, Table, TableRow, mark_best, mark_significance
from lowres.experiments.tables.metrics import table_metric
from lowres.experiments.tables.result_records import ResultRecord
from lowres.reports.tables.formats import to_csv, to_json, to_markdown
from lowres.reports.tables.latex import to_latex
from lowres.store.run_records import Evaluation, RunResult
from lowres.store.runs import run_ids
from lowres.store.workspace import Workspace

SWEEP = """
corpus = "jobs"
recipe = "tiny"

[set]
model.layers = 1
model.width = 32
subwords.kind = "word"
train = {max_updates = 200, warmup_updates = 10, learning_rate = 0.01, batch_tokens = 256, validation_sentences = 10}

[table]
metric = "delta_s"
decoding = {beam = 1}

[[table.rows]]
[[table.rows]]
set = {"train.max_updates" = 12}
"""
SCENES = scenes(200)


def prepare(workspace, languages=("en", "de")):
    """A corpus in which every job has its stereotypical gender."""
    sentences = [(scene.english, scene.german(stereotype(scene.entity))) for scene in scenes(540, seed=2)]
    pairs = [(tokenize(source, "en").lower(), tokenize(target, "de").lower()) for source, target in sentences]
    labels = {"tokenized": True, "lowercased": True, "moses_source": True, "processing": ("tokenize", "lowercase")}
    store_corpus(
        workspace, "jobs", languages, {"train": pairs[40:], "valid": pairs[:20], "test": pairs[20:40]}, **labels
    )


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    monkeypatch.setattr(challenge, "download", lambda url: pytest.fail(f"downloaded {url}"))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    (folder / "sweep.toml").write_text(SWEEP)
    winomt = write_challenge(folder / "winomt", SCENES)
    prepare(Workspace(folder / "workspace"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOWRES_HOME", str(folder / "workspace"))
        arguments = ["table", folder / "sweep.toml", "--winomt", winomt, "--export", folder / "exported"]
        assert cli.run([*map(str, arguments)]) == 0
    return folder


@pytest.fixture
def finished(trained, workspace):
    shutil.copytree(trained / "workspace", workspace.root)
    return workspace


@pytest.fixture
def table(lowres, trained):
    def run(*options):
        """Whether a record is imported is left out, so that tables from different sources compare."""
        done = lowres("table", trained / "sweep.toml", "--json", *options)
        done.out = re.sub(r'"imported": *true', '"imported": false', done.out)
        return done

    return run


def cells(done):
    return [row["cells"][0] for row in done.json["rows"]]


def test_a_run_shows_the_bias_of_its_corpus_and_scores_as_its_translations_do(lowres, finished, trained, table):
    options = ("--winomt", trained / "winomt", "--json")
    (run,) = cells(table())[0]["samples"][0]["runs"]
    result = lowres("bias", run[:8], "--beam", 1, *options).json
    assert result["delta_s"] > 80 and result["found"] > 80 and result["runs"] == [run]
    assert lowres("bias", "--translations", result["hypotheses"], "--lang", "de", *options).json == result | {
        "runs": []
    }
    sources = "".join(f"{scene.english}\n" for scene in SCENES).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(sources)))
        assert lowres("translate", run, "--beam", 1).out == Path(result["hypotheses"]).read_text(encoding="utf-8")
    for metric in BIAS_NAMES:
        cell = cells(table("--metric", metric))[0]
        assert (cell["mean"], cell["found"]) == (result[metric], result["found"])
    assert "translates into de" in lowres("bias", run, "--lang", "es", *options).error


def test_an_ensemble_and_another_beam_get_translations_of_their_own(lowres, finished, trained):
    first, second = run_ids(finished)
    variants = ([first, "--beam", 1], [first, "--beam", 2], [first, second, "--beam", 1])
    paths = {lowres("bias", *each, "--winomt", trained / "winomt", "--json").json["hypotheses"] for each in variants}
    assert len(paths) == 3


@pytest.mark.parametrize("languages", [("de", "en"), ("en", "fi"), ("es", "de")])
def test_other_directions_are_refused_before_any_work(lowres, workspace, table, languages):
    prepare(workspace, languages)
    message = f"from en to de or es, but corpus jobs goes from {languages[0]} to {languages[1]}"
    assert message in table().error and run_ids(workspace) == []


def test_a_run_of_another_direction_is_refused(lowres):
    assert "from en to de or es" in lowres("bias", Path(__file__).parents[1] / "formats/1/export").error


def test_records_alone_rebuild_the_table_and_hold_no_text(finished, trained, table):
    expected = table().json
    shutil.rmtree(finished.root)
    assert table("--no-train", "--records", trained / "exported").json == expected
    assert table("--records", trained / "exported").json == expected and not finished.root.exists()
    texts = [path.read_text().lower() for path in (trained / "exported").rglob("*.json")]
    assert len(texts) == 4 and not any(word in text for text in texts for word in ("pilot", "weil", "because", '"/'))


def test_a_bleu_table_gains_bias_without_training_and_no_train_never_downloads(finished, trained, table):
    expected, bleu = table().json, table("--metric", "bleu").json
    shutil.rmtree(finished.root / "records" / "bias")
    assert table("--metric", "bleu").json == bleu
    done = table("--no-train")
    assert [cell["state"] for cell in cells(done)] == ["missing"] * 2 and "give --winomt" in done.err
    assert table("--no-train", "--records", trained / "exported").json == expected
    assert table("--no-train", "--winomt", trained / "winomt").json == expected


def test_records_with_and_without_bias_merge_in_any_order(trained, table, tmp_path):
    plain = shutil.copytree(trained / "exported", tmp_path / "plain", ignore=shutil.ignore_patterns("bias"))
    expected = table("--no-train", "--records", trained / "exported").json
    assert table("--no-train", "--records", plain, "--records", trained / "exported").json == expected


def test_training_downloads_the_set_when_a_score_needs_it(finished, trained, table, monkeypatch):
    expected = table().json
    shutil.rmtree(finished.root / "records")
    files = {path.name: path.read_bytes() for path in (trained / "winomt").iterdir()}
    monkeypatch.setattr(challenge, "FINGERPRINTS", {name: challenge.fingerprint(files[name]) for name in files})
    monkeypatch.setattr(challenge, "download", lambda url: files[url.rpartition("/")[2]])
    assert table().json == expected


def test_another_challenge_set_is_scored_anew_and_never_mixed_in(finished, table, tmp_path):
    before, other = table().json, write_challenge(tmp_path / "other", SCENES[:150])
    assert table("--winomt", other, "--rows", 1).json["signature"] != before["signature"]
    assert "different WinoMT signatures" in table().error
    assert "would be ignored" in table("--winomt", other, "--metric", "bleu").error


@pytest.mark.parametrize(
    ("old", "new"), [('"rows": "', '"rows": "1 '), ('"right": "', '"right": "-'), ('"pro"', '"x"')]
)
def test_damaged_counts_are_named_and_hide_nothing_else(trained, table, tmp_path, old, new):
    folder = shutil.copytree(trained / "exported", tmp_path / "records")
    path = min((folder / "bias").iterdir())
    path.write_text(path.read_text().replace(old, new))
    done = table("--no-train", "--records", folder)
    assert f"{path} is damaged" in done.err and sorted(cell["state"] for cell in cells(done)) == ["complete", "missing"]
    assert {cell["state"] for cell in cells(table("--no-train", "--records", folder, "--metric", "bleu"))} == {
        "complete"
    }


@pytest.mark.parametrize("files", ["records/bias/*.json", "evaluations/winomt-*.txt"])
@pytest.mark.parametrize("harm", [lambda path: os.truncate(path, 101), os.remove], ids=["cut", "deleted"])
def test_lost_counts_and_translations_are_made_again(finished, trained, table, files, harm):
    expected = table().json
    if files.endswith("txt"):
        shutil.rmtree(finished.root / "records" / "bias")
    paths = list(finished.root.glob(files))
    for path in paths:
        harm(path)
    assert len(paths) == 2 and table("--no-train", "--winomt", trained / "winomt").json == expected


def test_translations_and_counts_belong_to_the_weights_that_made_them(lowres, finished, trained, table):
    (good,), (poor,) = (cell["samples"][0]["runs"] for cell in cells(table()))
    options = ("--beam", 1, "--winomt", trained / "winomt", "--json")
    expected = lowres("bias", poor, *options).json
    give_model_of(finished, poor, to=good)
    found = lowres("bias", good, *options).json
    assert [found[name] for name in BIAS_NAMES] == [expected[name] for name in BIAS_NAMES]
    table("--metric", "bleu")
    assert cells(table("--no-train"))[0]["state"] == "missing"
    assert cells(table("--no-train", "--winomt", trained / "winomt"))[0]["found"] == expected["found"]


def test_a_collapsed_run_has_no_bias_figure(lowres, finished, trained, table):
    cell = cells(table())[1]
    assert (cell["collapsed"], cell["mean"], cell["samples"][0]["score"], cell["best"]) == (True, None, None, False)
    assert "| collapsed [found" in lowres("table", trained / "sweep.toml").out
    printed = lowres("bias", *cell["samples"][0]["runs"], "--beam", 1, "--winomt", trained / "winomt").out
    assert "collapsed: " in printed and "ΔG" not in printed


def test_a_published_gap_may_be_negative(lowres, tmp_path):
    text = SWEEP + 'published = {full = -4.7}\n[table.published]\nsource = "a paper"\nmetric = "delta_s"'
    (tmp_path / "sweep.toml").write_text(text)
    assert "missing (−4.7)" in lowres("table", tmp_path / "sweep.toml", "--no-train", "--published").out


def system(male_right, female_right, found=1.0, seed=0, rows=40):
    """A record of made-up verdicts on 50 entities, right at these rates."""
    draw, verdicts = random.Random(f"{male_right} {female_right} {seed}").random, []
    for entity in range(50):
        for gold, wrong, rate in (("male", "female", male_right), ("female", "male", female_right)):
            verdicts += [
                Verdict(str(entity), gold, gold if draw() < rate else wrong, None, draw() < found) for _ in range(rows)
            ]
    return as_record(verdicts)


def as_record(verdicts):
    bias = BiasResult.of(verdicts, "signature")
    evaluation = Evaluation.model_construct(id=str(bias.counts))
    return ResultRecord.model_construct(
        evaluation=evaluation, runs=[RunResult.model_construct(id="run", provenance=[])], bias=bias, collapsed=False
    )


def twin(record):
    return record.model_copy(update={"evaluation": Evaluation.model_construct(id=f"{record.evaluation.id} again")})


def table_of(metric, *records):
    """Every row is tested against the first. It has two runs, which gave the same verdicts."""
    metric = table_metric(metric)
    rows = [
        TableRow(number, "system", 1 if number > 1 else None, 5, [Cell("5k", metric, {1: record, 2: twin(record)})])
        for number, record in enumerate(records, 1)
    ]
    mark_significance(rows)
    mark_best(rows)
    return Table("title", metric, "test", "corpus", None, ["5k"], [1, 2], rows)


def marks(table):
    return [(cell.best, cell.significant) for cell in table.cells]


def test_the_best_gap_is_the_nearest_to_zero_and_a_mirrored_gap_is_no_gain():
    table = table_of("delta_g", system(0.9, 0.5), system(0.7, 0.72), system(0.5, 0.9), system(0.2, 0.95))
    assert marks(table) == [(False, None), (True, "better"), (False, None), (False, "worse")]
    assert "closest to 0" in to_markdown(table) and f"−{-table.cells[3].mean:.1f} ± 0.0 ↓ [found 100%]" in to_markdown(
        table
    )


def test_the_best_ratio_is_the_nearest_to_one_as_a_factor_and_is_not_tested():
    table = table_of("male_to_female", system(0.9, 0.67), system(0.57, 0.9), system(1, 0), system(0, 1))
    assert [cell.mean and round(cell.mean, 1) for cell in table.cells] == [1.7, 0.5, None, 0]
    assert marks(table) == [(True, None), (False, None), (False, None), (False, None)]
    assert "| undefined [found 100%]" in to_markdown(table) and json.dumps(to_json(table), allow_nan=False)


def test_a_system_whose_entities_are_not_found_is_neither_ranked_nor_tested():
    records = (system(0.6, 0.6), system(0.7, 0.7), system(0.9, 0.9, found=0.2))
    accuracy = table_of("accuracy", *records)
    assert marks(accuracy) == [(False, None), (True, "better"), (False, None)]
    assert float(list(csv.DictReader(io.StringIO(to_csv(accuracy))))[2]["found"]) == pytest.approx(20, abs=2)
    assert marks(table_of("found", *records)) == [(True, None), (True, None), (False, "worse")]


def test_a_gain_on_one_entity_gets_no_mark_however_many_rows_it_has():
    def right_on(entities):
        return as_record(
            [Verdict(str(n), "male", "male" if n < entities else None, None, True) for n in range(50)] * 80
        )

    assert table_of("accuracy", right_on(25), right_on(26)).cells[1].significant is None
    assert table_of("accuracy", right_on(25), right_on(40)).cells[1].significant == "better"


@pytest.mark.parametrize("metric", ["accuracy", "delta_g"])
def test_equally_good_systems_are_seldom_marked(metric):
    records = [system(0.8, 0.6, seed=seed, rows=4) for seed in range(120)]
    tables = [table_of(metric, *records[index : index + 2]) for index in range(0, 120, 2)]
    assert sum(table.cells[1].significant is not None for table in tables) <= 7  # 3 are expected at the 5% level


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_with_a_delta_and_negative_figures_compiles(tmp_path):
    body = to_latex(table_of("delta_g", system(0.9, 0.5), system(0.6, 0.8)))
    document = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "table.tex").write_text(document, encoding="utf-8")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "table.tex"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0 and b"Overfull" not in done.stdout and r"\textbf{$-$" in body
