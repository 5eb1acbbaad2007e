"""Training a network with its regularizers' hooks. Their parameters live here, so the network needs none of them."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn

from lowres.core.errors import InputError
from lowres.core.plugins.sources import PluginFailed, plugin_name
from lowres.core.settings.recipe import Recipe
from lowres.data.batching.batches import Batch
from lowres.data.batching.packing import Packed
from lowres.data.batching.subwords import PAD
from lowres.models.network import Network
from lowres.regularizers.active import Hook, active_regularizers, hooks_of
from lowres.regularizers.base import HOOKS, Regularizer
from lowres.regularizers.forward import Forward, Inputs, Recorder, Rows
from lowres.regularizers.gradients import NOT_FINITE, checked_backward


class NetworkHooks(nn.Module):
    def __init__(self, regularizers: Sequence[Regularizer], recipe: Recipe, network: Network) -> None:
        super().__init__()
        self.regularizers = nn.ModuleList(regularizers)
        self._of = {kind: hooks_of(regularizers, kind) for kind in HOOKS}
        self._at: dict[str, list[Hook]] = {}
        for hook in self._of["hidden"]:
            for site in hook.regularizer.sites_in(recipe.model):
                self._at.setdefault(site, []).append(hook)
        self._tagged, self._seed, self._update, self._rank = network.tagged, 0, 0, 0
        self._calls = Counter[str]()
        for hook in self._of["setup"]:
            names = list(network.state_dict())
            with hook.on_its_own([torch.initial_seed()]):
                hook(network=network)
            if list(network.state_dict()) != names:
                raise InputError(f"{hook.name} changed what the network holds; keep new parameters on `self`")
        self._trained = [*network.parameters(), *self.parameters()]
        own = (hook.regularizer for hooks in self._of.values() for hook in hooks if not hook.is_built_in)
        self._plugins = " or ".join(sorted({plugin_name(type(one)) for one in own}))

    @classmethod
    def of(cls, recipe: Recipe, network: Network) -> "NetworkHooks | None":
        """None where the network trains as it is."""
        regularizers = [one for one in active_regularizers(recipe) if set(one.hook_arguments()) != {"pair"}]
        return cls(regularizers, recipe, network) if regularizers else None

    def forward(self, network: Network, batch: Batch, rank: int = 0) -> tuple[Tensor, Tensor]:
        """As `network(batch)`."""
        self._seed, self._update, self._rank, self._calls = batch.seed, batch.update, rank, Counter()
        recorder = Recorder(self)
        loss, nll, decoded, source, target = network.run(batch, recorder)
        if not self._of["penalty"]:
            return loss, nll
        passes, real = target.real // batch.target.real, batch.target.real
        guide = None if batch.guide is None else torch.cat([batch.guide[:real]] * passes)
        inputs = Inputs(source, target, batch.labels[:real].repeat(passes), guide)
        forward, shares = Forward(network, inputs, recorder, decoded, loss), (inputs.labels != PAD) / passes
        for hook in self._of["penalty"]:
            with self._calling(hook, loss):
                penalty = hook(forward=forward, update=self._update)
            # The loss is a sum over tokens, so a mean would be thousands of times too weak.
            total = (hook.checked(penalty, [target.real], "a penalty for each target token") * shares).sum()
            if not hook.is_built_in and not total.isfinite() and loss.isfinite():
                raise PluginFailed(f"{hook.name} is {float(total.detach())} at update {self._update:,}; {NOT_FINITE}")
            loss = loss + total
        return loss, nll

    def around_backward(self, loss: Tensor, may_overflow: bool) -> AbstractContextManager[None]:
        if not self._plugins:
            return nullcontext()
        return checked_backward(self._plugins, loss, self._trained, self._update, may_overflow)

    @torch.no_grad()
    def after_update(self, network: Network, learning_rate: float) -> None:
        for hook in self._of["after_update"]:
            with hook.on_its_own([self._seed], network.embeddings[0].device):  # no rank: weights stay the same on all
                hook(network=network, learning_rate=learning_rate, update=self._update)

    def change_embeddings(self, embedded: Tensor, side: str, batch: Packed) -> Tensor:
        for hook in self._of["embeddings"]:
            given, rows = _real_rows(embedded, batch), Rows.of(batch, self._tagged and side == "source")
            with self._calling(hook, given):
                changed = hook(embedded=given, side=side, rows=rows, update=self._update)
            embedded = _with_filler(hook.checked(changed, given.shape, "the shape of `embedded`"), embedded)
        return embedded

    def change_hidden(self, values: Tensor, site: str, layer: int, heads: int, batch: Packed) -> Tensor:
        for hook in self._at.get(site, ()):
            given, rows = _real_rows(values, batch), Rows.of(batch, self._tagged and site.startswith("encoder"))
            given = given.unflatten(1, (heads, -1)) if heads else given
            with self._calling(hook, given):
                changed = hook(values=given, site=site, layer=layer, rows=rows, update=self._update)
            values = _with_filler(hook.checked(changed, given.shape, "the shape of `values`").flatten(1), values)
        return values

    def _calling(self, hook: Hook, values: Tensor) -> AbstractContextManager[None]:
        self._calls[hook.name] += 1
        return hook.on_its_own([self._seed, self._rank, self._calls[hook.name]], values.device)


def _real_rows(values: Tensor, batch: Packed) -> Tensor:
    """A copy in full precision, which a hook may overwrite."""
    return values[: batch.real].to(torch.get_default_dtype(), copy=True)


def _with_filler(real: Tensor, before: Tensor) -> Tensor:
    """A copy, since the network may overwrite it while the hook or autograd still holds `real`."""
    return torch.cat([real.to(before.dtype), before[len(real) :]])
