"""A translation together with all of its attention weights."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from lowres.core.errors import InputError
from lowres.data.batching.batches import Batch
from lowres.data.batching.gender_tags import tagged_by_letters, without_tag_letters
from lowres.data.batching.subwords import END, Subwords
from lowres.models.decoding.text import translate_lines
from lowres.models.interface import Model
from lowres.store.identity import Decoding

MAX_MAP_TOKENS = 100  # a larger map cannot be read


class AttentionMap(NamedTuple):
    source: list[str]
    target: list[str]
    weights: NDArray[np.float32]  # [target, layers, heads, source]


@torch.no_grad()
def attention_map(
    model: Model,
    subwords: Subwords,
    written: str,
    decoding: Decoding,
    device: torch.device,
    output_ratio: int,
    gender_tags: bool = False,
) -> AttentionMap:
    if not model.has_attention:
        raise InputError("this run has model.attention = none, so there is no attention to draw")
    line = without_tag_letters(written) if gender_tags else written
    (source,) = subwords.encode([line.strip()])
    if not 0 < len(source) <= MAX_MAP_TOKENS:
        raise InputError(f"the sentence has {len(source):,} subwords but a map takes 1 to {MAX_MAP_TOKENS}")
    best = translate_lines(
        model, subwords, [written], decoding, device, output_ratio=output_ratio, gender_tags=gender_tags
    )[0][0]
    read = tagged_by_letters(written, source, subwords) if gender_tags else source
    batch = Batch.of([([*subwords.tag(), *read], best.tokens)]).to(device)
    weights = model.extend(model.encode(batch.source), batch.target, with_attention=True).attention
    assert weights is not None
    # Words are shown as written, also those that the model knows only as unknown.
    sides = (line.split(), best.text.split()) if subwords.whole_words else map(subwords.labels, (source, best.tokens))
    source_labels, target_labels = ([*labels, subwords.vocabulary[END]] for labels in sides)
    return AttentionMap(
        [*subwords.pieces(subwords.tag()), *source_labels], target_labels, weights.float().cpu().numpy()
    )
