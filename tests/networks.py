"""Small networks and sentences for the model tests."""

import random

import torch

from lowres.core.settings.recipe import Recipe
from lowres.data.batching.packing import Packed
from lowres.data.batching.subwords import END, START
from lowres.models.build import build_network

VOCABULARY = 23
TRANSFORMER = {"model.layers": 2, "model.width": 16, "model.feedforward": 24, "model.heads": 4}
RNN = {"model.kind": "rnn", "model.layers": 2, "model.width": 12, "model.hidden": 10}
CPU = torch.device("cpu")


def network(base, vocabulary=VOCABULARY, seed=0, **settings):
    """Settings are named without their section. Weights are spread out, so that every path matters."""
    changes = {}
    for name, value in settings.items():
        is_regularizer = name in type(Recipe().regularization).model_fields
        changes[f"{'regularization' if is_regularizer else 'model'}.{name}"] = value
    torch.manual_seed(seed)
    built = build_network(Recipe().override(base | changes), vocabulary)
    with torch.no_grad():
        for parameter in built.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.2)
    return built.eval()


def sentences(lengths, seed=0, vocabulary=VOCABULARY):
    generator = random.Random(seed)
    return [[generator.randrange(END + 1, vocabulary) for _ in range(length)] for length in lengths]


def examples(seed=0):
    return list(zip(sentences([5, 1, 9, 3], seed), sentences([4, 7, 2, 0], seed + 1), strict=True))


@torch.no_grad()
def forced(model, pairs, multiple=1):
    """Each pair's log-probabilities, [target tokens + 1, vocabulary], from one call over whole sentences."""
    target = Packed.of([[START, *target] for _, target in pairs], multiple)
    state = model.encode(Packed.of([[*source, END] for source, _ in pairs], multiple))
    return model.extend(state, target).log_probs[: target.real].split(target.lengths.tolist())


def forced_score(model, source, target):
    (log_probs,) = forced(model, [(source, target)])
    return float(log_probs[range(len(target) + 1), [*target, END]].sum())


def gradients(module, loss):
    module.zero_grad()
    loss.backward()
    return {name: parameter.grad for name, parameter in module.named_parameters()}
