"""Regularization experiments for low-resource machine translation.

The names in `__all__` are the public API. Everything else may change between releases.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lowres.core.version import __version__

if TYPE_CHECKING:
    from lowres.api.adopt import adopt
    from lowres.api.bias import BiasResult, bias
    from lowres.api.compare import CompareResult, compare
    from lowres.api.evaluate import EvaluateResult, evaluate
    from lowres.api.export import ExportResult, export
    from lowres.api.list_runs import list_runs
    from lowres.api.name_run import name_run
    from lowres.api.plot import PlotResult, plot
    from lowres.api.prepare import PrepareResult, prepare
    from lowres.api.remove import remove
    from lowres.api.report import ReportResult, report
    from lowres.api.score import ScoreResult, score
    from lowres.api.study import StudyResult, study
    from lowres.api.table import TableResult, table
    from lowres.api.train import Run, train
    from lowres.api.train_cost import RunCost
    from lowres.api.verdict import VerdictResult, verdict
    from lowres.core.errors import InputError, LowresError
    from lowres.core.settings.recipe import Recipe
    from lowres.core.settings.recipe_files import load_recipe
    from lowres.core.settings.sections import Amount, Rate
    from lowres.data.batching.examples import Example
    from lowres.metrics.base import Metric
    from lowres.regularizers.base import Regularizer
    from lowres.runs.translator import Translator
    from lowres.training.datamodule import TranslationDataModule
    from lowres.training.modules import RNNModule, TransformerModule, TranslationModule

__all__ = [
    "Amount",
    "BiasResult",
    "CompareResult",
    "EvaluateResult",
    "Example",
    "ExportResult",
    "InputError",
    "LowresError",
    "Metric",
    "PlotResult",
    "PrepareResult",
    "RNNModule",
    "Rate",
    "Recipe",
    "Regularizer",
    "ReportResult",
    "Run",
    "RunCost",
    "ScoreResult",
    "StudyResult",
    "TableResult",
    "TransformerModule",
    "TranslationDataModule",
    "TranslationModule",
    "Translator",
    "VerdictResult",
    "__version__",
    "adopt",
    "bias",
    "compare",
    "evaluate",
    "export",
    "list_runs",
    "load_recipe",
    "name_run",
    "plot",
    "prepare",
    "remove",
    "report",
    "score",
    "study",
    "table",
    "train",
    "verdict",
]

# Imported on first use, so that the command line starts without torch.
_HOMES = {
    "api.adopt": ("adopt",),
    "api.bias": ("BiasResult", "bias"),
    "api.compare": ("CompareResult", "compare"),
    "api.evaluate": ("EvaluateResult", "evaluate"),
    "api.export": ("ExportResult", "export"),
    "api.list_runs": ("list_runs",),
    "api.name_run": ("name_run",),
    "api.plot": ("PlotResult", "plot"),
    "api.report": ("ReportResult", "report"),
    "api.remove": ("remove",),
    "api.prepare": ("PrepareResult", "prepare"),
    "api.score": ("ScoreResult", "score"),
    "api.study": ("StudyResult", "study"),
    "api.table": ("TableResult", "table"),
    "api.train": ("Run", "train"),
    "api.train_cost": ("RunCost",),
    "api.verdict": ("VerdictResult", "verdict"),
    "data.batching.examples": ("Example",),
    "core.errors": ("InputError", "LowresError"),
    "core.settings.recipe": ("Recipe",),
    "core.settings.recipe_files": ("load_recipe",),
    "core.settings.sections": ("Amount", "Rate"),
    "metrics.base": ("Metric",),
    "regularizers.base": ("Regularizer",),
    "training.datamodule": ("TranslationDataModule",),
    "training.modules": ("RNNModule", "TransformerModule", "TranslationModule"),
    "runs.translator": ("Translator",),
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name == "testing":
        return import_module("lowres.testing")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"lowres.{module}"), name)
    raise AttributeError(f"module 'lowres' has no attribute {name!r}")
