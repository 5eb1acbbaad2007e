"""No score on text that a model trained on, or else a score that says so."""

import json
import random
import shutil

import pytest
from corpus_support import numbered, plain_tsv
from training.test_training import FP32, QUICK

from lowres import InputError, load_recipe
from lowres.data.corpora.storing import prepared_corpus, store_corpus, stored_corpus
from lowres.data.corpora.subsets import select_subset
from lowres.data.corpora.transfer import seen_in_training
from lowres.runs.train import RunRequest, get_or_train
from lowres.store.corpora import SPLITS
from lowres.store.run_records import RunResult
from lowres.store.runs import run_folder
from lowres.store.workspace import Workspace


@pytest.fixture
def prepare(lowres, workspace, tmp_path):
    def run(*options, **splits):
        for split, pairs in splits.items():
            (tmp_path / f"{split}.tsv").write_text(plain_tsv([("de", "en"), *pairs]), encoding="utf-8")
        paths = [argument for split in splits for argument in (f"--{split}", tmp_path / f"{split}.tsv")]
        return lowres("prepare", "own", "--langs", "de", "en", *paths, *options)

    return run


def stored(workspace):
    return [prepared_corpus(workspace, "own").read(split) for split in SPLITS]


def bare(pairs):
    return {"".join(filter(str.isalnum, text.lower())) for pair in pairs for text in pair}


VALID, TEST = numbered(3, 100), numbered(4, 200)
LEAKS = [
    ("das ist satz-nummer 200!", "Another translation."),
    ("Eine andere Quelle.", "&quot; THIS is sentence 201 &quot;"),
    TEST[2][::-1],
    VALID[0],
]


def test_training_pairs_that_share_either_side_with_a_given_split_are_dropped(prepare, workspace):
    done = prepare(train=numbered(10) + LEAKS, valid=VALID, test=TEST)
    assert stored(workspace) == [numbered(10), VALID, TEST]
    assert "dropped 4 train pairs: overlap" in done.err and "share" not in done.out


def test_a_published_split_is_kept_on_request_and_its_overlap_is_stored(prepare, workspace):
    done = prepare("--keep-overlap", train=numbered(10) + LEAKS, valid=VALID, test=TEST)
    info = prepared_corpus(workspace, "own").info
    assert stored(workspace)[0] == numbered(10) + LEAKS and info.overlap == {"valid": 1, "test": 3}
    assert info.overlap_note("test") == "3 of 4 test pairs share text with the training set"
    assert info.overlap_note("test") in done.out and not info.overlap_note("train")


def test_validation_is_checked_against_test(prepare, workspace):
    done = prepare(train=numbered(10), valid=[*VALID, LEAKS[0]], test=TEST)
    assert "kept 1 valid pair: a side also occurs in the test set" in done.err
    note = prepared_corpus(workspace, "own").info.overlap_note("test")
    assert note == "1 of 4 test pairs shares text with the validation set"


def test_a_training_set_that_is_all_overlap_is_refused_and_both_ways_out_work(prepare):
    assert "leave out --valid and --test" in prepare(train=numbered(20), valid=VALID, test=numbered(20)).error
    assert prepare("--keep-overlap", train=numbered(20), valid=VALID, test=numbered(20)).status == 0
    assert prepare(train=numbered(20)).status == 0


@pytest.mark.parametrize("seed", range(5))
def test_held_out_sets_share_no_sentence_and_no_pair_is_lost(prepare, workspace, seed):
    rng = random.Random(seed)
    forms = ["{}.", "{}!", "»{}«"]
    pairs = [
        tuple(rng.choice(forms).format(f"{words} {rng.randrange(250)}") for words in ("Das ist Satz", "a b c d e"))
        for _ in range(100)
    ]
    prepare("--held-out", 25, train=pairs)
    train, valid, test = stored(workspace)
    assert sorted(train + valid + test) == sorted(pairs)
    assert not bare(train) & bare(valid + test) and not bare(valid) & bare(test)


@pytest.mark.parametrize("sentences", [0, 200])
def test_a_label_is_no_leak_but_the_source_that_has_it_is(prepare, workspace, sentences):
    labeled = [(source, ("positive", "very negative")[number % 2]) for number, (source, _) in enumerate(numbered(30))]
    train = labeled[:24] + numbered(sentences, 500)
    prepare(train=[*train, labeled[29]], valid=labeled[24:27], test=labeled[27:])
    assert stored(workspace)[0] == train and prepared_corpus(workspace, "own").info.overlap == {}
    assert prepare(train=labeled).status == 0 and list(map(len, stored(workspace))) == [24, 3, 3]


def test_a_corpus_stored_without_its_overlap_gets_it_when_opened_and_stays_as_it_is(prepare, workspace):
    prepare("--keep-overlap", train=numbered(10) + LEAKS, valid=VALID, test=TEST)
    path = workspace.corpora / "own.json"
    newer = {"lengths", "overlap", "test_in_valid", "source_form", "scoring", "options"}
    path.write_text(
        record := json.dumps({key: one for key, one in json.loads(path.read_text()).items() if key not in newer})
    )
    for _ in ("measured", "remembered"):
        corpus = prepared_corpus(workspace, "own")
        assert corpus.info.overlap == {"valid": 1, "test": 3} and corpus.info.options == ("--keep-overlap",)
    assert stored_corpus(workspace, corpus.info.model_validate_json(record)).info == corpus.info
    assert path.read_text() == record


def corpus_of(workspace, name, train, test=TEST):
    return store_corpus(workspace, name, ("de", "en"), {"train": train, "valid": numbered(2, 900), "test": test})


def request(corpus, size="full", **transfer):
    return RunRequest(load_recipe("tiny", QUICK | {"transfer": transfer}), select_subset(corpus, size))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run on sentences 0-9 with 10-19 as its helper, and its child on 20-29."""
    workspace = Workspace(tmp_path_factory.mktemp("lineage"))
    first, _, second = (
        corpus_of(workspace, f"from{start}", numbered(10, start), numbered(2, 800)) for start in (0, 10, 20)
    )
    parent = get_or_train(workspace, request(first, helpers="from10"), FP32).result
    return workspace, get_or_train(workspace, request(second, parent=parent.id), FP32).result.id


@pytest.fixture
def child(trained, workspace):
    shutil.copytree(trained[0].root, workspace.root)
    return RunResult.read(run_folder(workspace, trained[1]).result)


def main_corpus(workspace, test):
    splits = {"train": numbered(10, 50), "valid": VALID, "test": test}
    return store_corpus(workspace, "main", ("de", "en"), splits)


def test_what_a_run_its_helpers_and_its_ancestors_saw_is_counted_in_either_direction(child, workspace):
    corpus = main_corpus(workspace, [*numbered(1, 5), *numbered(2, 15), numbered(1, 25)[0][::-1], *TEST])
    assert [seen_in_training(workspace, child, corpus, split) for split in ("valid", "test")] == [0, 4]
    corpus_of(workspace, "from10", numbered(10, 300))
    assert seen_in_training(workspace, child, corpus, "test") is None


@pytest.mark.parametrize("leak", [5, 15, 25], ids=["ancestor", "its helper", "parent"])
def test_a_parent_that_learned_from_held_out_text_is_refused_with_a_way_out(child, workspace, leak):
    main = main_corpus(workspace, [*TEST, *numbered(1, leak)])
    with pytest.raises(InputError, match=r"learned from 1 pair sharing text .* transfer\.parent_corpus=from20 "):
        get_or_train(workspace, request(main, parent=child.id), FP32)
    assert set(request(main, parent_corpus="from20").transfer.parent_data.pairs).isdisjoint(main.read("test"))


def test_a_parent_whose_text_is_not_here_is_refused_until_it_is_prepared(child, workspace):
    main = main_corpus(workspace, TEST)
    shutil.rmtree(workspace.corpora / child.corpus.key)
    with pytest.raises(InputError, match="cannot be checked: its corpus from20 is not here; prepare that"):
        get_or_train(workspace, request(main, parent=child.id), FP32)
    corpus_of(workspace, "any-name", numbered(10, 20), numbered(2, 800))
    assert request(main, parent=child.id).spec.parent == child.id


@pytest.mark.parametrize("damage", ["truncate", "delete"])
@pytest.mark.parametrize("name", ["own.json", "*/train.source", "*/test.target", "*/subsets/5-1.json"])
def test_a_damaged_corpus_file_is_mended_as_the_message_says(prepare, lowres, workspace, name, damage):
    def use():
        corpus = prepared_corpus(workspace, "own")
        return corpus.info, select_subset(corpus, 5).manifest, stored(workspace)

    prepare("--held-out", 3, train=numbered(20))
    undisturbed = use()
    (path,) = workspace.corpora.glob(name)
    path.write_bytes(path.read_bytes()[:30]) if damage == "truncate" else path.unlink()
    if path.name == "own.json":
        assert "`lowres prepare`" in lowres("train", "tiny", "--corpus", "own").error
    elif "subsets" not in name:
        with pytest.raises(InputError, match="repeat the `lowres prepare` command that made own, with --held-out 3"):
            use()
    if "subsets" not in name:
        prepare("--held-out", 3, train=numbered(20))
    assert use() == undisturbed
