"""Telling a model that has collapsed from one that is merely weak. Its scores measure no setting and no bias."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from lowres.core.messages import warn

if TYPE_CHECKING:
    from lowres.metrics.scoring import Scores
    from lowres.store.run_records import Validation

MIN_DISTINCT_SHARE = 0.2
LENGTH_RATIOS = (0.25, 2.0)
# One fluent sentence for every source gets a chrF++ near 20. Few distinct outputs that score far more are labels.
LABELS_CHRF = 35.0
LOOP = re.compile(r"(.{1,30}?)\1{4,}")
LINES_READ, CHARACTERS_READ = 200, 400

CONSTANT = "gives most sources the same translation"
SHORT = "writes far too little"
LONG = "writes far too much"
LOOPING = "repeats itself"


def is_collapsed(
    scores: "Validation | Scores | None", translations: Sequence[str] = (), references: Sequence[str] = ()
) -> bool:
    return collapse_sign(scores, translations, references) is not None


def collapse_sign(
    scores: "Validation | Scores | None", translations: Sequence[str] = (), references: Sequence[str] = ()
) -> str | None:
    """What a collapsed model does, in words that follow "it". None for any other model.

    Give the text where it is at hand: `Scores` alone show only a wrong length. Sources may stand in for references.
    """
    if translations:
        distinct, wanted = len(set(translations)), len(set(references))
        if distinct == 1 < wanted:
            return CONSTANT
        distinct_share = distinct / wanted
    else:
        distinct_share = getattr(scores, "distinct_share", 1.0)
    if distinct_share < MIN_DISTINCT_SHARE and (scores is None or scores.chrf < LABELS_CHRF):
        return CONSTANT
    if translations and _looping_share(translations) > 0.5 + _looping_share(references):
        return LOOPING
    ratio = scores.length_ratio if scores else sum(map(len, translations)) / max(1, sum(map(len, references)))
    return SHORT if ratio < LENGTH_RATIOS[0] else LONG if ratio > LENGTH_RATIOS[1] else None


def warn_of_collapse(subject: str, sign: str) -> None:
    warn(f"{subject} {sign}; it has collapsed or has not trained for long")


def _looping_share(lines: Sequence[str]) -> float:
    """The share of lines that consist mostly of something said five times or more in a row."""
    read = [line[:CHARACTERS_READ] for line in lines[:: len(lines) // LINES_READ + 1]]
    return sum(2 * len(LOOP.sub("", line)) < len(line) for line in read) / len(read)
