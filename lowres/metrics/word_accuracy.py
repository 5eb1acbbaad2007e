"""Word accuracy by frequency in training, with the definition and the bands of compare-mt (Neubig et al., 2019).

A word of a translation matches if its reference has that word too, as many times at most and in any position.
"""

import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from sacrebleu.metrics.bleu import BLEU

BAND_STARTS = (0, 1, 2, 3, 4, 5, 10, 100, 1000)
UNSPACED_TOKENIZERS = ("zh", "char")

Splitter = Callable[[str], list[str]]


@dataclass(frozen=True)
class Accuracy:
    """Of one system in one band. Shares are in percent, and None where there is nothing to divide by."""

    reference_words: int
    translation_words: int
    matches: int

    @property
    def recall(self) -> float | None:
        return _percent(self.matches, self.reference_words)

    @property
    def precision(self) -> float | None:
        return _percent(self.matches, self.translation_words)

    @property
    def f1(self) -> float | None:
        return _percent(2 * self.matches, self.reference_words + self.translation_words)


@dataclass(frozen=True)
class FrequencyBand:
    """The words that training had between `least` and `most` times."""

    least: int
    most: int | None
    systems: list[Accuracy]

    @property
    def label(self) -> str:
        if self.most is None:
            return f"{self.least}+"
        return str(self.least) if self.least == self.most else f"{self.least}-{self.most}"

    @property
    def reference_words(self) -> int:
        return self.systems[0].reference_words


def word_splitter(bleu_tokenizer: str, is_tokenized: bool) -> Splitter:
    """Where a script has no spaces, characters stand in for words, as they do for BLEU."""
    if bleu_tokenizer in UNSPACED_TOKENIZERS:
        tokenize = BLEU(tokenize=bleu_tokenizer).tokenizer
        return lambda line: str(tokenize(line)).split()
    if is_tokenized:
        return str.split
    parts = cache(_without_outer_punctuation)
    return lambda line: [word for token in line.split() for word in parts(token)]


def word_accuracy(
    training: Iterable[str], references: Sequence[str], systems: Sequence[Sequence[str]], split: Splitter
) -> list[FrequencyBand]:
    """`training` is the target side. A band in which no text has a word is left out."""

    def words(line: str) -> list[str]:
        return split(unicodedata.normalize("NFC", line))

    seen = Counter(word for line in training for word in words(line))

    def by_band(sentences: Iterable[Counter[str]]) -> Counter[int]:
        totals: Counter[int] = Counter()
        for sentence in sentences:
            for word, count in sentence.items():
                totals[bisect_right(BAND_STARTS, seen[word]) - 1] += count
        return totals

    wanted = [Counter(words(line)) for line in references]
    in_references, counted = by_band(wanted), []
    for lines in systems:
        written = [Counter(words(line)) for line in lines]
        counted.append((by_band(written), by_band(ours & theirs for ours, theirs in zip(written, wanted, strict=True))))
    ends = [*(start - 1 for start in BAND_STARTS[1:]), None]
    return [
        FrequencyBand(least, most, [Accuracy(in_references[band], said[band], right[band]) for said, right in counted])
        for band, (least, most) in enumerate(zip(BAND_STARTS, ends, strict=True))
        if in_references[band] or any(said[band] for said, _ in counted)
    ]


def _without_outer_punctuation(token: str) -> list[str]:
    """Else a common word before a comma or a danda would count as a rare one. Hyphens and apostrophes stay inside."""
    inner = [index for index, letter in enumerate(token) if not unicodedata.category(letter).startswith("P")]
    if not inner:
        return list(token)
    start, end = inner[0], inner[-1] + 1
    return [*token[:start], token[start:end], *token[end:]]


def _percent(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None
