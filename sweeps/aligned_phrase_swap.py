"""A phrase and its translation are replaced by two that stand between the same target words somewhere. Unmeasured.

Its name comes before `backward`, so that it acts on targets in their own order.
"""

from collections import defaultdict
from functools import cache

import lowres
from lowres.regularizers.word_swap import Change, linked_words, replaced

MOST_WORDS = 8
LEAST_LINKED_SHARE = 0.5  # of the words on a phrase's longer side


class AlignedPhraseSwap(lowres.Regularizer):
    rate: lowres.Rate = 0.0
    needs_guides = True

    def pair(self, example, corpus, rng):
        changes = []
        for across, down, context in phrases(example, corpus):
            is_free = not changes or changes[-1].target.stop <= down.start
            if is_free and rng.random() < self.rate and (fitting := donors(corpus).get(context)):
                changes.append(Change(across, down, rng.choice(fitting)))
        return replaced(example, changes)


@cache
def donors(corpus):
    """By context, its distinct phrases, if it has several."""
    found = defaultdict(dict)
    for pair in corpus:
        for across, down, context in phrases(pair, corpus):
            source, target = tuple(pair.source[across]), tuple(pair.target[down])
            found[context].setdefault((source, target), lowres.Example(source, target, pair.guide[down, across]))
    return {context: list(distinct.values()) for context, distinct in found.items() if len(distinct) > 1}


def phrases(pair, corpus):
    """Spans that begin and end with linked words, are mostly linked, and that no link leaves, with their neighbors."""
    sources, targets, linked = linked_words(pair, corpus.starts_word)
    words = [(), *(tuple(pair.target[word]) for word in targets), ()]
    downs, ranks = list(linked), {across: rank for rank, across in enumerate(sorted(linked.values()))}
    for place, first in enumerate(downs):
        low = high = linked[first]
        for count, last in enumerate(downs[place + 1 : place + MOST_WORDS], 2):
            low, high = min(low, linked[last]), max(high, linked[last])
            longer = max(last - first, high - low) + 1
            if ranks[high] - ranks[low] + 1 == count and longer <= min(MOST_WORDS, count / LEAST_LINKED_SHARE):
                source = slice(sources[low].start, sources[high].stop)
                yield source, slice(targets[first].start, targets[last].stop), (words[first], words[last + 2])
