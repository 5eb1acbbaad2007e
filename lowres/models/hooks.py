"""The places in a pass through a network where regularizers act. These classes leave everything as it is."""

from collections.abc import Callable

from torch import Tensor

from lowres.core.settings.sections import NetworkSettings, RNNSettings
from lowres.data.batching.packing import Packed
from lowres.models.fast.dropout import surviving_layers


class LayerTap:
    def __call__(self, block: str, values: Tensor, heads: int = 0) -> Tensor:
        """A block's output, [rows, width]; or with `heads`, what its heads have read, [rows, heads * size]."""
        return values

    def attended(self, weights: Callable[[], Tensor]) -> None:
        """Take note of how to get this layer's attention to the source, [rows, heads, longest source]."""


class Taps:
    def layers(self, stack: str, layers: range, rate: float, training: bool) -> list[int]:
        return surviving_layers(layers, rate, training)

    def embeddings(self, embedded: Tensor, side: str, batch: Packed) -> Tensor:
        return embedded

    def of_layer(self, stack: str, layer: int, batch: Packed) -> LayerTap:
        return UNTAPPED_LAYER


UNTAPPED, UNTAPPED_LAYER = Taps(), LayerTap()


def sites_of(settings: NetworkSettings) -> list[str]:
    """Every name under which this network calls a LayerTap."""
    if not isinstance(settings, RNNSettings):
        attentions = ["encoder.self_attention", "decoder.self_attention", "decoder.cross_attention"]
        return [*(f"{one}.heads" for one in attentions), *attentions, "encoder.feedforward", "decoder.feedforward"]
    if settings.input_feeding or settings.arrangement == "bahdanau":  # the decoder goes one position at a time
        return ["encoder.recurrent", "decoder.output"]
    heads = ["decoder.cross_attention.heads"] if settings.attention != "none" else []
    return [*heads, "encoder.recurrent", "decoder.recurrent", "decoder.output"]
