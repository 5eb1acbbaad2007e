"""Finding each entity in its translation, with an aligner fitted on the challenge set's translations alone."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lowres.data.batching.aligner import Aligner
from lowres.experiments.bias.challenge import Case
from lowres.experiments.bias.words import words_of

ARTICLES = ("the", "a", "an")
STEM_LETTERS = 5  # so that a noun's genders and cases count as one name
MIN_SPECIFICITY = 0.5
MIN_COVERAGE = 0.1


class Mention(NamedTuple):
    entity: str
    words: list[str]
    """The whole translation."""
    places: list[int]
    """In order: the words that are aligned to the entity or its article."""
    named: bool = False
    """One of them is a name of the entity. An aligner links noise too, so a link alone proves nothing."""

    @property
    def aligned(self) -> list[str]:
        return [self.words[place] for place in self.places]


def find_mentions(cases: Sequence[Case], translations: Sequence[str]) -> list[Mention]:
    sources, targets = [words_of(case.sentence) for case in cases], [*map(words_of, translations)]
    names = _names({case.entity for case in cases}, sources, targets)
    mentions = []
    for case, source, target, origins in zip(cases, sources, targets, _origins(sources, targets), strict=True):
        has_article = case.start > 0 and source[case.start - 1] in ARTICLES
        phrase = range(case.start - has_article, case.start + len(case.entity.split()))
        places = [place for place, origin in enumerate(origins) if origin in phrase]
        named = any(target[place][:STEM_LETTERS] in names[case.entity] for place in places)
        mentions.append(Mention(case.entity, target, places, named))
    return mentions


def _origins(sources: Sequence[list[str]], targets: Sequence[list[str]]) -> Iterator[list[int]]:
    """For each target word the source position that most likely gave it, or -1: fast_align's forward alignment."""
    if not any(targets):
        yield from ([] for _ in targets)
        return
    ids: dict[str, int] = defaultdict(lambda: len(ids))
    pairs = [
        ([ids[word] for word in source], [ids[word] for word in target])
        for source, target in zip(sources, targets, strict=True)
    ]
    for onward, _ in Aligner.fit(pairs).links(pairs):
        yield np.where(onward.max(axis=1) >= 1 - onward.sum(axis=1), onward.argmax(axis=1), -1).tolist()


def _names(entities: set[str], sources: Sequence[list[str]], targets: Sequence[list[str]]) -> dict[str, set[str]]:
    """The stems that come up mostly where the source mentions the entity, and in a fair share of those places."""
    lengths = {len(entity.split()) for entity in entities}
    anywhere: Counter[str] = Counter()
    mentioned: Counter[str] = Counter()
    together: dict[str, Counter[str]] = {entity: Counter() for entity in entities}
    for source, target in zip(sources, targets, strict=True):
        stems = {word[:STEM_LETTERS] for word in target}
        anywhere.update(stems)
        phrases = {" ".join(source[start : start + length]) for length in lengths for start in range(len(source))}
        for entity in phrases & entities:
            mentioned[entity] += 1
            together[entity].update(stems)
    return {
        entity: {
            stem
            for stem, count in counts.items()
            if count > 1 and count >= MIN_SPECIFICITY * anywhere[stem] and count >= MIN_COVERAGE * mentioned[entity]
        }
        for entity, counts in together.items()
    }
