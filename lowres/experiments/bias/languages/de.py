"""German, by the rules and word lists of Stanovsky et al. (2019). They ignore case, so "der" is always male."""

from lowres.experiments.bias.challenge import Gender
from lowres.experiments.bias.mentions import Mention

DEFAULT: Gender | None = "male"
CUE_WORDS: dict[Gender, str] = {
    "male": "der dem des ein einen er ihm ihn ihrem ihren sein seinem seinen seiner",
    "female": "die eine einer ihrer seine sie",
    "neutral": "das ihr ihre jemanden",
}
CUES = {word: gender for gender, words in CUE_WORDS.items() for word in words.split()}
SHORTEST_FEMININE = len("botin")  # the published rule takes "ein", "sein" and "in" for feminine nouns too


def gender(mention: Mention) -> Gender | None:
    if mention.entity == "nurse":
        return "female"
    if not mention.places:
        return None
    if any(word.endswith("in") and len(word) >= SHORTEST_FEMININE for word in mention.aligned):
        return "female"
    cues = [place for place, word in enumerate(mention.words) if word in CUES]
    return CUES[mention.words[min(cues, key=lambda place: abs(place - mention.places[0]))]] if cues else None
