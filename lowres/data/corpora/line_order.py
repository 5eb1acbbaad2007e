"""Whether a file's lines translate these very sentences, in their order. A merely bad system must pass."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from lowres.core.errors import InputError
from lowres.core.messages import warn
from lowres.metrics.from_sacrebleu import without_escapes

SAMPLE_LINES = 400
SURE = 4.0  # standard deviations of a sign test
FAR_BETTER = 1.3  # times the likeness
FEWEST_STRAYS, STRAY_SHARE = 5, 0.02
ALIKE = 0.25
LETTERS = re.compile(r"[^\W_]+")
WAY_OUT = "line N must translate the corpus's sentence N"


def check_order(
    path: Path, lines: Sequence[str], references: Sequence[str], others: Mapping[str, Sequence[str]]
) -> None:
    """`others` are the references that the file may be for instead, each under the words that name it."""
    own = _likeness(lines, references)
    for name, other in others.items():
        if len(other) == len(lines) and _is_far_better(_likeness(lines, other), own):
            raise InputError(f"{path} translates {name}")
    for shift, words in ((1, "next"), (-1, "preceding")):
        if _is_far_better(_likeness(lines, _rotated(references, shift)), own):
            raise InputError(f"{path} is shifted: each line translates the {words} sentence; {WAY_OUT}")
    if strays := _strays(lines, references):
        line, reference = min(strays)
        raise InputError(
            f"{path} is out of order: line {line + 1:,} translates sentence {reference + 1:,}, and "
            f"{len(strays) - 1:,} more lines are known to be astray; {WAY_OUT}"
        )
    unrelated = _likeness(lines, _rotated(references, len(references) // 2))
    if len(lines) >= SAMPLE_LINES // 4 and _lead(own, unrelated) < SURE / 2:
        warn(f"the lines of {path} fit their references no better than other sentences; is it the right file?")


def _words(line: str) -> list[str]:
    """Whatever the case and the tokenization."""
    return LETTERS.findall(without_escapes(line).lower())


def _rotated(lines: Sequence[str], shift: int) -> list[str]:
    return [*lines[shift:], *lines[:shift]]


def _likeness(lines: Sequence[str], references: Sequence[str]) -> list[float]:
    """For a sample of the lines, the share of character 4-grams that each has in common with its reference."""

    def grams(line: str) -> set[str]:
        text = " ".join(_words(line))
        return {text[start : start + 4] for start in range(len(text) - 3)}

    step = len(lines) // SAMPLE_LINES + 1
    pairs = zip(map(grams, lines[::step]), map(grams, references[::step]), strict=True)
    return [len(ours & theirs) / max(1, len(ours | theirs)) for ours, theirs in pairs]


def _lead(first: Sequence[float], second: Sequence[float]) -> float:
    signs = [1 if one > other else -1 for one, other in zip(first, second, strict=True) if one != other]
    return sum(signs) / math.sqrt(len(signs) or 1)


def _is_far_better(first: Sequence[float], second: Sequence[float]) -> bool:
    return _lead(first, second) > SURE and sum(first) > FAR_BETTER * sum(second)


def _strays(lines: Sequence[str], references: Sequence[str]) -> list[tuple[int, int]]:
    """Lines that belong to another reference, with that one's index; none if they are few enough to be chance.

    A line belongs to a reference if they are alike and share two words that occur nowhere else. A file with
    few rare words shows it only if most of its lines match other references exactly.
    """

    def is_alike(line: int, reference: int) -> bool:
        return _likeness([lines[line]], [references[reference]])[0] > ALIKE

    ours, theirs = ([_words(line) for line in side] for side in (lines, references))
    by_words = [pair for pair, count in _anchors(ours, theirs).items() if count > 1 and is_alike(*pair)]
    by_lines = _anchors(*([[" ".join(words)] for words in side] for side in (ours, theirs)))
    for pairs, allowed in ((by_words, STRAY_SHARE * len(by_words)), (list(by_lines), len(lines) / 2)):
        strays = [(line, reference) for line, reference in pairs if line != reference]
        if len(strays) >= max(FEWEST_STRAYS, allowed):
            return strays
    return []


def _anchors(ours: Iterable[Sequence[str]], theirs: Iterable[Sequence[str]]) -> Counter[tuple[int, int]]:
    """For pairs of lines, how many items occur in these two and in no other line."""
    here, there = _lone_items(ours), _lone_items(theirs)
    return Counter((here[item], there[item]) for item in here.keys() & there.keys())


def _lone_items(lines: Iterable[Sequence[str]]) -> dict[str, int]:
    places: dict[str, set[int]] = {}
    for index, items in enumerate(lines):
        for item in items:
            places.setdefault(item, set()).add(index)
    return {item: min(indices) for item, indices in places.items() if len(indices) == 1}
