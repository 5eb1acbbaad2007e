"""What hooks are handed, and what they cannot disturb."""

import random

import numpy as np
import pytest
import torch
from networks import RNN, TRANSFORMER, examples, gradients, network
from torch.testing import assert_close

import lowres
from lowres import InputError, Recipe
from lowres.data.batching.batches import Batch
from lowres.models.hooks import sites_of
from lowres.regularizers.network_hooks import NetworkHooks

NETWORKS = {
    "transformer": TRANSFORMER,
    "rnn": RNN | {"model.residual": True},
    "reversed": RNN | {"model.residual": True, "model.reverse_source": True, "model.attention": "none"},
    "bahdanau": RNN | {"model.residual": True, "model.arrangement": "bahdanau", "model.cell": "gru"},
}
EACH = pytest.mark.parametrize("base", NETWORKS.values(), ids=NETWORKS)


def run(base, model, batch, **hooks):
    """The loss with a regularizer that has these hooks."""
    regularizer = type("Probe", (lowres.Regularizer,), hooks)()
    return NetworkHooks([regularizer], Recipe().override(base), model)(model, batch)[0]


@EACH
@pytest.mark.parametrize("bf16", [False, True])
def test_hooks_see_every_listed_site_with_real_rows_in_full_precision(base, bf16):
    batch, seen = Batch.of(examples(), multiple=16), set()

    def hidden(self, values, site, rows):
        side = batch.source if site.startswith("encoder") else batch.target
        assert values.dtype == torch.float32 and values.ndim == 2 + site.endswith(".heads") and len(values) == side.real
        assert rows.tokens.tolist() == side.tokens[: side.real].tolist() and rows.is_marker.sum() == side.count
        seen.add(site)
        return values.tanh()  # autograd keeps this result, so the network must not overwrite it

    def penalty(self, forward):
        assert len(forward.gradient("source")) == batch.source.real
        return forward.again().cross_entropy

    model = network(base).train()
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        loss = run(base, model, batch, hidden=hidden, penalty=penalty)
    assert all(gradient.isfinite().all() for gradient in gradients(model, loss).values())
    assert seen == set(sites_of(Recipe().override(base).model))


@EACH
def test_drawing_and_looking_leave_the_masks_and_the_gradients_as_they_were(base):
    def draw(values):
        torch.rand(3), random.random(), np.random.rand()
        return values.mul_(1)

    def penalty(self, forward):
        forward.gradient("target"), forward.again().gradient("source")
        return torch.zeros(len(forward.labels))

    hooks = {"embeddings": lambda self, embedded: draw(embedded), "hidden": lambda self, values: draw(values)}
    model, batch, results = network(base, dropout=0.3, decoder_layerdrop=0.2).train(), Batch.of(examples()), []
    for loss_of in (lambda: model(batch)[0], lambda: run(base, model, batch, penalty=penalty, **hooks)):
        torch.manual_seed(1), random.seed(1), np.random.seed(1)
        loss = loss_of()
        results.append((loss, gradients(model, loss), torch.rand(1), random.random(), np.random.rand()))
    assert_close(*results)


def test_each_call_and_each_process_draws_its_own_noise():
    draws, model, batch = [], network(TRANSFORMER).train(), Batch.of(examples())
    probe = type(
        "Probe",
        (lowres.Regularizer,),
        {"embeddings": lambda _, embedded: draws.append(torch.rand(1).item()) or embedded},
    )
    hooks = NetworkHooks([probe()], Recipe().override(TRANSFORMER), model)
    for rank in (0, 1, 0):
        hooks(model, batch, rank)
    assert len(set(draws[:4])) == 4 and draws[4:] == draws[:2]


@EACH
def test_a_second_pass_skips_the_same_layers(base):
    def penalty(self, forward):
        assert_close(forward.again().log_probs, forward.log_probs)
        return forward.cross_entropy

    model = network(base, encoder_layerdrop=0.5, decoder_layerdrop=0.5).train()
    assert len({run(base, model, Batch.of(examples()), penalty=penalty).item() for _ in range(8)}) > 1


@pytest.mark.parametrize("base", [TRANSFORMER, RNN], ids=["transformer", "rnn"])
def test_a_penalty_reads_the_attention_that_a_search_would(base):
    model, batch, read = network(base).train(), Batch.of(examples()), []
    run(
        base,
        model,
        Batch.of(examples(), 16),
        penalty=lambda _, forward: read.append(forward.attention) or 0 * forward.labels,
    )
    expected = model.extend(model.encode(batch.source), batch.target, with_attention=True).attention
    assert_close(read[0], expected[:, -1:] if base is RNN else expected)


@pytest.mark.parametrize("rdrop", [0, 1])
def test_a_penalty_counts_once_for_each_token_that_carries_loss(rdrop):
    model, batch = network(TRANSFORMER, rdrop=rdrop).train(), Batch.of(examples(), multiple=16)
    one_each = {"penalty": lambda _, forward: torch.ones(len(forward.labels))}
    assert_close(run(TRANSFORMER, model, batch, **one_each), model(batch)[0] + batch.target.real)
    assert run(TRANSFORMER, model, batch.without_loss(), **one_each) == 0


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        ({"penalty": lambda _, forward: forward.log_probs.mean()}, r"probe.penalty returned the shape \[\], but must"),
        ({"embeddings": lambda _, embedded: None}, "probe.embeddings returned None"),
        ({"embeddings": lambda _, x: x}, "takes x, but can take only self, embedded, side"),
        ({"embedding": lambda _, embedded: embedded}, "did you mean embeddings"),
        ({"noise": lambda _, embedded: embedded}, "none of the hooks"),
        ({"setup": lambda _: None, "hiden": lambda _, values: values}, "Probe.hiden .* did you mean hidden"),
        ({"hidden": lambda _, values: values, "site": "encoder.*"}, "did you mean sites"),
        ({"embeddings": lambda embedded, side: embedded}, "needs self"),
        ({"hidden": lambda _, values: values, "sites": "*.recurrent"}, r"\*.recurrent, which this network lacks"),
        ({"setup": lambda _, network: network.register_buffer("mine", torch.ones(1))}, "keep new parameters on `self`"),
        ({"penalty": lambda _, forward: forward.guide.sum(1)}, "needs_guides = True"),
    ],
)
def test_a_hook_that_breaks_its_contract_is_refused(hooks, message):
    with pytest.raises(InputError, match=message):
        regularizer = type("Probe", (lowres.Regularizer,), hooks)()
        regularizer.check_definition()
        regularizer.check_network(Recipe().model)
        run(TRANSFORMER, network(TRANSFORMER).train(), Batch.of(examples()), **hooks)


def test_the_authors_checks_fail_each_broken_plugin():
    class OnAtZero(lowres.Regularizer):
        rate: float = 0.0

        def embeddings(self, embedded):
            return embedded + (0.1 + self.rate) * torch.randn_like(embedded)

    class InEvaluation(lowres.Regularizer):
        rate: float = 0.0

        def setup(self, network):
            network.encoder_norm.register_forward_hook(lambda module, inputs, output: output * (1 - self.rate))

    class Detached(lowres.Regularizer):
        rate: float = 0.0

        def penalty(self, forward):
            return self.rate * forward.cross_entropy.detach()

    class Forgetful(lowres.Regularizer):
        rate: float = 0.0
        calls = 0

        def embeddings(self, embedded):
            self.calls += 1
            return embedded * (1 - self.rate / self.calls)

    for plugin, name, problem in [
        (OnAtZero, "on_at_zero", "change training at the default settings"),
        (InEvaluation, "in_evaluation", "changes evaluation"),
        (Detached, "detached", "does not change the weights"),
        (Forgetful, "forgetful", "resumed run differs"),
    ]:
        with pytest.raises(AssertionError, match=f"{name} in tiny: .*{problem}"):
            lowres.testing.check_regularizer(plugin, {f"{name}.rate": 0.5, "model.layers": 1})
