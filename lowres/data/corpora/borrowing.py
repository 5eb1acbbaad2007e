"""The part of another corpus that a run may train on."""

from dataclasses import dataclass
from functools import cached_property

from lowres.core.errors import InputError
from lowres.core.messages import note, warn
from lowres.data.corpora.catalog import open_corpus
from lowres.data.corpora.forms import fitting_bleu_tokenizer
from lowres.data.corpora.overlap import SharedText, find_labels
from lowres.data.corpora.storing import store_corpus
from lowres.data.corpora.subsets import Subset, select_subset
from lowres.data.corpora.survey import validation_scoring
from lowres.store.corpora import (
    SPLITS,
    Corpus,
    CorpusInfo,
    Pair,
    Split,
)
from lowres.store.identity import digest_of_pairs
from lowres.store.lengths import Lengths


@dataclass(frozen=True)
class Borrowed:
    """Part of another corpus, without the pairs that share text with the main pair's validation or test set."""

    corpus: Corpus
    is_reversed: bool
    pairs: list[Pair]
    left_out: int
    valid: list[Pair]
    """The other corpus's validation set, likewise. It chooses a parent's checkpoint."""

    @property
    def languages(self) -> tuple[str, str]:
        return oriented([self.corpus.info.languages], self.is_reversed)[0]

    @cached_property
    def digest(self) -> str:
        return digest_of_pairs(self.pairs)

    @cached_property
    def as_parent(self) -> CorpusInfo:
        """What a parent's run id takes from the corpus that `store` will make."""
        info, tokenizer = self.corpus.info, self.corpus.info.bleu_tokenizer
        if self.is_reversed:
            tokenizer = fitting_bleu_tokenizer([target for _, target in self.pairs], self.languages[1], info.tokenized)
        values = {
            "digests": {"valid": digest_of_pairs(self.valid)},
            "lengths": Lengths.of(self.pairs),
            "bleu_tokenizer": tokenizer,
            "scoring": validation_scoring(self.pairs, self.valid, tokenizer),
        }
        return info.model_copy(update=values)

    def store(self, role: str) -> Corpus:
        """These pairs as a corpus of their own, which makes a parent or a reverse model an ordinary run."""
        info, test = self.as_parent, oriented(self.corpus.read("test"), self.is_reversed)
        splits: dict[Split, list[Pair]] = {"train": self.pairs, "valid": self.valid, "test": test}
        labels = info.model_dump(include={"tokenized", "lowercased", "generated", "bleu_tokenizer", "processing"})
        labels["moses_source"] = "tokenize" in info.processing if self.is_reversed else info.moses_source
        name, originals = f"{role}-{self.digest[:8]}", [self.corpus.folder / "train.source"]
        return store_corpus(self.corpus.workspace, name, self.languages, splits, originals, **labels)

    def report(self, role: str, main: Corpus) -> None:
        info = self.corpus.info
        note(
            f"{role} {info.name}: {len(self.pairs):,} pairs, {' to '.join(self.languages)}; {self.left_out:,} more "
            f"share text with the validation or test set of {main.info.name} and are left out"
        )
        if info.form != main.info.form:
            warn(f"{role} {info.name} is {info.form} text but {main.info.name} is {main.info.form}")


def borrow(part: str, main: Corpus, key: str) -> Borrowed:
    name, size, direction = [*part.split(":"), "", ""][:3]
    try:
        corpus = open_corpus(main.workspace, name)
        directions = ["-".join(languages) for languages in (corpus.info.languages, corpus.info.languages[::-1])]
        if direction and direction not in directions:
            raise InputError(f"the direction is {direction} but must be {' or '.join(directions)}")
        borrowed = _borrow(corpus, size or "full", 1, direction not in ("", directions[0]), main)
        if not borrowed.pairs:
            raise InputError(f"every pair shares text with the validation or test set of {main.info.name}")
        if key == "parent_corpus" and not borrowed.valid:
            raise InputError(f"all of its validation set shares text with the held-out sets of {main.info.name}")
    except InputError as error:
        raise InputError(f"transfer.{key}: {part}: {error}") from None
    return borrowed


_BORROWED: dict[tuple[object, ...], Borrowed] = {}


def _borrow(corpus: Corpus, size: int | str, sample: int, is_reversed: bool, main: Corpus) -> Borrowed:
    """A table or a study asks for the same part once for each of its runs, so the answer is kept."""
    key = (corpus.folder, corpus.info.model_dump_json(), size, sample, is_reversed, main.info.digest)
    if key not in _BORROWED:
        held_out = held_out_text(main)
        pairs = select_subset(corpus, size, sample).read()
        kept, valid = (oriented(held_out.absent_from(part), is_reversed) for part in (pairs, corpus.read("valid")))
        _BORROWED[key] = Borrowed(corpus, is_reversed, kept, len(pairs) - len(kept), valid)
    return _BORROWED[key]


def turned_around(subset: Subset) -> Borrowed:
    """What a reverse model trains on."""
    return Borrowed(subset.corpus, True, oriented(subset.read(), True), 0, oriented(subset.corpus.read("valid"), True))


def oriented(pairs: list[Pair], is_reversed: bool) -> list[Pair]:
    return [(target, source) for source, target in pairs] if is_reversed else pairs


def labels_of(corpus: Corpus) -> set[str]:
    return find_labels([pair for split in SPLITS for pair in corpus.read(split)])


def held_out_text(main: Corpus) -> SharedText:
    return SharedText([*main.read("valid"), *main.read("test")], labels_of(main), passages=True)
