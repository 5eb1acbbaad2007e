"""Recognizing the form that a corpus's text is in, which decides its labels and how it is scored."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from lowres.data.corpora.moses import ESCAPED_TOKEN, ensure_tokenized
from lowres.data.readers.languages import base_language
from lowres.metrics.shipped.bleu import BLEU_ORDER, token_counts
from lowres.store.corpora import BleuTokenizer, UnicodeForm

SAMPLE_LINES = 2000
HARDLY_ANY = 0.1
DETACHED_PUNCTUATION = re.compile(r" [.,。，](?= |$)")
ATTACHED_PUNCTUATION = re.compile(r"[^\s.](?:, |[.।]$|[。，])")
KANA = re.compile("[\u3040-\u30ff]")
HAN = re.compile("[\u3400-\u9fff]")
# Thai, Lao, Tibetan, Burmese, Khmer, the Tai scripts, Buginese, Balinese, Yi and Javanese
SCRIPTS_WITHOUT_SPACES = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u1950-\u1aaf\u1b00-\u1b7f\ua000-\ua4cf\ua980-\ua9ff\uaa60-\uaadf]"
)
ETHIOPIC_WORD_SPACE = "\u1361"
LONGEST_MEAN_WORD = 30
SYMBOL_INSIDE_WORD = re.compile(r"(?<=[^\W\d_])[+:=@^~$%*?](?=[^\W\d_])")
ACCENT_OR_JAMO = re.compile("[\u0300-\u036f\u1161-\u11ff\u3099\u309a]")


def is_tokenized(lines: Sequence[str]) -> bool | None:
    """Whether commas and periods mostly stand apart from words; None if there are none.

    Raw French and Nepali detach only other marks.
    """
    sample = _sample(lines)
    detached, attached = (
        sum(len(pattern.findall(line)) for line in sample) for pattern in (DETACHED_PUNCTUATION, ATTACHED_PUNCTUATION)
    )
    return detached > 2 * attached if detached or attached else None


def is_moses_tokenized(lines: Sequence[str], language: str) -> bool:
    """Whether Moses's rules made these lines, and so may be applied to new text for the same model."""
    return bool(is_tokenized(lines)) and all(ensure_tokenized(line, language) == line for line in lines)


def is_lowercased(lines: Sequence[str]) -> bool:
    return all(line == line.lower() for line in lines) and any(line.islower() for line in lines)


def unicode_form(texts: Sequence[str]) -> UnicodeForm | None:
    """The normalization form of sentences, or of a vocabulary's pieces; None if they mix both."""
    composed = all(unicodedata.is_normalized("NFC", text) for text in texts)
    decomposed = all(unicodedata.is_normalized("NFD", text) for text in texts)
    # An accent that is a piece of its own is in both forms, but only decomposed text has no accented letter beside it.
    if decomposed and (not composed or any(map(ACCENT_OR_JAMO.search, texts))):
        return "NFD"
    return "NFC" if composed else None


def fitting_bleu_tokenizer(targets: Sequence[str], language: str, tokenized: bool) -> BleuTokenizer:
    """Words, unless hardly a target has enough of them for BLEU."""
    tokenizer = script_tokenizer(targets, language, tokenized)
    return "char" if share_long_enough(targets, tokenizer) < HARDLY_ANY else tokenizer


def script_tokenizer(targets: Sequence[str], language: str, tokenized: bool) -> BleuTokenizer:
    """sacrebleu's default splits at spaces, which scores a script without them near zero."""
    text, code = " ".join(_sample(targets)), base_language(language)
    letters, words = sum(map(str.isalpha, text)), text.split()
    kana, han, others = (len(script.findall(text)) for script in (KANA, HAN, SCRIPTS_WITHOUT_SPACES))
    if code in ("ja", "th") or kana > 0.1 * letters or others > 0.3 * letters:
        return "char"
    if code == "zh" or han > 0.3 * letters:
        return "zh"
    if text.count(ETHIOPIC_WORD_SPACE) > len(words):
        return "intl"
    if letters > LONGEST_MEAN_WORD * len(words):
        return "char"
    # 13a would cut Moses's "&apos;", or a word with Wixarika's letter "+", into tokens that match together.
    symbols = Counter(symbol for word in words for symbol in set(SYMBOL_INSIDE_WORD.findall(word)))
    spelled_with_symbol = max(symbols.values(), default=0) > 0.05 * len(words)
    return "none" if spelled_with_symbol or (tokenized and any(map(ESCAPED_TOKEN.search, targets))) else "13a"


def share_long_enough(targets: Sequence[str], bleu_tokenizer: str) -> float:
    """The share of targets that hold an n-gram of BLEU's highest order."""
    counts = token_counts(_sample(targets), bleu_tokenizer)
    return sum(count >= BLEU_ORDER for count in counts) / max(1, len(counts))


def _sample(lines: Sequence[str]) -> Sequence[str]:
    return lines[:: len(lines) // SAMPLE_LINES + 1]
