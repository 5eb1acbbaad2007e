import io
import shutil
import unicodedata

import pytest
import safetensors.numpy
from corpus_support import numbered, write_aligned

from lowres import Translator, cli
from lowres.core.errors import RunPruned
from lowres.core.settings.recipe_files import load_recipe
from lowres.core.settings.runtime import Runtime
from lowres.data.corpora.storing import prepared_corpus
from lowres.data.corpora.subsets import select_subset
from lowres.runs.train import RunRequest, get_or_train
from lowres.store.cache import cache_entries
from lowres.store.corpora import SPLITS
from lowres.store.run_records import RunProgress
from lowres.store.runs import run_folder, run_ids, run_lock_name, run_state
from lowres.store.workspace import Workspace

SHORT = {"train.max_updates": 40, "train.validate_every": 20, "train.warmup_updates": 5, "train.batch_tokens": 128}
SHORT_ARGUMENTS = [f"{key}={value}" for key, value in SHORT.items()]
GREETINGS = [("Guten Morgen, Welt!", "Good morning, world!"), ('Er sagt "Hallo".', "I don't know.")]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A workspace with one run that has learned two tokenized, lower-cased sentences by heart."""
    folder = tmp_path_factory.mktemp("trained")
    text = str(write_aligned(folder / "text", GREETINGS * 10))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOWRES_HOME", str(folder / "workspace"))
        files = ["--train", text, "--valid", text, "--test", text, "--keep-overlap"]
        assert cli.run(["prepare", "own", "--langs", "de", "en", *files, "--tokenize", "--lowercase"]) == 0
        assert cli.run(["train", "tiny", "--corpus", "own", *SHORT_ARGUMENTS]) == 0
        return Workspace()


@pytest.fixture
def run(trained, workspace):
    shutil.copytree(trained.root, workspace.root)
    return run_ids(workspace)[0]


def test_an_exported_model_translates_raw_text_with_no_workspace(lowres, lowres_process, workspace, run, tmp_path):
    folder = tmp_path / "my model"
    assert lowres("export", run[:6], folder).status == 0
    shutil.rmtree(workspace.root)
    sources, targets = map(list, zip(*GREETINGS, strict=True))
    assert Translator.load(folder).translate(sources) == targets
    assert Translator.load(folder).translate(["guten morgen , welt !"], raw=False) == ["good morning , world !"]
    assert lowres_process("translate", folder, stdin="\n\n".join(sources).encode()).out == "\n\n".join(targets) + "\n"


def test_an_export_holds_no_pickle_no_path_and_no_sentence(lowres, run, tmp_path):
    folder = tmp_path / "model"
    names = lowres("export", run, folder, "--json").json["files"]
    assert sorted(names) == ["README.md", "recipe.toml", "result.json", "subwords.model", "weights.safetensors"]
    assert sorted(path.name for path in folder.iterdir()) == sorted(names)
    assert safetensors.numpy.load_file(folder / "weights.safetensors")
    for name in names:
        content = (folder / name).read_bytes()
        assert str(tmp_path.parent).encode() not in content and b"good morning" not in content


def test_the_card_has_the_scores_the_digests_and_a_command_that_names_the_same_run(
    lowres, workspace, run, tmp_path, monkeypatch
):
    assert "has no test score" in lowres("export", run, tmp_path / "early").err
    scores = lowres("evaluate", run, "--beam", 2, "--json").json
    lowres("export", run, tmp_path / "model")
    card = (tmp_path / "model/README.md").read_text(encoding="utf-8")
    assert f"test | tokenized, lower-cased | beam 2 | {scores['bleu']:.2f} | {scores['chrf']:.2f} |" in card
    assert scores["signature"] in card
    assert prepared_corpus(workspace, "own").info.digest in card
    monkeypatch.chdir(tmp_path / "model")
    (command,) = [line.split()[1:] for line in card.splitlines() if line.startswith("lowres train")]
    repeated = lowres(*command, "--json").json
    assert (repeated["run"], repeated["cached"]) == (run, True)


def test_export_never_changes_a_file_that_is_there(lowres, run, tmp_path):
    folder = tmp_path / "model"
    assert lowres("export", run, folder).status == lowres("export", run, folder).status == 0
    (folder / "README.md").write_text("my notes")
    (folder / "result.json").unlink()
    assert "README.md exists with other content" in lowres("export", run, folder).error
    assert (folder / "README.md").read_text() == "my notes" and not (folder / "result.json").exists()
    assert "is a file" in lowres("export", run, folder / "README.md").error


def test_a_run_keeps_its_test_set_when_its_corpus_name_is_prepared_again(lowres, run, tmp_path):
    lowres("prepare", "own", "--langs", "de", "en", "--train", write_aligned(tmp_path / "other", numbered(30)))
    assert lowres("evaluate", run, "--json").json["bleu"] == pytest.approx(100)


@pytest.fixture
def pruned(workspace, run):
    subset = select_subset(prepared_corpus(workspace, "own"))
    request = RunRequest(load_recipe("tiny", SHORT), subset, seed=2)
    with pytest.raises(RunPruned):
        get_or_train(workspace, request, Runtime(), should_prune=lambda validation: True)
    empty_cache(workspace)
    return request


def empty_cache(workspace):
    """`clean` frees it too, which the cache's own tests check."""
    for path in cache_entries(workspace):
        path.unlink()


def contents(workspace):
    files = (path for path in workspace.root.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path: path.read_bytes() for path in files}


def test_clean_frees_a_pruned_checkpoint_and_nothing_else(lowres, workspace, pruned):
    before, checkpoint = contents(workspace), run_folder(workspace, pruned.id).checkpoint
    assert lowres("clean", "--dry-run", "--json").json["bytes"] == len(before[checkpoint])
    assert contents(workspace) == before
    assert lowres("clean", "--json").json["runs"] == [pruned.id]
    del before[checkpoint]
    assert contents(workspace) == before
    assert run_state(workspace, pruned.id) == "pruned"
    again = get_or_train(workspace, pruned, Runtime())
    assert (again.resumed_from, [point.update for point in again.result.curve]) == (0, [20, 40])


def test_clean_spares_runs_that_are_running_or_waiting_to_resume(lowres, workspace, pruned):
    folder = run_folder(workspace, pruned.id)
    with workspace.lock(run_lock_name(pruned.id)):
        assert lowres("clean").out == "nothing to free\n"
    for state in ("interrupted", "failed", "running"):
        RunProgress(state=state).write(folder.progress)
        assert lowres("clean").out == "nothing to free\n"
    assert folder.checkpoint.exists()


def test_clean_removes_what_a_kill_left_in_a_finished_run(lowres, workspace, run):
    empty_cache(workspace)
    before, folder = contents(workspace), run_folder(workspace, run)
    folder.checkpoint.write_bytes(b"12345")
    (folder.path / ".checkpoint.pt.0.partial").write_bytes(b"123")
    assert lowres("clean", "--json").json["bytes"] == 8
    assert contents(workspace) == before


@pytest.mark.parametrize(("name", "language"), [("mafand_yor_en", "yor"), ("ted_gl_en", "gl")])
def test_a_model_gives_back_the_diacritics_it_was_trained_on(lowres, real_data, tmp_path, monkeypatch, name, language):
    def marks(text):
        return sum(map(bool, map(unicodedata.combining, unicodedata.normalize("NFD", text))))

    sides = [(real_data / name / f"train.{side}").read_text("utf-8").split("\n") for side in ("en", language)]
    short = [pair for pair in zip(*sides, strict=True) if max(map(len, pair)) < 40 and "  " not in pair[1]]
    pairs = sorted(dict(short).items(), key=lambda pair: marks(pair[1]))[-4:]
    assert all(marks(target) >= 3 for _, target in pairs)
    text = write_aligned(tmp_path / "text", pairs * 5, ("en", language))
    files = [part for split in SPLITS for part in (f"--{split}", text)]
    lowres("prepare", "own", "--langs", "en", language, *files, "--keep-overlap")
    longer = ["train.max_updates=80", "train.validate_every=80"]
    run = lowres("train", "tiny", "--corpus", "own", *SHORT_ARGUMENTS, *longer, "--json").json["run"]
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("\n".join(dict(pairs)).encode())))
    assert lowres("translate", run).out.splitlines() == [unicodedata.normalize("NFC", target) for _, target in pairs]
