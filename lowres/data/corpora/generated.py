"""A built-in, generated language pair: Zipfian words, reordering and inflection.

The source is subject-verb-object with adjectives before their nouns and separate words for plural and past. The
target is subject-object-verb with adjectives after their nouns and suffixes for plural, object case and past. A few
training targets hold a wrong word, as real corpora do, and a model that memorizes them translates worse.
"""

import random
from bisect import bisect
from itertools import accumulate

from lowres.store.corpora import Pair, Split

NAME = "generated"
LANGUAGES = ("gs", "gt")
PAIRS: dict[Split, int] = {"test": 300, "valid": 200, "train": 1000}
WORDS = {"noun": 60, "verb": 30, "adjective": 20}
WRONG_WORD_RATE = 0.15


class _Grammar:
    def __init__(self) -> None:
        # random() is the one method whose stream Python promises to keep.
        self.draw = random.Random(1).random
        self.used: set[str] = set()
        self.lexicon = {
            kind: [(self._coin("ptkmns", "aiu"), self._coin("bdglrv", "eoy")) for _ in range(count)]
            for kind, count in WORDS.items()
        }
        self.zipf = {kind: list(accumulate(1 / rank for rank in range(1, count + 1))) for kind, count in WORDS.items()}

    def sentence(self, noise: float) -> Pair:
        subject, direct_object = self._phrase("", noise), self._phrase("n", noise)
        verb, translated = self._word("verb", noise)
        if self.draw() < 0.4:
            verb, translated = f"da {verb}", f"{translated}z"
        return f"{subject[0]} {verb} {direct_object[0]} .", f"{subject[1]} {direct_object[1]} {translated} ."

    def _phrase(self, case: str, noise: float) -> Pair:
        source, target = self._word("noun", noise)
        if self.draw() < 0.3:
            source, target = f"{source} le", f"{target}m"
        target += case
        if self.draw() < 0.5:
            adjective, translated = self._word("adjective", noise)
            source, target = f"{adjective} {source}", f"{target} {translated}"
        return source, target

    def _word(self, kind: str, noise: float) -> Pair:
        words, weights = self.lexicon[kind], self.zipf[kind]
        source, target = words[bisect(weights, self.draw() * weights[-1])]
        if self.draw() < noise:
            target = words[int(self.draw() * len(words))][1]
        return source, target

    def _coin(self, consonants: str, vowels: str) -> str:
        while True:
            word = "".join(letters[int(self.draw() * len(letters))] for letters in (consonants, vowels) * 2)
            if word not in self.used:
                self.used.add(word)
                return word


def splits() -> dict[Split, list[Pair]]:
    """No source sentence occurs twice, within a split or across them."""
    grammar = _Grammar()
    seen: set[str] = set()
    result: dict[Split, list[Pair]] = {split: [] for split in PAIRS}
    for split, pairs in result.items():
        while len(pairs) < PAIRS[split]:
            pair = grammar.sentence(WRONG_WORD_RATE if split == "train" else 0.0)
            if pair[0] not in seen:
                seen.add(pair[0])
                pairs.append(pair)
    return result
