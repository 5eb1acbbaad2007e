import random

import pytest
import torch
from networks import RNN, network

from lowres import TranslationDataModule, Translator, load_recipe
from lowres.core.settings.sections import SubwordSettings
from lowres.data.batching.subwords import Subwords
from lowres.models.decoding.pieces import PIECE_TOKENS, pieces
from lowres.models.decoding.text import translate_lines
from lowres.store.identity import Decoding
from lowres.store.lengths import Lengths, with_limits

DIGITS = dict(zip("零一二三四五六七八九", "zero one two three four five six seven eight nine".split(), strict=True))  # noqa: SIM905


def spelled_digits(count):
    generator = random.Random(1)
    sources = ("".join(generator.choices(list(DIGITS), k=generator.randint(3, 8))) for _ in range(count))
    return [(source, " ".join(map(DIGITS.get, source))) for source in sources]


def test_the_output_limit_has_room_for_every_reference_of_a_corpus_with_long_targets():
    pairs = spelled_digits(300)
    recipe = load_recipe("tiny", {"subwords.kind": "char"})
    data = TranslationDataModule(recipe, pairs[:200], pairs[200:])
    subwords, ratio = Subwords(data.subword_model), next(iter(data.val_dataloader())).output_ratio
    lengths = [tuple(map(len, subwords.encode(pair))) for pair in pairs[200:]]
    assert any(target > 2 * source + 10 for source, target in lengths)
    assert all(target <= ratio * source + 10 for source, target in lengths)


def test_a_run_translates_with_the_limit_of_its_corpus(lowres, tmp_path):
    (tmp_path / "digits.tsv").write_text("zh\ten\n" + "".join(f"{a}\t{b}\n" for a, b in spelled_digits(100)))
    lowres("prepare", "digits", "--langs", "zh", "en", "--train", tmp_path / "digits.tsv")
    # A model this young never ends a sentence, so it writes up to the limit.
    settings = ("subwords.kind=char", "train.max_updates=1", "--corpus", "digits", "--json")
    runs = [lowres("train", "tiny", *settings, *more).json["run"] for more in ([], ["train.output_ratio=2"])]
    fitted, plain = (Translator.load(run).translate(["一二三四五"], beam=1)[0] for run in runs)
    assert len(plain) <= 2 * 6 + 10 < len(fitted)


def test_limits_that_cannot_bind_keep_their_first_values():
    train = with_limits(load_recipe("tiny"), Lengths.of([("a b c", "d e f")] * 10)).train
    assert (train.max_length, train.output_ratio) == (256, 2)
    assert with_limits(load_recipe("tiny"), Lengths.of([("a " * 200, "d " * 200)])).train.max_length == 0


@pytest.mark.parametrize("kind", ["char", "bpe", "word"])
def test_every_vocabulary_trains_on_the_same_pairs(kind):
    pairs = [("ab cd", "ef gh"), ("ab cd " * 100, "ef"), ("ab", "ef gh " * 170), ("ab", "ef gh " * 171)]
    assert TranslationDataModule(load_recipe("tiny", {"subwords.kind": kind}), pairs, pairs[:1]).left_out == 1


@pytest.mark.parametrize(
    "line", ["Ab cd. " * 300, "ab cd " * 500, "abcd" * 700, "日本。" * 400, "a" + " " * 3000 + "b"]
)
def test_pieces_fit_and_lose_no_text(line):
    subwords = Subwords.learn(["ab cd"], SubwordSettings(kind="char"))
    found = list(pieces(line, subwords))
    assert "".join("".join(found).split()) == "".join(line.split())
    assert all(0 < len(tokens) <= PIECE_TOKENS for tokens in subwords.encode(found))


def test_an_over_long_line_is_its_sentences_translated_one_by_one():
    subwords = Subwords.learn(["a b c d."], SubwordSettings(kind="word", size=12))
    sentences = ["a b c d.", "c c a d."] * 130
    lines = ["a b", " ".join(sentences), *sentences[:2]]
    found = translate_lines(network(RNN, vocabulary=subwords.size), subwords, lines, Decoding(), torch.device("cpu"))
    _, whole, first, second = (best.text for best, *_ in found)
    assert whole == " ".join([first, second] * 130) and first
