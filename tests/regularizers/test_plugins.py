"""A user's plug-in from its file or cell to runs, studies, tables and exports."""

import linecache
import re
from pathlib import Path

import cloudpickle
import pytest
import tomli_w
import torch
from study_support import SMALLEST, in_process  # noqa: F401

from lowres import InputError, TranslationModule, Translator, load_recipe
from lowres.core.errors import RunPruned
from lowres.core.plugins.sources import PluginFailed
from lowres.core.settings.runtime import Runtime
from lowres.data.corpora.catalog import open_corpus
from lowres.data.corpora.subsets import select_subset
from lowres.experiments.studies.files import recipe_text, write_plugins
from lowres.regularizers.active import active_regularizers
from lowres.runs.train import RunRequest, get_or_train
from lowres.store.identity import RunSpec
from lowres.store.runs import run_folder
from lowres.store.studies import study_folders
from lowres.store.workspace import Workspace

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs" / "plugins.md").read_text()
NOISE, SWEEP = (re.findall(f"```{kind}\n(.*?)```", MANUAL, re.DOTALL)[0] for kind in ("python", "toml"))
ON = {"noise.deviation": 0.3}
SHORT = SMALLEST | {"train.max_updates": 2}
TRAIN = ("train", "tiny", "--corpus", "generated", "--size", 50, *(f"{key}={value}" for key, value in SHORT.items()))
GATE = """
import torch
import lowres

class Gate(lowres.Regularizer):
    pull: float = 0.0

    def setup(self, network):
        self.gate = torch.nn.Linear(8, 8)
        self.register_buffer("start", network.embeddings[0].detach().clone())

    def hidden(self, values, site):
        return values * self.gate(values).sigmoid() if site == "decoder.feedforward" else values

    def after_update(self, network, learning_rate):
        network.embeddings[0].lerp_(self.start, self.pull * learning_rate)
"""


@pytest.fixture
def noise(tmp_path):
    (tmp_path / "noise.py").write_text(NOISE)
    return tmp_path / "noise.py"


def run_id(recipe):
    return RunSpec(recipe=recipe, train_digest="a", valid_digest="b", seed=1).id


def sweep_beside(plugin):
    text = SWEEP.replace("[study]", "[study]\nsizes = [50]\nenqueue = [{}]").replace(
        "[table]", '[table]\nsizes = [50]\nsplit = "valid"'
    )
    path = plugin.with_suffix(".toml")
    path.write_text(text + "decoding.beam = 1\n" + tomli_w.dumps({"set": SHORT | {"train.output_ratio": 1}}))
    return path


def forget_loaded_plugins(monkeypatch):
    monkeypatch.setattr("lowres.core.plugins.sources.Source.module", lambda *_: pytest.fail("a plug-in was run"))


def test_an_id_covers_the_settings_and_the_text_of_a_plugin_that_is_on_and_no_other(noise, tmp_path):
    first = run_id(load_recipe("tiny", ON, [noise]))
    assert run_id(load_recipe("tiny", {"noise.deviation": 0}, [noise])) == run_id(load_recipe("tiny")) != first
    assert run_id(load_recipe("tiny", {"noise.deviation": 0.1 + 0.2}, [noise])) == first
    assert run_id(load_recipe("tiny", {"noise.deviation": 0.4}, [noise])) != first
    (tmp_path / "mine.toml").write_text('extends = "tiny"\nplugins = ["my copy.py"]\nnoise.deviation = 0.3')
    (tmp_path / "my copy.py").write_bytes(b"\xef\xbb\xbf" + NOISE.replace("\n", "\r\n").encode())
    assert run_id(load_recipe(tmp_path / "mine.toml")) == first
    noise.write_text(NOISE.replace("randn", "rand"))
    assert run_id(load_recipe("tiny", ON, [noise])) != first


def test_a_worker_gets_the_text_that_was_hashed_and_a_record_gets_no_right_to_run_it(noise):
    spec = RunSpec(recipe=load_recipe("tiny", ON, [noise]), train_digest="a", valid_digest="b", seed=1)
    noise.unlink()
    sent = cloudpickle.loads(cloudpickle.dumps(spec))  # as a Slurm job is
    stored = RunSpec.model_validate_json(spec.model_dump_json())
    assert sent.id == stored.id == spec.id and str(noise.parent) not in spec.model_dump_json()
    assert sent.recipe.plugins[0].build().deviation == 0.3
    with pytest.raises(InputError, match="--plugin"):
        stored.recipe.override({"noise.deviation": 0.5}).plugins[0].build()
    with pytest.raises(InputError, match="plugins is no setting"):
        stored.recipe.override({"plugins": ["noise.py"]})


def test_a_recipes_files_load_again_with_the_same_id(noise, tmp_path):
    recipe = load_recipe("tiny", ON, [noise])
    write_plugins(recipe, tmp_path)
    (tmp_path / "best.toml").write_text(recipe_text(recipe))
    (tmp_path / "plain.toml").write_text(recipe.to_toml())
    assert run_id(load_recipe(tmp_path / "best.toml")) == run_id(recipe)
    assert run_id(load_recipe(tmp_path / "plain.toml", plugins=[noise])) == run_id(recipe)


@pytest.mark.parametrize(
    ("old", "new", "setting", "message"),
    [
        ("", "", "noise.deviaton=1", "unknown setting noise.deviaton; did you mean noise.deviation?"),
        ("", "", "noise.deviation=loud", "noise.deviation is 'loud' but must be a valid number"),
        ("", "", "noise.deviation=true", "noise.deviation is True"),
        ("", "", "jitter.rate=1", "jitter is a plug-in, name its file with --plugin"),
        ("float", "lowres.Rate", "noise.deviation=1", "noise.deviation is 1 but must be less than 1"),
        (": float", "", "", "Noise has no setting"),
        (" = 0.0", "", "", "Noise.deviation needs a default"),
        ("float = 0.0", "list = []", "", "a setting is a number, a word or a switch"),
        ("deviation:", "type:", "", "cannot have a setting named type"),
        ("Noise", "Train", "", "cannot be named train"),
        ("(lowres.Regularizer)", "", "", "defines no plug-in"),
        ("side):", "side)", "", "is not valid Python: expected ':' (noise.py, line 9)"),
        ("embedded)\n", "embedded)\nlowres.load_recipe('tiny', {}, [__file__])", "", "uses itself while it loads"),
        ("import torch", "import helper", "", "imports helper, which is not an installed package"),
        (
            "def embeddings(self, embedded, side)",
            "sites = '*.recurrent'\n    def hidden(self)",
            "noise.deviation=1",
            "lacks",
        ),
    ],
)
def test_a_bad_plugin_or_setting_gets_one_message_and_starts_nothing(
    old, new, setting, message, noise, lowres, workspace
):
    noise.write_text(NOISE.replace(old, new))
    noise.with_name("helper.py").write_text("")
    assert message in lowres(*TRAIN, "--plugin", noise, *setting.split()).error
    assert not workspace.root.exists()


def run_cell(text, names, monkeypatch):
    """As IPython does."""
    name = f"<cell {hash(text)}>"
    monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(keepends=True), name))
    exec(compile(text, name, "exec"), names)


CELL = """
SCALE = 2
def scaled(values):
    return SCALE * values

class Noise(Regularizer):
    deviation: Rate = 0.0
    def embeddings(self, embedded):
        return F.relu(scaled(embedded)) + self.deviation

ran.append(1)
"""


def test_a_class_in_a_notebook_takes_what_it_needs_from_its_own_cell_and_refuses_other_variables(monkeypatch):
    names = {"__name__": "__main__", "ran": []}
    run_cell("import torch.nn.functional as F\nfrom lowres import Rate, Regularizer", names, monkeypatch)

    def recipe_of(cell):
        run_cell(cell, names, monkeypatch)
        return load_recipe("tiny", ON, [names["Noise"]])

    first = recipe_of(CELL)
    assert first.plugins[0].build().embeddings(torch.ones(1)).item() == pytest.approx(2.3) and names["ran"] == [1]
    assert run_id(recipe_of(CELL + "unrelated = 1")) == run_id(first) != run_id(recipe_of(CELL.replace("= 2", "= 3")))
    with pytest.raises(InputError, match="Noise reads SCALE, whose value a run id could not cover"):
        recipe_of(CELL.replace("SCALE = 2", ""))
    for later, name in (("SCALE = 5", "SCALE"), ("def scaled(values):\n    return values", "scaled")):
        recipe_of(CELL)
        run_cell(later, names, monkeypatch)
        with pytest.raises(InputError, match=f"reads {name}"):
            load_recipe("tiny", ON, [names["Noise"]])


def test_a_run_keeps_a_copy_and_its_export_translates_without_the_plugin(
    noise, lowres, workspace, tmp_path, monkeypatch
):
    off = lowres(*TRAIN, "--plugin", noise, "--json")
    assert "the plug-in noise is off" in off.err and lowres(*TRAIN, "--json").json["cached"]
    on = lowres(*TRAIN, "--plugin", noise, "noise.deviation=0.3", "--json").json
    assert on["weights_sha256"] != off.json["weights_sha256"]
    folder = run_folder(workspace, on["run"])
    folder.weights.write_bytes(b"")
    assert "--plugin" in lowres("train", on["run"]).error and folder.result.exists()
    noise.write_text(NOISE + "# an edit")
    assert "as plugins/noise.py" in lowres("train", on["run"], "--plugin", noise).error
    repaired = lowres("train", on["run"], "--plugin", folder.path / "plugins" / "noise.py", "--json").json
    assert (repaired["run"], repaired["weights_sha256"]) == (on["run"], on["weights_sha256"])
    forget_loaded_plugins(monkeypatch)
    assert lowres("export", on["run"], tmp_path / "export").status == lowres("status").status == 0
    assert (tmp_path / "export" / "plugins" / "noise.py").read_text() == NOISE
    assert len(Translator.load(tmp_path / "export").translate(["ba"], beam=1)) == 1
    assert "--plugin" in lowres("train", tmp_path / "export" / "recipe.toml", "--corpus", "generated").error


@pytest.mark.parametrize("processes", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_plugins_parameters_are_trained_and_resumed_outside_the_network(processes, noise, tmp_path):
    (tmp_path / "gate.py").write_text(GATE)
    plugins = [tmp_path / "gate.py", noise, ROOT / "examples" / "adversarial.py"]
    recipe = load_recipe("tiny", SMALLEST | ON | {"gate.pull": 20.0, "adversarial.radius": 1.0}, plugins)
    noise.unlink()
    results, runtime = [], Runtime(device="cpu", processes=processes)
    for workspace in map(Workspace, (tmp_path / "unbroken", tmp_path / "resumed")):
        request = RunRequest(recipe, select_subset(open_corpus(workspace, "generated"), 50))
        if results:
            with pytest.raises(RunPruned):
                get_or_train(workspace, request, runtime, lambda point: point.update == 4)
            states = torch.load(run_folder(workspace, request.id).checkpoint)["states"]
        results.append(get_or_train(workspace, request, runtime))
    assert results[1].resumed_from == 4 and results[0].result.weights_sha256 == results[1].result.weights_sha256
    torch.manual_seed(1)
    new = TranslationModule(recipe, results[0].result.vocabulary_size)
    assert not torch.equal(states["hooks"]["regularizers.1.gate.weight"], new.hooks.regularizers[1].gate.weight)
    assert states["network"].keys() == TranslationModule(load_recipe("tiny", SMALLEST), 9).network.state_dict().keys()


def test_a_module_from_a_checkpoint_never_runs_its_plugin(tmp_path, monkeypatch):
    (tmp_path / "gate.py").write_text(GATE)
    module = TranslationModule(load_recipe("tiny", SMALLEST | {"gate.pull": 1.0}, [tmp_path / "gate.py"]), 9)
    saved = {"state_dict": module.state_dict(), "hyper_parameters": dict(module.hparams)}
    torch.save(saved | {"pytorch-lightning_version": "2.6.0"}, tmp_path / "last.ckpt")
    assert TranslationModule.load_from_checkpoint(tmp_path / "last.ckpt", recipe=module.recipe).hooks
    forget_loaded_plugins(monkeypatch)
    loaded = TranslationModule.load_from_checkpoint(tmp_path / "last.ckpt")
    assert loaded.recipe.flat() == module.recipe.flat() and loaded.hooks is None


def test_a_plugin_that_raises_while_it_loads_shows_its_own_line(noise):
    noise.write_text(NOISE + "1 / 0\n")
    with pytest.raises(PluginFailed, match=r'last\):\n  File ".*noise.py", line 11, in <module>\n    1 / 0'):
        load_recipe("tiny", plugins=[noise])


@pytest.mark.usefixtures("in_process")
def test_the_manuals_sweep_survives_a_bug_and_then_opens_without_its_plugin(noise, lowres, tmp_path, monkeypatch):
    sweep = sweep_beside(noise)
    noise.write_text(NOISE.replace("randn_like", "randn_lik"))
    failed = lowres("study", sweep)
    assert failed.status == 1 and 'noise.py", line 10, in embeddings' in failed.err and "network.py" not in failed.err
    noise.write_text(NOISE)
    trials = lowres("study", sweep, "--json").json["trials"]
    assert [(*trial["params"].values(), trial["state"]) for trial in trials] == [(0.0, "COMPLETE"), (0.3, "COMPLETE")]
    noise.write_text(NOISE + "# an edit")
    assert "cannot resume: noise.source_digest was" in lowres("study", sweep).error
    noise.write_text(NOISE)
    table = lowres("table", sweep, "--export", tmp_path / "records" / "noise").out
    assert "1 + noise deviation (0 → 0.3)" in table
    noise.unlink()
    forget_loaded_plugins(monkeypatch)
    assert lowres("table", sweep, "--no-train").out == table
    assert lowres("report", sweep, "--output", tmp_path / "report.html").status == 0
    assert "noise deviation" in (tmp_path / "report.html").read_text()
    monkeypatch.setenv("LOWRES_HOME", str(tmp_path / "empty"))
    rows = [re.findall(r"^\|.*", text, re.MULTILINE) for text in (table, lowres("table", sweep, "--no-train").out)]
    assert rows[0] == rows[1] and len(rows[0]) == 4


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def penalty(self, forward): return forward.attention.log().mean((1, 2, 3))", "penalty is -inf at update 1"),
        ("def hidden(self, values, update): return (0 * values + 2 - update).sqrt()", "update 2 not finite"),
        ("def hidden(self, values): return values.add_(values.sin())", "noise failed:\nRuntimeError: .*inplace"),
        ("def hidden(self, values): return values * torch.nn.Parameter(torch.ones(1))", r"\[1\] that nothing trains"),
    ],
)
def test_a_bug_that_shows_in_the_gradient_is_the_plugins_and_uses_up_no_trial(body, message, noise, lowres, workspace):
    noise.write_text(f"{NOISE}\n    {body}")
    sweep = sweep_beside(noise)
    sweep.write_text(sweep.read_text().replace("[0.0, 0.3]", "[0.3, 0.4]").replace("enqueue = [{}]", ""))
    failed = lowres("study", sweep)
    assert failed.status and re.search(message, failed.err)
    assert [trial.state for trial in study_folders(workspace)[0].read_trials().trials] == ["RUNNING"]


@pytest.mark.usefixtures("in_process")
def test_the_best_recipe_names_the_text_that_the_study_ended_with(noise, lowres, workspace):
    sweep = sweep_beside(noise)
    assert lowres("study", sweep, "--trials", 1).status == 0  # the plug-in is off in it
    noise.write_text(NOISE + "# an edit")
    assert lowres("study", sweep, "--trials", 1).status == 0
    assert load_recipe(study_folders(workspace)[0].best_recipe).plugins[0].source.text == noise.read_text()


def test_a_run_finds_nothing_of_an_earlier_one_in_a_plugins_globals_and_draws_them_alike(noise):
    noise.write_text(NOISE + "\n    seen = []\n    projection = torch.randn(3)\n")
    recipe = load_recipe("tiny", ON, [noise])
    (first,) = active_regularizers(recipe)
    first.seen.append(torch.rand(1))
    (second,) = active_regularizers(recipe)
    assert second.seen == [] and torch.equal(first.projection, second.projection)


def test_a_sweep_warns_of_a_plugin_that_it_leaves_off_or_whose_default_reads_as_on(noise, lowres):
    sweep, warning = sweep_beside(noise), "the plug-in noise is off"
    assert warning not in lowres("table", sweep, "--dry-run").err
    assert warning in lowres("table", "quickstart", "--plugin", noise, "--dry-run").err
    assert warning not in lowres("table", "quickstart", "--plugin", noise, "noise.deviation=0.3", "--dry-run").err
    noise.write_text(NOISE.replace("0.0", "0.1"))
    assert warning in lowres("table", sweep, "--dry-run").err
