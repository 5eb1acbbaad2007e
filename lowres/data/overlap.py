"""Finding one corpus's validation and test text in another corpus."""

import html
import unicodedata
from collections.abc import Sequence

from lowres.data.corpus import Corpus, Pair

PASSAGE_WORDS = 8  # two corpora cut one talk into different sentences, so a run of words counts too


class HeldOutText:
    """Both languages of a corpus's validation and test sets."""

    def __init__(self, corpus: Corpus) -> None:
        pairs = [*corpus.read("valid"), *corpus.read("test")]
        self._marks = {mark for pair in pairs for sentence in pair for mark in _marks(sentence)} - {""}

    def absent_from(self, pairs: Sequence[Pair]) -> list[Pair]:
        """Those of `pairs` that hold none of it."""
        return [pair for pair in pairs if all(self._marks.isdisjoint(_marks(sentence)) for sentence in pair)]


def _marks(sentence: str) -> list[str]:
    """The sentence and its passages, in letters and digits alone, since corpora case, cut and escape differently."""
    text = unicodedata.normalize("NFC", html.unescape(sentence)).casefold()
    words = "".join(character if unicodedata.category(character)[0] in "LMN" else " " for character in text).split()
    starts = range(len(words) - PASSAGE_WORDS + 1)
    return ["".join(words), *(" ".join(words[start : start + PASSAGE_WORDS]) for start in starts)]
