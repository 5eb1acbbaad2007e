"""`translate`, `evaluate` and `status` on two real, small runs."""

import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from lowres import InputError, Translator, load_recipe
from lowres.core.settings.runtime import Runtime
from lowres.data.corpora.catalog import open_corpus
from lowres.data.corpora.subsets import select_subset
from lowres.metrics.scoring import score
from lowres.runs.train import RunRequest, get_or_train
from lowres.store.run_records import RunResult
from lowres.store.runs import run_folder
from lowres.store.workspace import Workspace, read_lines, write_lines

SETTINGS = {"model.layers": 1, "train.max_updates": 150, "train.batch_tokens": 256, "train.validation_sentences": 0}
SETTINGS |= {"train.validate_every": 75}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("workspace"))
    subset = select_subset(open_corpus(workspace, "generated"))
    recipes = [load_recipe("tiny", SETTINGS), load_recipe("tiny-rnn", SETTINGS | {"model.residual": False})]
    return workspace, [get_or_train(workspace, RunRequest(recipe, subset), Runtime()).result for recipe in recipes]


@pytest.fixture
def runs(trained, workspace, monkeypatch):
    monkeypatch.setenv("LOWRES_HOME", str(trained[0].root))
    return [result.id for result in trained[1]]


@pytest.fixture
def pairs(trained):
    return open_corpus(trained[0], "generated").read("test")


@pytest.fixture
def translate(lowres, monkeypatch):
    def run(content, *arguments):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        return lowres("translate", *arguments)

    return run


@pytest.mark.parametrize("members", [[0], [1], [0, 1]], ids=["transformer", "rnn", "ensemble"])
def test_scores_equal_those_of_the_sacrebleu_command(members, runs, pairs, lowres, tmp_path):
    ours = lowres("evaluate", *(runs[member][:6] for member in members), "--json").json
    write_lines(tmp_path / "references", [target for _, target in pairs])
    options = ["-i", ours["hypotheses"], "-m", "bleu", "chrf", "--chrf-word-order", "2", "-w", "6", "--force"]
    bleu, chrf = json.loads(
        subprocess.check_output([sys.executable, "-m", "sacrebleu", tmp_path / "references", *options])
    )
    assert (ours["bleu"], ours["chrf"]) == pytest.approx((bleu["score"], chrf["score"]), abs=1e-5)
    assert (ours["signature"], ours["chrf_signature"]) == (bleu["signature"], chrf["signature"])
    assert ours["bleu"] > 3 and ours["text"] == "generated, tokenized, lower-cased"


def test_validation_bleu_equals_a_later_evaluation(trained, runs, lowres):
    for result in trained[1]:
        assert lowres("evaluate", result.id, "--split", "valid", "--beam", 1, "--json").json["bleu"] == result.best.bleu


def test_translate_evaluate_and_the_python_api_agree(runs, pairs, lowres, translate, tmp_path):
    sources = [source for source, _ in pairs]
    written = read_lines(tmp_path / lowres("evaluate", runs[0], "--json").json["hypotheses"])
    assert translate("\n".join(sources).encode(), runs[0]).out.splitlines() == written
    assert Translator.load(runs[0]).translate(sources) == written
    with pytest.raises(InputError, match="not one string"):
        Translator.load(runs[0]).translate(sources[0])


def test_one_line_comes_out_for_each_line_that_goes_in(runs, pairs, lowres_process):
    first, second = (source for source, _ in pairs[:2])
    lines = [first, "", " \t", "a\rb\u0085c\u2028d\x0b\x0c\x1ce", "日本語", f"{first} " * 400, second]
    done = lowres_process("translate", runs[0], "--beam", 1, stdin=b"\xef\xbb\xbf" + "\r\n".join(lines).encode())
    out = done.out.splitlines()
    assert done.status == 0 and len(out) == done.out.count("\n") == 7 and out[1:3] == ["", ""]
    assert [out[0], out[6]] == Translator.load(runs[0]).translate([first, second], beam=1)
    assert done.err == ""


def test_no_input_gives_no_output_and_other_encodings_are_named(runs, translate):
    assert vars(translate(b"", runs[0])) == {"status": 0, "out": "", "err": ""}
    assert "the input, line 2: not UTF-8" in translate("a\né\n".encode("latin-1"), runs[0]).error


def test_n_best_lists_fall_in_score_and_start_with_the_translation(runs, pairs, translate):
    content = f"{pairs[0][0]}\n\n{pairs[1][0]}\n".encode()
    rows = [line.split("\t") for line in translate(content, *runs, "--n-best", 3).out.splitlines()]
    assert [row[0] for row in rows] == list("1112333")
    assert float(rows[0][1]) >= float(rows[1][1]) >= float(rows[2][1])
    assert [rows[index][2] for index in (0, 3, 4)] == translate(content, *runs, "--json").json["translations"]
    assert "--n-best is 9" in translate(content, runs[0], "--n-best", 9).error


def test_runs_with_different_vocabularies_are_no_ensemble(trained, lowres):
    other = lowres("train", "tiny", "--corpus", "generated", "--size", 50, "train.max_updates=1", "--json").json["run"]
    assert "vocabularies differ" in lowres("evaluate", other, run_folder(trained[0], trained[1][0].id).path).error


def test_a_new_beam_decodes_anew_and_an_old_one_does_not(runs, lowres):
    narrow, wide, again = (lowres("evaluate", runs[0], "--beam", beam, "--json").json for beam in (1, 2, 1))
    assert narrow == again and narrow["hypotheses"] != wide["hypotheses"]


@pytest.mark.parametrize("step", ["training.trained.build_network", "runs.translator.translate_lines"])
def test_running_out_of_memory_gets_one_message(step, runs, translate, monkeypatch):
    monkeypatch.setattr(f"lowres.{step}", lambda *_, **__: torch.empty(2**60, dtype=torch.uint8))
    done = translate(b"a\n", runs[0])
    assert done.status == 1 and done.err.count("\n") == 1 and "out of memory" in done.err


def test_weights_that_do_not_fit_in_memory_are_not_called_damaged(runs, translate, monkeypatch):
    def unmappable(_):
        raise RuntimeError("unable to mmap 94371840 bytes from file <weights>: Cannot allocate memory (12)")

    monkeypatch.setattr("safetensors.torch.load_file", unmappable)
    assert "out of memory" in translate(b"a\n", runs[0]).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ffffffff"], "no run id"),
        (["nowhere/"], "neither a run's id or name nor an exported folder"),
        (["RUN", "--beam", "0"], "beam is 0"),
        (["RUN", "--coverage-penalty", "1e39"], "must be less than or equal to 10"),
        (["RUN", "--split", "dev"], "dev"),
        (["RUN", "--device", "cuda:99"], "GPUs"),
        (["RUN", "--device", "gpu"], "'gpu' is not one of"),
    ],
)
def test_bad_arguments_get_one_message(arguments, message, runs, lowres):
    given = [runs[0] if argument == "RUN" else argument for argument in arguments]
    assert message in lowres("evaluate", "--length-penalty", 0.7, *given).error


def test_status_lists_runs_and_disk_use(trained, runs, lowres):
    listed = lowres("status", "--json").json
    assert [(run["run"], run["state"]) for run in listed["runs"]] == [(run, "finished") for run in runs]
    assert listed["runs"][0]["bytes"] == sum(path.stat().st_size for path in (trained[0].runs / runs[0]).iterdir())
    assert all(run in lowres("status").out for run in runs)


def test_status_succeeds_in_an_empty_workspace_and_creates_nothing(lowres, workspace):
    assert "no runs yet" in lowres("status").out and not workspace.root.exists()


def test_a_record_of_a_newer_format_is_refused(trained, tmp_path):
    trained[1][0].model_copy(update={"format": 99}).write(tmp_path / "result.json")
    with pytest.raises(InputError, match="newer lowres"):
        RunResult.read(tmp_path / "result.json")


def test_scoring_refuses_the_shapes_that_sacrebleu_scores_in_silence():
    with pytest.raises(InputError, match="1 translations against 2 references"):
        score(["a b c d"], ["a b c d", "e"])
    with pytest.raises(TypeError):
        score(["a b c d", "x"], [["a b c d"], ["e"]])
    with pytest.raises(InputError, match="no sentences"):
        score([], [])


def test_help_imports_no_heavy_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "lowres", "--help"], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "translate" in done.stdout and "cyclopts" in imported
    assert not imported & {"torch", "pytorch_lightning", "optuna", "wandb", "matplotlib"}


@pytest.mark.parametrize("options", [[], ["--prepared"]])
def test_white_space_changes_no_translation(options, runs, pairs, translate):
    clean = [source for source, _ in pairs[:6]]
    messy = [f" {line.replace(' ', space)} " for line, space in zip(clean, ["\t", "\xa0", "  "] * 2, strict=True)]
    first, second = (
        translate("\n".join(lines).encode(), runs[0], "--beam", 1, *options).out for lines in (clean, messy)
    )
    assert first == second and first.count("\n") == 6


def test_endless_input_is_refused(runs, lowres, monkeypatch):
    with Path("/dev/zero").open() as zeros:
        monkeypatch.setattr(sys, "stdin", zeros)
        assert "line 1" in lowres("translate", runs[0]).error
