"""Prepared corpora. Content is stored once and never changes; a name only points at it."""

import operator
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from pydantic import BaseModel, ConfigDict, Field

from lowres.store.identity import ID_LENGTH, digest_of, digest_of_pairs
from lowres.store.lengths import Lengths
from lowres.store.workspace import Damaged, Stored, Workspace, read_lines

Pair = tuple[str, str]
Split = Literal["train", "valid", "test"]
BleuTokenizer = Literal["13a", "none", "intl", "zh", "char"]
UnicodeForm = Literal["NFC", "NFD"]
SPLITS: tuple[Split, ...] = get_args(Split)
SIDES = ("source", "target")
Step = Literal["nfc", "tokenize", "lowercase"]


class Survey(Stored):
    """What a corpus's text implies for the runs on it and for their scores."""

    lengths: Lengths | None = None
    overlap: dict[Split, int] = {}
    """The pairs of each held-out set that share text with the training set. A set without any is not listed."""
    test_in_valid: int = 0
    """The test pairs that share text with the validation set."""
    source_form: UnicodeForm | None = None
    """The Unicode form of the training sources, if they have one."""
    scoring: dict[str, str] | None = None
    """By metric, how validation scores may depart from sacrebleu's. None if the text has not been surveyed."""


class Monolingual(BaseModel):
    """Text in the target language alone."""

    model_config = ConfigDict(frozen=True)

    sentences: int
    digest: str


class CorpusInfo(Survey):
    """A corpus without its text."""

    name: str
    languages: tuple[str, str]
    pairs: dict[Split, int]
    digests: dict[Split, str]
    tokenized: bool = False
    lowercased: bool = False
    generated: bool = False
    bleu_tokenizer: str = "13a"
    processing: tuple[Step, ...] = ()
    """The steps that `prepare` was asked for. `translate` applies them to its input and undoes them on its output."""
    moses_source: bool = False
    """The source side follows Moses's rules, whoever tokenized it, so raw input needs them too."""
    options: tuple[str, ...] = ()
    """The arguments of `prepare` that decided which pairs there are, beside `--tokenize` and `--lowercase`."""
    monolingual: Monolingual | None = Field(default=None, exclude_if=operator.not_)

    @classmethod
    def remedy(cls, path: Path) -> str:
        return f"repeat the `lowres prepare` command that made {path.stem}"

    @property
    def digest(self) -> str:
        """Of the text pairs alone."""
        return digest_of(self.digests)

    @property
    def key(self) -> str:
        """Names the folder that holds the text."""
        return self.digest[:ID_LENGTH]

    @property
    def form(self) -> str:
        """What a reader of a score must know about the text, which sacrebleu's signature does not say."""
        labels = ["tokenized" if self.tokenized else "untokenized", "lower-cased" if self.lowercased else "cased"]
        return ", ".join(["generated", *labels] if self.generated else labels)

    def title(self, name: str | None = None) -> str:
        """Its name, or another that it goes by, with its form."""
        name = name or self.name
        return f"{name} ({self.form.removeprefix(f'{name}, ')} text)"

    @property
    def repeating_options(self) -> tuple[str, ...]:
        """What makes `prepare` give this text again. That of a record without a survey was stored as it came."""
        if self.scoring is not None or self.generated:
            return self.options
        return ("--keep-overlap",) + ("--no-nfc",) * ("nfc" not in self.processing)

    def overlap_note(self, split: Split) -> str:
        """What must be said beside a score on `split`, or nothing."""
        shared = {"training": self.overlap.get(split, 0), "validation": self.test_in_valid if split == "test" else 0}
        found = [(count, other) for other, count in shared.items() if count]
        if not found:
            return ""
        (count, other), *rest = found
        pairs = f"{count:,} of {self.pairs[split]:,} {'validation' if split == 'valid' else split} pairs"
        more = "".join(f", {count:,} with the {other} set" for count, other in rest)
        return f"{pairs} {'shares' if count == 1 else 'share'} text with the {other} set{more}"


class Bitext(NamedTuple):
    """Pairs in the direction that they are trained in."""

    pairs: Sequence[Pair]
    languages: tuple[str, str] = ("", "")
    is_synthetic: bool = False  # its sources are back-translations


@dataclass(frozen=True)
class Corpus:
    info: CorpusInfo
    workspace: Workspace

    @property
    def folder(self) -> Path:
        return self.workspace.corpora / self.info.key

    @property
    def monolingual_file(self) -> Path:
        assert self.info.monolingual
        return self.folder / f"monolingual-{self.info.monolingual.digest[:ID_LENGTH]}"

    @property
    def training_files(self) -> list[Path]:
        """What is learned from them is kept as private as they are."""
        return [self.folder / "train.source", *([self.monolingual_file] if self.info.monolingual else [])]

    def read_monolingual(self) -> list[str]:
        with suppress(FileNotFoundError, ValueError):
            if (text := self.info.monolingual) and digest_of(lines := read_lines(self.monolingual_file)) == text.digest:
                return lines
        remedy = f"restore it, or add it again with `lowres prepare {self.info.name} --monolingual FILE`"
        raise Damaged(self.monolingual_file, remedy, "is missing or was changed")

    def read(self, split: Split) -> list[Pair]:
        try:
            sources, targets = (read_lines(self.folder / f"{split}.{side}") for side in SIDES)
            pairs = list(zip(sources, targets, strict=True))
        except (FileNotFoundError, ValueError):
            pairs = []
        if digest_of_pairs(pairs) != self.info.digests[split]:
            options = self.info.repeating_options
            raise Damaged(
                self.folder,
                f"restore the folder, or repeat the `lowres prepare` command that made {self.info.name}"
                + (f", with {' '.join(options)}" if options else ""),
                f"holds the {split} text of corpus {self.info.name}, which is missing or was changed",
            )
        return pairs


def corpus_names(workspace: Workspace) -> list[str]:
    return sorted(path.stem for path in workspace.corpora.glob("*.json"))
