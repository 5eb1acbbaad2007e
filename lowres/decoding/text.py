"""From lines of text to their translations: the one path that validation, `evaluate` and `translate` share."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch

from lowres.console import warn
from lowres.data.subwords import UNKNOWN, Subwords
from lowres.decoding.beam_search import Hypothesis, beam_search
from lowres.errors import InputError
from lowres.identity import Decoding
from lowres.models.interface import Model
from lowres.recipe_sections import MAX_TOKENS

BATCH_HYPOTHESES = 800  # enough rows for efficient products
BATCH_SOURCE_TOKENS = 8000  # with padding; it bounds the caches
GPU_BATCH_FACTOR = 4  # a GPU's step takes about as long whatever its size
CHARACTERS_PER_TOKEN = 64  # no token is longer, so the rest of a huge line need not be encoded to be cut


class Translation(NamedTuple):
    text: str
    score: float
    tokens: Sequence[int] = ()


def translate_lines(
    model: Model,
    subwords: Subwords,
    lines: Sequence[str],
    decoding: Decoding,
    device: torch.device,
    on_progress: Callable[[int], None] = lambda done: None,
    first_line: int | None = 1,
    language: str | None = None,
) -> list[list[Translation]]:
    """Each line's translations, best first. A blank line gives one blank translation.

    An over-long line is cut, with a warning that counts lines from `first_line` unless that is None.
    A multilingual model writes `language`, by default the main pair's.
    """
    _check(model, subwords, decoding)
    sources = subwords.encode([line.strip()[: MAX_TOKENS * CHARACTERS_PER_TOKEN] for line in lines])
    tag = subwords.tag(language)
    longest = MAX_TOKENS - 1 - len(tag)
    for index, source in enumerate(sources):
        if len(source) > longest and first_line is not None:
            warn(f"line {first_line + index} is cut to its first {longest:,} subwords")
        source[:] = [*tag, *source[:longest]] if source else []
    translations = [[Translation("", 0.0)] for _ in lines]
    banned = [*subwords.tags.values(), *([] if subwords.whole_words else [UNKNOWN])]
    done = 0
    with torch.no_grad():
        for batch in length_sorted_batches(sources, decoding.beam, 1 if device.type == "cpu" else GPU_BATCH_FACTOR):
            found = beam_search(model, [sources[index] for index in batch], decoding, device, banned, tags=len(tag))
            for index, hypotheses in zip(batch, found, strict=True):
                words = lines[index].split() if decoding.replace_unknown else None
                translations[index] = [
                    Translation(_text(one, subwords, words), one.score, one.tokens) for one in hypotheses
                ]
            done += len(batch)
            on_progress(done)
    return translations


def _check(model: Model, subwords: Subwords, decoding: Decoding) -> None:
    if decoding.replace_unknown and not subwords.whole_words:
        raise InputError("replace_unknown would be ignored: only subwords.kind = word has unknown words")
    for name in ("replace_unknown", "coverage_penalty"):
        if getattr(decoding, name) and not model.has_attention:
            raise InputError(f"{name} needs attention, and this run has model.attention = none")


def length_sorted_batches(sources: Sequence[Sequence[int]], beam: int, factor: int = 1) -> Iterator[list[int]]:
    order = sorted((index for index, source in enumerate(sources) if source), key=lambda index: -len(sources[index]))
    start = 0
    while start < len(order):
        size = max(1, factor * min(BATCH_HYPOTHESES // beam, BATCH_SOURCE_TOKENS // len(sources[order[start]])))
        yield order[start : start + size]
        start += size


def _text(hypothesis: Hypothesis, subwords: Subwords, source_words: list[str] | None) -> str:
    if source_words is None:
        text = subwords.decode(hypothesis.tokens)
    else:
        text = " ".join(
            source_words[position] if token == UNKNOWN else subwords.decode([token])
            for token, position in zip(hypothesis.tokens, hypothesis.attended, strict=True)
        )
    return " ".join(text.splitlines()).strip()  # byte pieces can spell what some readers take for a line end
