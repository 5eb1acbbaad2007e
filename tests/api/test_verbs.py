"""The verbs as a script or a notebook calls them."""

import logging
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

import numpy as np
import pytest
import sacrebleu
import torch
from pytorch_lightning import Trainer
from run_support import PAIRS, SETTINGS, TRAIN, store
from study_support import in_process  # noqa: F401

import lowres as api
from lowres import InputError
from lowres.api.view import view
from lowres.store.workspace import Workspace
from lowres.training.supervisor import Supervisor

HOSTILE = "<script>alert(1)</script> & $x$"
TABLE = {"rows": [{"label": HOSTILE}, {"set": {"regularization.dropout": 0.1}}]}
SWEEP = {"title": HOSTILE, "recipe": {"extends": "tiny", **SETTINGS}, "table": TABLE}


@pytest.fixture(autouse=True)
def corpus(workspace):
    store(workspace)


def train(**options):
    return api.train("tiny", corpus="mine", settings=SETTINGS, **options)


def shown_text(result):
    texts = []
    parser = HTMLParser()
    parser.handle_data = texts.append
    parser.feed(result._repr_html_())
    assert "<script" not in result._repr_html_() and len(repr(result)) < 200
    return texts


def test_every_form_of_a_recipe_gives_the_commands_run(lowres, tmp_path):
    expected = lowres(*TRAIN, "--json").json
    recipe = api.load_recipe("tiny", SETTINGS)
    (tmp_path / "own.toml").write_text(recipe.to_toml())
    for given in (recipe, tmp_path / "own.toml", {"extends": "tiny", **SETTINGS}, recipe.model_dump()):
        run = api.train(given, corpus="mine", size=np.int64(40))
        assert (run.id, run.cached, run.valid_loss) == (expected["run"], True, expected["valid_loss"])
    numbers = {key: np.int64(value) for key, value in SETTINGS.items()}
    assert api.train("tiny", corpus="mine", settings=numbers).id == api.train(run.id[:6]).id == run.id
    assert list(run.curve["update"]) == [2, 4] and run.curve.loss.min() == run.valid_loss


def test_results_lead_from_files_to_an_export_in_a_workspace_that_is_named_once(workspace, tmp_path):
    other, file = tmp_path / "other", tmp_path / "pairs.tsv"
    file.write_text("".join(f"{source} {HOSTILE}\t{target}\n" for source, target in PAIRS))
    corpus = api.prepare("mine", langs=["de", "en"], train=file, held_out=3, workspace=other)
    assert corpus.pairs == {"train": 114, "valid": 3, "test": 3}
    first, second = train(workspace=other), train(workspace=other, seed=2)
    scored = api.evaluate(first, beam=2)
    lines = scored.sentences
    assert scored.chrf == sacrebleu.corpus_chrf(list(lines.translation), [list(lines.reference)], word_order=2).score
    compared = api.compare(first, second, beam=2)
    assert compared.settings.values.tolist() == [["seed", 1, 2]]
    assert compared.scores.set_index("metric").a["chrf"] == scored.chrf
    exported = api.export(first, tmp_path / "model")
    assert api.evaluate(exported, beam=2).hypotheses == scored.hypotheses
    assert api.Translator.load(exported).translate(lines.source, beam=2) == list(lines.translation)
    assert all(map(shown_text, (corpus, first, scored, compared, exported)))
    assert not workspace.runs.exists()


def test_a_table_from_a_dict_has_a_line_for_each_row_size_and_sample_and_shows_labels_as_text():
    sweep = SWEEP | {"table": TABLE | {"sizes": (20, "full"), "samples": range(1, 3), "decoding": {"beam": 1}}}
    planned = api.table(sweep, corpus="mine", dry_run=True)
    assert list(planned.runs.state) == ["missing"] * 8 and HOSTILE in shown_text(planned)
    api.table(sweep, corpus="mine", rows=1, sizes=20, samples=[2])
    table = api.table(sweep, corpus="mine", no_train=True, metric="chrf")
    finished = table.cells.query("state == 'finished'")
    assert len(table.cells) == 8 and finished[["row", "size", "sample"]].values.tolist() == [[1, "20", 2]]
    assert finished.score.item() == api.evaluate(*finished.runs.item(), beam=1).chrf == table.means["mean"][0]
    assert shown_text(table).count(HOSTILE) == 2 and "chrF++, 20" in shown_text(table)
    assert table.means.p_adjusted.lt(0.05).sum() == 0 and table.means.difference.dtype == float


@pytest.mark.usefixtures("in_process")
def test_a_study_or_table_stands_for_its_call_in_a_report(lowres):
    study = {"sampler": "grid", "finalists": 0, "space": {"regularization.dropout": [0.1]}}
    sweep, settings = SWEEP | {"study": study, "table": TABLE | {"decoding": {"beam": 1}}}, {"train.max_updates": 2}
    found = api.study(sweep, corpus="mine", settings=settings, name="own")
    table = api.table(sweep, corpus="mine", settings=settings, rows=2, metric=["chrf", "bleu"], no_train=True)
    settings["train.max_updates"] = 3  # as a loop would
    assert "own-mine-full" in view(found).read()[0].topics["importance"].notes[0]
    (chapter,) = view(table).read()
    (grid,) = chapter.topics["table"].grids
    assert grid.header[-1] == "chrF++" and str(grid.rows[0][-1]).startswith(f"{table.cells.score[0]:.1f}")
    assert "own-mine-full is a study" in lowres("report", "own-mine-full").err
    api.remove(found.best, force=True)
    with pytest.raises(InputError, match="has been removed; the same call trains it again"):
        _ = found.best


def test_a_run_stands_for_its_id_and_with_a_corpus_for_its_recipe(tmp_path):
    store(Workspace(tmp_path / "other"))
    run = train(workspace=tmp_path / "other")
    assert api.train(run).cached and api.train(run, corpus="mine").folder == run.folder


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: api.train(5), "recipe is 5 but must be text, a path, a dict, a Recipe or a Run"),
        (lambda: api.train("tiny", corpus="mine", settings=["a=1"]), "settings is .* but must be a dict"),
        (lambda: api.train("tiny", corpus="mine", settings={"model.width": None}), "model.width is None"),
        (lambda: api.train("tiny", corpus="mine", settings={"model.kind": ["rnn"]}), "model.kind"),
        (lambda: api.train({"model": 3}, corpus="mine"), "unknown setting model"),
        (lambda: train(seed=True), "seed is True but must be a whole number"),
        (lambda: train(size=1.5), "size is 1.5"),
        (lambda: train(plugin="noise.py"), "train has no argument plugin; did you mean plugins"),
        (lambda: train(plugins=[int]), "a plug-in's class"),
        (lambda: train(plugins="absent.py"), "absent.py is not a file"),
        (lambda: train(workspace=3), "workspace is 3"),
        (lambda: api.evaluate(None), "run is None"),
        (lambda: api.evaluate("abc", split="train"), "split is 'train' but must be 'valid' or 'test'"),
        (lambda: api.compare("abc"), "missing a required argument: 'second'"),
        (lambda: api.prepare("new", langs="de", train="t"), r"langs is 'de' but must be a list of 2 \(each text\)"),
        (lambda: api.prepare("new", langs=("de", "en"), train="absent.tsv"), "absent.tsv"),
        (lambda: api.study(SWEEP, corpus="mine"), r"no \[study\] section"),
        (lambda: api.study("quickstart", sizes=[]), "size"),
        (lambda: api.table(SWEEP), "corpus is missing"),
        (lambda: api.table(SWEEP | {"recipe": 3}, corpus="mine"), "recipe is 3"),
        (lambda: api.table(SWEEP, corpus="mine", rows=[3]), "the table's rows are 1, 2"),
        (lambda: api.table(SWEEP, corpus="mine", export=__file__), "File exists"),
        (lambda: api.Translator.load(["abc", "def"]), "is no run"),
        (lambda: api.Translator.load(train()).translate(["a", float("nan")]), "sentence 2 is nan but must be text"),
        (lambda: api.report("quickstart", workspce="w"), "this function has no argument workspce; did you mean"),
        (lambda: api.plot("trials", "quickstart"), "^nothing to draw. [^.]* has not begun [^.]*.$"),
        (lambda: api.load_recipe({"extends": "tiny"}), "takes a recipe's name or file, not dict"),
        (lambda: api.load_recipe("tiny", ["model.width=8"]), "must be a dict"),
        (lambda: api.TransformerModule("tiny", 100), "load_recipe makes one"),
        (lambda: api.TranslationDataModule.from_corpus("tiny", "mine"), "load_recipe makes one"),
        (lambda: api.TranslationDataModule(api.Recipe(), ["ab"], ["cd"]), "pair 1 of train is 'ab'"),
        (lambda: api.TranslationDataModule(api.Recipe(), PAIRS, zip("a", [None], strict=True)), "pair 1 of valid"),
    ],
)
def test_a_wrong_argument_is_an_input_error_that_names_it(call, message):
    with pytest.raises(InputError, match=message):
        call()


def process_state():
    loggers = [logging.getLogger(name) for name in ("", "pytorch_lightning", "lightning_fabric", "lowres", "optuna")]
    return {
        "signals": [signal.getsignal(number) for number in signal.Signals],
        "held": signal.pthread_sigmask(signal.SIG_BLOCK, []),
        "threads": torch.get_num_threads(),
        "random": (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
        "logging": [(logger.level, list(logger.handlers)) for logger in loggers],
        "environment": dict(os.environ),
    }


def test_verbs_leave_the_process_as_it_was(caplog):
    caplog.set_level("INFO", "pytorch_lightning")
    api.study("quickstart", dry_run=True)  # imports the libraries, which set up their own loggers
    before = process_state()
    api.evaluate(train(threads=3), threads=3, beam=1)
    assert process_state() == before


@pytest.fixture
def ctrl_c():
    """A shell starts a background job, which this suite may be, with SIGINT ignored."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize(("place", "name", "update"), [(Supervisor, "_validate", 3), (Trainer, "_run_stage", 0)])
def test_a_keyboard_interrupt_saves_the_run_and_the_same_call_goes_on(monkeypatch, place, name, update):
    before, original = process_state(), getattr(place, name)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(place, name, lambda self: (signal.raise_signal(signal.SIGINT), original(self))[1])
        train()
    assert process_state() == before
    assert train().resumed_from == update


def test_runs_in_two_threads_have_the_weights_that_each_has_alone(tmp_path):
    elsewhere = tmp_path / "other"
    store(Workspace(elsewhere))
    with ThreadPoolExecutor(2) as threads:
        together = list(threads.map(lambda seed: train(seed=seed).weights_sha256, (1, 2)))
    assert together == [train(seed=seed, workspace=elsewhere).weights_sha256 for seed in (1, 2)]
