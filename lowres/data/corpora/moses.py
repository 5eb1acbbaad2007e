"""Moses tokenization, through sacremoses. It is imported on first use, which takes a moment."""

import re
import unicodedata
from functools import cache
from typing import Any

from lowres.data.readers.languages import base_language

ESCAPED_TOKEN = re.compile(r"&(apos|quot|#91|#93|#124);|(?<!\S)&(amp|lt|gt);(?!\S)")
FINAL_PERIOD = re.compile(r"(?<=[^\s.])\.$")
SIGN_OF_TOKENS = re.compile(r" [.,](?!\S)| &apos;|&apos; |(?<!\S)&(quot|#91|#93|#124|amp|lt|gt);(?!\S)")
JOINERS = "\u200c\u200d"


def tokenize(line: str, language: str, split_marks: bool = False) -> str:
    """As Moses's tokenizer.perl, but combining marks and joiners stay inside their words unless `split_marks`."""
    tokens = _tokenizer(base_language(language), split_marks).tokenize(line, return_str=True)
    # sacremoses leaves a sentence's last period on an abbreviation ("in the U.S."); Moses does not.
    return FINAL_PERIOD.sub(" .", tokens.strip())


def ensure_tokenized(line: str, language: str) -> str:
    """Tokenize raw text, and leave alone a line that is tokenized already."""
    if ESCAPED_TOKEN.search(line):
        return line
    tokens = tokenize(line, language)
    # Whether "dr." keeps its period depends on a capital, which a tokenized line may have lost since.
    only_periods_moved = tokens.replace(" .", ".") == line.replace(" .", ".")
    return line if only_periods_moved and (" , " in line or not FINAL_PERIOD.search(line)) else tokens


def tokenize_raw(line: str, language: str) -> str:
    """As `ensure_tokenized`, for text that is presumed raw: only a line with a sign of tokens is left alone."""
    if SIGN_OF_TOKENS.search(line) and not FINAL_PERIOD.search(line):
        return ensure_tokenized(line, language)
    return tokenize(line, language)


def detokenize(line: str, language: str) -> str:
    return _detokenizer(base_language(language)).detokenize(line.split())


@cache
def _tokenizer(language: str, split_marks: bool) -> Any:
    from sacremoses import MosesTokenizer

    tokenizer = MosesTokenizer(language)
    if not split_marks:
        # Moses would cut Yoruba's "ẹ̀" from its tone mark, and a Persian word at its non-joiner.
        marks = "".join(char for char in map(chr, range(0x20000)) if unicodedata.category(char).startswith("M"))
        pattern, replacement = tokenizer.PAD_NOT_ISALNUM
        tokenizer.PAD_NOT_ISALNUM = re.compile(f"{pattern.pattern}(?<![{marks}{JOINERS}])"), replacement
    return tokenizer


@cache
def _detokenizer(language: str) -> Any:
    from sacremoses import MosesDetokenizer

    return MosesDetokenizer(language)
