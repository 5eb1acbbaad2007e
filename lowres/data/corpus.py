"""Prepared corpora. Content is stored once and never changes; a name only points at it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from lowres.data.lengths import Lengths
from lowres.errors import InputError
from lowres.identity import ID_LENGTH, digest_of, digest_of_pairs
from lowres.workspace import Stored, Workspace, check_name, read_lines, write_lines

Pair = tuple[str, str]
Split = Literal["train", "valid", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
SIDES = ("source", "target")
BleuTokenizer = Literal["13a", "none", "intl", "zh", "char"]
Step = Literal["nfc", "tokenize", "lowercase"]


class CorpusInfo(Stored):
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
    lengths: Lengths | None = None
    """None only in a record that was written without them; `prepared_corpus` measures them then."""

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


class Bitext(NamedTuple):
    """Pairs in the direction that they are trained in."""

    pairs: Sequence[Pair]
    languages: tuple[str, str] = ("", "")


@dataclass(frozen=True)
class Corpus:
    info: CorpusInfo
    workspace: Workspace

    @property
    def folder(self) -> Path:
        return self.workspace.corpora / self.info.key

    def read(self, split: Split) -> list[Pair]:
        try:
            sources, targets = (read_lines(self.folder / f"{split}.{side}") for side in SIDES)
            pairs = list(zip(sources, targets, strict=True))
        except (FileNotFoundError, ValueError):
            pairs = []
        if digest_of_pairs(pairs) != self.info.digests[split]:
            raise InputError(
                f"the {split} text of corpus {self.info.name} in {self.folder} is missing or was changed; "
                "prepare the corpus again from the same files"
            )
        return pairs


def store_corpus(
    workspace: Workspace,
    name: str,
    languages: tuple[str, str],
    splits: Mapping[Split, Sequence[Pair]],
    **labels: object,
) -> Corpus:
    """Store the text and point `name` at it. `labels` are the other fields of CorpusInfo."""
    check_name(name, "corpus")
    info = CorpusInfo.model_validate(
        {
            "name": name,
            "languages": languages,
            "pairs": {split: len(splits[split]) for split in SPLITS},
            "digests": {split: digest_of_pairs(splits[split]) for split in SPLITS},
            "lengths": Lengths.of(splits["train"]),
            **labels,
        }
    )
    corpus = stored_corpus(workspace, info)
    for split in SPLITS:
        for index, side in enumerate(SIDES):
            write_lines(corpus.folder / f"{split}.{side}", [pair[index] for pair in splits[split]])
    info.write(workspace.corpora / f"{name}.json")
    return corpus


def stored_corpus(workspace: Workspace, info: CorpusInfo) -> Corpus:
    """The corpus that a record describes, whatever its name points at today."""
    return Corpus(info, workspace)


def prepared_corpus(workspace: Workspace, name: str) -> Corpus | None:
    path = workspace.corpora / f"{check_name(name, 'corpus')}.json"
    if not path.exists():
        return None
    corpus = stored_corpus(workspace, CorpusInfo.read(path))
    if corpus.info.lengths is None:
        return Corpus(corpus.info.model_copy(update={"lengths": Lengths.of(corpus.read("train"))}), workspace)
    return corpus


def corpus_names(workspace: Workspace) -> list[str]:
    return sorted(path.stem for path in workspace.corpora.glob("*.json"))
