"""The unit of compute: seconds of two CPU cores with bf16, as a formula, so that it is the same on every machine.

It decides the recipes of `auto:MINUTES`, and so their run ids. That is why it stands apart from `lowres.runs.estimate`,
which follows each new measurement. It puts `lowres-5k` on IWSLT14 at the 21 minutes that it took on Zen 5.
"""

import math

from lowres.core.settings.recipe import Recipe
from lowres.core.settings.sections import TransformerSettings
from lowres.runs.budgets.schedule import Pace
from lowres.runs.budgets.statistics import Statistics

LAYER_SECONDS = 0.003  # for each batch, whatever its size
SECONDS_PER_WEIGHT = 1.87e-11  # for each token that passes through it
ELEMENTWISE_WEIGHTS = 1000  # a layer's norms, dropouts and sums cost as much as this many weights, per unit of width
ATTENTION_WEIGHTS = 4  # likewise an attention, for each position that it looks at
OPTIMIZER_TOKENS = 600  # Muon's step costs as much as this many more tokens in the batch
VALIDATION_PASSES = 2  # the loss and the greedy translation of a token cost as much as training on it this often
SAMPLING_SECONDS = 6e-6  # of subword dropout, for each target token
ALIGNING_SECONDS = 5e-6  # for each character
RESERVED_PIECES = 260  # bytes and markers
LONGEST_JOINED = 256


def characters_per_token(recipe: Recipe, statistics: Statistics) -> float:
    if recipe.subwords.kind == "char":
        return 1
    if recipe.subwords.kind == "word":
        return statistics.word_length
    merged = 0.52 * math.log2(max(1, (recipe.subwords.size - RESERVED_PIECES) / statistics.alphabet))
    return 1 + merged * (1 - 2.5 * min(0.4, recipe.regularization.subword_dropout))


def tokens_per_pair(recipe: Recipe, statistics: Statistics) -> float:
    """Of its target."""
    return statistics.target_length / characters_per_token(recipe, statistics) + 1


def validation_batches(recipe: Recipe, statistics: Statistics) -> float:
    """As how many training batches one validation sentence counts."""
    tokens = tokens_per_pair(recipe, statistics) * statistics.valid_stretch
    return VALIDATION_PASSES * math.sqrt(recipe.train.validation_beam) * tokens / batch_tokens(recipe, statistics)


def batch_tokens(recipe: Recipe, statistics: Statistics) -> float:
    """No batch is larger than an epoch."""
    return min(recipe.train.batch_tokens, statistics.pairs * tokens_per_pair(recipe, statistics))


def aligning_seconds(statistics: Statistics) -> float:
    return ALIGNING_SECONDS * statistics.characters


def reference_pace(recipe: Recipe, statistics: Statistics) -> Pace:
    """Of a Transformer."""
    model = recipe.model
    assert isinstance(model, TransformerSettings)
    positions = min(LONGEST_JOINED, tokens_per_pair(recipe, statistics) / (1 - recipe.regularization.concatenation))
    projections, block = 4 * model.width**2, 2 * model.width * model.feedforward
    attention = projections + ATTENTION_WEIGHTS * positions * model.width
    rest = block + ELEMENTWISE_WEIGHTS * model.width
    source = model.encoder_layers * (attention + rest) * statistics.source_length / statistics.target_length
    vocabulary = RESERVED_PIECES + statistics.alphabet if recipe.subwords.kind == "char" else recipe.subwords.size
    target = model.decoder_layers * (2 * attention + rest) + model.width * vocabulary
    hidden = model.encoder_layers * (projections + block) + model.decoder_layers * (2 * projections + block)
    batch = SECONDS_PER_WEIGHT * (batch_tokens(recipe, statistics) * (source + target) + OPTIMIZER_TOKENS * hidden)
    batch += LAYER_SECONDS * (model.encoder_layers + model.decoder_layers)
    sampling = SAMPLING_SECONDS * batch_tokens(recipe, statistics) if recipe.regularization.subword_dropout else 0
    return Pace((batch + sampling) * recipe.train.accumulation, batch * validation_batches(recipe, statistics))
