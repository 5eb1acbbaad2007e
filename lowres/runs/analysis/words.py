"""The accuracy of some systems' words, by how often the training subset has them."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from lowres.core.errors import InputError
from lowres.data.corpora.subsets import subset_rows
from lowres.data.readers.languages import base_language
from lowres.metrics.word_accuracy import UNSPACED_TOKENIZERS, FrequencyBand, word_accuracy, word_splitter
from lowres.store.corpora import Corpus, Pair, Split
from lowres.store.identity import digest_of_pairs
from lowres.store.run_records import RunInfo

COLUMNS = (
    *("system", "frequency_from", "frequency_to", "reference_words", "translation_words", "matches"),
    *("recall", "precision", "f1"),
)


@dataclass(frozen=True)
class System:
    name: str
    translations: Sequence[str]
    runs: Sequence[RunInfo]
    """Several for an ensemble, and none if what made the translations is unknown."""


@dataclass(frozen=True)
class WordAccuracy:
    systems: list[str]
    bands: list[FrequencyBand]
    """Empty if the words cannot be counted."""
    unit: str
    note: str
    """Where the frequencies come from, or why there are none."""

    def rows(self) -> list[dict[str, Any]]:
        """Under `COLUMNS`. A band is two numbers, since a spreadsheet would read 5-9 as a date."""
        return [
            {"system": name, "frequency_from": band.least, "frequency_to": band.most}
            | asdict(one)
            | {"recall": one.recall, "precision": one.precision, "f1": one.f1}
            for band in self.bands
            for name, one in zip(self.systems, band.systems, strict=True)
        ]


def accuracy_by_frequency(corpus: Corpus, split: Split, systems: Sequence[System]) -> WordAccuracy:
    """All systems share the bands of the first that has runs, or a band would hold other words for each."""
    info, names = corpus.info, [system.name for system in systems]
    unit = "character" if info.bleu_tokenizer in UNSPACED_TOKENIZERS else "word"
    counted = next((system for system in systems if system.runs), systems[0])
    try:
        training = _training_pairs(counted.runs, corpus)
    except InputError as error:
        return WordAccuracy(names, [], unit, f"There is no accuracy by {unit} frequency: {error}.")
    references, targets = ([target for _, target in pairs] for pairs in (corpus.read(split), training))
    splitter = word_splitter(info.bleu_tokenizer, info.tokenized)
    bands = word_accuracy(targets, references, [system.translations for system in systems], splitter)

    note = f"A {unit}'s frequency is its count in the targets of the {len(training):,} training pairs"
    if len({frozenset(run.spec.train_digest for run in system.runs) for system in systems}) > 1:
        note += f" of {counted.name}, which are not every system's"
    if any(run.spec.recipe.transfer.uses_outside_text for system in systems for run in system.runs):
        note += ", without outside text"
    return WordAccuracy(names, bands, unit, f"{note}.")


def _training_pairs(runs: Sequence[RunInfo], scored_on: Corpus) -> list[Pair]:
    """A pair that several members of an ensemble saw counts once."""
    if not runs:
        raise InputError("this workspace does not have the run that made the translations")
    seen: Counter[Pair] = Counter()
    for run in {run.spec.train_digest: run for run in runs}.values():
        target = scored_on.info.languages[1]
        if target in run.further_targets and base_language(target) != base_language(run.corpus.languages[1]):
            raise InputError(f"run {run.id} learned {target} from helpers, not from its training subset")
        seen |= Counter(_subset(run, scored_on))
    return list(seen.elements())


def _subset(run: RunInfo, scored_on: Corpus) -> list[Pair]:
    for corpus in (Corpus(run.corpus, scored_on.workspace), scored_on):
        with suppress(InputError, PermissionError):  # its text is elsewhere, or another user's
            whole = corpus.read("train")
            pairs = [whole[row] for row in subset_rows(len(whole), run.size, run.sample)]
            if digest_of_pairs(pairs) == run.spec.train_digest:
                return pairs
    raise InputError(f"the training subset of run {run.id} is not in this workspace; prepare {run.corpus.name} here")
