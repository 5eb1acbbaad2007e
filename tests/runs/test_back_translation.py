"""Monolingual text, reverse models and synthetic pairs."""

import gzip
import operator
import stat

import pytest
from run_support import HARMS, PAIRS, SETTINGS, TRAIN, request, store

import lowres as api
from lowres import InputError, TranslationDataModule, Translator, load_recipe
from lowres.core.errors import RunPruned
from lowres.core.settings.runtime import Runtime
from lowres.data.batching.subwords import START
from lowres.data.batching.training_pairs import TrainingPairs, learn_subwords
from lowres.data.corpora.monolingual import chosen_sentences
from lowres.data.corpora.storing import prepared_corpus
from lowres.runs import back_translation
from lowres.runs.estimate import Estimator
from lowres.runs.model_card import model_card
from lowres.runs.train import get_or_train
from lowres.store.corpora import Bitext
from lowres.store.runs import run_folder, run_ids
from lowres.store.workspace import read_lines

ENGLISH = [target for _, target in PAIRS]
BACK = {"transfer.back_translation": 10, "transfer.reverse_settings": "train.max_updates=2"}
FP32 = Runtime(precision="fp32")


def add(tmp_path, lines=ENGLISH, name="mine"):
    (tmp_path / "more.en").write_text("".join(f"{line}\n" for line in lines))
    return api.prepare(name, monolingual=tmp_path / "more.en")


@pytest.fixture
def corpus(workspace, tmp_path):
    store(workspace)
    return add(tmp_path).prepared.corpus


def test_prepare_gives_text_the_corpus_form_and_drops_what_is_held_out(workspace, tmp_path, lowres):
    held_out = "Nobody knew where the old red boat had gone that night."
    for split, text in {"train": "It's a cat, Bob.", "valid": held_out, "test": "A fish!"}.items():
        (tmp_path / f"{split}.tsv").write_text(f"Satz {split}.\t{text}\n")
    lines = ["It’s a dog, Bob.", "", "a FISH", f"Well: {held_out[:-12]}", "it's a  dog, bob.", "a" * 1021, "A cat."]
    (tmp_path / "more.gz").write_bytes(gzip.compress(("\ufeff" + "\r\n".join(lines)).encode()))
    files = [part for split in ("train", "valid", "test") for part in (f"--{split}", tmp_path / f"{split}.tsv")]
    command = ["prepare", "own", "--langs", "de", "en", *files, "--tokenize", "--lowercase", "--keep-overlap", "--json"]
    added = lowres(*command, "--monolingual", tmp_path / "more.gz").json
    assert prepared_corpus(workspace, "own").read_monolingual() == ["it &apos;s a dog , bob .", "a cat ."]
    dropped = [note.rpartition(".gz, ")[2] for note in added["notes"] if note.startswith("dropped")]
    assert dropped == ["line 6", "lines 3, 4", "line 5"]
    (tmp_path / "held.en").write_text(held_out)
    for name in ("own", "new"):
        before, refused = prepared_corpus(workspace, name), ["prepare", name, *command[2:-4], "--keep-overlap"]
        assert "leaves no sentence" in lowres(*refused, "--monolingual", tmp_path / "held.en").error
        assert prepared_corpus(workspace, name) == before
    plain = lowres(*command).json
    assert plain["digest"] == added["digest"] and "own now has no monolingual text" in str(plain["notes"])


def test_a_paragraph_is_dropped_for_a_short_test_sentence_in_any_script(workspace, tmp_path):
    store(workspace, test=[("a", "Mr. Li is late."), ("b", "我们明天去北京看望老朋友。")])
    leaking = ['She said: "Run!" Mr. Li is late. We left.', "今天下雨。我们明天去北京看望老朋友。你去吗？"]
    clean = ["Mr. Li is late again. We left.", "今天下雨。你去吗？"]
    assert add(tmp_path, leaking + clean).prepared.corpus.read_monolingual() == clean


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([source for source, _ in PAIRS], "seems to be de"),
        (ENGLISH[40:46], "leaves no sentence"),
        ([" "], "no text"),
        ([f"{number}\t{line}" for number, line in enumerate(ENGLISH)], "line 1: has several columns"),
        ([f'{{"text": "{line}"}}' for line in ENGLISH], "line 1: is JSON"),
    ],
)
def test_useless_text_is_refused_and_the_earlier_text_stays(lines, message, corpus, workspace, tmp_path):
    with pytest.raises(InputError, match=message):
        add(tmp_path, lines)
    assert prepared_corpus(workspace, "mine").read_monolingual() == ENGLISH[:40] + ENGLISH[46:]


def test_a_run_takes_nested_choices_of_the_sentences_outside_its_subset(corpus):
    few, more, every = (chosen_sentences(corpus, ENGLISH[:30], count) for count in (5, 20, 1000))
    assert few == more[:5] and len(more) == 20 and set(every) == set(ENGLISH[30:40] + ENGLISH[46:])
    with pytest.raises(InputError, match="hold every monolingual sentence"):
        chosen_sentences(corpus, ENGLISH, 5)
    corpus.monolingual_file.write_text("other\n")
    with pytest.raises(InputError, match="--monolingual FILE"):
        chosen_sentences(corpus, [], 5)


def test_a_subsets_own_sentences_are_left_out_in_whatever_form_it_has_them(corpus):
    written = [f"“{line.capitalize()}”" for line in ENGLISH[:30]]
    assert chosen_sentences(corpus, written, 1000) == chosen_sentences(corpus, ENGLISH[:30], 1000)


@pytest.mark.parametrize(
    ("written", "message"),
    [("train.max_updates=8,train.max_updates=20", "train.max_updates is set twice"), ("many", "not of the form")],
)
def test_unclear_reverse_settings_are_refused_by_name(written, message):
    with pytest.raises(InputError, match=f"transfer.reverse_settings.*{message}"):
        api.load_recipe("tiny", BACK | {"transfer.reverse_settings": written})


def test_an_id_covers_the_text_only_if_the_run_uses_it(workspace, tmp_path, lowres):
    store(workspace)
    plain = request(workspace).id
    assert "`lowres prepare mine --monolingual FILE`" in lowres(*TRAIN, "transfer.back_translation=5").err
    add(tmp_path)
    changes = [{}, {"transfer.back_translation": 11}, {"transfer.reverse_settings": ""}]
    ids = [request(workspace, BACK | change).id for change in changes]
    assert request(workspace, BACK | {"transfer.reverse_settings": [" train.max_updates = 2"]}).id == ids[0]
    add(tmp_path, ENGLISH[:-1])
    assert len({plain, *ids, request(workspace, BACK).id}) == 5 and request(workspace).id == plain


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"transfer.back_translation": 0}, "would be ignored"),
        ({"transfer.reverse_settings": "train.max_update=2"}, "reverse_settings: unknown.*mean train.max_updates"),
        ({"transfer.reverse_settings": "transfer.back_translation=2"}, "not transfer.back_translation"),
        ({"transfer.reverse_settings": "model.kind=rnn"}, "cannot change model.kind"),
    ],
)
def test_bad_reverse_settings_are_refused_with_the_recipe(settings, message):
    with pytest.raises(InputError, match=message):
        load_recipe("tiny", BACK | settings)


def test_a_metric_that_no_id_would_cover_cannot_pick_the_reverse_models_checkpoint():
    class Length(api.Metric):
        higher_is_better = True

        def statistics(self, translation, reference):
            return (len(translation),)

        def score(self, totals):
            return totals[0]

    settings = BACK | {"transfer.reverse_settings": "train.validation_metric=length"}
    assert load_recipe("tiny", settings | {"train.validation_metric": "length"}, plugins=[Length])
    with pytest.raises(InputError, match="unless both runs do"):
        load_recipe("tiny", settings, plugins=[Length])


def test_only_synthetic_sources_are_tagged_and_they_never_become_targets():
    recipe = load_recipe("tiny", SETTINGS | BACK | {"train.both_directions_share": 0.5, "transfer.temperature": 100})
    bitexts = [Bitext(PAIRS[:20]), Bitext([("xyz", target) for target in ENGLISH[20:]], is_synthetic=True)]
    subwords = learn_subwords(bitexts, recipe)
    assert subwords.model == learn_subwords(bitexts[:1], recipe).model
    pool = TrainingPairs(bitexts, subwords, recipe, 1).pool(0, both_directions=True)
    texts = [(one.source[0] == START, subwords.decode(one.source), subwords.decode(one.target)) for one in pool]
    assert all(tagged == (source == "xyz") and target != "xyz" for tagged, source, target in texts)
    assert sum(tagged for tagged, _, _ in texts) == pytest.approx(60, abs=1)


def test_the_reverse_model_is_an_ordinary_run_whose_translations_are_trained_on(corpus, workspace, tmp_path, lowres):
    corpus.monolingual_file.chmod(0o600)
    guided = {"regularization.guided_alignment": 1, "regularization.word_swap": 0.3}
    result = get_or_train(workspace, request(workspace, BACK | guided), FP32).result
    made, folder = result.back_translation, run_folder(workspace, result.id)
    turned = {split: [pair[::-1] for pair in corpus.read(split)] for split in ("train", "valid", "test")}
    store(workspace, "turned", ("en", "de"), **turned)
    assert (
        api.train("tiny", corpus="turned", settings=SETTINGS | guided | {"train.max_updates": 2}).id == made.reverse_run
    )
    assert [one.path.name for one in request(workspace, BACK | guided).earlier_folders()] == [made.reverse_run]
    chosen = chosen_sentences(corpus, ENGLISH[:40], 10)
    assert read_lines(folder.back_translations) == Translator.load(made.reverse_run).translate(chosen)
    assert stat.S_IMODE(folder.back_translations.stat().st_mode) == 0o600
    assert f"10 sentences, by run {made.reverse_run}" in lowres("show", result.id).out
    assert "`--monolingual` with the same text, this repeats it" in model_card(result, [])
    store(workspace, "seen", test=[("neu neu", chosen[0])])
    assert "was trained on text of 1 of the 1 test pairs" in lowres("evaluate", result.id, "--corpus", "seen").err
    with pytest.raises(InputError, match="needs a reverse model"):
        TranslationDataModule.from_corpus(result.spec.recipe, "mine")


def test_a_run_resumes_on_the_same_synthetic_text_or_not_at_all(corpus, workspace, monkeypatch, lowres):
    asked = request(workspace, BACK)
    whole, folder = get_or_train(workspace, asked, FP32).result, run_folder(workspace, asked.id)

    def finish_after(harm):
        folder.result.unlink()
        with pytest.raises(RunPruned):
            get_or_train(workspace, asked, FP32, lambda validation: True)
        harm(folder.back_translations)
        outcome = get_or_train(workspace, asked, FP32)
        return outcome.resumed_from, outcome.result.weights_sha256 == whole.weights_sha256

    assert finish_after(HARMS["emptied"]) == (2, True)
    monkeypatch.setattr(back_translation, "_translated", lambda reverse, subset, lines, runtime: ["rot"] * len(lines))
    assert finish_after(lambda path: None) == (2, True)
    assert finish_after(HARMS["deleted"]) == (0, False)
    second = lowres(*TRAIN, "transfer.back_translation=11", "transfer.reverse_settings=train.max_updates=2")
    assert f"the reverse model, run {whole.back_translation.reverse_run}, gives most sources the same" in second.err


def test_a_table_varies_it_shares_the_reverse_model_and_prints_from_records(workspace, tmp_path):
    rows = [{}, {"set": BACK}, {"set": {"transfer.back_translation": 20}}]
    sweep = {"corpus": "mine", "recipe": "tiny", "set": SETTINGS, "table": {"rows": rows, "samples": [1]}}
    store(workspace)
    with pytest.raises(InputError, match="--monolingual FILE"):
        api.table(sweep)
    assert not run_ids(workspace)
    add(tmp_path)
    trained = api.table(sweep, export=tmp_path / "records").cells
    assert len(run_ids(workspace)) == 4
    table = api.table(sweep, no_train=True, records=[tmp_path / "records"], workspace=tmp_path / "empty")
    assert ["[outside text]" in line for line in table.to_markdown().splitlines()[4:7]] == [False, True, True]
    recorded = table.cells
    assert list(recorded["score"]) == list(trained["score"]) and recorded["score"].notna().all()


def test_an_estimate_counts_the_reverse_model_and_its_translating():
    def seconds(settings):
        return Estimator(None).span(load_recipe("small", settings), 5000).high

    assert seconds({"transfer.back_translation": 1}) == pytest.approx(2 * seconds({}), rel=0.05)
    assert seconds({"transfer.back_translation": 40_000}) > 2 * seconds({}) + 60


def test_dry_runs_price_no_more_sentences_than_the_corpus_has(corpus):
    def seconds(count):
        settings = {"transfer.back_translation": count, "regularization.word_swap": 0.1}
        space = {"regularization.dropout": [0.0, 0.1]}
        sweep = {"recipe": "tiny", "corpus": "mine", "set": settings}
        return [
            api.train("tiny", corpus="mine", settings=settings, dry_run=True).seconds.high,
            api.table(sweep | {"table": {"rows": [{}]}}, dry_run=True).cost.seconds,
            api.study(sweep | {"study": {"trials": 2, "space": space}}, dry_run=True).estimates[0].seconds,
        ]

    held = corpus.info.monolingual.sentences
    assert seconds(10**6) == seconds(held)
    assert all(map(operator.lt, seconds(1), seconds(held)))
