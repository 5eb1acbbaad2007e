"""`lowres report` and `lowres plot`, on sweeps whose scores are made up."""

# ruff: noqa: F401, F811  (imported fixtures)
import base64
import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace
from xml.etree import ElementTree

import lxml.html
import matplotlib
import pytest
import tomli_w
from hypothesis import example, given, settings
from hypothesis import strategies as st
from study_support import DROPOUT, SMOOTHING, FakeTraining, in_process, sweep, training

from lowres.core.errors import Interrupted, RunFailed, RunPruned
from lowres.core.settings.recipe import Recipe
from lowres.data.corpora.catalog import open_corpus
from lowres.data.corpora.storing import prepared_corpus, store_corpus
from lowres.data.corpora.subsets import select_subset
from lowres.experiments.bias.measures import BiasResult, Verdict
from lowres.experiments.sweep import load_sweep
from lowres.experiments.tables.ablation import load_ablation
from lowres.experiments.tables.plan import TablePlan
from lowres.experiments.tables.result_records import make_record, read_records
from lowres.experiments.tables.selection import select
from lowres.metrics.catalog import BLEU
from lowres.metrics.scoring import score
from lowres.reports.charts import layout
from lowres.reports.charts.curves import Curve, curves_topic
from lowres.reports.charts.drawing import canvas
from lowres.reports.charts.drawing.attention import draw_attention
from lowres.reports.charts.drawing.fonts import _upright_fonts, fonts_for
from lowres.reports.document import Chapter, Figures, Grid, Passage, Topic
from lowres.reports.html import following
from lowres.reports.html.page import to_html
from lowres.runs.evaluate import evaluation_spec, hypotheses_path
from lowres.runs.train import RunRequest
from lowres.store.identity import Decoding
from lowres.store.names import add_name
from lowres.store.run_records import Evaluation, RunInfo, Validation
from lowres.store.workspace import Workspace, write_lines

AWKWARD = "_R&D 5% <b>=</b> $a_{$ &amp;"
SENTENCES = [(f"<i>{n}</i> & $x$ %s", f"a b c d e f <script>{n}</script> g=h_i &amp; $") for n in range(12)]
TABLE = {
    "title": AWKWARD,
    "corpus": "few",
    "recipe": "tiny",
    "set": {"train.max_updates": 500, "train.validate_every": 100},
    "table": {
        "sizes": [20, "full"],
        "samples": [1, 2],
        "published": {"source": AWKWARD, "note": "Other data."},
        "rows": [
            {"label": AWKWARD, "published": {"20": 31.5, "full": 42.5}},
            {"set": {DROPOUT: 0.3}},
            {"label": "LSTM", "recipe": "tiny-rnn"},
        ],
    },
}


def evaluate(workspace, corpus, run_id, wrong_words):
    """Store an evaluation whose translations are the references with their first words spoiled."""
    references = [target for _, target in corpus.read("test")]
    lines = [" ".join(["x"] * wrong_words + line.split()[wrong_words:]) for line in references]
    spec = evaluation_spec([run_id], corpus.info, "test", Decoding())
    scores = score(lines, references, spec.bleu_tokenizer)
    evaluation = Evaluation(id=spec.id, spec=spec, corpus=corpus.info, split="test", scores=scores, seconds=1)
    evaluation.write(workspace.evaluations / f"{spec.id}.json")
    write_lines(hypotheses_path(workspace, evaluation), lines)
    return evaluation, lines, references


def fake_fit(workspace, info, should_prune=None):
    return FakeTraining().fit(workspace, info, None, None, should_prune, None, None)


def few(workspace):
    train = [(f"s{n}", f"t{n}") for n in range(40)]
    return store_corpus(workspace, "few", ("de", "en"), {"train": train, "valid": train[:3], "test": SENTENCES})


@pytest.fixture(scope="session")
def table_workspace(tmp_path_factory):
    """Rows 1 and 2 are finished. Row 3 has one score, and one more run that stopped half way."""
    folder = tmp_path_factory.mktemp("table")
    (folder / "ladder.toml").write_text(tomli_w.dumps(TABLE))
    workspace, ablation = Workspace(folder / "workspace"), load_ablation(load_sweep(folder / "ladder.toml"))
    corpus = few(workspace)
    for entry in TablePlan(workspace, ablation, select(ablation), []).entries:
        request = RunRequest(entry.recipes[0], select_subset(corpus, entry.size, entry.sample), entry.seed)
        size = request.subset.manifest.size
        info = RunInfo(id=request.id, spec=request.spec, corpus=corpus.info, size=size, sample=entry.sample)
        if entry.row.number < 3 or (entry.size, entry.sample) == ("20", 1):
            result = fake_fit(workspace, info)
            wrong_words = (6, 3, 5)[entry.row.number - 1] - entry.sample * (1 + (entry.size == "full")) // 2
            evaluation, lines, references = evaluate(workspace, corpus, info.id, wrong_words)
            make_record(evaluation, [result], lines, references).write_into(workspace.records)
        elif (entry.size, entry.sample) == ("full", 1):
            with pytest.raises(RunPruned):
                fake_fit(workspace, info, lambda point: point.update == 200)
    return folder


@pytest.fixture
def table_sweep(table_workspace, workspace):
    shutil.copytree(table_workspace / "workspace", workspace.root)
    return table_workspace / "ladder.toml"


@pytest.fixture
def figures(monkeypatch, tmp_path):
    """Every matplotlib figure that a command draws. Rendering is most of the time, so none is rendered."""
    drawn = []

    def keep(draw, *_):
        with matplotlib.rc_context(canvas.STYLE):
            drawn.append(canvas.Figure())
            draw(drawn[-1])
        if drawn[-1].get_figwidth() == layout.NARROW:
            drawn.pop()
        return b""

    monkeypatch.setattr(layout, "render", keep)
    monkeypatch.chdir(tmp_path)
    return drawn


@pytest.fixture
def page(lowres, tmp_path):
    def write(*arguments):
        path = lowres("report", *arguments, "--output", tmp_path / "page.html", "--json").json["report"]
        return lxml.html.parse(path).getroot()

    return write


def text_of(page, section):
    return " ".join(page.get_element_by_id(section).text_content().split())


def grid_of(page, section, index=0):
    grid = page.get_element_by_id(section).find_class("grid")[index]
    return [[cell.text_content() for cell in row] for row in grid.find("tbody")]


def picture_of(page, section):
    return base64.b64decode(page.get_element_by_id(section).find(".//img").get("src").partition(",")[2])


def panels_of(figure):
    return {axes.get_title(): axes for axes in figure.axes}


def legend_of(figure):
    return [text.get_text() for legend in figure.findobj(matplotlib.legend.Legend) for text in legend.get_texts()]


def test_committed_records_alone_make_a_page_without_torch(workspace, tmp_path):
    code = "import sys, lowres.cli; sys.exit(lowres.cli.run(['report', 'small_iwslt', '--corpus', 'iwslt14']) or "
    code += "bool({'torch', 'wandb'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) == b"small_iwslt.html\n"
    page = lxml.html.parse(tmp_path / "small_iwslt.html").getroot()
    assert [row[1] for row in grid_of(page, "table-table")] == ["Transformer", "LSTM with attention"]
    assert "Only one size" in text_of(page, "table-size") and "hold no text" in text_of(page, "table-translations")
    assert len(page.findall(".//img")) == 3 and not workspace.root.exists()
    assert all(link.startswith(("data:", "#")) for _, _, link, _ in page.iterlinks())


def test_a_half_finished_table_shows_what_the_table_command_does(table_sweep, page, lowres, figures):
    report, table = page(table_sweep), lowres("table", table_sweep, "--no-train", "--json").json
    for shown, row in zip(grid_of(report, "table-table"), table["rows"], strict=True):
        for text, cell in zip(shown[2:], row["cells"], strict=True):
            assert text.startswith("missing" if cell["mean"] is None else f"{cell['mean']:.1f}")
    assert "3 of the 12 scores are missing" in text_of(report, "table-table")
    assert "--published adds them" in text_of(report, "table-size")
    size, small_curves, full_curves, effects, _ = figures
    assert "some samples are missing" in legend_of(size)
    assert (legend_of(small_curves)[2], legend_of(full_curves)[2]) == (
        "3: LSTM (1 of 2 runs)",
        "3: LSTM (1 of 2 runs, interrupted)",
    )
    gains = [cell["difference"] for cell in table["rows"][1]["cells"]]
    assert [bar.get_width() for axes in effects.axes for bar in axes.patches] == pytest.approx(gains)


def test_the_size_figure_keeps_published_figures_apart_from_ours(table_sweep, lowres, figures):
    assert lowres("plot", "size", table_sweep, "--published", "--rows", 1).out == "size.png\n"
    cells = lowres("table", table_sweep, "--no-train", "--json").json["rows"][0]["cells"]
    published, ours = figures[0].axes[0].lines[:2]
    assert (published.get_xydata().tolist(), published.get_linestyle()) == ([[20, 31.5], [40, 42.5]], "--")
    assert (list(ours.get_ydata()), ours.get_linestyle()) == ([cell["mean"] for cell in cells], "-")
    assert legend_of(figures[0])[1:] == ["measured with lowres", f"published by {AWKWARD}"]
    assert figures[0].get_supxlabel() == "Other data."


def test_curves_show_both_losses_and_their_gap(table_sweep, lowres, figures):
    lowres("plot", "curves", table_sweep, "--rows", 2, "--sizes", 20)
    bleu = [29 * step / 5 for step in range(1, 6)]  # what FakeTraining gives dropout 0.3
    drawn = [list(axes.lines[0].get_ydata()) for axes in figures[0].axes]
    expected = [[50 - each for each in bleu], bleu, [1] * 5, [49 - each for each in bleu]]
    assert drawn == [pytest.approx(values) for values in expected]
    lowres("plot", "curves", table_sweep, "--rows", 2, "--sizes", 20, "--metric", "chrf")
    score = panels_of(figures[1])["validation chrF++"].lines[0]
    assert list(score.get_ydata()) == pytest.approx([2 * each for each in bleu])


def test_a_band_spans_the_samples_and_a_slight_late_rise_fills_a_panel(figures):
    def run(*losses):
        scores = {"seconds": 0, "train_loss": 1, "bleu": 0, "chrf": 0, "length_ratio": 1, "distinct_share": 1}
        return [Validation(update=100 * n, loss=loss, **scores) for n, loss in enumerate(losses, 1)]

    def draw(*curves):
        topic = curves_topic({"": [Curve("", n, runs, Recipe()) for n, runs in enumerate(curves)]}, BLEU)
        layout.render_charts(topic.charts, "png")
        return panels_of(figures[-1]), topic.notes

    panels, _ = draw([run(90, 4, 3, 3.02, 3.04), run(70, 6, 5)], [run(80, 9, 8, 7)])
    loss, rise = panels["validation loss"], panels["rise in validation loss"]
    mean, longer, _ = (line.get_xydata().tolist() for line in loss.lines)
    assert (mean, longer) == ([[100, 80], [200, 5], [300, 4]], [[300, 3], [400, 3.02], [500, 3.04]])
    band = {tuple(corner) for corner in loss.collections[0].get_paths()[0].vertices.tolist()}
    assert band == {(100, 70), (100, 90), (200, 4), (200, 6), (300, 3), (300, 5)}
    assert 0.04 < rise.get_ylim()[1] < 0.05
    assert 9 < draw([run(80, 9, 8, 7)])[0]["validation loss"].get_ylim()[1] < 10
    panels, (note,) = draw([run(5)], [run(4)])
    assert "one validation" in note and len(panels) == 4
    assert [line.get_xydata().tolist() for line in panels["validation loss"].lines] == [[[0, 5]], [[1, 4]]]


def test_no_two_systems_share_a_color():
    colors = [layout.style_of(index)["color"] for index in range(200)]
    assert len({*colors, layout.BLUE, layout.RED, layout.GRAY, layout.DARK}) == 204


def test_a_system_keeps_its_color_across_a_page(sweep, training, lowres, page, figures):
    path = sweep(sizes=[100, 200], trials=3, pruner="none", enqueue=[{DROPOUT: 0.3}, {DROPOUT: 0.1}, {}])
    rows = [{"label": "plain"}, {"label": "dropped", "set": {DROPOUT: 0.1}}]
    path.write_text(path.read_text() + tomli_w.dumps({"table": {"sizes": [100], "samples": [1], "rows": rows}}))
    lowres("study", path)
    report, colors = page(path), {}
    for legend in (legend for figure in figures for legend in figure.findobj(matplotlib.legend.Legend)):
        for text, handle in zip(legend.get_texts(), legend.legend_handles, strict=True):
            colors.setdefault(handle.get_color(), set()).add(text.get_text())
    systems = [{"1: plain", "trial 2: base recipe", "base recipe"}, {"2: dropped", "trial 1: dropout 0.1"}]
    assert all(names in colors.values() for names in [*systems, {"trial 0: dropout 0.3"}, {"best trial"}])
    assert [heading.text for heading in report.find_class("grid")[0].iter("th")] == ["#", "System", "BLEU, 100"]
    assert report.findtext(".//h3").startswith("generated (tokenized, lower-cased text), 100 pairs")


def test_runs_are_shown_by_prefix_name_or_folder_finished_or_not(table_sweep, lowres, page, figures, workspace):
    plan = lowres("table", table_sweep, "--dry-run", "--json").json["plan"]
    first, second = (run["run"] for run in plan[:2])
    (stopped,) = (run["run"] for run in plan if run["state"] == "interrupted")
    add_name(workspace, second, "dropped")
    shutil.copytree(workspace.runs / first, "copy")
    report = page("copy", "dropped", stopped[:6], second)
    states = [["copy", "finished", "500", "17.00"], ["dropped", "finished", "500", "29.00"]]
    assert [row[:4] for row in grid_of(report, "runs-runs")] == [*states, [stopped[:8], "interrupted", "200", "6.80"]]
    assert ["dropout", "0", "0.3", "0"] in grid_of(report, "runs-runs", 1)
    assert [len(line.get_xdata()) for line in figures[0].axes[0].lines] == [5, 5, 2]
    assert lowres("plot", "curves", first, "dropped", "--metric", "chrf").out == "curves.png\n"
    assert legend_of(figures[-1]) == [f"{first[:8]}: dropout 0", "dropped: dropout 0.3"]
    assert "validation chrF++" in panels_of(figures[-1])
    for arguments, message in [
        (["plot", "size", first], "for runs, try curves"),
        (["report", first, "--rows", 1], "--rows would be ignored"),
        (["report", first, "model.width=8"], "model.width would be ignored"),
        (["report", first, table_sweep], "one sweep, or one or more runs"),
        (["report", first, "--metric", "blue"], "did you mean bleu"),
    ]:
        assert message in lowres(*arguments).error


def test_a_followed_page_reloads_until_its_study_ends(
    sweep, training, lowres, figures, monkeypatch, tmp_path, workspace
):
    path, seen = sweep(trials=2, pruner="none"), []

    def look():
        page = lxml.html.parse(tmp_path / "search.html").getroot()
        states = [row[1] for row in grid_of(page, "study-trials")] if page.find_class("grid") else []
        return states, "data-reload" in page.body.attrib

    def follow(*steps):
        """Each of the follower's pauses takes a step, as another process would."""
        pending = list(steps)

        def sleep(seconds):
            if pending:
                seen.append(look())
                pending.pop(0)()

        monkeypatch.setattr(following, "time", SimpleNamespace(**vars(time) | {"sleep": sleep}))
        return lowres("report", path, "train.max_updates=200", "--follow", "--output", "search.html")

    def study(trouble=lambda spec, update: None):
        training.before_validation = trouble
        lowres("study", path, "train.max_updates=200")

    def stop(*_):
        raise Interrupted(signal.SIGTERM)

    assert follow(stop).status == 0 and (seen.pop(), look()) == (([], True), ([], False))
    monkeypatch.setattr(following, "IDLE_SECONDS", 0)
    assert "nothing had run" in follow().err
    ended = follow(lambda: study(lambda *_: len(training.trained) == 3 and stop()), study)
    assert seen == [([], True), (["complete", "interrupted"], True)] and look() == (["complete"] * 2, False)
    assert ended.out == "search.html\n" and "had ended" in ended.err
    (listed,) = workspace.studies.glob("*/trials.json")
    listed.write_text(listed.read_text().replace('"winner"', '"unnamed"'))
    assert "damaged" in follow(lambda: listed.write_text("{")).error and look() == (["complete"] * 2, False)


def test_names_and_sentences_stay_text_and_plot_writes_the_pages_figures(table_sweep, page, lowres, tmp_path):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        report = page(table_sweep, "--published", "--sizes", 20)
        lowres("plot", "effects", table_sweep, "--published", "--sizes", 20, "--output", tmp_path / "effects.svg")
    assert (tmp_path / "effects.svg").read_bytes() == picture_of(report, "table-effects")
    assert report.findtext(".//title") == report.findtext(".//h1") == grid_of(report, "table-table")[0][1] == AWKWARD
    for section in ("table-size", "table-curves"):
        assert f"1: {AWKWARD}" in ElementTree.fromstring(picture_of(report, section)).itertext()
    passages = [[cell.text for cell in passage.iter("td")] for passage in report.find_class("passage")]
    assert 3 <= len(passages) <= 7 and all((source, reference) in SENTENCES for source, reference, *_ in passages)
    assert all(first == "x " * 6 + reference.split(" ", 6)[6] for _, reference, first, *_ in passages)
    assert not report.xpath("//script | //i")


@settings(max_examples=20)
@given(st.text("&%_<>=$\"'`{}/!-;#ab", min_size=1))
@example("`lowres <b>`")
def test_any_text_stays_text_in_every_place_of_a_page(text):
    grid, passage = Grid(text, [text], [[text, Figures(text)]]), Passage(text, (text, text), text, text, [(text, text)])
    topic = Topic(text, text, [text], [grid], [], [passage])
    page = lxml.html.fromstring(to_html(text, text, [Chapter("table", {"table": topic})]))
    places = page.xpath("//title | //h1 | //h2 | //h3 | //a | //p | //caption | //td | //thead//th")
    assert len(places) == 15 and {place.text_content() for place in places} == {text}


@pytest.mark.parametrize(("suffix", "magic"), [("png", b"\x89PNG"), ("PDF", b"%PDF")])
def test_published_figures_are_drawn_in_an_empty_workspace(suffix, magic, lowres, tmp_path):
    path = tmp_path / f"size.{suffix}"
    drawn = lowres("plot", "size", "araabi_table2", "--published", "--rows", "2,10", "--output", path, "--json").json
    assert path.read_bytes().startswith(magic) and b"/Type3" not in path.read_bytes()
    assert "every figure here is published" in drawn["notes"][0]


def test_a_study_shows_its_trials_effects_and_importances(sweep, training, lowres, page, figures):
    path = sweep(trials=None, sampler="grid", pruner="none", finalists=2)
    answer, report = lowres("study", path, "--json").json, page(path)
    assert [row[2] for row in grid_of(report, "study-trials")] == [
        f"{trial['value']:.2f}" for trial in answer["trials"]
    ]
    assert [row[3] for row in grid_of(report, "study-trials", 1)] == ["30.00", "29.00"]
    history, curves, effects, _, _, importance = figures
    stairs = history.axes[0].lines[0].get_ydata()
    assert list(stairs[:-1]) == [max(trial["value"] for trial in answer["trials"][: n + 1]) for n in range(36)]
    labels = legend_of(curves)
    assert labels[10:] == ["26 more"] and labels[0].endswith("dropout 0.3, label smoothing 0.1")
    assert any(label.endswith("base recipe") for label in labels)
    penalty = 10 * sum(abs(tenths / 10 - 0.1) for tenths in range(6)) / 6  # smoothing's, averaged over its values
    means = [30 - 40 * abs(tenths / 10 - 0.3) - penalty for tenths in range(6)]
    assert list(effects.axes[0].lines[0].get_ydata()) == pytest.approx(means)
    assert [bar.get_width() for bar in importance.axes[0].patches] == list(answer["importances"].values())
    assert "Only one size" in text_of(report, "study-size")


def test_a_stopped_study_says_what_it_lacks(sweep, training, lowres, page, figures):
    def trouble(spec, update):
        if spec.recipe.regularization.dropout == 0.2:
            raise RunFailed(AWKWARD)
        if spec.recipe.regularization.dropout == 0.4 and update == 300:
            raise Interrupted(15)

    training.before_validation = trouble
    path = sweep(enqueue=[{DROPOUT: rate} for rate in (0.1, 0.2, 0.4)])
    assert "has not begun search-generated-200" in text_of(page(path), "study-trials")
    assert lowres("study", path).status == 143
    report = page(path)
    assert [row[1] for row in grid_of(report, "study-trials")] == ["complete", "failed", "interrupted"]
    assert f"failed: {AWKWARD}" in text_of(report, "study-trials")
    assert "need 30 distinct complete or pruned trials, and search-generated-200 has 1" in text_of(
        report, "study-importance"
    )
    assert legend_of(figures[1]) == ["trial 0: dropout 0.1", "trial 2: dropout 0.4 (interrupted)"]
    assert "two values" in lowres("plot", "effects", path).error
    assert "has search-generated-200" in lowres("plot", "curves", path, "--name", "other").error
    changed = page(sweep(set={"model.width": 16}, space={SMOOTHING: [0.1, 0.2]}))
    assert "model.width was" in text_of(changed, "study-trials") and len(grid_of(changed, "study-trials")) == 3


def test_a_study_at_several_sizes_is_found_and_shows_evaluated_trials(
    sweep, training, lowres, page, figures, workspace
):
    corpus, path = few(workspace), sweep(corpus="few", sizes=[10], trials=2, enqueue=[{}, {DROPOUT: 0.3}])
    answer = lowres("study", path, "--sizes", "10,full", "--json").json
    evaluate(workspace, corpus, answer["best"]["run"], wrong_words=1)
    assert "trial 1: dropout 0.3, beam 5x b c" in text_of(page(path), "study-translations")
    lowres("plot", "size", path)
    lines = [line.get_xydata().tolist() for line in figures[-1].axes[0].lines if line.get_marker() == "None"]
    assert lines == [[[10, 58], [40, 58]], [[10, 34], [40, 34]]]  # one-word references are ranked by chrF++


def test_a_greedy_search_compares_only_the_rivals_of_each_step(sweep, training, lowres, figures):
    steps = [{DROPOUT: [0.1, 0.3]}, {SMOOTHING: [0.1, 0.4]}, {"model.layers": [1]}]
    path = sweep(space=None, trials=None, finalists=None, steps=steps)
    for command in (["study"], ["plot", "effects"], ["plot", "importance"]):
        assert lowres(*command, path).status == 0
    effects, importance = figures
    assert [list(axes.lines[0].get_ydata()) for axes in effects.axes] == [[17, 21, 29], [29, 30, 27], [30, 30]]
    assert [bar.get_width() for bar in importance.axes[0].patches] == [12, 1, 0]
    labels = [label.get_text() for label in importance.axes[0].get_yticklabels()]
    assert labels == ["dropout (0 → 0.3)", "label smoothing (0 → 0.1)", "layers (kept)"]


def forget(workspace, corpus):
    """`generated` stands in for a corpus that would be downloaded: both are prepared on first use."""
    (workspace.root / "corpora" / f"{corpus}.json").unlink()


def test_a_study_with_helpers_names_them_qualifies_its_curves_and_prepares_none(
    sweep, training, lowres, page, figures, workspace
):
    few(workspace)
    space = {"transfer.helpers": ["", "generated:20"]}
    path = sweep(corpus="few", sizes=[10], sampler="grid", finalists=2, space=space, set={"train.ema_decay": 0.9})
    assert lowres("study", path).status == 0
    report = page(path)
    assert {row[4] for row in grid_of(report, "study-trials")} == {"none", "generated:20"}
    assert len(grid_of(report, "study-trials", 1)) == 2
    notes = ("differ in their vocabularies", "With helpers", "weights are averaged")
    assert all(note in text_of(report, "study-curves") for note in notes)
    forget(workspace, "generated")
    assert len(grid_of(page(path), "study-trials")) == 2 and not prepared_corpus(workspace, "generated")


def test_no_train_prepares_no_helper_to_score_a_finished_run(lowres, workspace, tmp_path):
    rows = [{"set": {"transfer.helpers": "generated:20"}}, {"set": {"transfer.helpers": ""}}]
    path, corpus = tmp_path / "helped.toml", few(workspace)
    path.write_text(tomli_w.dumps(TABLE | {"table": {"rows": rows}}))
    open_corpus(workspace, "generated")
    request = RunRequest(load_ablation(load_sweep(path)).rows[0].recipes["full"][0], select_subset(corpus, "full", 1))
    result = fake_fit(workspace, RunInfo(id=request.id, spec=request.spec, corpus=corpus.info, size=40, sample=1))
    evaluation, lines, references = evaluate(workspace, corpus, result.id, 1)
    make_record(evaluation, [result], lines, references).write_into(tmp_path / "records" / "helped")
    forget(workspace, "generated")
    table = lowres("table", path, "--no-train", "--split", "valid", "--json").json
    assert table["rows"][0]["cells"][0]["state"] == "missing" and not prepared_corpus(workspace, "generated")
    assert table["rows"][1]["label"] == "1 + helpers (generated:20 → none)"


def test_a_bias_table_says_why_a_figure_lacks_its_scores(table_sweep, page, figures, workspace, monkeypatch):
    monkeypatch.setattr("lowres.experiments.tables.plan.target_language", lambda corpus: "de")
    noise = BiasResult.of([Verdict("pilot", "male", said, None, False) for said in ("male", "female")], "signature")
    for record in read_records([workspace.records]).values():
        record.model_copy(update={"bias": noise}).write_into(workspace.records)
    report = page(table_sweep, "--metric", "accuracy")
    assert all("found in under 50%" in text_of(report, section) for section in ("table-size", "table-effects"))
    assert not any(note in text_of(report, "table-size") for note in ("No cell has a score", "--published"))
    assert "M:F is not tested" in text_of(page(table_sweep, "--metric", "male_to_female"), "table-effects")


def test_several_objectives_draw_the_pareto_front(sweep, training, lowres, figures):
    training.score = lambda spec: {8: 10, 16: 5, 32: 20}[spec.recipe.model.width]
    path = sweep(objectives=["bleu", "parameters"], sampler="grid", space={"model.width": [8, 16, 32]})
    assert lowres("study", path).status == lowres("plot", "trials", path).status == 0
    assert figures[0].axes[0].lines[0].get_xydata().tolist() == [[8, 10], [32, 20]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("report small_iwslt --output page.pdf", "must end in .html"),
        ("report small_iwslt --name x", "--name would be ignored"),
        ("report small_grid --rows 1", "--rows would be ignored"),
        ("report small_grid --no-records", "--records would be ignored"),
        ("report small_grid --section table", "has no [table] section"),
        ("report small_iwslt --published", "has no [table.published]"),
        ("plot size araabi_table2 --output size.gif", "must end in"),
        ("plot size araabi_table2 --no-records", "--published adds them"),
        ("plot importance small_iwslt", "Only a study"),
        ("report quikstart", "did you mean quickstart"),
        ("plot trials quickstart", "has not begun"),
    ],
)
def test_what_cannot_be_shown_gets_one_message_and_no_file(arguments, message, lowres, figures, tmp_path):
    assert message in lowres(*arguments.split()).error
    assert not list(tmp_path.iterdir())


def needs_font(family):
    if family not in {font.name for font in _upright_fonts()}:
        pytest.skip(f"needs the font {family}")


def test_tone_marks_get_a_font_that_stacks_them():
    needs_font("Noto Sans")
    assert fonts_for("▁Ọ̀rọ̀") == (["Noto Sans", "DejaVu Sans"], set())


def test_a_font_installed_after_matplotlibs_first_use_is_found(monkeypatch):
    needs_font("Noto Sans CJK JP")
    manager = matplotlib.font_manager.fontManager
    monkeypatch.setattr(manager, "ttflist", [font for font in manager.ttflist if "CJK" not in font.name])
    _upright_fonts.cache_clear()
    families, missing = fonts_for("図書館")
    assert not missing and "Sans CJK" in families[1]


def test_a_han_character_takes_the_shape_of_its_language_and_embeds_cleanly(tmp_path):
    needs_font("Noto Sans CJK JP")

    def picture(language, form):
        return canvas.render(
            lambda figure: draw_attention(figure, ["直"], ["x"], [[1]], "", (language, "en")), form, 99
        )

    assert picture("zh", "png") != picture("ja", "png")
    if shutil.which("pdffonts"):
        (tmp_path / "map.pdf").write_bytes(picture("ja", "pdf"))
        assert subprocess.run(["pdffonts", tmp_path / "map.pdf"], capture_output=True, check=True).stderr == b""
