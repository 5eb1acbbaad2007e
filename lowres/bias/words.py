"""A sentence as the words that are aligned, the same whether it was cased, tokenized or escaped."""

import html
import re
import unicodedata
from itertools import islice

MAX_WORDS = 200  # a translation that repeats itself must not make alignment take long
WORD = re.compile(r"\w+|⁇")  # SentencePiece's mark for an unknown word keeps that word's place


def words_of(sentence: str) -> list[str]:
    text = unicodedata.normalize("NFC", html.unescape(sentence).lower())
    return [match[0] for match in islice(WORD.finditer(text), MAX_WORDS)]
