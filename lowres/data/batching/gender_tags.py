"""Target gender annotations (Stafanovičs et al. 2020): a source word may carry the gender of its translation.

A tag travels in the high bits of a source token's id, so batches, search and ensembles need not know of it.
"""

import random
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from lowres.core.errors import InputError
from lowres.data.batching.german_genders import Tag, last_word, person_genders
from lowres.data.batching.subwords import Subwords
from lowres.data.readers.languages import base_language
from lowres.store.corpora import Bitext

TAG_SHIFT = 20  # no vocabulary has more than a million entries
TOKEN_BITS = (1 << TAG_SHIFT) - 1
TAG_BITS: dict[Tag, int] = {"M": 1 << TAG_SHIFT, "F": 2 << TAG_SHIFT}
LEAST_STRENGTH = 0.3  # of a link, per piece of the source word
WORDS_KEPT = 2**17

WRITTEN_TAG = re.compile(r"(?<=\w)\|([MFmf])(?!\w)")
# Tokenizing and lower-casing leave a letter on its word, and no language is written with these two.
LETTERS = {"M": "\N{LATIN LETTER BILABIAL PERCUSSIVE}", "F": "\N{LATIN LETTER BIDENTAL PERCUSSIVE}"}
_BITS_OF_LETTER = {LETTERS[tag]: bits for tag, bits in TAG_BITS.items()}
_TAG_LETTER = re.compile(f"[{''.join(_BITS_OF_LETTER)}]")

Tokens = Sequence[int] | NDArray[np.int32]  # as in `packing`, which would import torch


def with_tag_letters(line: str) -> str:
    """A user's `doctor|F` in the form that survives the corpus's processing."""
    return WRITTEN_TAG.sub(lambda tag: LETTERS[tag[1].upper()], line)


def without_tag_letters(line: str) -> str:
    return _TAG_LETTER.sub("", line)


def tagged_by_letters(line: str, tokens: list[int], subwords: Subwords) -> list[int]:
    """`tokens` spell the line without its tag letters. Each piece of a word gets that word's tag."""
    if not _TAG_LETTER.search(line):
        return tokens
    letters = (_TAG_LETTER.search(word) for word in line.split(" ") if without_tag_letters(word))
    bits = np.array([0, *(_BITS_OF_LETTER[letter[0]] if letter else 0 for letter in letters)])
    return (tokens + bits.take(subwords.starts_word[tokens].cumsum(), mode="clip")).tolist()


def annotators(bitexts: Sequence[Bitext], subwords: Subwords) -> list["Annotator"]:
    """One for the main pair's corpus, and one for each helper's."""
    if not _may_be_german(bitexts[0]):
        languages = " to ".join(bitexts[0].languages)
        raise InputError(f"model.gender_tags needs a corpus that goes into German, not from {languages}")
    genders = [person_genders(target for _, target in one.pairs) if _may_be_german(one) else {} for one in bitexts]
    if not any(genders):
        raise InputError("model.gender_tags would be ignored: the training text has no German noun for a man or woman")
    return [Annotator(own, subwords) for own in genders]


def _may_be_german(bitext: Bitext) -> bool:
    """Pairs that a program hands over have no languages."""
    return not bitext.languages[1] or base_language(bitext.languages[1]) == "de"


class Annotator:
    """Tags the sources of one corpus's training pairs. It reads the pairs as the `pair` hooks have left them."""

    def __init__(self, genders: Mapping[str, Tag], subwords: Subwords) -> None:
        bits = {word: TAG_BITS[tag] for word, tag in genders.items()}
        self._starts_word = subwords.starts_word
        self._bits = lru_cache(WORDS_KEPT)(lambda word: bits.get(last_word(subwords.decode(word)), 0))

    def tagged(self, source: Tokens, target: Tokens, guide: NDArray[np.floating], generator: random.Random) -> Tokens:
        """Each pair keeps a share of its tags that is drawn evenly from 0 to 1, so the model can do without them."""
        ids, starts = list(map(int, target)), self._word_starts(target)
        words = zip(starts, [*starts[1:], len(ids)], strict=True)
        persons = [(start, end, bits) for start, end in words if (bits := self._bits(tuple(ids[start:end])))]
        if not (persons and len(source)):
            return source
        starts = self._word_starts(source)
        pieces = np.diff(starts, append=len(source))
        columns = [guide[start:end].sum(0, dtype=np.float32) for start, end, _ in persons]
        strength = np.add.reduceat(columns, starts, axis=1) / pieces
        tags, kept_share = np.zeros(len(starts), np.int32), generator.random()
        for word in np.flatnonzero(strength.max(0) >= LEAST_STRENGTH):
            if generator.random() < kept_share:
                tags[word] = persons[strength[:, word].argmax()][2]
        return np.asarray(source, np.int32) + tags.repeat(pieces)

    def _word_starts(self, tokens: Tokens) -> list[int]:
        return [0, *(np.flatnonzero(self._starts_word[tokens[1:]]) + 1).tolist()]
