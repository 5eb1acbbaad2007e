"""Naming, listing, showing and removing runs, mostly in the workspace that the first release stored."""

import json
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
from rich.cells import cell_len
from run_support import SETTINGS, TRAIN, command_in, store, truncate

import lowres as library
from lowres.cli import COMMANDS, build_app
from lowres.cli.examples import EXAMPLES
from lowres.core.settings.loading import shipped_folder, shipped_names
from lowres.store.origins import Origin
from lowres.store.run_records import RunInfo
from lowres.store.runs import run_folder, run_lock_name

STORED = Path(__file__).parents[1] / "formats" / "1"
TRANSFORMER, RNN, PRUNED = "b4f7f3f9e20248f7", "5fe17b32a1879d0a", "1dabbbc3cdf04dd4"
NOISE = """import lowres
class Noise(lowres.Regularizer):
    deviation: float = 0.0
    def embeddings(self, embedded):
        return embedded + self.deviation
"""


@pytest.fixture
def stored(workspace, tmp_path, monkeypatch):
    shutil.copytree(STORED / "workspace", workspace.root)
    monkeypatch.chdir(tmp_path)
    return workspace


@pytest.fixture
def found(lowres):
    return lambda *arguments: [run["run"] for run in lowres("status", *arguments, "--json").json["runs"]]


def test_a_run_is_named_found_by_a_filter_shown_and_removed(lowres, workspace, found, tmp_path):
    store(workspace)
    plain = lowres(*TRAIN, "--json").json["run"]
    light = lowres(*TRAIN, "regularization.dropout=0.1", "--name", "light", "--json").json["run"]
    chrf = lowres("evaluate", "light", "--json").json["chrf"]
    assert found("dropout>0") == found("--name", "li*") == [light]
    assert found("--recipe", "tiny") == [plain, light]
    (line,) = library.list_runs(settings={"regularization.dropout": 0.1}).to_dict("records")
    assert (line["name"], line["recipe"], line["model.width"], line["test_chrf"]) == ("light", "tiny", 16, chrf)
    shown = lowres("show", "light").out
    assert light in shown and f"{chrf:.2f}" in shown and "regularization.dropout=0.1" in shown

    assert f"already names run {light}" in lowres(*TRAIN, "--seed", 2, "--name", "light").error
    child = [*TRAIN, "transfer.parent=light", "--name", "child", "--json"]
    assert RunInfo.read(run_folder(workspace, lowres(*child).json["run"]).info).spec.parent == light
    assert lowres("train", "child", "--json").json["cached"]
    assert lowres(*command_in(lowres("remove", "light").error)).status == 0
    assert found() == [plain] and not list(workspace.evaluations.iterdir())
    assert "is no run" in lowres("show", "light").error


def test_a_shared_run_lists_every_recipe_and_sweep(lowres, workspace, found, tmp_path):
    store(workspace)
    lines = "".join(f"{key} = {value}\n" for key, value in SETTINGS.items())
    (tmp_path / "small.toml").write_text(f'extends = "tiny"\n{lines}')
    run = lowres(*TRAIN, "--json").json["run"]
    for name in ("first", "second"):
        (tmp_path / f"{name}.toml").write_text('corpus = "mine"\nrecipe = "small.toml"\n[[table.rows]]')
        assert lowres("table", tmp_path / f"{name}.toml").status == 0
    (listed,) = lowres("status", "--json").json["runs"]
    assert (listed["run"], listed["recipes"], listed["sweeps"]) == (run, ["tiny", "small.toml"], ["first", "second"])
    assert found("--sweep", "second") == [run] and found("--sweep", "third") == []
    assert "table first and second" in lowres("remove", run).error


def test_a_run_of_the_first_release_gets_its_sweep_and_its_test_score(stored, lowres):
    runs = {run["run"]: run for run in lowres("status", "--json").json["runs"]}
    evaluation = json.loads(next(stored.evaluations.glob("*.json")).read_text())
    assert {key: run["sweep"] for key, run in runs.items()} == {TRANSFORMER: "sweep", RNN: "sweep", PRUNED: ""}
    scored = {key: run["test_bleu"] for key, run in runs.items() if run["test_bleu"] is not None}
    assert scored == {evaluation["spec"]["runs"][0]: evaluation["scores"]["bleu"]}
    first_keys = "run bytes state message model corpus size sample seed updates valid_bleu"
    assert set(first_keys.split()) <= set(runs[PRUNED])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("model=rnn", {RNN}),
        ("model.kind!=rnn --state finished", {TRANSFORMER}),
        ("heads>0", {TRANSFORMER, PRUNED}),
        ("run=5fe", {RNN}),
        ("--size full fixnorm=false started>2020-01-01", {TRANSFORMER, RNN, PRUNED}),
        ("--size 5k", set()),
        ("--sweep sweep-stored-full", {TRANSFORMER, RNN}),
        ("sweep=", {PRUNED}),
    ],
)
def test_filters_pick_runs(arguments, expected, stored, found):
    assert set(found(*arguments.split())) == expected


def test_scores_sort_best_first_and_runs_without_the_value_last(stored, lowres, found):
    runs = lowres("status", "--json").json["runs"]
    best_first = [run["run"] for run in sorted(runs, key=lambda run: -run["valid_chrf"])]
    assert found("--sort", "valid_chrf") == best_first
    assert found("--sort", "valid_chrf", "--reverse", "--limit", 1) == best_first[-1:]
    assert found("--sort", "heads")[-1] == found("--sort", "heads", "--reverse")[-1] == RNN


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("status droput=1", "did you mean regularization.dropout?"),
        ("status --sort bleu", "did you mean valid_bleu or test_bleu?"),
        ("status dropout=much", "takes a number"),
        ("status valid_bleu", "needs its quotes"),
        ("status --state done", "must be one of"),
        (f"name {RNN} beef", "start of a run id"),
        (f"name {RNN} tiny", "shipped recipe"),
        (f"name {RNN} a.toml", "looks like a file"),
        (f"name {RNN} ../up", "cannot name a run"),
        (f"name {RNN}", "either a new name or --drop"),
        ("show smal", "did you mean small?"),
        (f"remove {STORED / 'export'}", "exported folder"),
    ],
)
def test_bad_input_gets_one_message(arguments, message, stored, lowres):
    assert message in lowres(*arguments.split()).error


@pytest.mark.parametrize("width", [60, 80, 200])
def test_the_list_fits_the_terminal_and_tells_the_runs_apart(width, stored, lowres, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(width))
    library.name_run(RNN, "循環ネットワーク")
    out = lowres("status", "--corpus", "stored").out
    assert max(map(cell_len, out.splitlines())) <= width
    assert "循環ネットワーク" in out and "rnn" in out and "transformer" in out and "learning" not in out


def test_damaged_files_hide_no_healthy_run(stored, lowres):
    for path in (run_folder(stored, RNN).result, *stored.evaluations.glob("*.json"), *stored.studies.glob("*/*.json")):
        truncate(path)
    assert dict(library.list_runs()[["run", "state"]].values) == {
        TRANSFORMER: "finished",
        RNN: "damaged",
        PRUNED: "pruned",
    }
    filtered = lowres("status", "seed=1")
    assert TRANSFORMER[:8] in filtered.out and "1 damaged run" in filtered.err
    assert lowres("remove", RNN).status == 0 and not run_folder(stored, RNN).path.exists()


def test_a_name_changes_only_when_asked(stored, lowres):
    assert library.name_run(RNN, "old") == ["old"]
    assert library.name_run("old", "new") == library.name_run("new", "new") == ["new"]
    assert library.name_run(RNN[:4], "also") == ["also", "new"]
    refusal = lowres("name", TRANSFORMER, "new").error
    assert lowres("show", "new", "--json").json["run"] == RNN
    assert lowres(*command_in(refusal)).out == f"run {RNN} is named also\n"
    assert lowres("name", TRANSFORMER, "new", "--json").json == {"run": TRANSFORMER, "names": ["new"]}
    assert "did you mean also?" in lowres("evaluate", "allso").error


def test_a_name_that_is_also_a_folder_must_mean_one_model(stored, lowres):
    shutil.copytree(STORED / "export", "model")
    library.name_run(TRANSFORMER, "model")
    assert lowres("show", "model", "--json").json["names"] == ["model"]
    library.name_run("model", drop=True)
    library.name_run(RNN, "model")
    assert "give the id or ./model" in lowres("evaluate", "model").error
    assert lowres("show", "./model", "--json").json["run"] == TRANSFORMER


def test_a_rerun_of_a_finalist_goes_only_by_force(stored, lowres):
    Origin(study="sweep-stored-full").note_in(run_folder(stored, PRUNED))
    assert "helps to decide the winner of study sweep-stored-full" in lowres("remove", PRUNED).error


def test_a_plugin_has_columns_at_its_defaults_for_runs_without_it(stored, tmp_path):
    (tmp_path / "noise.py").write_text(NOISE)
    folder = run_folder(stored, PRUNED)
    info = folder.read_info()
    recipe = info.spec.recipe.with_plugins(["noise.py"]).override({"noise.deviation": 0.3})
    info.model_copy(update={"spec": info.spec.model_copy(update={"recipe": recipe})}).write(folder.info)
    assert list(library.list_runs(sort="deviation")["noise.deviation"]) == [0, 0, 0.3]
    assert list(library.list_runs("noise.deviation>0").run) == [PRUNED]


def test_nothing_is_removed_if_one_run_is_running(stored, lowres, found):
    with stored.lock(run_lock_name(PRUNED)):
        assert "is running" in lowres("remove", RNN, PRUNED, "--force").error
    assert "would remove" in lowres("remove", PRUNED, "--dry-run").out and len(found()) == 3


def test_a_best_trial_goes_only_by_force_and_leaves_no_old_score(stored, lowres):
    (study,) = lowres("status", "--json").json["studies"]
    assert "best trial of study sweep-stored-full" in lowres("remove", study["best_run"]).error
    assert "with 1 evaluation, 1 result record" in lowres("remove", TRANSFORMER, RNN, "--force").out
    assert not [*stored.evaluations.iterdir(), *stored.records.glob("*.json")]
    assert "removed" in lowres("status").out
    assert lowres("table", STORED / "sweep.toml", "--dry-run", "--json").json["finished"] == 0


@pytest.mark.parametrize("name", ["lowres-5k", "luong"])
def test_a_shown_recipe_loads_as_the_same_recipe(name, lowres, tmp_path):
    (tmp_path / "copy.toml").write_text(lowres("show", name).out)
    assert library.load_recipe(tmp_path / "copy.toml").flat() == library.load_recipe(name).flat()


def test_sweeps_and_records_are_shown(stored, lowres):
    quickstart = shipped_folder("sweeps") / "quickstart.toml"
    assert tomllib.loads(lowres("show", "quickstart").out) == tomllib.loads(quickstart.read_text())
    for path in (next(stored.records.glob("*.json")), min(shipped_folder("sweeps").glob("records/*/*.json"))):
        bleu = json.loads(path.read_text())["evaluation"]["scores"]["bleu"]
        assert f"BLEU       {bleu:.2f}" in lowres("show", path.stem[:8]).out
        assert lowres("show", path, "--json").json["evaluation"]["scores"]["bleu"] == bleu


def test_every_shipped_recipe_and_sweep_has_its_line(lowres):
    for kind, lines in lowres("list", "--json").json.items():
        assert list(lines) == shipped_names(kind) and all(len(line) > 20 for line in lines.values())


def test_each_command_has_examples_that_parse(lowres):
    assert "lowres clean --dry-run" in lowres("clean", "--help").out
    app = build_app()
    for example in (example for command in COMMANDS for example in EXAMPLES[command]):
        app.parse_args(shlex.split(example.split(" < ")[0].split(" > ")[0]), exit_on_error=False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "has no command trian; did you mean train?"),
        ("plot xyz", "`lowres plot` has no command xyz; it has "),
        ("train tiny --corpsu mine", "has no option --corpsu; did you mean --corpus?"),
        ("train tiny --regularization.dropout=0.1", "write regularization.dropout=0.1"),
        ("evaluate light --beam 2 --beam 3", "--beam is given twice"),
    ],
)
def test_a_wrong_command_line_is_explained_in_plain_words(arguments, message, lowres):
    assert message in lowres(*arguments.split()).error


def test_a_file_is_found_without_its_suffix(stored, lowres):
    for name in ("recipe", "sweep"):
        shutil.copy(STORED / f"{name}.toml", f"{name}.toml")
    assert lowres("table", "sweep", "--dry-run", "--json").json["finished"] == 1
    assert lowres("show", "recipe").out == lowres("show", "recipe.toml").out
