import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowres.core.settings.labels import describe_changes
from lowres.core.settings.loading import shipped_folder
from lowres.core.settings.recipe_files import load_recipe
from lowres.data.corpora.subsets import parse_size
from lowres.experiments.sweep import load_sweep
from lowres.experiments.tables.ablation import load_ablation

LADDER = """
[[table.rows]]
[[table.rows]]
set = {"regularization.dropout" = 0.3}
[[table.rows]]
set = {model.layers = 1, model.distance_bias = true}
"""


@pytest.fixture
def sweep(tmp_path):
    def write(text, top=""):
        path = tmp_path / "sweep.toml"
        path.write_text(f'corpus = "generated"\nrecipe = "tiny"\n{top}\n[table]\n{text}')
        return path

    return write


def rows_of(path):
    return load_ablation(load_sweep(path)).rows


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        (
            "cumulative",
            [
                ("base", None, 0, 2),
                ("1 + dropout (0 → 0.3)", 1, 0.3, 2),
                ("2 + layers (2 → 1), distance bias", 2, 0.3, 1),
            ],
        ),
        (
            "independent",
            [
                ("base", None, 0, 2),
                ("1 + dropout (0 → 0.3)", 1, 0.3, 2),
                ("1 + layers (2 → 1), distance bias", 1, 0, 1),
            ],
        ),
        (
            "leave-one-out",
            [
                ("base with every change", None, 0.3, 1),
                ("1 − dropout (0.3 → 0)", 1, 0, 1),
                ("1 − layers (1 → 2), distance bias", 1, 0.3, 2),
            ],
        ),
    ],
)
def test_the_mode_decides_what_a_row_builds_on(sweep, mode, expected):
    rows = rows_of(sweep(f'mode = "{mode}"\n{LADDER}'))
    assert [
        (
            row.label,
            row.baseline,
            row.recipes["full"][0].regularization.dropout,
            row.recipes["full"][0].model.decoder_layers,
        )
        for row in rows
    ] == expected


def test_a_row_with_a_recipe_starts_anew_but_keeps_the_sweeps_own_settings(sweep):
    text = LADDER + 'decoding = {beam = 2}\n[[table.rows]]\nrecipe = "tiny-rnn"\n[[table.rows]]\nset.model.cell = "gru"'
    *_, third, rnn, gru = rows_of(sweep(text, '[set]\n"train.max_updates" = 7'))
    assert rnn.recipes["full"] == (load_recipe("tiny-rnn", {"train.max_updates": 7}),)
    assert (third.decoding.beam, rnn.decoding.beam) == (2, 5)
    assert (rnn.label, gru.label) == ("tiny-rnn", "4 + cell (lstm → gru)")


def test_decoding_and_ensemble_rows_add_no_recipe(sweep):
    text = f"""decoding = {{beam = 3}}\n{LADDER}
[[table.rows]]
decoding = {{replace_unknown = true}}
[[table.rows]]
ensemble = ["base", 3, 4]
"""
    first, _, third, replaced, ensemble = rows_of(sweep(text, '[set]\n"subwords.kind" = "word"'))
    assert (replaced.label, replaced.recipes["full"]) == ("3 + unknown-word replacement", third.recipes["full"])
    assert (ensemble.label, ensemble.recipes["full"]) == (
        "ensemble of 1, 3, 4",
        first.recipes["full"] + third.recipes["full"],
    )
    assert ensemble.decoding.replace_unknown and ensemble.decoding.beam == 3


def test_a_row_may_have_a_recipe_for_each_size_and_later_rows_build_on_each(lowres, sweep):
    first = '[[table.rows]]\nrecipe = "tiny"\nrecipe_by_size = {200 = "tiny-rnn"}'
    path = sweep(f"sizes = [100, 200]\n{first}\n[[table.rows]]\nset.train.max_updates = 7")
    rows = rows_of(path)
    assert rows[0].label == "tiny / tiny-rnn"
    short = {"train.max_updates": 7}
    assert rows[1].recipes == {"100": (load_recipe("tiny", short),), "200": (load_recipe("tiny-rnn", short),)}
    bad = path.with_name("bad.toml")
    bad.write_text(path.read_text() + "\nset.model.heads = 2")
    assert "row 2 at 200" in lowres("table", bad).error
    rnn = lowres("train", "tiny-rnn", "--corpus", "generated", "--size", 200, "train.max_updates=7", "--json").json
    plan = lowres("table", path, "--dry-run", "--json").json["plan"]
    assert [(run["row"], run["size"]) for run in plan if run["run"] == rnn["run"]] == [(2, "200")]


def test_a_named_baseline_replaces_every_rows_own(sweep):
    assert [row.baseline for row in rows_of(sweep(f"baseline = 2\n{LADDER}"))] == [2, None, 2]


def test_a_row_that_changes_nothing_says_so(sweep):
    assert rows_of(sweep(LADDER + "[[table.rows]]\nset.model.layers = 1"))[-1].label == "same as 3"


@given(st.floats(0, 0.99).map(lambda rate: round(rate, 8)))
def test_a_label_gives_the_exact_value(rate):
    label = describe_changes(["train.rate"], {"train.rate": 1.0}, {"train.rate": rate})
    assert float(label.removeprefix("rate (1 → ").removesuffix(")")) == rate


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "rows is missing"),
        ("rows = []", "rows is []"),
        (f'sizes = ["5k", 5000]{LADDER}', "5k is listed twice"),
        (f'sizes = ["big"]{LADDER}', "'big' is not a size"),
        (f"sizes = [true]{LADDER}", "True is not a size"),
        (f"samples = [0]{LADDER}", "samples.1 is 0"),
        (f"samples = 3{LADDER}", "samples is 3 but must be a valid list"),
        (f'mode = "cumulativ"{LADDER}', "did you mean cumulative?"),
        (f'baseline = "bsae"{LADDER}', "did you mean base?"),
        (f"baseline = 4{LADDER}", "one of rows 1 to 3"),
        (LADDER + 'lable = "x"', "unknown setting rows.3.lable; did you mean rows.3.label?"),
        (LADDER + "[[table.rows]]\nset.regularization.droput = 0.1", "row 4: unknown setting regularization.droput"),
        (LADDER + "[[table.rows]]\nset.model.heads = 7", "row 4: model: width (64) must be a multiple of heads"),
        (LADDER + '[[table.rows]]\nrecipe = "tiny-rn"', "did you mean tiny-rnn?"),
        (LADDER + "decoding.baem = 2", "row 3: decoding: unknown setting baem; did you mean beam?"),
        (LADDER + "decoding.replace_unknown = true", "row 3: decoding.replace_unknown needs a word vocabulary"),
        (LADDER + "ensemble = [1, 2]", "takes no recipe or set"),
        ("[[table.rows]]\nensemble = [1, 2]", "cannot come first"),
        (LADDER + "[[table.rows]]\nensemble = [1, 4]", "row 4: ensemble: 4 is not"),
        (LADDER + "[[table.rows]]\nensemble = [1, 1]", "two different recipes"),
        (LADDER + "[[table.rows]]\nset.subwords.size = 400\n[[table.rows]]\nensemble = [1, 4]", "one vocabulary"),
        (LADDER + 'recipe_by_size = {full = "tiny"}', "row 3: recipe_by_size replaces the row's recipe"),
        (LADDER + 'recipe = "tiny"\nrecipe_by_size = {5k = "small"}', "row 3: recipe_by_size has a recipe for 5k"),
        (f'sizes = ["5k"]{LADDER}recipe = "tiny"\nrecipe_by_size = {{5k = "small", 5000 = "tiny"}}', "a size twice"),
        (LADDER + "published = {5k = 3.0}", "names their source"),
        (f'published.source = "X"{LADDER}published = {{5k = 3.0}}', "row 3: published has a figure for 5k"),
    ],
)
def test_a_bad_table_is_refused_before_anything_is_trained(lowres, workspace, sweep, text, message):
    path = sweep(text)
    error = lowres("table", path).error
    assert message in error and str(path) in error
    assert not workspace.root.exists()


def test_a_sweep_saved_on_windows_gives_the_same_rows(sweep):
    path = sweep(LADDER + 'label = "Größe"')
    clean = rows_of(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert rows_of(path) == clean


def test_araabi_table2_climbs_from_the_stock_transformers_to_the_papers_recipe():
    rows = rows_of("araabi_table2")
    assumed = {"subwords.size": 5000, "train.batch_tokens": 2800}
    assert rows[0].recipes["5k"] == (load_recipe("transformer-big", assumed),)
    assert rows[1].recipes["165k"] == (load_recipe("transformer-base", assumed),)
    assert rows[1].recipes["5k"] == (load_recipe("transformer-base", assumed | {"train.patience": 1500}),)
    assert rows[9].recipes["5k"] == (load_recipe("araabi-5k"),)
    assert rows[4].label == "4 + dropout (0.1 → 0.3)"
    gains = [round(rows[9].published[size] - figure, 1) for size, figure in rows[1].published.items()]
    assert gains == [6.0, 6.4, 6.8, 4.2, 2.4, 0.5]


def test_no_sweep_that_reaches_165k_gives_up_within_three_passes_through_its_data():
    tokens_a_pair = 25  # about IWSLT14's English, in subwords
    cells = [(size, recipe) for row in rows_of("araabi_table2") for size, (recipe,) in row.recipes.items()]
    for size, recipe in [*cells, ("165k", load_sweep("transformer_regularizers").recipe)]:
        assert recipe.train.patience * recipe.train.batch_tokens > 3 * parse_size(size) * tokens_a_pair


def test_the_cpu_replica_is_the_same_ladder_at_a_quarter_of_the_width():
    for full, scaled in zip(rows_of("araabi_table2"), rows_of("araabi_table2_cpu"), strict=True):
        model = scaled.recipes["5k"][0].model
        widened = model.model_copy(
            update={"width": 4 * model.width, "feedforward": 4 * model.feedforward, "norm_position": "post"}
        )
        assert widened == full.recipes["5k"][0].model
        assert scaled.recipes["5k"][0].regularization == full.recipes["5k"][0].regularization
        assert scaled.published == {"5k": full.published["5k"]}


def test_araabi_table2_can_be_planned_and_printed_in_an_empty_workspace(lowres, workspace):
    plan = lowres("table", "araabi_table2", "--dry-run", "--no-records", "--json").json
    assert (plan["runs"], plan["finished"], plan["missing"]) == (180, 0, 180)
    part = ("--rows", "2,8-10", "--sizes", "5000,10K", "--samples", "3")
    assert lowres("table", "araabi_table2", "--dry-run", "--json", *part).json["runs"] == 8
    printed = lowres("table", "araabi_table2", "--no-train", "--no-records", "--published")
    assert printed.status == 0 and printed.out.count("| missing (") == 60 and "missing (14.3)" in printed.out
    assert not workspace.root.exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--rows", "11"], "the table's rows are 1, 2,"),
        (["--rows", "5-2"], "'5-2'"),
        (["--rows", "1-999999999"], "'1-999999999'"),
        (["--rows", ""], "--rows has ''"),
        (["--sizes", "7x"], "is not a size"),
        (["--samples", "one"], "the table's samples are 1, 2, 3"),
        (["--baseline", "Transformer-bse"], "did you mean Transformer-base?"),
        (["--published", "--metric", "chrf"], "the published figures are bleu"),
        (["--published", "--split", "valid"], "on the valid set"),
        (["--records", "no-such-folder"], "is not a folder"),
        (["--json", "--format", "csv"], "give one"),
        (["--dry-run", "--export", "x"], "use --no-train"),
    ],
)
def test_bad_options_are_refused(lowres, options, message):
    assert message in lowres("table", "araabi_table2", "--no-train", *options).error


def test_the_manuals_example_has_the_labels_that_the_manual_gives(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "tables.md").read_text(encoding="utf-8")
    (tmp_path / "ladder.toml").write_text(manual.split("```toml")[1].split("```")[0])
    labels = re.findall("`(.*?)`", re.search("The rows are labeled (.*)", manual)[1])
    assert [row.label for row in rows_of(tmp_path / "ladder.toml")] == labels


@pytest.mark.parametrize("order", [1, -1])
def test_records_with_and_without_the_corpus_lengths_fill_one_table_in_any_order(lowres, tmp_path, order):
    folders = [tmp_path / "with", tmp_path / "without"]
    for path in (shipped_folder("sweeps") / "records" / "lowres_headline").glob("*.json"):
        folder = folders['"longest"' not in path.read_text(encoding="utf-8")]
        folder.mkdir(exist_ok=True)
        shutil.copy(path, folder)
    options = [word for folder in folders[::order] for word in ("--records", folder)]
    part = ("--corpus", "iwslt14", "--sizes", "5k", "--samples", 1)
    table = lowres("table", "lowres_headline", "--no-train", "--json", *part, *options).json
    assert [row["cells"][0]["state"] for row in table["rows"]] == ["complete", "complete"]
