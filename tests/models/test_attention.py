"""Attention on a generated task with known alignments, and its heat map."""

import random
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from lowres import Translator, load_recipe
from lowres.core.settings.runtime import Runtime
from lowres.core.settings.sections import SubwordSettings
from lowres.data.batching.subwords import Subwords
from lowres.data.corpora.storing import store_corpus
from lowres.data.corpora.subsets import select_subset
from lowres.reports.charts.drawing.attention import draw_attention
from lowres.reports.charts.drawing.canvas import render
from lowres.reports.charts.drawing.fonts import fonts_for
from lowres.runs.train import RunRequest, get_or_train
from lowres.store.identity import Decoding
from lowres.store.workspace import Workspace

SETTINGS = {"subwords.kind": "word", "model.width": 32, "train.batch_tokens": 256, "train.max_updates": 300}
SETTINGS |= {"train.validate_every": 300, "train.validation_sentences": 5}
RNN = {"model.layers": 1, "model.residual": False, "train.learning_rate": 0.015}
RECIPES = {
    "none": load_recipe("tiny-rnn", SETTINGS | RNN | {"model.attention": "none"}),
    "general": load_recipe("tiny-rnn", SETTINGS | RNN),
    "transformer": load_recipe("tiny", SETTINGS | {"train.max_updates": 2}),
}


def mirrored(count, shortest, longest, seed):
    """Each target is its source backward, word for word, so target word i aligns with source word n - 1 - i."""
    generator = random.Random(seed)
    words = [generator.sample(range(30), generator.randint(shortest, longest)) for _ in range(count)]
    return [(" ".join(f"s{word}" for word in row), " ".join(f"t{word}" for word in row[::-1])) for row in words]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("workspace"))
    splits = {split: mirrored(count, 2, 16, count) for split, count in (("train", 4000), ("valid", 5), ("test", 6))}
    subset = select_subset(store_corpus(workspace, "mirror", ("s", "t"), splits))
    return {
        name: workspace.runs / get_or_train(workspace, RunRequest(recipe, subset), Runtime(precision="fp32")).result.id
        for name, recipe in RECIPES.items()
    }


def test_attention_finds_the_known_alignments(folders):
    translator, hits = Translator.load(folders["general"]), []
    for source, _ in mirrored(30, 8, 16, seed=1):
        length = len(source.split())
        attended = translator.attention(source, Decoding(beam=1)).weights[:length, 0, 0].argmax(1)
        hits += [position == length - 1 - step for step, position in enumerate(attended)]
    assert np.mean(hits) > 0.9


def test_the_model_without_attention_falls_behind_as_sentences_grow(folders):
    def accuracy(name, shortest, longest):
        sources, targets = zip(*mirrored(100, shortest, longest, seed=2), strict=True)
        found = Translator.load(folders[name]).translate(sources, beam=1)
        right = sum(
            a == b for x, y in zip(found, targets, strict=True) for a, b in zip(x.split(), y.split(), strict=False)
        )
        return right / sum(len(target.split()) for target in targets)

    short, long = (accuracy("general", *span) - accuracy("none", *span) for span in ((2, 3), (13, 16)))
    assert long > short + 0.3 and accuracy("general", 13, 16) > 0.9


@pytest.mark.parametrize(("suffix", "magic"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("PDF", b"%PDF")])
def test_a_map_is_written_in_the_format_of_its_suffix(suffix, magic, folders, lowres, tmp_path):
    path = tmp_path / f"map.{suffix}"
    drawn = lowres("plot", "attention", folders["general"], "s1 s2 Zoë s4", "--output", path, "--json").json
    assert path.read_bytes().startswith(magic) and drawn["source"] == ["s1", "s2", "Zoë", "s4", "</s>"]
    assert np.shape(drawn["weights"]) == (len(drawn["target"]), 5)


def test_layers_and_heads_can_be_chosen(folders, lowres, tmp_path):
    def weights(*options):
        command = ("plot", "attention", folders["transformer"], "s1 s2", "--output", tmp_path / "map.svg", "--json")
        return np.array(lowres(*command, *options).json["weights"])

    first, second = weights("--layer", 2, "--head", 1), weights("--head", 2)
    assert np.allclose(weights(), (first + second) / 2) and not np.allclose(first, second)
    assert not np.allclose(weights("--layer", 1, "--head", 1), first)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("none", ["s1"], "no attention to draw"),
        ("general", ["s1", "--head", 2], "--head is 2 but this run's attention has 1"),
        ("general", ["caf\udce9"], "not UTF-8"),
        ("general", [" "], "has 0 subwords"),
        ("general", ["s1 " * 101], "has 101 subwords"),
        ("general", ["s1", "--output", "map.gif"], "must end in"),
    ],
)
def test_a_map_that_cannot_be_drawn_gets_one_message(name, arguments, message, folders, lowres):
    assert message in lowres("plot", "attention", folders[name], *arguments).error


def test_labels_stay_text():
    labels = ["$a_{$", "<b>&", "Привет", "ọ̀"]
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        picture = render(lambda figure: draw_attention(figure, labels, ["x"], [[0.25] * 4]), "svg")
    assert set(labels) <= set(ElementTree.fromstring(picture).itertext())


def test_other_fonts_fill_the_first_ones_gaps_and_the_rest_is_reported():
    families, missing = fonts_for("aЖ\N{MATHEMATICAL FRAKTUR CAPITAL A}\N{CUNEIFORM SIGN A}")
    assert families[0] == "DejaVu Sans" and len(families) > 1 and missing <= {"\N{CUNEIFORM SIGN A}"}


def test_byte_pieces_are_labeled_with_their_character():
    subwords = Subwords.learn(["ab"], SubwordSettings(kind="char"))
    (ids,) = subwords.encode(["aé日"])
    assert subwords.labels(ids) == ["▁", "a", "é", "é", "日", "日", "日"]
    assert subwords.labels(ids[:3]) == ["▁", "a", "\N{REPLACEMENT CHARACTER}"]
