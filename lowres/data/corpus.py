"""Prepared corpora. Content is stored once and never changes; a name only points at it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from lowres.data import forms
from lowres.data.forms import BleuTokenizer as BleuTokenizer
from lowres.data.overlap import Pair as Pair
from lowres.data.survey import Split as Split
from lowres.data.survey import Survey
from lowres.identity import ID_LENGTH, digest_of, digest_of_pairs
from lowres.scoring import TextMetric
from lowres.workspace import Damaged, Workspace, check_name, read_lines, write_lines

SPLITS: tuple[Split, ...] = get_args(Split)
SIDES = ("source", "target")
Step = Literal["nfc", "tokenize", "lowercase"]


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
            options = self.info.repeating_options
            raise Damaged(
                self.folder,
                f"restore the folder, or repeat the `lowres prepare` command that made {self.info.name}"
                + (f", with {' '.join(options)}" if options else ""),
                f"holds the {split} text of corpus {self.info.name}, which is missing or was changed",
            )
        return pairs


def fitting_metric(corpus: Corpus) -> TextMetric:
    """chrF++ where most targets have too few words for BLEU to tell good translations from bad ones."""
    info, targets = corpus.info, [target for _, target in corpus.read("valid")]
    tokenizers = {info.bleu_tokenizer, forms.script_tokenizer(targets, info.languages[1], info.tokenized)}
    return "chrf" if any(forms.share_long_enough(targets, one) < 0.5 for one in tokenizers) else "bleu"


def store_corpus(
    workspace: Workspace,
    name: str,
    languages: tuple[str, str],
    splits: Mapping[Split, Sequence[Pair]],
    originals: Sequence[Path] = (),
    **labels: object,
) -> Corpus:
    """Store the text, as private as `originals`, and point `name` at it. `labels` are other fields of CorpusInfo."""
    check_name(name, "corpus")
    info = CorpusInfo.model_validate(
        {
            "name": name,
            "languages": languages,
            "pairs": {split: len(splits[split]) for split in SPLITS},
            "digests": {split: digest_of_pairs(splits[split]) for split in SPLITS},
            **labels,
        }
    )
    corpus = Corpus(info.model_copy(update=dict(Survey.of(splits, info.bleu_tokenizer))), workspace)
    workspace.create()
    for split in SPLITS:
        for index, side in enumerate(SIDES):
            write_lines(corpus.folder / f"{split}.{side}", [pair[index] for pair in splits[split]], originals)
    corpus.info.write(workspace.corpora / f"{name}.json")
    return corpus


def stored_corpus(workspace: Workspace, info: CorpusInfo) -> Corpus:
    """The corpus that a record describes, whatever its name points at today. Its text need not be here."""
    try:
        return _surveyed(Corpus(info, workspace))
    except Damaged:
        return Corpus(info, workspace)


def prepared_corpus(workspace: Workspace, name: str) -> Corpus | None:
    path = workspace.corpora / f"{check_name(name, 'corpus')}.json"
    return _surveyed(Corpus(CorpusInfo.read(path), workspace)) if path.exists() else None


def corpus_names(workspace: Workspace) -> list[str]:
    return sorted(path.stem for path in workspace.corpora.glob("*.json"))


def _surveyed(corpus: Corpus) -> Corpus:
    """A record without a survey stays as it is, and the survey is kept beside the text."""
    info = corpus.info
    if info.scoring is not None:
        return corpus
    path = corpus.folder / f"survey-{info.bleu_tokenizer}.json"
    if not (survey := Survey.read_if_intact(path)):
        survey = Survey.of({split: corpus.read(split) for split in SPLITS}, info.bleu_tokenizer)
        with suppress(OSError):  # a workspace may be read-only
            survey.write(path)
    return Corpus(info.model_copy(update=dict(survey) | {"options": info.repeating_options}), corpus.workspace)
