"""The Lightning Trainer of a run. Timing uses the same one, so that it measures what a run will do."""

from pytorch_lightning import Callback, Trainer

from lowres.training.distributed import Processes, StartedDDP
from lowres.training.hardware import Hardware
from lowres.training.modules import TranslationModule


def make_trainer(module: TranslationModule, hardware: Hardware, processes: Processes, callback: Callback) -> Trainer:
    """It trains until `callback` stops it."""
    rates, first_gpu = module.recipe.regularization, hardware.device.index
    may_skip_weights = bool(rates.encoder_layerdrop or rates.decoder_layerdrop or module.plugin_parameters)
    return Trainer(
        accelerator=hardware.device.type,
        devices=processes.size if first_gpu is None else list(range(first_gpu, first_gpu + processes.size)),
        strategy=StartedDDP(find_unused_parameters=may_skip_weights, broadcast_buffers=False)
        if processes.size > 1
        else "auto",
        plugins=[processes],
        precision="bf16-mixed" if hardware.bf16 else "32-true",
        accumulate_grad_batches=module.recipe.train.accumulation,
        max_epochs=1,
        limit_val_batches=0,  # the supervisor validates: Lightning counts batches, and skips the last update
        callbacks=[callback],
        barebones=True,
    )
