"""Measuring a finished run's best checkpoint with metrics that its validations did not measure."""

from collections.abc import Sequence

from lowres.core.settings.metric_info import MetricInfo
from lowres.core.settings.runtime import Runtime
from lowres.store.corpora import Corpus
from lowres.store.run_records import RunResult
from lowres.store.runs import run_folder, run_lock_name
from lowres.store.workspace import Workspace


def revalidate(
    workspace: Workspace, result: RunResult, corpus: Corpus, metrics: Sequence[MetricInfo], runtime: Runtime
) -> RunResult:
    """The values that its record lacks are added to it."""
    if not (metrics := [metric for metric in metrics if result.best.value(metric) is None]):
        return result
    from lowres.training.hardware import Hardware  # these import torch
    from lowres.training.trained import load_trained
    from lowres.training.validation import ValidationSet, evenly_spaced, validate

    folder, train = run_folder(workspace, result.id), result.spec.recipe.train
    hardware = Hardware.choose(runtime, result.spec.recipe.model, begun=result.provenance)
    with workspace.holding(run_lock_name(result.id), f"another process to measure run {result.id}"):
        result, subwords, network = load_trained(folder)
        pairs = evenly_spaced(corpus.read("valid"), train.validation_sentences)
        data = ValidationSet(pairs, subwords, result.spec.bleu_tokenizer, train.output_ratio, metrics)
        with hardware.using_threads(), hardware.autocast():
            measured = validate(network.to(hardware.device), data, train.validation_beam)["extra"]
        kept = [one for one in result.extra_metrics if one.name not in {metric.name for metric in metrics}]
        best = result.best.model_copy(update={"extra": result.best.without_earlier_versions(metrics).extra | measured})
        curve = [
            best if point.update == best.update else point.without_earlier_versions(metrics) for point in result.curve
        ]
        result = result.model_copy(update={"best": best, "curve": curve, "extra_metrics": [*kept, *metrics]})
        result.write(folder.result)
    return result
