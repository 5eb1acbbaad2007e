"""The length limits that follow a corpus. They come from its text alone, so every vocabulary gets the same."""

import math
from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel, ConfigDict

from lowres.core.settings.recipe import Recipe

MAX_TRAINED_CHARACTERS = 1020  # with its markers, such a sentence fits MAX_TOKENS in any vocabulary
PLAIN_OUTPUT_RATIO = 2
MAX_OUTPUT_RATIO = 32
OUTPUT_SLACK = 10
COVERED_SHARE = 0.995  # of the training pairs; the rest are mostly misaligned
SHORT_LIMIT, SHORT_CHARACTERS = 256, 253


class Lengths(BaseModel):
    """Of a corpus's training pairs."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    longest: int = 0
    """Characters of the longest sentence."""
    output_ratio: int = PLAIN_OUTPUT_RATIO

    @classmethod
    def of(cls, pairs: Sequence[tuple[str, str]]) -> Self:
        ratios = sorted(_ratio(source, target) for source, target in pairs if source)
        ratio = ratios[int(COVERED_SHARE * len(ratios))] if ratios else 0
        # Subwords follow neither characters nor words exactly, so where the plain limit is too low, be generous.
        fitting = PLAIN_OUTPUT_RATIO if ratio <= PLAIN_OUTPUT_RATIO else min(math.ceil(2 * ratio), MAX_OUTPUT_RATIO)
        return cls(longest=max((len(text) for pair in pairs for text in pair), default=0), output_ratio=fitting)

    @classmethod
    def of_both(cls, first: Self, second: Self) -> Self:
        return cls(
            longest=max(first.longest, second.longest), output_ratio=max(first.output_ratio, second.output_ratio)
        )

    @classmethod
    def behind(cls, recipe: Recipe) -> Self:
        """Such as would give the limits of a stored recipe."""
        train = recipe.train
        return cls(longest=0 if train.max_length else MAX_TRAINED_CHARACTERS, output_ratio=train.output_ratio)


def with_limits(recipe: Recipe, lengths: Lengths | None) -> Recipe:
    """The recipe as it runs on a corpus with these lengths."""
    lengths, train, changes = lengths or Lengths(), recipe.train, {}
    if not train.output_ratio:
        changes["train.output_ratio"] = lengths.output_ratio
    has_more_text = recipe.transfer.helpers or recipe.transfer.back_translation
    if not train.max_length and lengths.longest <= SHORT_CHARACTERS and not has_more_text:
        changes["train.max_length"] = SHORT_LIMIT  # it leaves out nothing either: one computation, so one run id
    return recipe.override(changes) if changes else recipe


def _ratio(source: str, target: str) -> float:
    in_words = (target.count(" ") + 1 - OUTPUT_SLACK) / (source.count(" ") + 1)
    return max((len(target) - OUTPUT_SLACK) / len(source), in_words)
