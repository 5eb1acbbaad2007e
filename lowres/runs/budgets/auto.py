"""The rule of the recipe `auto`: a pure function of a corpus's statistics and an amount of compute.

Its figures are scaled by judgment from `lowres-5k`, `lowres-10k` and `lowres-20k`. docs/results.md says what has run.
"""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

from lowres.core.errors import InputError
from lowres.core.settings.recipe import Recipe
from lowres.core.settings.recipe_files import load_recipe
from lowres.runs.budgets.changes import differences, expanded
from lowres.runs.budgets.reference import (
    RESERVED_PIECES,
    aligning_seconds,
    batch_tokens,
    reference_pace,
    tokens_per_pair,
)
from lowres.runs.budgets.schedule import FEWEST_UPDATES, SCHEDULE_KEYS, Pace, fitted_schedule
from lowres.runs.budgets.statistics import Statistics


class Size(NamedTuple):
    characters: float
    """The least training text that it needs."""
    updates: int
    """The fewest that it needs."""
    vocabulary: int
    width: int
    encoder_layers: int
    decoder_layers: int
    feedforward: int
    batch_tokens: int


SIZES = (
    Size(0, 0, 1000, 64, 2, 1, 128, 768),
    Size(0, 500, 1500, 128, 2, 1, 256, 1024),
    Size(0, 1500, 2000, 128, 3, 2, 256, 2048),
    Size(0.3e6, 2000, 2000, 192, 4, 2, 256, 3072),  # lowres-5k
    Size(1.5e6, 4500, 3000, 192, 4, 2, 384, 4096),  # lowres-10k
    Size(3e6, 4500, 4000, 192, 4, 3, 512, 5120),  # lowres-20k
    Size(6e6, 4500, 6000, 256, 5, 3, 768, 6144),
    Size(12e6, 8000, 8000, 384, 6, 3, 1024, 8192),
    Size(24e6, 15000, 10000, 512, 6, 4, 1024, 8192),
)
BASE, BASE_WIDTH = "lowres-5k", 192
FULL_EPOCHS = 100  # with this many, as lowres-5k has, the regularizers act at their full rates
SLOW_FROM_EPOCHS = 20  # word dropout and both directions only delay a run with fewer
ALIGNING_SHARE = 0.15  # of the time, at most
UNSPACED_WORD = 20  # characters; longer "words" mean a script without spaces
BLEU_WORDS = 5
SPARSE_UNSEEN = 0.15
STRETCHED = 1.1
JOINING_EXPONENT = 2
CHARACTERS_PER_PIECE = 100  # of the training text, at least
OFTEN_COPIED = 0.03  # between the shares of TED talks and of Bribri

# Chosen on Bribri's validation set, in sweeps/auto_candidates.toml.
COPY_RATE = 0.4
COPYING_VOCABULARY = 2  # times the usual one; a word of fewer pieces is easier to copy


def auto_recipe(statistics: Statistics, minutes: float, aligning_minutes: float | None = None) -> Recipe:
    """For `minutes` of the reference machine. Its schedule has one update at least, whatever that costs.

    Word alignment gains nothing from more cores or a GPU, so `aligning_minutes` may give the budget as it counts there.
    """
    aligning = aligning_seconds(statistics)
    aligns = aligning <= ALIGNING_SHARE * 60 * (aligning_minutes or minutes)
    seconds = 60 * minutes - aligns * aligning
    for size in reversed(SIZES):
        recipe = _unscheduled(size, statistics, aligns)
        schedule = _schedule(recipe, statistics, reference_pace(recipe, statistics), seconds)
        if statistics.characters >= size.characters and schedule["train.max_updates"] >= size.updates:
            break
    return regularized(recipe.override(schedule), statistics)


def named_recipe(statistics: Statistics, minutes: float) -> Recipe:
    """What `auto:MINUTES` stands for."""
    recipe = auto_recipe(statistics, minutes)
    if recipe.train.max_updates < FEWEST_UPDATES:
        raise InputError(f"auto:{minutes:g} is too little: it does not pay for {FEWEST_UPDATES} updates of any network")
    return recipe


def changed_recipe(recipe: Recipe, statistics: Statistics, minutes: float, kept: Collection[str]) -> Recipe:
    """What `auto:MINUTES` stands for with the `kept` settings of `recipe`, whose cost the schedule allows for."""
    rule = named_recipe(statistics, minutes)
    recipe = ruled(recipe, rule, statistics, kept)
    pace = reference_pace(recipe, statistics)
    if pace == reference_pace(rule, statistics) and SCHEDULE_KEYS.isdisjoint(kept):
        return recipe
    seconds = 60 * minutes - bool(rule.regularization.guided_alignment) * aligning_seconds(statistics)
    schedule = fitted_schedule(recipe.train, pace, seconds, statistics.valid_pairs, kept)
    if schedule["train.max_updates"] < FEWEST_UPDATES:
        raise InputError(
            f"auto:{minutes:g} is too little: it does not pay for {FEWEST_UPDATES} updates of your settings"
        )
    return regularized(recipe.override(schedule), statistics, kept)


def ruled(recipe: Recipe, rule: Recipe, statistics: Statistics, kept: Collection[str]) -> Recipe:
    """`recipe` with the settings of `rule`, but for the `kept` keys and those that they leave without a meaning."""
    for key in ("helpers", "parent_corpus", "back_translation"):
        if getattr(recipe.transfer, key):
            raise InputError(
                f"auto counts only the corpus's own pairs, so it cannot allow for transfer.{key}; start from "
                f"{'lowres-5k-back' if key == 'back_translation' else BASE}"
            )
    left_alone = expanded(kept)
    if recipe.subwords.kind == "char":
        left_alone.add("subwords.size")
    if recipe.subwords.kind == "word":
        left_alone.add("regularization.word_copy")
    changes = {key: held for key, held in differences(recipe, rule).items() if key not in left_alone}
    return regularized(recipe.override(changes), statistics, kept)


def regularized(recipe: Recipe, statistics: Statistics, kept: Collection[str] = ()) -> Recipe:
    """With rates for its epochs: a model that sees its pairs less often has less to be kept from memorizing."""
    tokens = recipe.train.max_updates * recipe.train.accumulation * batch_tokens(recipe, statistics)
    epochs = tokens / (statistics.pairs * tokens_per_pair(recipe, statistics))
    strength = min(1, math.sqrt(epochs / FULL_EPOCHS))
    slow = min(1, max(0, epochs - SLOW_FROM_EPOCHS) / (FULL_EPOCHS - SLOW_FROM_EPOCHS))
    shares = {
        "regularization.dropout": strength,
        "regularization.word_swap": strength if recipe.regularization.word_swap else 0,
        "regularization.label_smoothing": max(strength, 2 / 3),
        "regularization.source_word_dropout": slow,
        "regularization.target_word_dropout": slow,
        "train.both_directions_share": slow,
    }
    full, left_alone = load_recipe(BASE).flat(), expanded(kept)
    return recipe.override({key: _stepped(full[key] * share) for key, share in shares.items() if key not in left_alone})


def _unscheduled(size: Size, statistics: Statistics, aligns: bool) -> Recipe:
    base = load_recipe(BASE)
    is_spaced = statistics.word_length < UNSPACED_WORD
    is_sparse = is_spaced and statistics.unseen_words >= SPARSE_UNSEEN
    copies = aligns and is_spaced and statistics.copied_words >= OFTEN_COPIED
    supported = max(SIZES[0].vocabulary, round(int(statistics.characters / CHARACTERS_PER_PIECE), -2))
    vocabulary = min(size.vocabulary * (COPYING_VOCABULARY if copies else 1), supported)
    changes: dict[str, Any] = {
        "subwords.size": max(vocabulary, RESERVED_PIECES + 2 * statistics.alphabet),
        **{f"model.{key}": getattr(size, key) for key in ("width", "encoder_layers", "decoder_layers", "feedforward")},
        "train.batch_tokens": size.batch_tokens,
        "train.muon_learning_rate": round(base.train.muon_learning_rate * min(1, BASE_WIDTH / size.width), 4),
    }
    if is_sparse or not is_spaced or statistics.target_words < BLEU_WORDS:  # BLEU would be mostly noise
        changes |= {"train.validation_metric": "chrf", "train.validate_every": base.train.validate_every // 2}
    if statistics.valid_stretch >= STRETCHED:
        changes["regularization.concatenation"] = min(0.9, _stepped(1 - statistics.valid_stretch**-JOINING_EXPONENT))
    if copies:
        changes["regularization.word_copy"] = COPY_RATE
    if not (aligns and is_spaced):
        changes["regularization.word_swap"] = 0.0
    if not aligns:
        changes["regularization.guided_alignment"] = 0.0
    return base.override(changes)


def _schedule(recipe: Recipe, statistics: Statistics, pace: Pace, seconds: float) -> dict[str, int]:
    schedule = fitted_schedule(recipe.train, pace, seconds, statistics.valid_pairs)
    return schedule | {"train.max_updates": max(1, schedule["train.max_updates"])}


def _stepped(rate: float) -> float:
    return round(rate * 20) / 20
