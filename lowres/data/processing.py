"""Between raw text and a corpus's own form. Text that is already in that form passes through unchanged."""

import re
import unicodedata

from lowres.data.corpus import CorpusInfo

SENTENCE_START = re.compile(r"""(^|(?:[!?]|(?<=\w{4})\.)["”]? )(["'“„‘«¿¡(\[]*)(\w)""")
ENGLISH_I = re.compile(r"(?<![\w.-])i(?![\w-]|\.\w)")


def apply_processing(info: CorpusInfo, lines: list[str]) -> list[str]:
    """Raw source text in the form that the corpus's source side has."""
    if "nfc" in info.processing:
        lines = [unicodedata.normalize("NFC", line) for line in lines]
    if info.moses_source:
        from lowres.data.moses import ensure_tokenized

        lines = [ensure_tokenized(line, info.languages[0]) for line in lines]
    return [line.lower() for line in lines] if info.lowercased else lines


def undo_processing(info: CorpusInfo, lines: list[str]) -> list[str]:
    """Text in the form of the corpus's target side as raw text. The capitals of names cannot be restored."""
    if not info.processing:
        return lines
    from lowres.data.languages import base_language
    from lowres.data.moses import detokenize

    if "tokenize" in info.processing:
        lines = [detokenize(line, info.languages[1]) for line in lines]
    if "lowercase" in info.processing:
        lines = [SENTENCE_START.sub(lambda start: start[1] + start[2] + start[3].title(), line) for line in lines]
        if base_language(info.languages[1]) == "en":
            lines = [ENGLISH_I.sub("I", line) for line in lines]
    return lines
