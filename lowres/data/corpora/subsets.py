"""Training subsets: nested within a sample, and the same on every machine and library version."""

import hashlib
import re
from dataclasses import dataclass
from functools import lru_cache

from lowres.core.errors import InputError
from lowres.store.corpora import Corpus, Pair
from lowres.store.identity import digest_of_pairs
from lowres.store.workspace import Stored

Size = int | str


class Manifest(Stored):
    """A subset without its text."""

    train_digest: str
    """Of the whole training set."""
    size: int
    sample: int
    digest: str


@dataclass(frozen=True)
class Subset:
    corpus: Corpus
    manifest: Manifest

    def read(self) -> list[Pair]:
        return _draw(self.corpus, self.manifest.size, self.manifest.sample)


def parse_size(size: Size) -> int | None:
    """The pairs in "5k", "2.5k", "5,000" or 5000; None for "full"."""
    text = str(size).strip().lower()
    if text == "full":
        return None
    pairs = 0
    if re.fullmatch(r"\d{1,9}(\.\d{1,3})?k", text):
        pairs = round(float(text[:-1]) * 1000)
    elif re.fullmatch(r"\d{1,12}|\d{1,3}([,_]\d{3}){1,3}", text):
        pairs = int(re.sub("[,_]", "", text))
    if pairs < 1:
        raise InputError(f"{size!r} is not a size; give a number of pairs, such as 5000 or 5k, or full")
    return pairs


def format_size(pairs: int | None) -> str:
    if pairs is None:
        return "full"
    return f"{pairs // 1000}k" if pairs % 1000 == 0 else str(pairs)


def subset_rows(total: int, size: int, sample: int) -> list[int]:
    """Rank the rows by a hash of sample and row number, and keep the first `size` in corpus order."""
    return sorted(_ranking(total, sample)[:size])


def select_subset(corpus: Corpus, size: Size = "full", sample: int = 1) -> Subset:
    """The subset, with its manifest recorded beside the corpus."""
    total = corpus.info.pairs["train"]
    pairs = parse_size(size) or total
    if pairs > total:
        raise InputError(
            f"size {size} asks for {pairs:,} pairs but corpus {corpus.info.name} has {total:,} for training; "
            "choose a smaller size, or full"
        )
    if sample < 1:
        raise InputError(f"sample is {sample} but samples are numbered from 1")
    path = corpus.folder / "subsets" / f"{pairs}-{sample}.json"
    if not (manifest := Manifest.read_if_intact(path)):
        digest = digest_of_pairs(_draw(corpus, pairs, sample))
        manifest = Manifest(train_digest=corpus.info.digests["train"], size=pairs, sample=sample, digest=digest)
        manifest.write(path)
    return Subset(corpus, manifest)


def _draw(corpus: Corpus, size: int, sample: int) -> list[Pair]:
    pairs = corpus.read("train")
    return [pairs[row] for row in subset_rows(len(pairs), size, sample)]


@lru_cache(maxsize=3)
def _ranking(total: int, sample: int) -> list[int]:
    # SHA-256 and not a shuffle, because no random number library promises the same stream forever.
    return sorted(range(total), key=lambda row: hashlib.sha256(f"{sample}:{row}".encode()).digest())
