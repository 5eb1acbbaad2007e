"""The class that every regularizer on the hooks derives from."""

import difflib
import inspect
from collections.abc import Sequence
from fnmatch import filter as matching
from typing import ClassVar

from torch import nn

from lowres.core.errors import InputError
from lowres.core.plugins.arguments import named_arguments
from lowres.core.plugins.sources import plugin_name
from lowres.core.settings.plugin_settings import TrainingPlugin
from lowres.core.settings.sections import NetworkSettings
from lowres.models.hooks import sites_of

HOOKS = {
    "setup": ("network",),
    "pair": ("example", "corpus", "rng", "index"),
    "embeddings": ("embedded", "side", "rows", "update"),
    "hidden": ("values", "site", "rows", "layer", "update"),
    "penalty": ("forward", "update"),
    "after_update": ("network", "learning_rate", "update"),
}
MISSPELLED = 0.75  # difflib's ratio, which `step` and `setup` stay under


class Regularizer(TrainingPlugin, nn.Module):
    """Subclass it, declare settings as annotated attributes with defaults, and define any of these hooks.

    With every setting at its default it is off. Hooks act in training only, and get only the arguments that they name.

        setup(network)                               once; create parameters and buffers of your own here
        pair(example, corpus, rng, index)            returns an Example; anew in each epoch
        embeddings(embedded, side, rows, update)     returns [tokens, width]
        hidden(values, site, rows, layer, update)    returns the shape of `values`
        penalty(forward, update)                     returns [tokens], which is added to each token's loss
        after_update(network, learning_rate, update) changes the weights in place
    """

    DECLARATIONS: ClassVar[tuple[str, ...]] = ("sites", "needs_guides")

    sites: Sequence[str] | str = "*"
    """Where `hidden` acts, with `*` for any text. A network that has no match for one of them is refused."""
    needs_guides: bool = False
    """Fit a word aligner, for `example.guide` and `forward.guide`."""

    @classmethod
    def check_definition(cls) -> None:
        """A misspelled name would leave a part of it out, and the run would say nothing."""
        own, settings = vars(cls), inspect.get_annotations(cls)
        unused = [name for name in HOOKS if not hasattr(cls, name)]
        for name, value in own.items():
            meant = unused if callable(value) else [one for one in cls.DECLARATIONS if one not in own]
            is_free = name not in (*HOOKS, *cls.DECLARATIONS, *settings) and not name.startswith("_")
            if is_free and (near := difflib.get_close_matches(name, meant, 1, MISSPELLED)):
                raise InputError(
                    f"{cls.__name__}.{name} means nothing to lowres; did you mean {near[0]}? If not, call it _{name}"
                )
        cls.hook_arguments()

    def check_network(self, settings: NetworkSettings) -> None:
        if hasattr(self, "hidden"):
            self.sites_in(settings)

    def sites_in(self, settings: NetworkSettings) -> set[str]:
        name, present = plugin_name(type(self)), sites_of(settings)
        patterns = [self.sites] if isinstance(self.sites, str) else self.sites
        for pattern in patterns:
            if not matching(present, pattern):
                raise InputError(f"{name} acts at {pattern}, which this network lacks; it has {', '.join(present)}")
        return {site for pattern in patterns for site in matching(present, pattern)}

    @classmethod
    def hook_arguments(cls) -> dict[str, list[str]]:
        """The hooks that this class defines, and the arguments that each one names."""
        found = {hook: named_arguments(cls, hook, HOOKS[hook]) for hook in HOOKS if hasattr(cls, hook)}
        if not found:
            raise InputError(f"{cls.__name__} defines none of the hooks {', '.join(HOOKS)}")
        return found
