"""The corpus that training speed is measured on."""

from pathlib import Path

from lowres.data.corpora.storing import store_corpus
from lowres.store.corpora import Pair
from lowres.store.workspace import Workspace, read_lines

PAIRS = 5000


def store_bench_corpus(workspace: Workspace, data: Path) -> list[Pair]:
    """Store the first training pairs in `data` as the corpus `bench`, and return them."""
    pairs = list(zip(*(read_lines(data / f"train.{side}")[:PAIRS] for side in ("de", "en")), strict=True))
    store_corpus(workspace, "bench", ("de", "en"), {"train": pairs, "valid": pairs[:2], "test": pairs[:2]})
    return pairs
