"""Where systems gain and lose, from the evaluations that a workspace holds: in words, and in a few sentences."""

from collections.abc import Sequence
from functools import lru_cache

from lowres.core.errors import InputError
from lowres.core.settings.labels import split_name
from lowres.data.corpora.storing import stored_corpus
from lowres.metrics.catalog import CHRF
from lowres.reports.document import Figures, Grid, Passage, Topic
from lowres.runs.analysis.sentences import RankedSentences, Sentence, rank_sentences, readable, sentence_scores
from lowres.runs.analysis.words import System, WordAccuracy, accuracy_by_frequency
from lowres.runs.evaluate import read_hypotheses
from lowres.store.corpora import SIDES, SPLITS, Corpus, Pair
from lowres.store.run_records import Evaluation, RunResult
from lowres.store.runs import run_folder
from lowres.store.workspace import Workspace

EXTREMES = 3  # at each end. A page is passed on, so it quotes little of a corpus.

_sentence_scores = lru_cache(maxsize=4)(sentence_scores)  # a followed report is made again and again


def translations_topic(workspace: Workspace, systems: Sequence[tuple[str, Evaluation]], if_none: str) -> Topic:
    """`systems` are named evaluations of one split, the baseline first. Those without text here are left out."""
    topic = Topic("Translations")
    held = {
        place: System(name, tuple(lines), _runs(workspace, evaluation))
        for place, (name, evaluation) in enumerate(systems)
        if (lines := read_hypotheses(workspace, evaluation))
    }
    if not held:
        topic.notes.append(if_none)
        return topic
    baseline, *others = held
    corpus = stored_corpus(workspace, systems[baseline][1].corpus)
    split = next(split for split in SPLITS if split == systems[baseline][1].split)
    try:
        pairs = tuple(corpus.read(split))
    except InputError as error:
        topic.notes.append(f"No sentences can be shown: {error}.")
        return topic
    others = [place for place in others if len(held[place].translations) == len(pairs)]
    shown = [held[place] for place in (baseline, *others)]
    if lacking := len(systems) - len(shown):
        topic.notes.append(f"This workspace lacks the translations of {lacking} of the {len(systems)} scored systems.")

    _add_words(topic, accuracy_by_frequency(corpus, split, shown))
    best = sorted(others, key=lambda place: -systems[place][1].scores.chrf)[:1]
    compared = [held[place] for place in (baseline, *best)]
    ranked = _ranked(corpus, pairs, compared)
    topic.caption += _about(ranked, compared)
    for one in _chosen(ranked):
        scores = " → ".join(f"{score:.1f}" for score in one.scores)
        title = f"Line {one.line:,} of the {split_name(split)} set: {ranked.metric.label} {scores}"
        translations = [(system.name, readable(system.translations[one.line - 1], corpus.info)) for system in shown]
        source, reference = (readable(text, corpus.info) for text in (one.source, one.reference))
        topic.passages.append(Passage(title, corpus.info.languages, source, reference, translations))
    topic.quoted_files += [corpus.folder / f"{split}.{side}" for side in SIDES]
    return topic


def _runs(workspace: Workspace, evaluation: Evaluation) -> list[RunResult]:
    found = [RunResult.read_if_intact(run_folder(workspace, run_id).result) for run_id in evaluation.spec.runs]
    return [run for run in found if run] if all(found) else []


def _add_words(topic: Topic, words: WordAccuracy) -> None:
    if not words.bands:
        topic.notes.append(words.note)
        return
    rows: list[list[object]] = [[f"{words.unit}s in the references", *(f"{b.reference_words:,}" for b in words.bands)]]
    for place, name in enumerate(words.systems):
        shares = (band.systems[place].f1 for band in words.bands)
        rows.append([name, *(Figures("-" if share is None else f"{share:.1f}") for share in shares)])
    title = f"F1 of {words.unit}s, by their frequency in training"
    topic.grids.append(Grid(title, ["Frequency", *(band.label for band in words.bands)], rows))
    topic.caption += f"A {words.unit} is right if its sentence's reference has it. {words.note} "


def _ranked(corpus: Corpus, pairs: tuple[Pair, ...], systems: Sequence[System]) -> RankedSentences:
    texts = [tuple(system.translations) for system in systems]
    scores = [_sentence_scores(CHRF, pairs, lines, corpus.info.bleu_tokenizer) for lines in texts]
    return rank_sentences(CHRF, pairs, texts, scores)


def _chosen(ranked: RankedSentences) -> list[Sentence]:
    """The ends alone would say nothing of a usual sentence."""
    by_line = {one.line: one for one in [*ranked.extremes(EXTREMES), ranked.sentences[len(ranked.sentences) // 2]]}
    return sorted(by_line.values(), key=lambda one: -one.gain)


def _about(ranked: RankedSentences, compared: Sequence[System]) -> str:
    label, license_note = ranked.metric.label, "They quote the corpus: check its license before you pass the page on."
    if not ranked.is_pair:
        return f"The sentences are the best by {label}, the median and the worst. {license_note}"
    (baseline, best), (better, worse, _) = compared, ranked.tally()
    return (
        f"By {label}, “{best.name}” is better than “{baseline.name}” in {better:,} of {len(ranked.sentences):,} "
        f"sentences and worse in {worse:,}. Below are its greatest gains, the median and its greatest losses, with "
        f"the scores of these two. {license_note}"
    )
