"""Tables of made-up scores, to check the marks and the four formats."""

import csv
import io
import json
import re
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from scipy import stats

from lowres.core.errors import InputError
from lowres.experiments.tables.cells import Cell, Table, TableRow, check_comparable, mark_best, mark_significance
from lowres.experiments.tables.result_records import ResultRecord
from lowres.metrics.catalog import BLEU, CHRF
from lowres.metrics.scoring import Scores
from lowres.metrics.significance import RESAMPLES
from lowres.reports.tables.formats import to_csv, to_json, to_markdown
from lowres.reports.tables.grid import table_grid
from lowres.reports.tables.latex import to_latex
from lowres.store.run_records import Evaluation, Provenance, RunResult

SIGNATURE = "nrefs:1|case:mixed|eff:no|tok:13a|smooth:exp|version:2.6.0"
AWKWARD = r"=R&D 50% a_b <i>x</i> #1 $2 {c} \d ~^| *e* [f](g) &amp; -- é"


def record(bleu, signature=SIGNATURE, draw="same", collapsed=False, left_out=None):
    noise = np.random.default_rng(round(bleu * 1000)).normal(0, 0.05, RESAMPLES)
    scores = Scores(bleu=bleu, chrf=2 * bleu, length_ratio=1, signature=signature, chrf_signature="chrf")
    provenance = [Provenance.model_construct(precision="fp32")]
    return ResultRecord.model_construct(
        evaluation=Evaluation.model_construct(id=f"e{bleu}", scores=scores),
        runs=[RunResult.model_construct(id=f"r{bleu}", provenance=provenance, left_out=left_out)],
        collapsed=collapsed,
        draw=draw,
        resampled={"bleu": " ".join(map(str, bleu + noise))},
    )


def table_of(*rows, label="system", sizes=("5k",), published=None):
    """Each row is a list of outcomes by sample, and is the same at every size."""
    built = []
    for number, row in enumerate(rows, 1):
        outcomes = {sample: record(each) if isinstance(each, float) else each for sample, each in enumerate(row, 1)}
        cells = [Cell(size, BLEU, outcomes, published) for size in sizes]
        built.append(TableRow(number, label, number - 1 or None, 5, cells))
    mark_significance(built)
    mark_best(built)
    samples = range(1, len(rows[0]) + 1)
    return Table(label, BLEU, "test", "corpus", None, sizes, samples, built, label if published else "")


def rendered(table):
    return ElementTree.fromstring(f"<div>{MarkdownIt('gfm-like', {'linkify': False}).render(to_markdown(table))}</div>")


def rendered_cells(table):
    return [["".join(cell.itertext()) for cell in row] for row in rendered(table).find("table/tbody")]


EVERY_KIND = (
    [8.0, 9.0, 10.0],
    [12.0, 13.1, 14.0],
    [12.0, 13.1, 14.0],
    [9.1, 10.1, 11.1],
    [30.0, "missing", "failed"],
    ["failed", "missing", "missing"],
    ["missing"] * 3,
)


def test_cells_show_mean_deviation_and_marks_and_gaps_are_never_filled():
    table = table_of(*EVERY_KIND)
    assert [row[2] for row in rendered_cells(table)] == [
        "9.0 ± 1.0",
        "13.0 ± 1.0 ↑",
        "13.0 ± 1.0",
        "10.1 ± 1.0 ↓",
        "30.0 [1/3] [1 failed]",
        "failed",
        "missing",
    ]
    assert [bold.text for bold in rendered(table).findall("table//strong")] == ["13.0", "13.0"]
    assert [cell.p_adjusted is None for cell in table.cells] == [True, False, False, False, True, True, True]
    assert SIGNATURE in to_markdown(table) and "the preceding row" in to_markdown(table)


def test_a_gain_that_changes_from_sample_to_sample_gets_no_mark_however_sure_each_sample_is():
    assert table_of([10.0, 10.1, 10.2], [14.0, 14.2, 14.3]).cells[1].significant == "better"
    assert table_of([10.0, 10.1, 10.2], [14.0, 10.9, 9.0]).cells[1].significant is None


@pytest.mark.parametrize("samples", [1, 3])
def test_one_run_a_row_gets_no_arrow_however_often_it_is_listed(samples):
    table = table_of([10.0] * samples, [14.0] * samples)
    cell = to_json(table)["rows"][1]["cells"][0]
    assert (cell["difference"], cell["significant"], cell["p_adjusted"], cell["untested"]) == (4, None, None, "one run")
    assert "↑" not in to_markdown(table) and "uparrow" not in to_latex(table)


@pytest.mark.parametrize(
    ("sweep_samples", "has_fixed_seed", "way"),
    [
        ([1], False, "with samples = [1, 2, 3] in the sweep's [table]."),
        ([1], True, "with samples = [1, 2, 3] and with no seed in the sweep's [table]."),
        ([1, 2], False, "without --samples."),
        ([1, 2], True, "with no seed in the sweep's [table] and without --samples."),
    ],
)
def test_the_caption_says_how_to_get_an_arrow(sweep_samples, has_fixed_seed, way):
    table = replace(table_of([10.0], [14.0]), sweep_samples=sweep_samples, seed=1 if has_fixed_seed else None)
    assert f"run lowres table {way}" in to_json(table)["caption"]


def test_advice_to_the_user_is_a_comment_in_latex():
    (line,) = (line for line in to_latex(table_of([8.0], [9.0])).splitlines() if "lowres table" in line)
    assert line.startswith("% For a test")


def test_a_collapsed_model_is_marked_in_every_format_and_neither_it_nor_its_neighbor_is_tested():
    collapsed = [record(bleu, collapsed=True) for bleu in (20.0, 20.1, 20.2)]
    table = table_of([1.0, 1.1, 1.2], collapsed, [5.0, 5.1, 5.2], [collapsed[0], 9.1, 9.2])
    shown = ["1.1 ± 0.1", "20.1 ± 0.1 [collapsed]", "5.1 ± 0.1", "12.8 ± 6.3 [1 collapsed]"]
    assert [row[2] for row in rendered_cells(table)] == shown
    assert [bold.text for bold in rendered(table).findall("table//strong")] == ["5.1"]
    assert "[collapsed]" in to_latex(table) and "[collapsed]" in str(table_grid(table).rows[1][2])
    assert [line["collapsed"] for line in csv.DictReader(io.StringIO(to_csv(table)))] == ["False", "True"] * 2
    assert [row["cells"][0]["collapsed"] for row in to_json(table)["rows"]] == [False, True] * 2


def test_rows_that_left_out_different_pairs_get_no_test_and_the_caption_has_the_counts():
    rows = [
        [record(base + step, left_out=count) for step in (0.0, 1.1, 2.0)]
        for base, count in ((1, 6), (9, 476), (18, 476))
    ]
    table = table_of(*rows)
    assert [(cell.untested, cell.significant) for cell in table.cells[1:]] == [("other pairs", None), (None, "better")]
    assert "for their length: 6 in row 1; 476 in rows 2, 3." in to_markdown(table)


def test_rows_that_have_not_run_count_in_the_correction():
    rows = [10.0, 11.0, 12.0], [10.45, 11.6, 12.75]
    alone, among_others = table_of(*rows), table_of(*rows, *[["missing"] * 3] * 4)
    assert among_others.cells[1].p_adjusted == pytest.approx(5 * alone.cells[1].p_adjusted)
    assert (alone.cells[1].significant, among_others.cells[1].significant) == ("better", None)


def column_of_ten(gain, noisy_row=0):
    """Row 6 gains over row 5, by amounts that scatter too widely for its own three pairs to prove it."""
    scores = 10 + np.arange(3) + np.random.default_rng(3).normal(0, 0.2, (10, 3))
    scores[4:6] = [[10.11, 10.92, 12.03], [9.93, 11.14, 11.99]]
    scores[5:] += gain
    if noisy_row:
        scores[noisy_row - 1] += [5, 1, 3]
    return scores.tolist()


def test_a_column_lends_its_knowledge_of_noise_unless_a_row_is_unstable():
    rows = column_of_ten(gain=1.0)
    assert table_of(*rows[4:6], *[["missing"] * 3] * 8).cells[1].significant is None
    assert [cell.significant for cell in table_of(*rows).cells] == [None] * 5 + ["better"] + [None] * 4
    unstable = table_of(*column_of_ten(gain=1.0, noisy_row=2))
    assert [cell.significant for cell in unstable.cells] == [None] * 5 + ["better"] + [None] * 4


def test_rows_that_share_their_runs_count_once_in_the_columns_noise():
    rows = column_of_ten(gain=1.0)
    repeated, padded = (table_of(*rows[4:7], *[filler] * 7) for filler in (rows[6], ["missing"] * 3))
    assert repeated.cells[1].difference.interval == padded.cells[1].difference.interval


@pytest.mark.parametrize(("share", "mark"), [(0.99, None), (1.01, "better")])
def test_the_captions_smallest_gain_is_where_the_arrow_appears(share, mark, monkeypatch):
    monkeypatch.setattr(np, "cov", lambda rows: np.zeros((3, 3)))  # `record` draws its noise by the score
    level = table_of(*column_of_ten(gain=0.0))
    assert "Smallest gain that could have earned a column's first arrow" in to_markdown(level)
    assert table_of(*column_of_ten(share * level.cells[5].detectable)).cells[5].significant == mark


def test_intervals_are_those_of_the_paired_t_test_and_shown_on_request():
    rows = [10.0, 11.0, 12.0], [10.5, 12.0, 13.5]
    table, expected = table_of(*rows), stats.ttest_rel(*rows[::-1]).confidence_interval()
    line = list(csv.DictReader(io.StringIO(to_csv(table))))[1]
    assert (float(line["low"]), float(line["high"])) == pytest.approx(expected, abs=0.002)
    assert "Δ" not in to_markdown(table)
    table.cells[1].shows_difference = True
    assert rendered_cells(table)[1][2] == "12.0 ± 1.5 Δ +1.00 [−0.24, 2.24]"
    assert r"$\Delta$ +1.00" in to_latex(table)


def test_one_run_listed_for_every_sample_has_no_deviation():
    assert rendered_cells(table_of([10.0, 10.0, 10.0]))[0][2] == "10.0"


def test_the_published_figure_and_our_difference_stand_beside_a_cell():
    table = table_of([12.96], [15.0], ["missing"], published=14.3)
    assert [row[2] for row in rendered_cells(table)] == ["13.0 (14.3, −1.3)", "15.0 (14.3, +0.7)", "missing (14.3)"]
    assert "not known to be the same" in to_markdown(table)
    line = next(csv.DictReader(io.StringIO(to_csv(replace(table, published_source="=Paper")))))
    assert line["published_source"] == "'=Paper" and "not known to be the same" in line["published_note"]


def test_the_caption_says_when_runs_trained_in_different_precisions():
    table = table_of([10.0], [11.0])
    assert "bf16" not in to_markdown(table)
    table.cells[1].records[0].runs[0].provenance[0] = Provenance.model_construct(precision="bf16")
    assert "Some runs trained in bf16 and some in fp32." in to_markdown(table)


def test_scores_of_different_signatures_or_resamples_are_never_mixed():
    with pytest.raises(InputError, match="different sacrebleu signatures"):
        check_comparable([record(1), record(2), record(3, signature="tok:zh")], BLEU)
    with pytest.raises(InputError, match="resampled differently"):
        check_comparable([record(1), record(2, draw="other")], BLEU)


def test_csv_and_json_hold_the_same_figures():
    table = table_of(*EVERY_KIND, sizes=("5k", "10k"))
    lines = list(csv.DictReader(io.StringIO(to_csv(table))))
    cells = [cell for row in json.loads(json.dumps(to_json(table), allow_nan=False))["rows"] for cell in row["cells"]]
    assert len(lines) == len(cells) == 14
    for line, cell in zip(lines, cells, strict=True):
        assert (line["size"], line["state"], line["signature"]) == (cell["size"], cell["state"], SIGNATURE)
        for key in ("mean", "deviation", "p_adjusted"):
            assert line[key] == "" if cell[key] is None else float(line[key]) == pytest.approx(cell[key], rel=1e-5)
    assert [sample["state"] for sample in cells[8]["samples"]] == ["finished", "missing", "failed"]
    assert (lines[2]["significant"], lines[8]["samples"]) == ("better", "1")


@given(
    st.one_of(st.just(AWKWARD), st.text("ab1&%_<>=|*`~$[]()!\\#;:/- ", min_size=1).map(lambda t: " ".join(t.split())))
)
def test_a_label_stays_text_in_markdown_csv_and_json(label):
    table = replace(table_of(["missing"], label=label), title="title")
    assert rendered_cells(table) == [["1", label, "missing"]]
    (line,) = csv.DictReader(io.StringIO(to_csv(table)))
    assert line["label"].removeprefix("'") == label and not line["label"].startswith(("=", "+", "-", "@"))
    assert to_json(table)["rows"][0]["label"] == label


def test_a_title_stays_text_in_markdown():
    assert rendered(table_of([1.0], label=AWKWARD)).find("p/strong").text == AWKWARD


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext")
@pytest.mark.parametrize("columns", [1, 3, 6])
def test_latex_compiles_within_the_margins_and_keeps_a_label_as_text(tmp_path, columns):
    sizes = ("5k", "10k", "20k", "40k", "80k", "165k")[:columns]
    label = r"=R&D 50% <i> #1 $2 {c} \d | -- [x]"
    body = to_latex(table_of(*EVERY_KIND, label=label, sizes=sizes, published=28.3))
    body += to_latex(table_of([1.0], label=AWKWARD + ' " ` !`'))
    document = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "table.tex").write_text(document, encoding="utf-8")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "table.tex"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0 and b"Overfull" not in done.stdout, done.stdout.decode(errors="replace")
    text = subprocess.check_output(["pdftotext", "-raw", "table.pdf", "-"], cwd=tmp_path).decode()
    assert "".join(text.split()).count("".join(label.split())) == len(EVERY_KIND) + 2  # the title and the source too
    assert text.count("13.0") == 2 * columns and text.count("↑") == columns + 1


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize(("width", "is_tiny"), [("12.2cm", True), ("16cm", False)])
def test_published_figures_are_tiny_only_on_a_page_too_narrow_for_more(tmp_path, width, is_tiny):
    sizes = ("5k", "10k", "20k", "40k", "80k", "165k")
    body = to_latex(table_of(*EVERY_KIND, sizes=sizes, published=28.3))
    preamble = rf"\documentclass{{article}}\usepackage{{booktabs}}\setlength{{\textwidth}}{{{width}}}"
    (tmp_path / "table.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "table.tex"]
    log = subprocess.check_output(command, cwd=tmp_path).replace(b"\n", b"")
    assert b"Overfull" not in log and (b"cmr5.pfb" in log) == is_tiny


@pytest.mark.parametrize(("outside", "best"), [([False, False, True], 1), ([True, True, True], 2)])
def test_a_row_with_outside_text_is_marked_and_never_outranks_one_without(outside, best):
    table = table_of([8.0], [9.0], [12.0])
    for cell, uses in zip(table.cells, outside, strict=True):
        cell.outside_text, cell.best = uses, False
    mark_best(table.rows)
    assert [cell.best for cell in table.cells] == [place == best for place in range(3)]
    assert ["[outside text]" in row[-1] for row in rendered_cells(table)] == outside
    assert [line["outside_text"] == "True" for line in csv.DictReader(io.StringIO(to_csv(table)))] == outside


def side_by_side(sizes):
    table = table_of(*EVERY_KIND[:2], label="a_b", sizes=sizes)
    table = replace(table, rows=[table.rows[0], replace(table.rows[1], latex_label=r"$\alpha$")], label="tab:main")
    return [replace(table, corpus_name=name, metric=metric) for name in ("one_1", "two") for metric in (BLEU, CHRF)]


def test_a_label_in_latex_is_for_latex_alone_and_a_whole_corpus_has_seeds():
    tables = side_by_side(["full"])
    assert "alpha" not in to_markdown(*tables) + to_csv(*tables) and r"2 & $\alpha$ & " in to_latex(*tables)
    assert "sets of one_1 and two, beam 5, trained on all pairs; mean ± standard deviation over seeds 1, 2, 3." in (
        to_markdown(*tables).replace("\\", "")
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_tables_side_by_side_fit_the_page_and_are_parted_where_they_cannot(tmp_path):
    with_intervals = side_by_side(["5k"])
    with_intervals[0].cells[1].shows_difference = True
    parts = side_by_side(["full"]), with_intervals, side_by_side(["5k", "full"]), side_by_side(["1k", "5k", "full"])
    body = "".join(to_latex(*tables) for tables in parts)
    document = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "table.tex").write_text(document, encoding="utf-8")
    assert b"Overfull" not in subprocess.check_output(["pdflatex", "-interaction=nonstopmode", "table"], cwd=tmp_path)
    labels = re.findall(r"newlabel\{(.*?)\}", (tmp_path / "table.aux").read_text())
    assert labels == ["tab:main"] * 3 + ["tab:main-one_1", "tab:main-two"]
