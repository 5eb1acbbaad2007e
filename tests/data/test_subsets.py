import hashlib
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowres import InputError
from lowres.core.settings.loading import shipped_folder
from lowres.data.corpora.catalog import open_corpus
from lowres.data.corpora.storing import store_corpus
from lowres.data.corpora.subsets import Manifest, parse_size, select_subset, subset_rows
from lowres.store.workspace import read_lines


@given(st.integers(1, 300), st.integers(1, 300), st.integers(1, 10**6))
def test_subsets_nest_within_a_sample(one, other, sample):
    small, large = (subset_rows(300, size, sample) for size in sorted((one, other)))
    assert len(set(small)) == min(one, other) and set(small) <= set(large) <= set(range(300))


def test_samples_overlap_as_independent_draws_do():
    first, second = (set(subset_rows(10_000, 2000, sample)) for sample in (1, 2))
    assert 340 < len(first & second) < 460


def test_the_draw_can_be_redone_with_shell_tools():
    script = 'for row in $(seq 0 19); do echo "$(printf 3:$row | sha256sum) $row"; done | LC_ALL=C sort | head -5'
    ranked = subprocess.check_output(["bash", "-c", script], text=True).splitlines()
    assert subset_rows(20, 5, 3) == sorted(int(line.split()[-1]) for line in ranked)


def test_a_manifest_holds_the_subsets_digest_and_no_text(workspace):
    subset = select_subset(open_corpus(workspace, "generated"), 100, 2)
    text = "".join(f"{source}\n{target}\n" for source, target in subset.read())
    stored = (subset.corpus.folder / "subsets" / "100-2.json").read_text()
    assert hashlib.sha256(text.encode()).hexdigest() in stored and subset.read()[0][0] not in stored


def test_shipped_manifests_match_the_real_corpus(workspace, real_data):
    pairs = list(zip(*(read_lines(real_data / "iwslt14" / f"train.{side}") for side in ("de", "en")), strict=True))
    corpus = store_corpus(workspace, "real", ("de", "en"), {"train": pairs, "valid": pairs[:1], "test": pairs[:1]})
    manifests = [Manifest.read(path) for path in shipped_folder("data_subsets").glob("manifests/iwslt14-54k/*.json")]
    assert len(manifests) == 12
    for manifest in sorted(manifests, key=lambda manifest: manifest.sample):
        assert select_subset(corpus, manifest.size, manifest.sample).manifest == manifest


@pytest.mark.parametrize(
    ("size", "pairs"), [("5k", 5000), ("165K", 165_000), ("2.5k", 2500), ("5,000", 5000), (77, 77), ("full", None)]
)
def test_sizes_as_people_write_them(size, pairs):
    assert parse_size(size) == pairs


@pytest.mark.parametrize("size", ["0", "-5", "5.000", "half", "", "5kk", "1e3"])
def test_other_sizes_are_refused(size):
    with pytest.raises(InputError, match="is not a size"):
        parse_size(size)


def test_a_size_above_the_corpus_names_both_numbers(lowres):
    message = lowres("train", "tiny", "--corpus", "generated", "--size", "5k").error
    assert "5,000 pairs" in message and "has 1,000" in message


def test_the_generated_pair_is_labeled_and_shares_no_sentence_between_splits(workspace):
    corpus = open_corpus(workspace, "generated")
    sources = [source for split in ("train", "valid", "test") for source, _ in corpus.read(split)]
    assert len(set(sources)) == len(sources) == 1500 and corpus.info.form.startswith("generated")
