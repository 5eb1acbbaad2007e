"""Recognizing the form that a corpus's text is in, which decides its labels and how BLEU is computed."""

import re
from collections.abc import Sequence

from lowres.data.corpus import BleuTokenizer
from lowres.data.languages import base_language
from lowres.data.moses import ESCAPED_TOKEN, ensure_tokenized

SAMPLE_LINES = 2000
DETACHED_PUNCTUATION = re.compile(r" [.,。，](?= |$)")
ATTACHED_PUNCTUATION = re.compile(r"[^\s.](?:, |[.।]$|[。，])")
KANA = re.compile("[\u3040-\u30ff]")
HAN = re.compile("[\u3400-\u9fff]")
THAI_LAO_BURMESE_KHMER = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")


def is_tokenized(lines: Sequence[str]) -> bool:
    """Whether commas and periods mostly stand apart from words. Raw French and Nepali detach only other marks."""
    sample = _sample(lines)
    detached, attached = (
        sum(len(pattern.findall(line)) for line in sample) for pattern in (DETACHED_PUNCTUATION, ATTACHED_PUNCTUATION)
    )
    return detached > 2 * attached


def is_moses_tokenized(lines: Sequence[str], language: str) -> bool:
    """Whether Moses's rules made these lines, and so may be applied to new text for the same model."""
    return is_tokenized(lines) and all(ensure_tokenized(line, language) == line for line in lines)


def is_lowercased(lines: Sequence[str]) -> bool:
    return all(line == line.lower() for line in lines) and any(line.islower() for line in lines)


def fitting_bleu_tokenizer(targets: Sequence[str], language: str, tokenized: bool) -> BleuTokenizer:
    """sacrebleu's default splits at spaces, which scores a script without them near zero."""
    text, code = "".join(_sample(targets)), base_language(language)
    letters = sum(map(str.isalpha, text))
    kana, han, others = (len(script.findall(text)) for script in (KANA, HAN, THAI_LAO_BURMESE_KHMER))
    if code in ("ja", "th") or kana > 0.1 * letters or others > 0.3 * letters:
        return "char"
    if code == "zh" or han > 0.3 * letters:
        return "zh"
    # 13a would cut Moses's "&apos;" into three tokens that always match together, which inflates the score.
    return "none" if tokenized and any(map(ESCAPED_TOKEN.search, targets)) else "13a"


def _sample(lines: Sequence[str]) -> Sequence[str]:
    return lines[:: len(lines) // SAMPLE_LINES + 1]
