"""Stretching or shrinking a recipe's schedule to a time."""

import math
from collections.abc import Collection
from typing import NamedTuple

from lowres.core.settings.sections import TrainSettings

SCHEDULE_KEYS = {"train.max_updates", "train.warmup_updates", "train.patience"}
SCHEDULE_KEYS |= {"train.validate_every", "train.validation_sentences"}
VALIDATION_SHARE = 0.08  # of the time, at most, unless that leaves too few sentences
FEWEST_SENTENCES = 100
FEWEST_UPDATES = 20
WARMUP_SHARE = 0.1  # a warm-up shrinks with the schedule, but not below this share of it
MOST_UPDATES = 10**9


class Pace(NamedTuple):
    update: float
    """Seconds."""
    sentence: float
    """Seconds that a validation spends on each."""


def fitted_schedule(
    train: TrainSettings, pace: Pace, seconds: float, valid_pairs: int, kept: Collection[str] = ()
) -> dict[str, int]:
    """The changes that make training last `seconds`, but none to the `kept` keys.

    Where that time pays for no update, `train.max_updates` is 0.
    """
    validations = math.ceil(train.max_updates / train.validate_every)
    sentences = min(train.validation_sentences or valid_pairs, valid_pairs)
    fewest = sentences if "train.validation_sentences" in kept else min(sentences, FEWEST_SENTENCES)
    affordable = max(fewest, VALIDATION_SHARE * seconds / pace.sentence)
    changes = {}
    if validations * sentences > affordable:
        validations = min(validations, int(affordable / fewest))
        if (fewer := max(fewest, _rounded(affordable / validations))) < sentences:
            changes["train.validation_sentences"] = sentences = fewer
    validation = sentences * pace.sentence
    if "train.validate_every" in kept:
        paid = (seconds - validation) / (pace.update + validation / train.validate_every)
    else:
        paid = (seconds - validations * validation) / pace.update
    updates = _rounded(min(MOST_UPDATES, max(0, paid)))
    changes |= {"train.max_updates": updates, "train.validate_every": max(1, math.ceil(updates / validations))}
    shrunk = min(1, updates / train.max_updates)
    warmup = max(train.warmup_updates * shrunk, min(train.warmup_updates, WARMUP_SHARE * updates))
    changes["train.warmup_updates"] = math.ceil(warmup)
    if train.patience and shrunk < 1:  # a shorter one would take a few noisy validations for the end
        changes["train.patience"] = 0
    return {key: value for key, value in changes.items() if key not in kept}


def _rounded(count: float) -> int:
    """Down to two digits, so that the last bits of a logarithm cannot change a recipe."""
    step = 10 ** max(0, len(str(int(count))) - 2)
    return int(count) // step * step
