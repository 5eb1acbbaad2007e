"""Text reaches a model in the form that it learned, and the measure fits the references."""

import itertools
import random
import unicodedata

import pytest
from corpus_support import numbered, plain_tsv
from sacrebleu import BLEU, CHRF

from lowres import load_recipe
from lowres.data.batching.subwords import Subwords
from lowres.data.corpora.processing import apply_processing, normalize, with_learned_form
from lowres.data.corpora.storing import prepared_corpus, store_corpus
from lowres.data.corpora.survey import fitting_metric
from lowres.data.corpora.transfer import run_spec
from lowres.metrics.scoring import score
from lowres.store.corpora import SPLITS, CorpusInfo

WORDS = ["Grüße", "ẹ̀kọ́", "J̌an", "İyi", "Dr.", "it's", '"so"', "R&D", "Ende.", "ja,", "한국", "3,5", "[x]", "was?"]
SPACES = [" ", " ", "  ", "\t", "\u00a0", "\u3000", "\u2028"]
OPTIONS = [
    combination
    for size in range(4)
    for combination in itertools.combinations(("--no-nfc", "--tokenize", "--lowercase"), size)
]


def decomposed(text):
    return unicodedata.normalize("NFD", text)


@pytest.mark.parametrize("options", OPTIONS, ids=" ".join)
def test_translate_treats_raw_text_as_prepare_does(lowres, workspace, tmp_path, options):
    rng = random.Random(0)
    raw = [
        "".join(
            rng.choice([word, decomposed(word)]) + rng.choice(SPACES) for word in [f"N{row}", *rng.sample(WORDS, 5)]
        )
        for row in range(100)
    ]
    (tmp_path / "p.de").write_text("".join(f"{line}\n" for line in raw), encoding="utf-8")
    (tmp_path / "p.en").write_text("".join(f"{target}\n" for _, target in numbered(100)))
    paths = [argument for split in ("train", "valid", "test") for argument in (f"--{split}", tmp_path / "p")]
    assert lowres("prepare", "own", "--langs", "de", "en", *paths, "--keep-overlap", *options).status == 0
    corpus = prepared_corpus(workspace, "own")
    sources = [source for source, _ in corpus.read("train")]
    assert apply_processing(corpus.info, raw) == sources
    assert apply_processing(corpus.info, sources) == normalize(corpus.info, sources) == sources
    if "--no-nfc" not in options:
        assert apply_processing(corpus.info, list(map(decomposed, raw))) == sources


@pytest.mark.parametrize("kind", ["bpe", "char"])
@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize("text", ["ẹ̀kọ́ ni ọ̀rẹ́ mi dé", "한국어 문장"])
def test_a_model_whose_record_names_no_form_gets_the_one_that_its_vocabulary_shows(text, form, kind):
    learned = unicodedata.normalize(form, text)
    subwords = Subwords.learn([learned] * 5, load_recipe("tiny", {"subwords.kind": kind}).subwords)
    info = with_learned_form(CorpusInfo(name="old", languages=("a", "b"), pairs={}, digests={}), subwords.vocabulary)
    assert apply_processing(info, [unicodedata.normalize(one, text) for one in ("NFC", "NFD")]) == [learned] * 2


TARGETS = {
    "words": ("the quick brown fox {}", "bleu"),
    "tibetan": ("འགྲོ་ཁང་ཆུ་པོ་ང་{}་རི་འགྲོ།", "bleu"),
    "javanese": ("ꦲꦏꦸꦱꦼꦤꦼꦁ{}", "bleu"),
    "wixarika": ("m+k+ paukah+a tsimupe xik+ra+ye {}", "bleu"),
    "two words": ("name {}", "chrf"),
    "one word": ("доге{}", "chrf"),
    "one character": ("{}", "chrf"),
}


@pytest.mark.parametrize("kind", TARGETS)
def test_references_score_100_against_themselves_by_a_metric_that_fits(lowres, workspace, tmp_path, kind):
    pattern, metric = TARGETS[kind]
    pairs = [(f"Quelle {letter}", pattern.format(letter)) for letter in "abcdefghijklmnopqrst"]
    (tmp_path / "p.tsv").write_text(plain_tsv([("source", "target"), *pairs]), encoding="utf-8")
    lowres("prepare", "own", "--langs", "source", "target", "--train", tmp_path / "p.tsv")
    corpus = prepared_corpus(workspace, "own")
    references = [target for _, target in corpus.read("test")]
    for tokenizer in (corpus.info.bleu_tokenizer, "13a"):
        scores = score(references, references, tokenizer)
        assert (scores.bleu, scores.chrf) == pytest.approx((100, 100))
    assert score(["z"] * len(references), references, corpus.info.bleu_tokenizer).bleu < 1
    assert fitting_metric(corpus) == metric


def test_a_lower_order_of_bleu_is_signed_and_ordinary_text_keeps_sacrebleus_signatures():
    short = score(["a b", "c x"], ["a b", "c d"])
    assert short.bleu == pytest.approx(100 * (3 / 4 * 1 / 2) ** 0.5) and "|order:2|version:" in short.signature
    lines, bleu, chrf = ["a b c d é"], BLEU(), CHRF(word_order=2)
    bleu.corpus_score(lines, [lines]), chrf.corpus_score(lines, [lines])
    plain = score(lines, lines)
    assert (plain.signature, plain.chrf_signature) == (str(bleu.get_signature()), str(chrf.get_signature()))


def test_the_unicode_form_of_neither_side_changes_a_score():
    lines = [unicodedata.normalize("NFC", "ẹ̀kọ́ ni ọ̀rẹ́ mi dé")]
    assert score(list(map(decomposed, lines)), lines) == score(lines, lines)
    scores = score(lines, list(map(decomposed, lines)))
    assert (scores.bleu, scores.chrf) == pytest.approx((100, 100)) and "|norm:nfc|" in scores.signature


def test_escapes_count_as_one_character_in_chrf():
    scores = score(["he &apos;s &quot; out &quot; ."], ["it &apos;s &quot; good &quot; ."], "none")
    expected = CHRF(word_order=2).corpus_score(['he \'s " out " .'], [['it \'s " good " .']]).score
    assert scores.chrf == pytest.approx(expected)
    assert "|unescaped:yes|" in scores.chrf_signature and "unescaped" not in scores.signature


@pytest.mark.parametrize(
    ("target", "affected"),
    [("a b c é", set()), ("a b c &apos;s", {"chrf"}), ("a b", {"bleu"}), (decomposed("a b c é"), {"bleu", "chrf"})],
)
def test_only_a_run_whose_checkpoint_a_departure_can_decide_has_it_in_its_id(workspace, target, affected):
    info = store_corpus(workspace, "own", ("de", "en"), {split: [("x", target)] for split in SPLITS}).info
    for metric in ("bleu", "chrf", "loss"):
        spec = run_spec(load_recipe("tiny", {"train.validation_metric": metric}), info, "subset", 1)
        assert (spec.id != spec.model_copy(update={"scoring": ""}).id) == (metric in affected)
