"""What `auto` may know of a corpus: figures from its training and validation text, and never from its test set."""

import re
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Self

from lowres.data.corpora.subsets import Subset
from lowres.store.corpora import Pair

WORD = re.compile(r'[^\s.,;:!?¿¡"()]+')  # not \w, which would cut at combining marks and at letters such as ' and +


@dataclass(frozen=True)
class Statistics:
    """The defaults are about those of 5,000 pairs of TED talks."""

    pairs: int = 5000
    source_length: float = 110
    """The mean characters of a training sentence."""
    target_length: float = 102
    alphabet: int = 70
    """Distinct characters of both sides."""
    word_length: float = 6
    """The mean characters of a word with its space, on the side with the longer ones."""
    target_words: float = 19
    """The mean words of a validation target."""
    unseen_words: float = 0.09
    """The share of validation words that training lacks. Rich morphology, little text and another domain raise it."""
    valid_pairs: int = 1000
    valid_stretch: float = 1
    """How many times as long the validation sources are as the training ones."""
    copied_words: float = 0.017
    """The share of validation source words that training lacks and their reference repeats: names and loans."""

    @classmethod
    def of(cls, train: Sequence[Pair], valid: Sequence[Pair]) -> Self:
        lengths, word_lengths, unseen = [], [], 0.0
        vocabularies = [_counted_words(train, side) for side in (0, 1)]
        for side, known in enumerate(vocabularies):
            met = _counted_words(valid, side)
            lengths.append(_mean_length(train, side))
            word_lengths.append(lengths[side] * len(train) / max(1, known.total()))
            unseen += sum(count for word, count in met.items() if word not in known) / max(1, met.total())
        return cls(
            pairs=len(train),
            source_length=round(lengths[0], 1),
            target_length=round(lengths[1], 1),
            alphabet=len(set("".join(source + target for source, target in train))),
            word_length=round(max(word_lengths), 1),
            target_words=round(sum(len(target.split()) for _, target in valid) / len(valid), 1),
            unseen_words=round(unseen / 2, 3),
            valid_pairs=len(valid),
            valid_stretch=round(_mean_length(valid, 0) / lengths[0], 2),
            copied_words=round(_copied_share(valid, vocabularies[0]), 3),
        )

    @classmethod
    def of_subset(cls, subset: Subset) -> Self:
        return cls.of(subset.read(), subset.corpus.read("valid"))

    @property
    def characters(self) -> float:
        """Of both sides of the training text."""
        return self.pairs * (self.source_length + self.target_length)


def _counted_words(pairs: Sequence[Pair], side: int) -> Counter[str]:
    return Counter(WORD.findall("\n".join(pair[side] for pair in pairs).lower()))


def _copied_share(pairs: Sequence[Pair], known: Container[str]) -> float:
    sentences = ([WORD.findall(text.lower()) for text in pair] for pair in pairs)
    copied = [word not in known and word in target for source, target in sentences for word in source]
    return sum(copied) / max(1, len(copied))


def _mean_length(pairs: Sequence[Pair], side: int) -> float:
    return max(1, sum(len(pair[side]) for pair in pairs) / len(pairs))
