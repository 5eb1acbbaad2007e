"""Which networks train faster in bf16 on a CPU that has it. Estimates ask too, and import no torch."""

from lowres.core.settings.sections import NetworkSettings, RNNSettings

# On a CPU a bf16 product has a fixed cost, which narrow layers do not repay. With AMX, a Transformer trained at 0.7
# times fp32's speed at width 64 and 1.7 times at 192, and an RNN at 0.6 times with 192 hidden units.
BF16_FROM_WIDTH, BF16_FROM_HIDDEN = 128, 256


def repays_bf16(model: NetworkSettings) -> bool:
    return model.hidden >= BF16_FROM_HIDDEN if isinstance(model, RNNSettings) else model.width >= BF16_FROM_WIDTH
