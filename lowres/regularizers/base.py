"""The class that every regularizer on the hooks derives from."""

import inspect
from collections.abc import Sequence
from fnmatch import filter as matching
from typing import ClassVar

from torch import nn

from lowres.core.errors import InputError, did_you_mean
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

    def check_network(self, settings: NetworkSettings) -> None:
        if "hidden" in self.hook_arguments():
            self.sites_in(settings)

    def sites_in(self, settings: NetworkSettings) -> set[str]:
        name, present = plugin_name(type(self)), sites_of(settings)
        patterns = [self.sites] if isinstance(self.sites, str) else self.sites
        for pattern in patterns:
            if not matching(present, pattern):
                raise InputError(f"{name} acts at {pattern}, which this network lacks; it has {', '.join(present)}")
        return {site for pattern in patterns for site in matching(present, pattern)}

    def hook_arguments(self) -> dict[str, list[str]]:
        """The hooks that this class defines, and the arguments that each one names."""
        name, found = type(self).__name__, {}
        for hook, offered in HOOKS.items():
            if not hasattr(self, hook):
                continue
            if not callable(getattr(self, hook)):
                raise InputError(f"{name}.{hook} is the name of a hook, so nothing else can have it; rename it")
            found[hook] = list(inspect.signature(getattr(self, hook)).parameters)
            if unknown := [argument for argument in found[hook] if argument not in offered]:
                raise InputError(f"{name}.{hook} takes {unknown[0]}, but can take only self, {', '.join(offered)}")
        if not found:
            hint = next(filter(None, (did_you_mean(method, HOOKS) for method in vars(type(self)))), "")
            raise InputError(f"{name} defines none of the hooks {', '.join(HOOKS)}{hint}")
        return found
