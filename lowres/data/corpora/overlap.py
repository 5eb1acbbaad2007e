"""The one check for text that two sets of pairs share: on either side, and blind to case, punctuation and escapes."""

import html
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from lowres.store.corpora import Pair

PASSAGE_WORDS = 8
STOPS = re.compile("[.!?…।؟።།。！？]+")
LABEL_WORDS = 4
LABEL_SOURCES = 10
LABEL_SOURCES_IN_LABELING_TASK = 3


class SharedText:
    """The sentences of some pairs, to be looked for in others.

    With `passages` a run of words counts too, for corpora that cut one talk into different sentences. Within one corpus
    it does not: captions and templates share such runs without being the same sentence.
    """

    def __init__(self, pairs: Iterable[Pair], labels: Collection[str] = (), passages: bool = False) -> None:
        self._passages = passages
        self._marks = {mark for pair in pairs for mark in marks(pair, labels, passages)}

    def occurs_in(self, pair: Pair) -> bool:
        return not self._marks.isdisjoint(marks(pair, passages=self._passages))

    def occurs_within(self, paragraph: str) -> bool:
        """Whether some of its sentences in a row are one of these. `passages` find the longer ones."""
        parts = STOPS.split(paragraph)
        spans = ((start, stop) for stop in range(1, len(parts) + 1) for start in range(stop)[-PASSAGE_WORDS:])
        return any(self.occurs_in(("", " ".join(parts[start:stop]))) for start, stop in spans)

    def absent_from(self, pairs: Sequence[Pair]) -> list[Pair]:
        """Those of `pairs` that hold none of it."""
        return [pair for pair in pairs if not self.occurs_in(pair)]


def count_shared(held_out: Iterable[Sequence[Pair]], seen: Iterable[Pair], labels: Collection[str]) -> list[int]:
    """For each held-out set, how many of its pairs have a sentence that is among those seen."""
    known = {mark for pair in seen for mark in marks(pair)}
    return [sum(not known.isdisjoint(marks(pair, labels)) for pair in pairs) for pairs in held_out]


def find_labels(pairs: Sequence[Pair]) -> set[str]:
    """The marks of the short targets that many sources share. To have seen one tells a model nothing."""
    sources = defaultdict(list)
    for source, target in pairs:
        if len(words := _words(target)) <= LABEL_WORDS:
            sources["".join(words)].append("".join(_words(source)))
    counts = {target: len(set(found)) for target, found in sources.items()}
    common = {target for target, count in counts.items() if count >= LABEL_SOURCES_IN_LABELING_TASK}
    if sum(len(sources[target]) for target in common) > len(pairs) / 2:
        return common
    return {target for target in common if counts[target] >= LABEL_SOURCES}


def marks(pair: Pair, labels: Collection[str] = (), passages: bool = False) -> list[str]:
    """What stands for the pair's text. Two pairs overlap if they have a mark in common."""
    source, target = map(_words, pair)
    sides = [source] if "".join(target) in labels else [source, target]
    found = ["".join(words) for words in sides if words]
    for words in sides if passages else ():
        found += [" ".join(words[start : start + PASSAGE_WORDS]) for start in range(len(words) - PASSAGE_WORDS + 1)]
    return found


class _KeepLettersAndDigits(dict[int, int]):
    """A table for `str.translate` that fills as characters are met."""

    def __missing__(self, code: int) -> int:
        self[code] = code if unicodedata.category(chr(code))[0] in "LMN" else ord(" ")
        return self[code]


_LETTERS_AND_DIGITS = _KeepLettersAndDigits()


def _words(sentence: str) -> list[str]:
    """A sentence of symbols alone, such as emoji, has those for words."""
    text = unicodedata.normalize("NFC", html.unescape(sentence)).casefold()
    return text.translate(_LETTERS_AND_DIGITS).split() or [one for one in text if unicodedata.category(one)[0] == "S"]
