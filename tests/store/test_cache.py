import shutil
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from run_support import HARMS, PAIRS, SETTINGS, store, train

from lowres import TranslationDataModule, load_recipe
from lowres.data.batching import training_pairs
from lowres.data.batching.aligner import Aligner
from lowres.data.batching.subwords import Subwords
from lowres.data.corpora.storing import prepared_corpus
from lowres.regularizers import word_swap
from lowres.store.cache import Cache, cache_entries

GUIDED = {"regularization.word_swap": 0.5, "regularization.guided_alignment": 0.5}
ALL = ["alignments", "subwords", "swaps"]


@pytest.fixture(autouse=True)
def computed(workspace, monkeypatch):
    """What was computed since it was last cleared."""
    store(workspace)
    monkeypatch.setattr(word_swap, "COMMON_WORDS", 1)
    calls = []
    for kind, owner, name in zip(ALL, (Aligner, Subwords, word_swap), ("fit", "learn", "_tables"), strict=True):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, kind=kind, real=real: calls.append(kind) or real(*given))
    return calls


def recipe(settings=()):
    return load_recipe("tiny", SETTINGS | GUIDED | dict(settings))


def taught(data):
    return data.subword_model, [[np.asarray(part).tolist() for part in one] for one in data.training_pairs.pool(0)]


def through_cache(settings=(), corpus="mine", **options):
    return taught(TranslationDataModule.from_corpus(recipe(settings), corpus, **options))


def test_a_second_trial_computes_nothing_and_gets_the_weights_that_it_would_without_the_cache(workspace, computed):
    other = GUIDED | {"regularization.word_swap": 0.3, "regularization.dropout": 0.1}
    uncached = train(workspace, settings=other)
    shutil.rmtree(workspace.runs), shutil.rmtree(workspace.cache)
    through_cache(seed=2)
    computed.clear()
    assert train(workspace, settings=other).weights_sha256 == uncached.weights_sha256
    assert not computed


@pytest.mark.parametrize(
    ("settings", "pairs", "again"),
    [
        ({"regularization.subword_dropout": 0.1, "train.both_directions_share": 0.5}, PAIRS[:40], []),
        ({"subwords.size": 280}, PAIRS[:40], ALL),
        ({"subwords.kind": "unigram"}, PAIRS[:40], ALL),
        ({"train.max_length": 9}, PAIRS[:40], ["alignments", "swaps"]),
        ({}, [*PAIRS[:39], ("rot", "red")], ALL),
    ],
)
def test_an_entry_serves_only_what_it_is_right_for(workspace, computed, settings, pairs, again):
    through_cache()
    store(workspace, "other", train=pairs, test=PAIRS[50:52])
    computed.clear()
    found = through_cache(settings, "other")
    assert sorted(computed) == again
    uncached = TranslationDataModule.from_corpus(recipe(settings), "other")
    assert found == taught(TranslationDataModule(uncached.recipe, uncached.given_pairs["train"], PAIRS[40:43]))


@pytest.mark.parametrize(("module", "again"), [(training_pairs, ALL), (word_swap, ["swaps"])])
def test_other_code_computes_anew(computed, monkeypatch, module, again):
    through_cache()
    computed.clear()
    monkeypatch.setattr(module, "CODE", module.CODE[:-1])
    through_cache()
    assert sorted(computed) == again


@pytest.mark.parametrize("harm", [*HARMS.values(), None], ids=[*HARMS, "exchanged"])
def test_a_damaged_entry_is_made_again_in_silence(workspace, computed, capsys, harm):
    first, entries = through_cache(), cache_entries(workspace)
    contents, said = [path.read_bytes() for path in entries], capsys.readouterr()
    for path, other in zip(entries, [*contents[1:], contents[0]], strict=True):
        harm(path) if harm else path.write_bytes(other)
    computed.clear()
    assert through_cache() == first and sorted(computed) == ALL and capsys.readouterr().err in said.err
    assert [path.read_bytes() for path in entries] == contents


def test_a_cache_that_cannot_be_written_stops_nothing(workspace):
    workspace.cache.write_text("a file of the user's")
    assert through_cache() == through_cache()


def test_of_several_workers_one_computes(workspace):
    cache, makers = Cache([prepared_corpus(workspace, "mine")]).depending_on("x"), []

    def compute():
        makers.append(threading.get_ident())
        time.sleep(0.2)
        return {"numbers": np.arange(3)}

    with ThreadPoolExecutor(3) as workers:
        found = list(workers.map(lambda _: cache.get("numbers", compute)["numbers"].tolist(), range(3)))
    assert found == [[0, 1, 2]] * 3 and len(makers) == 1


def test_entries_are_as_private_as_the_corpus_and_clean_removes_only_them(workspace, lowres):
    (prepared_corpus(workspace, "mine").folder / "train.source").chmod(0o600)
    through_cache()
    entries = cache_entries(workspace)
    assert [stat.S_IMODE(path.stat().st_mode) for path in entries] == [0o600] * 3
    assert "/cache" in (workspace.root / ".gitignore").read_text().split()
    size = sum(path.stat().st_size for path in entries)
    assert lowres("status", "--json").json["bytes"]["cache"] == size
    (own := workspace.cache / "notes.txt").touch()
    assert lowres("clean", "--json").json["bytes"] == size and list(workspace.cache.iterdir()) == [own]
