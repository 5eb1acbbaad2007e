"""What a table or a study would take in time and disk space, by size and in all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from lowres.core.messages import counted
from lowres.core.settings.loading import shipped_folder, shipped_names
from lowres.core.settings.recipe import Recipe
from lowres.data.corpora import generated
from lowres.data.corpora.definitions import DEFINITIONS, load_definition
from lowres.data.corpora.subsets import parse_size
from lowres.experiments.workers.resources import Resources
from lowres.runs.estimate import Span
from lowres.store.corpora import CorpusInfo, Split

WORKER_START_SECONDS = 5  # to import torch and Lightning


@dataclass(frozen=True)
class Subtotal:
    size: str
    runs: int
    """Still to train."""
    seconds: Span
    """Of all workers together."""
    disk_bytes: int


@dataclass(frozen=True)
class Budget:
    subtotals: Sequence[Subtotal]
    resources: Resources
    longest_chain: Span
    """Of runs that must wait for each other, which no number of workers shortens."""
    checkpoint_bytes: int
    """Of the largest run, while it trains."""
    basis: str
    range_basis: str = ""
    left_out: Sequence[str] = ()
    """The sizes that the corpus cannot fill."""

    @property
    def runs(self) -> int:
        return sum(each.runs for each in self.subtotals)

    @property
    def seconds(self) -> Span:
        return Span.total(each.seconds for each in self.subtotals)

    @property
    def elapsed(self) -> Span:
        """From the command's start to its end, without waiting in a queue."""
        shared = self.seconds.times(1 / self.resources.at_once)
        return Span(*map(max, shared, self.longest_chain)).plus(WORKER_START_SECONDS if shared.high else 0)

    @property
    def disk_bytes(self) -> int:
        training = min(self.runs, round(self.resources.at_once))
        return sum(each.disk_bytes for each in self.subtotals) + training * self.checkpoint_bytes

    def lines(self) -> list[list[str]]:
        """A header, and a line for each size."""
        lines = [
            [each.size, f"{each.runs:,}", each.seconds.as_duration(), disk_space(each.disk_bytes)]
            for each in self.subtotals
        ]
        return [["size", "to train", "worker time", "disk"], *lines]

    def summary(self) -> Iterator[str]:
        if self.left_out:
            yield f"left out, since the corpus has too few pairs: {', '.join(self.left_out)}"
        if not self.seconds.high:
            return
        total = f"{self.seconds.as_duration()} of worker time and " if self.resources.at_once > 1 else ""
        yield f"about {self.elapsed.as_duration()} with {self.resources.description}"
        yield f"{total}up to {disk_space(self.disk_bytes)} of disk for {counted(self.runs, 'run')}"
        yield from filter(None, (self.basis, self.range_basis))

    def to_dict(self) -> dict[str, Any]:
        """Each time is a pair: the least and the most."""
        return {
            "by_size": [vars(each) for each in self.subtotals],
            "left_out_sizes": list(self.left_out),
            "worker_seconds": self.seconds,
            "elapsed_seconds": self.elapsed,
            "disk_bytes": self.disk_bytes,
            "workers": self.resources.description,
            "job_script": self.resources.job_script or None,
        }


def known_pairs(name: str, info: CorpusInfo | None) -> dict[Split, int]:
    """Of a corpus that is prepared or recorded, or else what a shipped one is expected to have."""
    if info:
        return info.pairs
    if name in shipped_names(DEFINITIONS):
        return load_definition(shipped_folder(DEFINITIONS) / f"{name}.toml").expected.pairs
    return generated.PAIRS if name == generated.NAME else {}


def as_priced(recipe: Recipe, info: CorpusInfo | None) -> Recipe:
    """It asks for no more back-translations than the corpus has sentences for."""
    if info and info.monolingual and info.monolingual.sentences < recipe.transfer.back_translation:
        return recipe.override({"transfer.back_translation": info.monolingual.sentences})
    return recipe


def unfilled(sizes: Sequence[str], pairs: dict[Split, int]) -> list[str]:
    return [size for size in sizes if "train" in pairs and (parse_size(size) or 0) > pairs["train"]]


def disk_space(size: int) -> str:
    return f"{size / 10**9:,.1f} GB" if size >= 10**9 else f"{size / 10**6:,.0f} MB"
