"""Telling which column, key or file is in which language: `EN-US`, `eng` and `English` all mean `en`."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache

from babel import Locale, localedata
from babel.core import get_global

from lowres.core.errors import InputError

Languages = tuple[str, str]
Columns = tuple[int, int]

SOURCE_WORDS = frozenset({"source", "src", "input", "original"})
TARGET_WORDS = frozenset({"target", "tgt", "trg", "output", "translation", "reference"})
FILLER_WORDS = frozenset({"text", "sentence", "sentences", "word", "words", "phrase", "segment", "column", "col"})
HEADING_WORDS = SOURCE_WORDS | TARGET_WORDS | FILLER_WORDS
DESCRIBING_WORDS = HEADING_WORDS | {
    *("language", "lang", "translated", "string", "str", "chr", "varchar"),
    *("quelle", "quelltext", "ausgangstext", "ziel", "zieltext", "übersetzung"),
    *("texte", "cible", "traduction", "texto", "origen", "fuente", "destino", "traducción", "tradução"),
}
ROW_NUMBERS = frozenset({"id", "no"})


def check_languages(languages: Languages) -> Languages:
    for language in languages:
        if not re.fullmatch(r"\w[\w -]{0,39}", language):
            raise InputError(f"{language!r} cannot name a language; use a code such as de, or a column's name")
    if _words(languages[0]) == _words(languages[1]):
        raise InputError(f"both sides are named {languages[0]}; give two names, such as --langs source target")
    return languages


def base_language(label: str) -> str:
    """The shortest code: `de` for `DE-at`, `deu` or `German`. Any other label is only lower-cased."""
    first = next(iter(_words(label)), "")
    return _codes_by_name().get(first) or _shortest_code(first)


def is_language(label: str) -> bool:
    """Whether the label is the two-letter code or the English name of some language."""
    return label.casefold() in _codes_by_name() or (len(label) == 2 and label.lower() in Locale("en").languages)


def is_generic_heading(label: str) -> bool:
    """Such as `translation`, `sentence1`, `Column B` or R's `V1`."""
    return re.sub(r"[ _]?\d$|[ _][ab]$", "", label.casefold()) in HEADING_WORDS or label in ("V1", "V2")


def describes_column(label: str, language: str) -> bool:
    """Such as `source text`, `<str>` or, for the language `en`, `English` and `Englisch`."""
    words = {*re.findall(r"[^\W\d_]+", label.casefold())}
    if not words or len(label) > 60 or label.endswith((".", "!", "?")):
        return False
    return _fit(label, language) > 1 or words <= DESCRIBING_WORDS | _common_names(base_language(language))


def find_variants(labels: Sequence[str], language: str) -> list[int]:
    """The positions of all labels that name the language best."""
    return _fittest([_fit(label, language) for label in labels])


def find_language(labels: Sequence[str], language: str, where: str) -> int | None:
    """The position of the label that names the language best."""
    return _best(labels, [_fit(label, language) for label in labels], language, where)


def find_columns(labels: Sequence[str], languages: Languages, where: str, by_role: bool = True) -> Columns | None:
    """The positions of source and target: by language, or else by names such as `source` and `target`."""
    fits = [[_fit(label, language) for label in labels] for language in languages]
    wanted = languages
    if by_role and not any(map(any, fits)):
        fits = [[_has_role(label, words) for label in labels] for words in (SOURCE_WORDS, TARGET_WORDS)]
        wanted = ("the source", "the target")
    if not all(map(any, fits)):
        return None
    source, target = (_best(labels, fit, name, where) for fit, name in zip(fits, wanted, strict=True))
    return None if source is None or target is None or source == target else (source, target)


def _fittest(fits: Sequence[int]) -> list[int]:
    top = max(fits, default=0)
    return [index for index, fit in enumerate(fits) if fit and fit == top]


def _best(labels: Sequence[str], fits: Sequence[int], wanted: str, where: str) -> int | None:
    best = _fittest(fits)
    if len(best) > 1:
        first, second = (labels[index] for index in best[:2])
        way_out = "rename or remove one" if first == second else "give the full name in --langs"
        raise InputError(f"{where}: both {first!r} and {second!r} could be {wanted}; {way_out}")
    return best[0] if best else None


@lru_cache(4096)
def _fit(label: str, language: str) -> int:
    """3 for the very name, 2 for another way to write it, 1 for a code that may head row numbers, else 0."""
    words, wanted = _words(label), _words(language)
    if words == wanted:
        return 1 if " ".join(words) in ROW_NUMBERS else 3
    words = [word for word in words if word not in HEADING_WORDS]
    if not words or not wanted or len(words) > 3:
        return 0
    code = base_language(language)
    if base_language(words[0]) != code and words[0] != _own_name(code):
        return 0
    variety = [word for word in words[1:] if base_language(word) != code]
    known = re.fullmatch(r"[^\s.]+|.*\)", label.strip()) and all(map(_is_variety, variety))
    if variety and not known and not re.fullmatch("[a-z]{2,3}-[A-Z]{2}", label):
        return 0  # "German beer" is a sentence, and "en_score" is another column
    return 2 if not variety or not wanted[1:] or variety == wanted[1:] else 0


def _has_role(label: str, role_words: frozenset[str]) -> bool:
    words = set(_words(label)) - FILLER_WORDS
    return len(words) == 1 and words <= role_words


def _is_variety(word: str) -> bool:
    english = Locale("en")
    return word != "id" and (word.upper() in {*english.territories, "UK"} or word.title() in english.scripts)


def _words(label: str) -> list[str]:
    parts = re.split(r"[\s_()/:-]+|(?<=\w)\.(?=\w)|(?<=[a-z])(?=Text|Sentence)", label)
    return [part.casefold() for part in parts if part]


def _shortest_code(code: str) -> str:
    alias = get_global("language_aliases").get(code, code).partition("_")[0]
    return alias if len(alias) < len(code) else code


@cache
def _codes_by_name() -> dict[str, str]:
    return {name.casefold(): code for code, name in Locale("en").languages.items() if "_" not in code and len(name) > 3}


@cache
def _common_names(code: str) -> set[str]:
    return {Locale(name).languages.get(code, "").casefold() for name in ("en", "de", "es", "fr", "pt", "ru")}


@cache
def _own_name(code: str) -> str:
    return (Locale(code).get_language_name() or "").casefold() if code.isalpha() and localedata.exists(code) else ""
