"""Translations that another system wrote, in the form of the references that they are scored against."""

import html
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lowres.core.errors import InputError
from lowres.data.corpora import moses
from lowres.data.corpora.forms import is_lowercased, is_tokenized
from lowres.data.corpora.leftovers import refuse_leftovers, share_of
from lowres.data.corpora.processing import process, undo_processing
from lowres.data.readers.files import read_text, sentence, split_lines
from lowres.metrics.from_sacrebleu import MOSES_ESCAPE, without_escapes
from lowres.store.corpora import Corpus, CorpusInfo, Split, Step

MOSES_ESCAPES = {"&": "amp", "<": "lt", ">": "gt", "'": "apos", '"': "quot", "[": "#91", "]": "#93", "|": "#124"}
ESCAPING = str.maketrans({character: f"&{name};" for character, name in MOSES_ESCAPES.items()})
HTML_ESCAPE = re.compile(r"&(amp|lt|gt|apos|quot|#39|#34|#x27);")
LEFTOVER_SHARE = 0.1
CASED_SHARE = 0.5
FEWEST_TO_JUDGE = 20  # lines
ROUND_TRIPS, MOSES_SHARE = 200, 0.9


class Fitted(NamedTuple):
    lines: list[str]
    steps: tuple[str, ...]
    """Those that changed the text, such as "tokenized"."""


def read_outside(path: Path) -> list[str]:
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a text file with one translation a line")
    return split_lines(read_text(path))


def fit_to_references(path: Path, lines: Sequence[str], corpus: Corpus, split: Split) -> Fitted:
    """Refuses text whose score would measure its form, and that no sure step brings into the references'."""
    references = [target for _, target in corpus.read(split)]
    lines = _counted(path, lines, corpus, split)
    refuse_leftovers(path, lines, LEFTOVER_SHARE, references)
    fitted = Fitted([sentence(line, path, number) for number, line in enumerate(lines, 1)], ())
    if not any(fitted.lines):
        raise InputError(f"{path} has only empty lines")
    fitted = _after(fitted, "normalized to NFC", [unicodedata.normalize("NFC", line) for line in fitted.lines])
    if corpus.info.tokenized:
        fitted = _as_tokens(path, fitted, references, corpus.info)
    else:
        _check_untokenized(path, fitted.lines, references, corpus)
        if not any(map(HTML_ESCAPE.search, references)):
            fitted = _without_html(fitted)
    if corpus.info.lowercased:
        return _after(fitted, "lower-cased", process(fitted.lines, corpus.info.languages[1], ("lowercase", "nfc")))
    if (
        len(lines) >= FEWEST_TO_JUDGE
        and is_lowercased(fitted.lines)
        and share_of(references, _has_capital) > CASED_SHARE
    ):
        raise InputError(
            f"{path} is lower-cased, but corpus {corpus.info.name} is cased; restore its capitals, or score it on a "
            "corpus prepared with --lowercase"
        )
    return fitted


def _after(fitted: Fitted, step: str, lines: list[str]) -> Fitted:
    return fitted if lines == fitted.lines else Fitted(lines, (*fitted.steps, step))


def _counted(path: Path, lines: Sequence[str], corpus: Corpus, split: Split) -> Sequence[str]:
    """Editors leave empty lines at the end. Any other is an empty translation."""
    pairs = corpus.info.pairs
    if len(lines) >= pairs[split] and not "".join(lines[pairs[split] :]).strip():
        return lines[: pairs[split]]
    way_out = f"it needs one line for each line of {corpus.folder / f'{split}.source'}, and no header"
    if len(lines) == pairs[other := "valid" if split == "test" else "test"]:
        way_out = f"it fits the {other} set (--split {other})"
    raise InputError(
        f"{path} has {len(lines):,} lines, but the {split} set of {corpus.info.name} has {pairs[split]:,}; {way_out}"
    )


def _check_untokenized(path: Path, lines: Sequence[str], references: Sequence[str], corpus: Corpus) -> None:
    """Where only the training text is tokenized, this corpus's own runs write tokens too."""
    differs = len(lines) >= FEWEST_TO_JUDGE and is_tokenized(lines) and is_tokenized(references) is False
    if differs and not is_tokenized([target for _, target in corpus.read("train")]):
        raise InputError(
            f"{path} is tokenized, but corpus {corpus.info.name} is not; detokenize it, or score it on a corpus "
            "prepared with --tokenize"
        )


def _without_html(fitted: Fitted) -> Fitted:
    """As translation services write text. Beside a bare quote, an escape is the system's own mistake."""
    if any(quote in line for line in fitted.lines for quote in "'\""):
        return fitted
    lines = [HTML_ESCAPE.sub(lambda escape: html.unescape(escape[0]), line) for line in fitted.lines]
    return _after(fitted, "unescaped", lines)


def _as_tokens(path: Path, fitted: Fitted, references: Sequence[str], info: CorpusInfo) -> Fitted:
    language, tokenized = info.languages[1], is_tokenized(fitted.lines)
    is_escaped = "tokenize" in info.processing or any(map(MOSES_ESCAPE.search, references))
    is_moses = "tokenize" in info.processing or _follows_moses(references, language)
    if tokenized is False and not is_moses:
        raise InputError(
            f"{path} is untokenized, but corpus {info.name} came tokenized, by other rules than Moses's; "
            "tokenize the file as the corpus was"
        )
    if is_moses and not tokenized:
        lines = _without_html(fitted).lines if tokenized is False else fitted.lines
        if not any("’" in line for line in references):  # IWSLT's were straightened, and Moses parts the two otherwise
            lines = [line.replace("’", "'") for line in lines]
        steps: list[Step] = ["tokenize"]
        if info.lowercased and is_lowercased(lines):  # Moses leaves a period on its word before a small letter
            lines = undo_processing(info.model_copy(update={"processing": ("lowercase",)}), lines)
            steps.append("lowercase")
        lines = process(lines, language, steps, pretokenized=tokenized is None)
        return _after(fitted, "tokenized", lines if is_escaped else list(map(without_escapes, lines)))
    if not is_escaped:
        return _after(fitted, "unescaped", list(map(without_escapes, fitted.lines)))
    if any(map(MOSES_ESCAPE.search, fitted.lines)):
        return fitted
    return _after(fitted, "escaped", [line.translate(ESCAPING) for line in fitted.lines])


def _follows_moses(references: Sequence[str], language: str) -> bool:
    """Whether Moses's rules give nearly every reference back, once it is joined into raw text."""

    def comes_back(line: str) -> bool:
        again = moses.tokenize(moses.detokenize(line, language), language)
        return without_escapes(again).replace(" .", ".") == without_escapes(line).replace(" .", ".")

    sample = references[:: len(references) // ROUND_TRIPS + 1]
    return not any("@-@" in line for line in references) and share_of(sample, comes_back) >= MOSES_SHARE


def _has_capital(line: str) -> bool:
    return line != line.lower()
