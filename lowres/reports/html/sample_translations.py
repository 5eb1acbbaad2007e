"""Sample translations, from the evaluations that a workspace holds."""

from collections.abc import Sequence

from lowres.core.errors import InputError
from lowres.core.settings.labels import split_name
from lowres.data.corpora.storing import stored_corpus
from lowres.reports.document import Passage, Topic
from lowres.runs.evaluate import read_hypotheses
from lowres.store.corpora import SPLITS
from lowres.store.runs import Evaluation
from lowres.store.workspace import Workspace

LENGTH_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)


def translations_topic(workspace: Workspace, systems: Sequence[tuple[str, Evaluation]], if_none: str) -> Topic:
    """`systems` are named evaluations of one split. Those whose text is not in the workspace are left out."""
    topic = Topic("Sample translations", "Five sentences from short to long, chosen by the source's length alone.")
    held = [(name, each, lines) for name, each in systems if (lines := read_hypotheses(workspace, each))]
    if not held:
        topic.notes.append(if_none)
        return topic
    corpus = stored_corpus(workspace, held[0][1].corpus)
    split = next(split for split in SPLITS if split == held[0][1].split)
    try:
        pairs = corpus.read(split)
    except InputError as error:
        topic.notes.append(f"No sentences can be shown: {error}.")
        return topic
    texts = [(name, lines) for name, _, lines in held if len(lines) == len(pairs)]
    if lacking := len(systems) - len(texts):
        topic.notes.append(f"This workspace lacks the translations of {lacking} of the {len(systems)} scored systems.")
    by_length = sorted(range(len(pairs)), key=lambda row: len(pairs[row][0]))
    for row in dict.fromkeys(by_length[int(share * len(pairs))] for share in LENGTH_QUANTILES):
        translations = [(name, lines[row]) for name, lines in texts]
        title = f"Line {row + 1:,} of the {split_name(split)} set"
        topic.passages.append(Passage(title, corpus.info.languages, *pairs[row], translations))
    return topic
