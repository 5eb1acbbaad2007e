"""Spanish: the commonest gender among the aligned words. Articles and endings stand in for the published tagger."""

from collections import Counter

from lowres.experiments.bias.challenge import Gender
from lowres.experiments.bias.mentions import Mention

DEFAULT: Gender | None = None
ARTICLES: dict[Gender, tuple[str, ...]] = {"male": ("el", "al", "del", "un"), "female": ("la", "una")}
ENDINGS: dict[Gender, tuple[str, ...]] = {"male": ("o", "or"), "female": ("a",)}
SHORTEST_NOUN = len("ama")


def gender(mention: Mention) -> Gender | None:
    votes = Counter(filter(None, map(_word_gender, mention.aligned)))
    return votes.most_common(1)[0][0] if votes else None  # of equals the first, so the article: "el analista"


def _word_gender(word: str) -> Gender | None:
    for candidate in ARTICLES:
        if word in ARTICLES[candidate] or (len(word) >= SHORTEST_NOUN and word.endswith(ENDINGS[candidate])):
            return candidate
    return None
