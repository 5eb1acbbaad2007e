"""Real runs, whose translations are replaced by ones that can be counted on paper."""

import csv
import shutil
import stat
from unittest.mock import Mock

import pandas as pd
import pytest
import sacrebleu
from run_support import SETTINGS, store

import lowres as api
from lowres.data.corpora.storing import prepared_corpus
from lowres.data.corpora.subsets import select_subset
from lowres.runs.analysis.sentences import readable
from lowres.store.workspace import Workspace

TRAIN = [(f"satz {n}", f"the {'cat' if n % 2 else 'dog'} sees w{n}.") for n in range(12)]
TEST = [
    ("eins", "the cat sees w1, w2, w3, w4, w5, w6."),
    ('=zwei\t"2"', '- the dog says "no"'),
    ("drei", "the zebra sees w7, w8, w9, w10, w11, w0."),
    ("vier", "the cat."),
]
FIRST = ["the the dog sees w1 w2 w3.", '- the dog says "no"', "the cat sees.", "the cat."]
SECOND = [TEST[0][1], '@a\t"b', "the zebra sees w7 w8.", "the cat."]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Two runs on different halves of the training set."""
    home = Workspace(tmp_path_factory.mktemp("errors"))
    corpus = store(home, train=TRAIN, valid=[("fünf", "a bird"), ("sechs", "a fish")], test=TEST)
    settings = SETTINGS | {"subwords.kind": "char", "train.validate_every": 4}
    del settings["subwords.size"]
    runs = [
        api.train("tiny", corpus="mine", size=6, sample=n, settings=settings, workspace=home.root).id for n in (1, 2)
    ]
    with pytest.MonkeyPatch.context() as patch:
        for members, lines in ((runs[:1], FIRST), (runs[1:], SECOND), (runs, SECOND)):
            translator = Mock(precision="fp32", **{"translate.return_value": lines})
            patch.setattr("lowres.runs.translator.Translator", Mock(return_value=translator))
            api.evaluate(*members, workspace=home.root)
    return home, runs, [select_subset(corpus, 6, sample).read() for sample in (1, 2)]


@pytest.fixture
def runs(stored, workspace):
    shutil.copytree(stored[0].root, workspace.root)
    return stored[1]


def chrf(lines):
    return [
        sacrebleu.sentence_chrf(line, [pair[1]], word_order=2).score for line, pair in zip(lines, TEST, strict=True)
    ]


def counted_apart(training, lines):
    """By the band's start: words of the references, words of the translations, and matches."""

    def table(texts):
        words = pd.Series(texts).str.findall(r"\w+|[^\w\s]").explode()
        return words.groupby([words.index, words]).size()

    seen = table([target for _, target in training]).groupby(level=1).sum()
    both = pd.concat([table([target for _, target in TEST]), table(lines)], axis=1).fillna(0)
    both["matches"] = both.min(axis=1)
    starts = [10 if count >= 10 else min(count, 5) for count in (seen.get(word, 0) for _, word in both.index)]
    return {start: list(row) for start, row in both.groupby(starts).sum().iterrows()}


def counted(frame):
    frame = frame[frame.reference_words + frame.translation_words > 0].set_index("frequency_from")
    return {start: list(row) for start, row in frame[["reference_words", "translation_words", "matches"]].iterrows()}


def test_compare_sorts_every_sentence_by_gain(runs):
    result = api.compare(*runs, examples=1)
    gains = [b - a for a, b in zip(chrf(FIRST), chrf(SECOND), strict=True)]
    assert list(result.sentences.line) == [1, 3, 4, 2] and list(result.examples.line) == [1, 2]
    in_order = result.sentences.sort_values("line")
    assert list(in_order.gain) == pytest.approx(gains) and list(in_order.chrf_a) == pytest.approx(chrf(FIRST))
    assert list(zip(in_order.source, in_order.reference, strict=True)) == TEST
    assert (list(in_order.a), list(in_order.b)) == (FIRST, SECOND)


def test_a_metric_of_errors_counts_fewer_as_a_gain(runs, lowres):
    result = lowres("compare", *runs, "--metric", "ter", "--examples", "1").out
    ter = sacrebleu.sentence_ter(FIRST[0], [TEST[0][1]]).score
    assert f"line 1: B is better (TER {ter:.1f} → 0.0)" in result and "line 2: A is better" in result


def test_both_runs_are_counted_in_the_bands_of_the_first_ones_subset(runs, stored, lowres):
    frame, subset = api.compare(*runs).word_accuracy, stored[2][0]
    assert counted_apart(subset, SECOND) != counted_apart(stored[2][1], SECOND)
    for name, lines in (("A", FIRST), ("B", SECOND)):
        assert counted(frame[frame.system == name]) == counted_apart(subset, lines)
    printed = lowres("compare", *runs).out
    assert "6 training pairs of A, which are not every system's" in printed
    assert "B is better in 2 sentences, A in 1, and neither in 1" in printed


def test_an_ensemble_is_counted_on_every_pair_that_a_member_saw(runs, stored):
    together = set(stored[2][0]) | set(stored[2][1])
    assert 6 < len(together) < 12
    assert counted(api.evaluate(*runs).word_accuracy) == counted_apart(together, SECOND)


def test_the_files_read_back_whole_and_hold_no_formula(runs, stored, lowres, tmp_path):
    for command in (("evaluate", runs[1]), ("compare", *runs), ("evaluate", runs[1])):
        done = lowres(*command, "--tsv", tmp_path / "errors.tsv")
        assert done.status == 0 and "check its license" in done.err
    with (tmp_path / "errors.tsv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file, delimiter="\t")
    assert header == ["line", "source", "reference", "translation", "chrf"]
    assert [float(row[4]) for row in rows] == pytest.approx(sorted(chrf(SECOND), reverse=True), abs=1e-3)
    assert rows[-1][:4] == ["2", *(f"'{text}" for text in (*TEST[1], SECOND[1]))]
    assert counted(pd.read_csv(tmp_path / "errors.words.tsv", sep="\t")) == counted_apart(stored[2][1], SECOND)


def test_a_file_of_the_users_is_never_replaced(runs, lowres, tmp_path):
    for name in ("test.tsv", "other.words.tsv"):
        (tmp_path / name).write_text("eins\tone\n")
    for name in ("test.tsv", "other.tsv", "."):
        assert "choose another name" in lowres("evaluate", runs[0], "--tsv", tmp_path / name).error
    assert [path.read_text() for path in tmp_path.glob("*.tsv")] == ["eins\tone\n"] * 2


def test_the_text_of_a_private_corpus_stays_private(runs, workspace, tmp_path):
    next(workspace.corpora.glob("*/test.target")).chmod(0o600)
    api.evaluate(runs[0], tsv=tmp_path / "errors.tsv")
    assert stat.S_IMODE((tmp_path / "errors.tsv").stat().st_mode) == 0o600


def test_without_the_training_text_the_sentences_are_shown_and_the_lack_is_told(runs, workspace, lowres, tmp_path):
    api.evaluate(runs[0], tsv=tmp_path / "errors.tsv")
    next(workspace.corpora.glob("*/train.target")).unlink()
    done = lowres("compare", *runs, "--tsv", tmp_path / "errors.tsv")
    assert f"the training subset of run {runs[0]} is not in this workspace" in done.out and SECOND[0] in done.out
    assert [path.name for path in tmp_path.glob("*.tsv")] == ["errors.tsv"]
    assert api.evaluate(runs[0]).word_accuracy.empty


def test_only_tokenized_text_is_shown_without_its_escapes(stored):
    raw = prepared_corpus(stored[0], "mine").info
    assert readable("it &apos;s AT&regions", raw.model_copy(update={"tokenized": True})) == "it 's AT&regions"
    assert readable("write &amp;", raw) == "write &amp;"
