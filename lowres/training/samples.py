"""Sample translations and an attention map of a run, for its observer."""

from contextlib import suppress

import torch

from lowres.core.errors import InputError
from lowres.core.observer import Samples
from lowres.models.build import build_network
from lowres.models.decoding.attention_map import attention_map
from lowres.models.decoding.text import translate_lines
from lowres.store.identity import Decoding
from lowres.store.run_records import RunInfo
from lowres.training.checkpoint import Checkpoint
from lowres.training.hardware import Hardware
from lowres.training.validation import ValidationSet, evenly_spaced

SENTENCES = 8
PICTURE_CHARACTERS = 50  # a sentence of about this length shows word order and is still legible
CPU = torch.device("cpu")


def take_samples(info: RunInfo, data: ValidationSet, checkpoint: Checkpoint, hardware: Hardware) -> Samples:
    """Of the best weights, in a network of their own: training's network and random numbers stay as they are."""
    with torch.random.fork_rng(devices=[]), hardware.using_threads():
        network = build_network(info.spec.recipe, data.subwords.size)
        network.load_state_dict(checkpoint.best_weights)
        network.eval()
        pairs, decoding = evenly_spaced(data.pairs, SENTENCES), Decoding(beam=info.spec.recipe.train.validation_beam)
        sources = [source for source, _ in pairs]
        found = translate_lines(network, data.subwords, sources, decoding, CPU, output_ratio=data.output_ratio)
        rows = [
            {"source": source, "reference": reference, "translation": best.text}
            for (source, reference), (best, *_) in zip(pairs, found, strict=True)
        ]
        sentence = min(sources, key=lambda source: abs(len(source) - PICTURE_CHARACTERS))
        with suppress(InputError):  # the network has no attention, or the sentence is too long
            attended = attention_map(network, data.subwords, sentence, decoding, CPU, data.output_ratio)
            return Samples(rows, attended, sentence)
    return Samples(rows)
