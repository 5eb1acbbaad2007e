"""The additive attention score against its plain formula."""

import pytest
import torch
from torch.testing import assert_close

from lowres.core.settings.sections import RNNSettings
from lowres.models.rnn import additive
from lowres.models.rnn.attention import Memory, Reader, RNNAttention


@pytest.mark.parametrize("block", [1, 24, 50, 130, 250, 10**6])
@pytest.mark.parametrize("steps", [1, 5])
def test_scores_and_gradients_equal_the_plain_formula_for_any_block_size(monkeypatch, block, steps):
    monkeypatch.setattr(additive, "BLOCK_VALUES", block)
    torch.manual_seed(block)
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in ((3, 6, 4), (3, steps, 4), (4,))]
    keys, queries, energy = inputs
    scores, plain = additive.additive_scores(*inputs), (keys[:, None] + queries[:, :, None]).tanh() @ energy
    assert_close(scores, plain)
    incoming = torch.randn_like(plain)
    assert_close(torch.autograd.grad(scores, inputs, incoming), torch.autograd.grad(plain, inputs, incoming))


@pytest.mark.parametrize("steps_at_once", [10, 200])
def test_a_long_pair_never_holds_all_sums_at_once(steps_at_once):
    length, hidden = 200, 512
    attention = RNNAttention(RNNSettings(attention="additive", hidden=hidden), dropout=0.0)
    states = torch.randn(1, length, hidden, requires_grad=True)
    read = Reader(attention, Memory(states, states, torch.zeros(1, 1, length), torch.tensor([[[length]]]), None))
    kept = {}

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.profiler.profile(profile_memory=True) as profile:
        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            contexts = [read(queries, 0)[0] for queries in states.split(steps_at_once, dim=1)]
        torch.cat(contexts).sum().backward()
    all_sums = 4 * length * length * hidden
    assert sum(kept.values()) < all_sums / 10
    assert 0 < max(event.self_cpu_memory_usage for event in profile.events()) < all_sums / 2
