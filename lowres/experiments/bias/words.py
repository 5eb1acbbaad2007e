"""A sentence as the words that are aligned, the same whether it was cased, tokenized or escaped."""

import html
import re
import unicodedata
from itertools import islice

MAX_WORDS = 200  # a translation that repeats itself must not make alignment take long


def words_of(sentence: str) -> list[str]:
    text = unicodedata.normalize("NFC", html.unescape(sentence).lower())
    return [match[0] for match in islice(re.finditer(r"\w+", text), MAX_WORDS)]
