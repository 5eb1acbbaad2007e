"""`lowres plot regularizers` and `interaction`, from a study with planted effects and from shipped records."""

# ruff: noqa: F401, F811  (imported fixtures)
import numpy as np
import pytest
from run_support import SETTINGS, store
from study_support import DROPOUT, SMOOTHING, in_process, sweep, training

import lowres as api
from lowres.reports.charts import layout
from lowres.reports.charts.drawing import canvas

PLANTED = {
    ("dropout", "Transformer", 100): 4,
    ("dropout", "Transformer", 400): 1,
    ("dropout", "RNN", 100): 2,
    ("dropout", "RNN", 400): -2,
    ("label smoothing", "Transformer", 100): -1,
    ("label smoothing", "Transformer", 400): 0,
    ("label smoothing", "RNN", 100): 1.5,
    ("label smoothing", "RNN", 400): 3,
}
# Dropout mostly comes with smoothing and with a higher learning rate, so plain means would mix up all three.
TRIED = [(0, 0, 1), (0, 0, 2), (0, 0, 3), (0.2, 0.1, 2), (0.2, 0.1, 3), (0.2, 0.1, 1), (0.2, 0, 3), (0, 0.1, 1)]
# One draw serves all four groups: of eight independent intervals, one would miss a third of the time.
NOISE = np.random.default_rng(0).normal(0, 0.1, len(TRIED))
PLUGIN = """
import lowres

class Flip(lowres.Regularizer):
    by: float = 0.0

    def embeddings(self, embedded):
        return embedded * (1 - self.by)
"""


@pytest.fixture
def figures(monkeypatch, tmp_path):
    drawn = []

    def keep(draw, *_):
        drawn.append(canvas.Figure())
        draw(drawn[-1])
        return b""

    monkeypatch.setattr(layout, "render", keep)
    monkeypatch.chdir(tmp_path)
    return drawn


def bars(axes):
    """Each drawn point's interval, from left to right."""
    segments = [container[2][0].get_segments()[0] for container in axes.containers if container[2]]
    return [(low, high) for (_, low), (_, high) in sorted(segments, key=lambda segment: segment[0, 0])]


def test_the_figure_recovers_effects_planted_in_an_unbalanced_study(lowres, sweep, training, figures):
    trials = [
        {"model.kind": kind, DROPOUT: float(dropout), SMOOTHING: float(smoothing), "train.learning_rate": rate / 1000}
        for kind in ("transformer", "rnn")
        for dropout, smoothing, rate in TRIED
    ]
    space = {key: sorted({trial[key] for trial in trials}) for key in trials[0]}
    path = sweep(
        set={"train.max_updates": 100}, sizes=[100, 400], trials=16, enqueue=trials, space=space, pruner="none"
    )
    for pairs in (100, 400):

        def score(spec, pairs=pairs):
            rates, network = spec.recipe.regularization, "RNN" if spec.recipe.model.kind == "rnn" else "Transformer"
            gain = PLANTED["dropout", network, pairs] * (rates.dropout > 0)
            gain += PLANTED["label smoothing", network, pairs] * (rates.label_smoothing > 0)
            rate = round(1000 * spec.recipe.train.learning_rate)
            return 15 + gain + 2 * rate + NOISE[TRIED.index((rates.dropout, rates.label_smoothing, rate))]

        training.score = score
        api.study(path, sizes=[pairs])

    found = api.plot("regularizers", path).estimates
    assert {(each.setting, each.network, each.pairs) for each in found.itertuples()} == set(PLANTED)
    panels = {axes.get_title(): bars(axes) for axes in figures[-1].axes}
    assert list(panels) == ["dropout\n0 → 0.2", "label smoothing\n0 → 0.1"]
    for title, drawn in panels.items():
        truths = [PLANTED[title.split("\n")[0], name, pairs] for pairs in (100, 400) for name in ("Transformer", "RNN")]
        for (low, high), truth in zip(drawn, truths, strict=True):
            assert truth - 0.7 < low < truth < high < truth + 0.7

    crossed = api.plot("interaction", path, of=["label smoothing", "dropout"], narrow=True).estimates
    assert len(crossed) == 4 and (crossed.effect.abs() < 0.7).all()
    assert [axes.get_xlabel() for axes in figures[-1].axes] == ["label smoothing"] * 4
    assert figures[-1].get_figwidth() == layout.NARROW
    rate = api.plot("regularizers", path, of="learning_rate=0.003,0.001").estimates
    assert list(rate.effect) == pytest.approx([-4] * 4, abs=0.4)


def test_a_ladder_of_single_runs_gets_its_steps_without_intervals_and_no_interaction(lowres, figures):
    found = api.plot("regularizers", "araabi_table2_cpu", corpus="iwslt14").estimates.set_index("setting")
    scores = api.table("araabi_table2_cpu", corpus="iwslt14", no_train=True).cells.set_index("row").score
    assert found.effect["dropout"] == pytest.approx(scores[5] - scores[4]) and found.low.isna().all()
    assert "too few runs for an interval" in [text.get_text() for text in figures[-1].subfigs[0].legends[0].get_texts()]
    for arguments, message in {
        ("interaction",): "each low and high with the other low and high",
        ("interaction", "--of", "dropout"): "give --of twice",
        ("regularizers", "--of", "droput"): "did you mean dropout",
        ("size", "--of", "dropout"): "--of would be ignored",
    }.items():
        assert message in lowres("plot", arguments[0], "araabi_table2_cpu", "--corpus", "iwslt14", *arguments[1:]).error


def test_a_plugin_has_its_effect_and_a_second_decoding_is_no_replicate(workspace, figures, monkeypatch, tmp_path):
    monkeypatch.setattr("lowres.experiments.tables.result_records.is_collapsed", lambda *_: False)
    store(workspace)
    (plugin := tmp_path / "flip.py").write_text(PLUGIN)
    plain = {"corpus": "mine", "recipe": "tiny", "set": SETTINGS | {"train.checkpoint_every": 3}}
    table = {"metric": "chrf", "decoding": {"beam": 1}, "rows": [{}]}
    api.table(plain | {"table": table})  # the first row's record knows of no plug-in, and saved at another interval
    wide = {"decoding": {"beam": 2}}
    rows = [{}, {"set": {"flip.by": 9.0}}, wide, {"recipe": "tiny"} | wide]
    made = api.table(plain | {"set": SETTINGS, "table": table | {"rows": rows}}, plugins=plugin)
    (found,), scores = api.plot("regularizers", made).estimate_rows, made.cells.score
    assert (found["setting"], found["start"], found["end"], found["low"]) == ("flip by", 0, 9, None)
    assert found["effect"] == pytest.approx(scores[1] - scores[0]) and scores[1] != scores[0]
