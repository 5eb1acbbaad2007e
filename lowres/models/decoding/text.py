"""From lines of text to their translations: the one path that validation, `evaluate` and `translate` share."""

from collections.abc import Callable, Sequence
from itertools import chain, islice
from statistics import fmean
from typing import NamedTuple

import torch

from lowres.core.errors import InputError
from lowres.core.settings.sections import MAX_TOKENS
from lowres.data.batching.gender_tags import tagged_by_letters, without_tag_letters
from lowres.data.batching.subwords import UNKNOWN, Subwords
from lowres.models.decoding.beam_search import Hypothesis, beam_search, length_limit
from lowres.models.decoding.pieces import PIECE_TOKENS, pieces
from lowres.models.interface import Model
from lowres.store.identity import Decoding
from lowres.store.lengths import PLAIN_OUTPUT_RATIO

BATCH_HYPOTHESES = 800  # enough rows for efficient products
BATCH_SOURCE_TOKENS = 8000  # with padding; it bounds the caches
GPU_BATCH_FACTOR = 4  # a GPU's step takes about as long whatever its size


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
    *,
    language: str | None = None,
    output_ratio: int = PLAIN_OUTPUT_RATIO,
    keep: int | None = None,
    gender_tags: bool = False,
) -> list[list[Translation]]:
    """Each line's best `keep` translations, best first. A blank line gives one blank translation.

    A line that is too long to read, or to answer, at once is translated in pieces.
    A multilingual model writes `language`, by default the main pair's.
    With `gender_tags`, words may hold the letters that `with_tag_letters` writes.
    """
    _check(model, subwords, decoding)
    tag, lines = subwords.tag(language), [line.strip() for line in lines]
    longest = max(PIECE_TOKENS + 1, 2 * (MAX_TOKENS - 1) // max(output_ratio, 2))  # half of the ratio is a margin
    parts = [
        list(pieces(line, subwords)) if len(tag) + len(source) > longest else [line]
        for line, source in zip(lines, subwords.encode(lines), strict=True)
    ]
    written = list(chain.from_iterable(parts))
    texts = list(map(without_tag_letters, written)) if gender_tags else written
    encoded = subwords.encode(texts)
    if gender_tags:
        encoded = [tagged_by_letters(line, tokens, subwords) for line, tokens in zip(written, encoded, strict=True)]
    sources = [[*tag, *source] if source else [] for source in encoded]
    banned = [*subwords.tags.values(), *([] if subwords.whole_words else [UNKNOWN])]
    limits = [length_limit(len(source), output_ratio) for source in sources]
    batches = length_sorted_batches(sources, decoding.beam, 1 if device.type == "cpu" else GPU_BATCH_FACTOR)

    def show(done: int) -> None:
        on_progress(done * len(lines) // max(1, len(texts)))

    with torch.no_grad():
        found = beam_search(model, sources, decoding, device, banned, limits, len(tag), batches, show)
    words = (text.split() if decoding.replace_unknown else None for text in texts)
    remaining = (
        [Translation(_text(one, subwords, own), one.score, one.tokens) for one in hypotheses[:keep]]
        or [Translation("", 0.0)]
        for hypotheses, own in zip(found, words, strict=True)
    )
    return [_joined(list(islice(remaining, len(part)))) for part in parts]


def _joined(by_piece: list[list[Translation]]) -> list[Translation]:
    """The n-th best translation of a line joins the n-th best of each piece, and has their mean score."""
    if len(by_piece) == 1:
        return by_piece[0]
    return [
        Translation(" ".join(one.text for one in ranked), fmean(one.score for one in ranked))
        for ranked in zip(*by_piece, strict=False)
    ]


def _check(model: Model, subwords: Subwords, decoding: Decoding) -> None:
    if decoding.replace_unknown and not subwords.whole_words:
        raise InputError("replace_unknown would be ignored: only subwords.kind = word has unknown words")
    for name in ("replace_unknown", "coverage_penalty"):
        if getattr(decoding, name) and not model.has_attention:
            raise InputError(f"{name} needs attention, and this run has model.attention = none")


def length_sorted_batches(sources: Sequence[Sequence[int]], beam: int, factor: int = 1) -> list[list[int]]:
    """The indices of the sources that are not empty, the shortest batch first."""
    order = sorted((index for index, source in enumerate(sources) if source), key=lambda index: -len(sources[index]))
    batches, start = [], 0
    while start < len(order):
        size = max(1, factor * min(BATCH_HYPOTHESES // beam, BATCH_SOURCE_TOKENS // len(sources[order[start]])))
        batches.append(order[start : start + size])
        start += size
    return batches[::-1]


def _text(hypothesis: Hypothesis, subwords: Subwords, source_words: list[str] | None) -> str:
    if source_words is None:
        text = subwords.decode(hypothesis.tokens)
    else:
        text = " ".join(
            source_words[position] if token == UNKNOWN else subwords.decode([token])
            for token, position in zip(hypothesis.tokens, hypothesis.attended, strict=True)
        )
    return " ".join(text.splitlines()).strip()  # byte pieces can spell what some readers take for a line end
