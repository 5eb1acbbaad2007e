"""What a recipe asks of any machine: arithmetic, layers and bytes. It is counted from the settings, without torch."""

from dataclasses import dataclass
from typing import Literal, Self

from lowres.core.settings.bf16 import repays_bf16
from lowres.core.settings.recipe import Recipe
from lowres.core.settings.sections import RNNSettings, TransformerSettings

Family = Literal["transformer", "rnn", "looped rnn"]
"""An RNN that cannot use torch's fused cells starts its kernels anew for each token position."""
TOKENS_PER_PAIR = 25
CHARACTER_VOCABULARY = 400
SUBWORDS_BYTES = 300_000


@dataclass(frozen=True)
class Workload:
    family: Family
    layers: float
    """That a batch passes through, on average. Each has a fixed cost, which is most of a small model's time."""
    weights: float
    """That a token and its source token are multiplied by in a training batch, on average."""
    width: int
    batch_tokens: int
    decoder_layers: int
    parameters: int
    repays_bf16: bool

    @classmethod
    def of(cls, recipe: Recipe, pairs: int | None = None) -> Self:
        """`pairs` are the training pairs, which may be too few to fill a batch."""
        model, rates = recipe.model, recipe.regularization
        encoder_layer, decoder_layer = _layer_weights(model)
        encoders = model.encoder_layers * (1 - rates.encoder_layerdrop)
        decoders = model.decoder_layers * (1 - rates.decoder_layerdrop)
        embedding = model.width * (CHARACTER_VOCABULARY if recipe.subwords.kind == "char" else recipe.subwords.size)
        matrices = {"all": 1, "decoder": 2, "none": 3}[model.tied_embeddings]
        passes = 2 if rates.rdrop or rates.simcut else 1
        budget = recipe.train.batch_tokens
        return cls(
            family=_family(recipe),
            layers=passes * (encoders + decoders),
            weights=passes * (encoder_layer * encoders + decoder_layer * decoders + embedding),
            width=model.width,
            batch_tokens=min(budget, pairs * TOKENS_PER_PAIR) if pairs else budget,
            decoder_layers=model.decoder_layers,
            parameters=encoder_layer * model.encoder_layers
            + decoder_layer * model.decoder_layers
            + embedding * matrices,
            repays_bf16=repays_bf16(model),
        )

    @property
    def operations(self) -> float:
        """Of one batch: for each weight and token, two forward and four backward."""
        return 6 * self.weights * self.batch_tokens

    @property
    def activations(self) -> float:
        """Of one batch. Norms, dropout and sums pass over them, which bf16 hardly shortens."""
        return self.layers * self.width * self.batch_tokens

    @property
    def model_bytes(self) -> int:
        return 4 * self.parameters + SUBWORDS_BYTES


def finished_bytes(recipe: Recipe) -> int:
    """Of a finished run, with the parent and the reverse model that it trains first."""
    transfer = recipe.transfer
    return Workload.of(recipe).model_bytes * (1 + bool(transfer.parent_corpus) + bool(transfer.back_translation))


def checkpoint_bytes(recipe: Recipe) -> int:
    """The weights, the best weights so far, the optimizer's two moments, and what is being averaged."""
    train = recipe.train
    averaged = 1 + train.average_last * (not train.ema_decay) if train.averages_weights else 0
    return 4 * Workload.of(recipe).parameters * (4 + averaged)


def _layer_weights(model: TransformerSettings | RNNSettings) -> tuple[int, int]:
    """Of an encoder layer and of a decoder layer."""
    if isinstance(model, TransformerSettings):
        encoder = 4 * model.width**2 + 2 * model.width * model.feedforward
        return encoder, encoder + 4 * model.width**2
    gates = 4 if model.cell == "lstm" else 3
    layer = gates * model.hidden * (model.width + model.hidden)
    attention = model.hidden * (model.hidden + 2 * model.width) // model.decoder_layers
    return layer, layer + attention


def _family(recipe: Recipe) -> Family:
    if isinstance(model := recipe.model, TransformerSettings):
        return "transformer"
    steps = model.input_feeding or model.arrangement == "bahdanau" or model.layer_norm
    return "looped rnn" if steps or recipe.regularization.hidden_dropout else "rnn"
