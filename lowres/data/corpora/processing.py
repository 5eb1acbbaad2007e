"""Between raw text and a corpus's own form. Text that is already in that form passes through unchanged."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from lowres.data.corpora import moses
from lowres.data.corpora.forms import is_moses_tokenized, is_tokenized, unicode_form
from lowres.data.readers.languages import base_language
from lowres.store.corpora import CorpusInfo, Step, UnicodeForm

SENTENCE_START = re.compile(r"""(^|(?:[!?]|(?<=\w{4})\.)["”]? )(["'“„‘«¿¡(\[]*)(\w)""")
ENGLISH_I = re.compile(r"(?<![\w.-])i(?![\w-]|\.\w)")
QUOTES = {"‘": "'", "’": "'", "“": '"', "”": '"'}


def process(lines: Sequence[str], language: str, steps: Collection[Step], pretokenized: bool = False) -> list[str]:
    """The one path of raw text, into a corpus and into a model. With `pretokenized`, tokens are presumed."""
    form: UnicodeForm | None = "NFC" if "nfc" in steps else None
    lines = _in_form(lines, form)
    if "tokenize" in steps:
        tokenize = moses.ensure_tokenized if pretokenized else moses.tokenize_raw
        lines = [tokenize(line, language) or line for line in lines]
    if "lowercase" in steps:
        lines = [line.lower() for line in lines]
    # Again, since a small letter may compose with an accent where its capital does not.
    return _in_form(lines, form)


def apply_processing(info: CorpusInfo, lines: Sequence[str]) -> list[str]:
    """Raw source text in the form that the corpus's source side has."""
    wanted: dict[Step, bool] = {"tokenize": info.moses_source, "lowercase": info.lowercased}
    steps = [step for step, needed in wanted.items() if needed]
    return normalize(info, process(normalize(info, lines), info.languages[0], steps, "tokenize" not in info.processing))


def in_target_form(info: CorpusInfo, lines: Sequence[str], references: Sequence[str]) -> list[str]:
    """Text of the target language in the form that the corpus's `references` have, whoever gave them that."""
    unused = {ord(curly): straight for curly, straight in QUOTES.items() if not any(curly in one for one in references)}
    lines = [line.translate(unused) for line in lines]
    language, pretokenized = info.languages[1], bool(is_tokenized(lines))
    wanted: dict[Step, bool] = {
        "nfc": "nfc" in info.processing,
        "tokenize": "tokenize" in info.processing or (not pretokenized and is_moses_tokenized(references, language)),
        "lowercase": info.lowercased,
    }
    return process(lines, language, [step for step, needed in wanted.items() if needed], pretokenized)


def normalize(info: CorpusInfo, lines: Sequence[str]) -> list[str]:
    """Source text with the white space and the Unicode form of the corpus, and no other change."""
    return _in_form(lines, "NFC" if "nfc" in info.processing else info.source_form)


def with_learned_form(info: CorpusInfo, vocabulary: Sequence[str]) -> CorpusInfo:
    """A run's record may not say which Unicode form the run learned. Its vocabulary shows it."""
    return info if info.source_form else info.model_copy(update={"source_form": unicode_form(vocabulary)})


def _in_form(lines: Sequence[str], form: UnicodeForm | None) -> list[str]:
    spaced = (" ".join(line.lstrip().lstrip("\ufeff").split()) for line in lines)
    return [unicodedata.normalize(form, line) for line in spaced] if form else list(spaced)


def undo_processing(info: CorpusInfo, lines: list[str]) -> list[str]:
    """Text in the form of the corpus's target side as raw text. The capitals of names cannot be restored."""
    if "tokenize" in info.processing:
        lines = [moses.detokenize(line, info.languages[1]) for line in lines]
    if "lowercase" in info.processing:
        lines = [SENTENCE_START.sub(lambda start: start[1] + start[2] + start[3].title(), line) for line in lines]
        if base_language(info.languages[1]) == "en":
            lines = [ENGLISH_I.sub("I", line) for line in lines]
    return lines
