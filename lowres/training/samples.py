"""Sample translations and an attention picture of a run, for W&B."""

from contextlib import suppress

import torch

from lowres.decoding.attention_map import AttentionMap, attention_map
from lowres.decoding.text import translate_lines
from lowres.errors import InputError
from lowres.identity import Decoding
from lowres.models.build import build_network
from lowres.records import RunInfo
from lowres.training.checkpoint import Checkpoint
from lowres.training.hardware import Hardware
from lowres.training.validation import ValidationSet, evenly_spaced
from lowres.training.wandb_media import Samples

SENTENCES = 8
PICTURE_CHARACTERS = 50  # a sentence of about this length shows word order and is still legible
PICTURE_TOKENS = 60  # a model that never ends its translation would make the picture huge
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
            return Samples(rows, _picture(attended, info.corpus.languages), sentence)
    return Samples(rows)


def _picture(attended: AttentionMap, languages: tuple[str, str]) -> bytes:
    """The mean of the last layer's heads, as `lowres plot attention` draws by default."""
    from lowres.drawing.attention import draw_attention  # matplotlib is needed only while W&B is on
    from lowres.drawing.canvas import render

    target, weights = attended.target[:PICTURE_TOKENS], attended.weights[:PICTURE_TOKENS, -1].mean(1)
    return render(lambda figure: draw_attention(figure, attended.source, target, weights, "", languages), "png", 90)
