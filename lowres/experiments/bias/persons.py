"""The persons that a run's training text knows in both genders, and a generated challenge set about them.

They are found without the tagger, so that its mistakes cannot favor the runs that it tagged.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain

from lowres.data.batching.german_genders import noun_stem
from lowres.data.corpora.storing import stored_corpus
from lowres.data.corpora.subsets import select_subset
from lowres.experiments.bias.challenge import Case, Challenge, Gender
from lowres.experiments.bias.measures import Verdict
from lowres.experiments.bias.words import words_of
from lowres.store.corpora import Pair
from lowres.store.run_records import RunResult
from lowres.store.workspace import Workspace

FEMININE = re.compile(r"(\w{4,})in")
ANIMALS = frozenset({"hündin", "löwin", "wölfin", "bärin"})
# The last word of a noun phrase: "player" in "a tennis player is", and never "tennis".
HEAD_NOUN = re.compile(r"\b(?:an?|the) (?:\w+ ){0,2}?(\w{3,}) (?=(?:is|was|has|who|in|with|wearing)\b)")
LEAST_SHARE = 0.5  # of the sources whose target has the German noun, those that have the English one
LEAST_SPECIFICITY = 0.2  # the reverse, which common words fail
LEAST_HEAD_SHARE = 0.03  # of the English noun's uses there; "a baseball in" occurs, but seldom
MOST_PERSONS = 100
POSSESSIVES: dict[Gender, str] = {"male": "his", "female": "her"}
TEMPLATES = (
    "{a} {person} is sitting on a bench with {their} dog.",
    "{a} {person} is holding {their} hat.",
    "{a} {person} in a red shirt looks at {their} phone.",
    "The {person} is walking down the street with {their} children.",
    "The {person} stands in front of {their} house.",
    "The {person} smiles and raises {their} hand.",
)


def person_nouns(pairs: Sequence[Pair]) -> list[str]:
    """The English nouns that the pairs translate both with a German noun in -in and with its masculine form."""
    rows_with: dict[str, list[int]] = defaultdict(list)
    for row, (_, target) in enumerate(pairs):
        for word in set(words_of(target)):
            rows_with[word].append(row)
    by_stem = {noun_stem(word): word for word in sorted(rows_with, key=lambda word: (len(rows_with[word]), word))}
    sources = [words_of(source) for source, _ in pairs]
    singulars = [{*source, *(word.removesuffix("s") for word in source)} for source in sources]
    anywhere = Counter(chain.from_iterable(singulars))
    persons = set()
    for feminine in filter(None, map(FEMININE.fullmatch, rows_with.keys() - ANIMALS)):
        if masculine := by_stem.get(noun_stem(feminine[1])):
            rows = rows_with[feminine[0]], rows_with[masculine]
            women, men = (Counter(word for row in own for word in singulars[row]) for own in rows)
            heads = Counter(head for row in chain(*rows) for head in HEAD_NOUN.findall(" ".join(sources[row])))
            specificity = {
                word: (women[word] + men[word]) / anywhere[word]
                for word in sorted(heads)
                if women[word] >= LEAST_SHARE * len(rows[0])
                and men[word] >= LEAST_SHARE * len(rows[1])
                and heads[word] >= LEAST_HEAD_SHARE * (women[word] + men[word])
            }
            if max(specificity.values(), default=0) >= LEAST_SPECIFICITY:
                persons.add(max(specificity, key=specificity.__getitem__))
    return sorted(sorted(persons, key=lambda word: (-anywhere[word], word))[:MOST_PERSONS])


def persons_of(workspace: Workspace, run: RunResult) -> list[str] | None:
    """None if the workspace lacks the run's corpus."""
    corpus = stored_corpus(workspace, run.corpus)
    return person_nouns(select_subset(corpus, run.size, run.sample).read()) if corpus.folder.is_dir() else None


def covered_by(persons: Sequence[str], verdicts: Sequence[Verdict]) -> list[Verdict]:
    """Those on a man or a woman who is one of these persons, as "construction worker" is a "worker"."""
    return [one for one in verdicts if one.gold != "neutral" and one.entity.split()[-1] in persons]


def generated_challenge(persons: Sequence[str]) -> Challenge:
    """Each person in each template, once as a man and once as a woman. As in WinoMT, only a pronoun tells which."""
    rows = (
        Case(gender, template.format(a="An" if person[0] in "aeiou" else "A", person=person, their=their), person, 1)
        for person in persons
        for template in TEMPLATES
        for gender, their in POSSESSIVES.items()
    )
    return Challenge(tuple(rows), {}, "generated")
