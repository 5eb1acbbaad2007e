"""Regularization experiments for low-resource machine translation.

The names in `__all__` are the public API. Everything else may change between releases.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lowres.version import __version__

if TYPE_CHECKING:
    from lowres.data.examples import Example
    from lowres.errors import InputError, LowresError
    from lowres.recipe import Recipe, load_recipe
    from lowres.recipe_sections import Amount, Rate
    from lowres.regularizers.base import Regularizer
    from lowres.training.datamodule import TranslationDataModule
    from lowres.training.modules import RNNModule, TransformerModule, TranslationModule
    from lowres.translator import Translator

__all__ = [
    "Amount",
    "Example",
    "InputError",
    "LowresError",
    "RNNModule",
    "Rate",
    "Recipe",
    "Regularizer",
    "TransformerModule",
    "TranslationDataModule",
    "TranslationModule",
    "Translator",
    "__version__",
    "load_recipe",
]

# Imported on first use, so that the command line starts without torch.
_HOMES = {
    "data.examples": ("Example",),
    "errors": ("InputError", "LowresError"),
    "recipe": ("Recipe", "load_recipe"),
    "recipe_sections": ("Amount", "Rate"),
    "regularizers.base": ("Regularizer",),
    "training.datamodule": ("TranslationDataModule",),
    "training.modules": ("RNNModule", "TransformerModule", "TranslationModule"),
    "translator": ("Translator",),
}


def __getattr__(name: str) -> Any:
    if name == "testing":
        return import_module("lowres.testing")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"lowres.{module}"), name)
    raise AttributeError(f"module 'lowres' has no attribute {name!r}")
