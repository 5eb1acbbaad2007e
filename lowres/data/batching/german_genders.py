"""Which words of a German text name a man or a woman, by the Hanover Tagger's morphology (Wartena 2019).

A run id stands for one tagging, so neither the tagger's version nor these rules may change under `model.gender_tags`.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from importlib import metadata, resources
from typing import Literal

from lowres.core.errors import InputError

TAGGER_VERSION = "1.2.1"
LONGEST_WORD = 60  # the tagger's time grows with the square of a word's length
LEAST_USES = 2  # of a feminine form, before its stem counts as a man: a single one may be a typing error
FEMININE_ENDING = re.compile("in(nen)?$")
SURELY_FEMININE = re.compile("(?<=...)(er|ist)in(nen)?$")  # also where the tagger does not know the stem
NO_UMLAUTS = str.maketrans("äöü", "aou")

Tag = Literal["M", "F"]
HEADS: dict[str, Tag] = {"mann": "M", "frau": "F"}
Morphemes = list[tuple[str, str]]


def last_word(text: str) -> str:
    """Without case and punctuation. Of a hyphenated compound the last part, which decides its gender."""
    return "".join(re.findall(r"\w+", unicodedata.normalize("NFC", text.lower()))[-1:])


def person_genders(lines: Iterable[str]) -> dict[str, Tag]:
    """Nouns with the feminine suffix, those that the text forms them from, and compounds of Mann and Frau."""
    analyze, words = _analyzer(), Counter[str]()
    for text, count in Counter(text for line in lines for text in line.split()).items():
        if len(word := last_word(text)) <= LONGEST_WORD:
            words[word] += count
    genders: dict[str, Tag] = {}
    stems, candidates = Counter[str](), set()
    for word in filter(FEMININE_ENDING.search, words):
        morphemes = analyze(word)
        if any(kind == "SUF_FEM" for _, kind in morphemes) or SURELY_FEMININE.search(word):
            genders[word] = "F"
            stems[noun_stem(FEMININE_ENDING.sub("", word))] += words[word]
            candidates.add(noun_stem(FEMININE_ENDING.sub("", _head(morphemes))))
    uses = {head: sum(count for stem, count in stems.items() if stem.endswith(head)) for head in candidates if head}
    heads: dict[str, Tag] = {head: "M" for head in uses if uses[head] >= LEAST_USES}
    heads |= HEADS
    inflected = re.compile(f"({'|'.join(heads)})(e|en|er|ern|es|n|s)?$")
    for word in words:
        if word not in genders and inflected.search(word.translate(NO_UMLAUTS)):  # which spares most words the tagger
            genders |= {word: heads[head]} if (head := noun_stem(_head(analyze(word)))) in heads else {}
    return genders


def _head(morphemes: Morphemes) -> str:
    """A compound's last noun, or nothing. Without capitals the tagger takes some nouns for names."""
    return "".join([text for text, kind in morphemes if kind.startswith(("NN", "NE"))][-1:])


def noun_stem(noun: str) -> str:
    """What Arzt and Ärztin share, and Kunde and Kundin."""
    return noun.translate(NO_UMLAUTS).removesuffix("e")


@cache
def _analyzer() -> Callable[[str], Morphemes]:
    way_out = "in a clone of lowres, run pip install '.[gender]'"
    try:
        from HanTa.HanoverTagger import HanoverTagger
    except ImportError:
        raise InputError(f"training with model.gender_tags needs HanTa; {way_out}") from None
    if (version := metadata.version("HanTa")) != TAGGER_VERSION:
        raise InputError(f"model.gender_tags stands for the tags of HanTa {TAGGER_VERSION}, not {version}; {way_out}")
    # By its full path, since the tagger would unpickle a file of this name in the working folder.
    tagger = HanoverTagger(str(resources.files("HanTa") / "morphmodel_ger.pgz"))
    return lambda word: tagger.analyze(word, taglevel=3, casesensitive=False)[1]
