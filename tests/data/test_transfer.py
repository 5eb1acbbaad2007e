"""Helper corpora, target-language tags and parent runs."""

import random
from collections import Counter

import pytest
import safetensors.torch
import torch
from networks import CPU, RNN, TRANSFORMER, network
from pytorch_lightning import Trainer
from torch.testing import assert_close
from training.test_training import FP32, QUICK

from lowres import InputError, TranslationDataModule, TranslationModule, Translator, load_recipe
from lowres.core.errors import RunPruned
from lowres.data.batching import training_pairs
from lowres.data.batching.packing import Packed
from lowres.data.batching.subwords import END, Subwords
from lowres.data.batching.training_pairs import TrainingPairs, learn_subwords
from lowres.data.corpora.catalog import open_corpus
from lowres.data.corpora.overlap import SharedText
from lowres.data.corpora.storing import store_corpus
from lowres.data.corpora.subsets import select_subset
from lowres.models.decoding.beam_search import beam_search
from lowres.runs.train import RunRequest, get_or_train
from lowres.store.corpora import Bitext
from lowres.store.identity import Decoding
from lowres.store.runs import run_folder
from lowres.store.workspace import Workspace

DIGITS = {
    "en": ["one", "two", "three", "four", "five", "six"],
    "de": ["eins", "zwei", "drei", "vier", "fünf", "sechs"],
    "gl": ["un", "dous", "tres", "catro", "cinco", "seis"],
}


def spell(number, language):
    return " ".join(DIGITS[language][number // 6**place % 6] for place in range(4))


def counting(languages, numbers):
    return [tuple(spell(number, language) for language in languages) for number in numbers]


NUMBERS = random.Random(0).sample(range(6**4), 700)


def prepare(workspace, name="main", languages=("en", "gl"), train=NUMBERS[:200], extra=()):
    held_out = NUMBERS[600:650] if name == "main" else NUMBERS[650:]
    splits = {"train": train, "valid": held_out[:20], "test": held_out[20:]}
    splits = {split: counting(languages, numbers) for split, numbers in splits.items()}
    splits["train"] += extra
    return store_corpus(workspace, name, languages, splits)


@pytest.fixture
def corpora(workspace):
    prepare(workspace)
    prepare(workspace, "other", ("de", "en"), NUMBERS[200:600])


def request(workspace, **transfer):
    recipe = load_recipe("tiny", QUICK | {"subwords.size": 340, "transfer": transfer})
    return RunRequest(recipe, select_subset(open_corpus(workspace, "main")))


def write_sweep(folder, sections):
    settings = "".join(f"{key} = {value}\n" for key, value in (QUICK | {"subwords.size": 340}).items())
    (folder / "help.toml").write_text(f'corpus = "main"\nrecipe = "tiny"\n[set]\n{settings}{sections}')
    return folder / "help.toml"


def weights(workspace, run_id):
    return safetensors.torch.load_file(run_folder(workspace, run_id).weights)


@pytest.mark.parametrize("temperature", [1, 2, 5, 100])
def test_corpora_are_sampled_by_the_temperature_formula_and_each_in_whole_epochs(temperature, monkeypatch):
    monkeypatch.setattr(training_pairs, "POOL_PAIRS", 170)
    parts = {"gl": NUMBERS[:30], "de": NUMBERS[:500], "en": NUMBERS[:120]}
    bitexts = [Bitext(counting(("en", target), numbers), ("en", target)) for target, numbers in parts.items()]
    recipe = load_recipe("tiny", {"transfer.helpers": "a, b", "transfer.temperature": temperature})
    subwords = learn_subwords(bitexts, recipe)
    pairs = TrainingPairs(bitexts, subwords, recipe, 1)
    examples = [example for pool in range(30) for example in pairs.pool(pool)]
    powers = {target: (len(numbers) / 650) ** (1 / temperature) for target, numbers in parts.items()}
    for target, numbers in parts.items():
        seen = Counter(
            subwords.decode(one.target.tolist()) for one in examples if one.source[0] == subwords.tags[target]
        )
        assert seen.total() / len(examples) == pytest.approx(powers[target] / sum(powers.values()), abs=0.001)
        assert set(seen) == {spell(number, target) for number in numbers}
        assert max(seen.values()) - min(seen.values()) <= 1


def test_one_model_follows_its_tag_into_two_languages(corpora, lowres, workspace):
    settings = ["transfer.helpers=other:full:en-de", "transfer.temperature=5", "train.max_updates=250"]
    settings += ["train.batch_tokens=200", "model.width=32", "model.layers=1", "train.validate_every=250"]
    run = lowres("train", "tiny", "--corpus", "main", *settings, "--json").json["run"]
    translator, numbers = Translator.load(run), NUMBERS[620:650]
    for to, language in ((None, "gl"), ("gl", "gl"), ("de", "de")):
        written = translator.translate([spell(number, "en") for number in numbers], to=to)
        assert sum(line == spell(number, language) for line, number in zip(written, numbers, strict=True)) >= 27
    prepare(workspace, "english-german", ("en", "de"))
    assert lowres("evaluate", run, "--corpus", "english-german", "--json").json["bleu"] > 80
    assert translator.translate([""], to="de") == [""]
    with pytest.raises(InputError, match="translates into gl and de, not into fr"):
        translator.translate(["one"], to="fr")
    assert translator.attention("one two", Decoding()).source[0] == "<2gl>"
    assert lowres("export", run, workspace.root / "out").status == 0
    assert "400 pairs of corpus `other`, `en` to `de`" in (workspace.root / "out" / "README.md").read_text()


@pytest.mark.parametrize("kind", ["bpe", "unigram", "char", "word"])
def test_a_tag_is_one_token_that_no_text_can_spell(kind):
    subwords = Subwords.learn(["a <2de> b", "<2de>"] * 3, load_recipe("tiny", {"subwords.kind": kind}).subwords, ["de"])
    (tag,), (tokens,) = subwords.tag(), subwords.encode(["a <2de> b"])
    assert subwords.pieces([tag]) == ["<2de>"] and tag not in tokens
    assert kind == "word" or subwords.decode(tokens) == "a <2de> b"


@torch.no_grad()
def test_a_tag_is_not_dropped_cut_reversed_or_copied():
    helped, source = {"transfer.helpers": "other"}, Packed.of([[4, 7, 8, 9, END]])
    for noise in ({"source_word_dropout": 0.999}, {"simcut": 1, "simcut_rate": 0.999}):
        model = network(TRANSFORMER | helped, **noise).train()
        assert model.embed_source(model._twice(source, model.tagged))[5:].any(1).tolist() == [1, 0, 0, 0, 1]
    reversing, plain = (network(RNN | helped, reverse_source=reverses) for reverses in (True, False))
    assert_close(reversing.encode(source).hidden, plain.encode(Packed.of([[4, 9, 8, 7, END]])).hidden)
    (found,) = beam_search(network(RNN), [[4, 7]], Decoding(replace_unknown=True), CPU, tags=1)
    assert {position for hypothesis in found for position in hypothesis.attended} == {0}


def test_a_run_id_follows_the_helpers_pairs_and_not_their_name(corpora, workspace):
    prepare(workspace, "renamed", ("de", "en"), NUMBERS[200:600])
    same = ["other", "other:400", ["renamed:full:de-en"]]
    assert len({request(workspace, helpers=helpers).id for helpers in same}) == 1
    different = ["", "other", "other:399", "other:full:en-de", "other, other:400:en-de"]
    ids = {request(workspace, helpers=helpers).id for helpers in different}
    ids |= {request(workspace, helpers="other", temperature=2).id, request(workspace, parent_corpus="other").id}
    prepare(workspace, "other", ("de", "en"), NUMBERS[201:600])
    ids |= {request(workspace, helpers="other").id, request(workspace, parent_corpus="other").id}
    assert len(ids) == len(different) + 4


@pytest.mark.parametrize("key", ["helpers", "parent_corpus"])
def test_borrowed_pairs_with_a_held_out_sentence_are_reported_and_left_out(key, corpora, workspace, capsys):
    clean = request(workspace, **{key: "other"}).id
    valid, test = spell(NUMBERS[600], "en"), spell(NUMBERS[649], "en")
    leaks = [("x", f"&quot; {valid.title()} ! &quot;"), (test, "y"), ("z", spell(NUMBERS[610], "gl"))]
    prepare(workspace, "other", ("de", "en"), NUMBERS[200:600], leaks)
    assert get_or_train(workspace, request(workspace, **{key: "other"}), FP32).result.id == clean
    assert "other: 400 pairs, de to en; 3 more share text" in capsys.readouterr().err


def test_a_passage_of_eight_words_is_found_in_a_sentence_that_was_cut_elsewhere():
    held_out = [("x", "So , it &apos;s a very long talk about nothing much at all .")]
    text = SharedText(held_out, passages=True)
    eight, seven = ("y", "It's a very long talk about nothing, he said"), ("y", "a very long talk about nothing much")
    assert text.absent_from([eight, seven, ("...", "...")]) == [seven, ("...", "...")]


def test_a_parents_checkpoint_is_not_chosen_on_the_main_pairs_test_sentences(corpora, workspace):
    splits = {"train": NUMBERS[200:300], "valid": NUMBERS[645:655], "test": NUMBERS[660:]}
    store_corpus(workspace, "leaky", ("de", "en"), {key: counting(("de", "en"), one) for key, one in splits.items()})
    stored = request(workspace, parent_corpus="leaky").transfer.parent_data.store("parent")
    assert stored.read("valid") == counting(("de", "en"), NUMBERS[650:655])


@pytest.mark.parametrize(
    ("command", "section"),
    [
        ("study", '[study]\ntrials = 2\nspace."transfer.helpers" = ["", "HELPER"]'),
        ("table", '[table]\nrows = [{set = {"transfer.helpers" = "HELPER"}}]'),
    ],
)
def test_a_dry_run_checks_helpers(command, section, corpora, lowres, tmp_path):
    def dry_run(helper):
        return lowres(command, write_sweep(tmp_path, section.replace("HELPER", helper)), "--dry-run")

    misspelled = dry_run("otter:100")
    assert misspelled.status == 0 and "no corpus named otter" in misspelled.err and "mean other?" in misspelled.err
    assert "must be de-en or en-de" in dry_run("other:100:de-fr").error
    assert "warning" not in dry_run("other:100").err + dry_run("iwslt14-de-en").err


@pytest.mark.parametrize(
    "section", ["[study]\ntrials = 2\nspace.'KEY' = ['', 'beef']", "[[table.rows]]\nset.'KEY' = 'beef'"]
)
def test_a_dry_run_warns_of_a_parent_that_is_not_there(section, corpora, lowres, tmp_path):
    sweep = write_sweep(tmp_path, section.replace("KEY", "transfer.parent"))
    done = lowres("study" if "study" in section else "table", sweep, "--dry-run")
    assert done.status == 0 and "warning: transfer.parent" in done.err and "beef" in done.err


def test_a_study_checks_its_helpers_first_and_refuses_to_resume_over_other_ones(corpora, lowres, workspace, tmp_path):
    def study(choice):
        space = f'[study]\nsampler = "grid"\nfinalists = 0\nspace."transfer.helpers" = ["", "{choice}"]'
        return lowres("study", write_sweep(tmp_path, space), "--trials", 1)

    assert "no corpus named otter" in study("otter").error and not workspace.runs.exists()
    assert study("other").status == 0
    prepare(workspace, "other", ("de", "en"), NUMBERS[201:600])
    assert "cannot resume: the data of other was" in study("other").error


def test_an_ensemble_of_rows_with_different_helpers_is_refused_before_training(lowres, tmp_path):
    rows = '[[table.rows]]\n[[table.rows]]\nset.transfer.helpers = "other"\n[[table.rows]]\nensemble = [1, 2]'
    assert "differ in how they use helpers" in lowres("table", write_sweep(tmp_path, rows), "--dry-run").error


def test_a_child_starts_from_its_parent_and_shared_pieces_keep_their_embeddings(corpora, workspace, lowres):
    asked = request(workspace, parent_corpus="other:300")
    child = get_or_train(workspace, asked, FP32).result
    parent = child.spec.parent
    assert run_folder(workspace, parent).read_result().size == 300
    assert lowres("export", parent, workspace.root / "out").status == 0
    for name in (parent[:6], str(workspace.root / "out")):
        assert request(workspace, parent=name).id == child.id
        assert request(workspace, parent=name).spec.recipe.transfer.parent == parent

    still = request(workspace, parent=parent).recipe.override({"train.learning_rate": 1e-12})
    found = weights(workspace, get_or_train(workspace, RunRequest(still, asked.subset), FP32).result.id)
    data = TranslationDataModule.from_corpus(still, "main")
    module = TranslationModule(still, data.vocabulary_size)
    Trainer(accelerator="cpu", max_epochs=1, barebones=True).fit(module, data)
    inherited, theirs = weights(workspace, parent), Subwords(run_folder(workspace, parent).subwords.read_bytes())
    ours, matrix = Subwords(data.subword_model).vocabulary, inherited.pop("embeddings.0")
    assert "▁one" in ours and ours.index("▁one") != theirs.vocabulary.index("▁one")
    for started in (found, module.network.state_dict()):
        assert_close(started.pop("embeddings.0")[ours.index("▁one")], matrix[theirs.vocabulary.index("▁one")])
        assert_close(dict(started), inherited)


def test_a_run_with_helpers_and_a_parent_resumes_to_the_same_weights(corpora, workspace, tmp_path):
    elsewhere = Workspace(tmp_path / "elsewhere")
    prepare(elsewhere), prepare(elsewhere, "other", ("de", "en"), NUMBERS[200:600])
    transfer = {"helpers": "other:50", "parent_corpus": "other:50:en-de"}
    unbroken = get_or_train(elsewhere, request(elsewhere, **transfer), FP32).result
    with pytest.raises(RunPruned):
        get_or_train(workspace, request(workspace, **transfer), FP32, lambda point: True)
    resumed = get_or_train(workspace, request(workspace, **transfer), FP32)
    assert (resumed.resumed_from, resumed.result.weights_sha256) == (4, unbroken.weights_sha256)


def test_a_named_parent_with_another_model_is_refused(workspace):
    prepare(workspace)
    other = select_subset(prepare(workspace, "other", ("de", "en"), NUMBERS[580:595]))
    parent = get_or_train(workspace, RunRequest(request(workspace).recipe, other), FP32).result.id
    asked = request(workspace, parent=parent)
    with pytest.raises(InputError, match=r"has model\.heads = 2 but this recipe has 4"):
        get_or_train(workspace, RunRequest(asked.recipe.override({"model.heads": 4}), asked.subset), FP32)
    with pytest.raises(InputError, match="into en alone, not into de"):
        Translator.load(parent).translate(["eins"], to="de")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("helpers=otter", "transfer.helpers: otter: no corpus named otter"),
        ("helpers=other:5k", "other:5k: size 5k asks for 5,000 pairs"),
        ("helpers=other:50:de-fr", "the direction is de-fr but must be de-en or en-de"),
        ("helpers=other:de-en", "'de-en' is not a size"),
        ("helpers=other:5,000", "'000' is not of the form CORPUS"),
        ("helpers=other,other", "other is listed twice"),
        ("parent_corpus=other,main", "a run has one parent"),
        ("temperature=5", "transfer.temperature would be ignored"),
        ("parent=12e45", "transfer.parent: no run id in"),
    ],
)
def test_a_bad_transfer_setting_gets_one_message(setting, message, corpora, lowres, workspace):
    assert message in lowres("train", "tiny", "--corpus", "main", f"transfer.{setting}").error
    assert not workspace.runs.exists()


def test_a_table_of_transfer_rows_is_rebuilt_from_its_records_alone(corpora, lowres, tmp_path, monkeypatch):
    get_or_train(Workspace(), request(Workspace(), helpers="other:100:de-en"), FP32)  # another spelling of row 2
    rows = [f'[[table.rows]]\nset.transfer.{key} = "other:100"\n' for key in ("helpers", "parent_corpus")]
    sweep = write_sweep(tmp_path, '[table]\nmode = "independent"\nmetric = "chrf"\n[[table.rows]]\n' + "".join(rows))
    trained = lowres("table", sweep, "--export", tmp_path / "records" / "help")
    assert trained.status == 0 and "1 + helpers (other:100)" in trained.out
    assert lowres("table", sweep, "--dry-run", "--json").json["finished"] == 3
    monkeypatch.setenv("LOWRES_HOME", str(tmp_path / "empty"))
    assert lowres("table", sweep, "--no-train").out == trained.out
    assert lowres("table", sweep, "--dry-run", "--no-records", "--json").json["runs"] == 3
