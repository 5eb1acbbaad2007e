"""A sentence as the words that are aligned, the same whether it was cased, tokenized or escaped."""

import html
import re
import unicodedata
from collections.abc import Container
from itertools import count, islice

MAX_WORDS = 200  # a translation that repeats itself must not make alignment take long


def words_of(sentence: str) -> list[str]:
    text = unicodedata.normalize("NFC", html.unescape(sentence).lower())
    return [match[0] for match in islice(re.finditer(r"\w+", text), MAX_WORDS)]


def with_suffix(sentence: str, places: Container[int], suffix: str) -> str:
    """`places` count the words of `words_of`."""
    text, numbers = unicodedata.normalize("NFC", html.unescape(sentence)), count()
    return re.sub(r"\w+", lambda word: word[0] + suffix * (next(numbers) in places), text)
