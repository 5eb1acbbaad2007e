"""Cutting a line that is too long for a model into pieces that are translated one by one."""

import re
from collections.abc import Iterator

from lowres.data.batching.subwords import Subwords

PIECE_TOKENS = 64  # models learn from sentences, and lose their way long before the limit
SENTENCE_END = re.compile(r"(?<=[.!?…।؟።།])\s+|(?<=[。！？])")


def pieces(line: str, subwords: Subwords) -> Iterator[str]:
    """The line's sentences; a long one in halves, cut between words where it has any."""
    for sentence in SENTENCE_END.split(line):
        yield from _halves(sentence.strip(), subwords)


def _halves(text: str, subwords: Subwords) -> Iterator[str]:
    if len(subwords.encode([text])[0]) <= PIECE_TOKENS:
        yield from [text] if text else []
        return
    middle = len(text) // 2
    space = text.find(" ", middle, middle + middle // 2)
    for half in (text[:middle], text[middle:]) if space < 0 else (text[:space], text[space:]):
        yield from _halves(half.strip(), subwords)
