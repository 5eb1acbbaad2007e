"""Which corpus a user's runs are scored on, and whether a score on it would mean anything."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from lowres.core.errors import InputError
from lowres.core.messages import note
from lowres.data.corpora.catalog import open_corpus
from lowres.data.corpora.storing import prepared_corpus, stored_corpus
from lowres.data.corpora.subsets import select_subset
from lowres.data.corpora.transfer import seen_in_training
from lowres.data.readers.languages import base_language
from lowres.store.corpora import Corpus, CorpusInfo, Split, corpus_names
from lowres.store.run_records import RunResult
from lowres.store.workspace import Workspace


class ScoredCorpus(NamedTuple):
    corpus: Corpus
    overlap: str
    """What must be said beside the score, or nothing."""


def corpus_to_score(
    workspace: Workspace, runs: Sequence[RunResult], split: Split, name: str | None = None
) -> ScoredCorpus:
    """The corpus of that name, or else the runs' own. Refuses to guess between test sets, and a meaningless score."""
    if name:
        corpus = open_corpus(workspace, name)
    else:
        own = [_own_corpus(workspace, run, split) for run in runs]
        corpus = own[0]
        for run, other in zip(runs, own, strict=True):
            if _scored_text(other, split) != _scored_text(corpus, split):
                raise InputError(
                    f"runs {runs[0].id} ({corpus.info.name}) and {run.id} ({other.info.name}) have different "
                    f"{split} sets; name the one to score both on with --corpus"
                )
    if not corpus.info.pairs[split]:
        raise InputError(f"run {runs[0].id} came with no {split} set; name a prepared corpus with --corpus")
    notes = [check_scorable(workspace, run, corpus, split) for run in runs]
    return ScoredCorpus(corpus, "; ".join(filter(None, dict.fromkeys(notes))))


def check_scorable(workspace: Workspace, run: RunResult, corpus: Corpus, split: Split) -> str:
    """Refuse a corpus in languages or a form that the run did not learn, and a split whose text it was trained on.

    Overlap that the corpus keeps on purpose is allowed. Returns what must be said of it beside the score.
    """
    info = corpus.info
    learned = [run.corpus.languages, *(helper.languages for helper in run.helpers)]
    source, target = info.languages
    reads = any(_same(source, known) for known, _ in learned)
    writes = _same(target, run.corpus.languages[1]) or target in run.further_targets
    is_same_text = info.digests["valid"] == run.spec.valid_digest  # whatever its languages are called
    if not (is_same_text or (reads and writes and source != target)):
        raise InputError(
            f"run {run.id} translates {', '.join(' to '.join(pair) for pair in dict.fromkeys(learned))}, but corpus "
            f"{info.name} is {source} to {target}; prepare it with the run's --langs, or use `lowres translate`"
        )
    is_own = _leads_to(corpus, run)
    if is_own and not run.spec.recipe.transfer.uses_outside_text:
        return info.overlap_note(split)
    if not (is_own or is_same_text or info.name in (helper.corpus for helper in run.helpers)):
        _check_form(run, info)
    seen = seen_in_training(workspace, run, corpus, split)
    if info.digests[split] == run.spec.train_digest:
        seen = info.pairs[split]
    if seen is None and not is_own:
        return f"overlap with the training text of run {run.id} is unknown, since that text is not in this workspace"
    if seen and seen > info.overlap.get(split, 0):
        again = f"train on {info.name} with no such parent or helper" if is_own else f"train on {info.name}"
        raise InputError(
            f"run {run.id} was trained on text of {seen:,} of the {info.pairs[split]:,} {split} pairs of corpus "
            f"{info.name}; {again}, or score on a corpus without those pairs"
        )
    return info.overlap_note(split)


def _check_form(run: RunResult, info: CorpusInfo) -> None:
    """The score would measure the difference in tokenization or case, and not the model."""
    learned, given = (
        {step for step, is_done in (("--tokenize", one.tokenized), ("--lowercase", one.lowercased)) if is_done}
        for one in (run.corpus, info)
    )
    if learned != given:
        way_out = f"with {' '.join(sorted(learned))}" if given < learned else "from text in the run's form"
        raise InputError(
            f"run {run.id} was trained on {run.corpus.form} text, but corpus {info.name} is {info.form}; "
            f"prepare it {way_out}, or use `lowres translate`"
        )


def _own_corpus(workspace: Workspace, run: RunResult, split: Split) -> Corpus:
    """A run's id leaves out the test set, so its record names only the first corpus that asked for the run."""
    recorded = stored_corpus(workspace, run.corpus)
    sharing = []
    for name in corpus_names(workspace) if split == "test" else ():
        with suppress(InputError, PermissionError):  # damaged, or another user's
            if (corpus := prepared_corpus(workspace, name)) and _leads_to(corpus, run):
                sharing.append(corpus)
    test_sets = {corpus.info.digests[split] for corpus in sharing}
    if len(test_sets) > 1:
        names = " and ".join(corpus.info.name for corpus in sharing)
        raise InputError(f"corpora {names} share run {run.id} but have different test sets; name one with --corpus")
    if test_sets <= {run.corpus.digests[split]}:
        return recorded
    if run.corpus.pairs[split]:
        note(f"the test set is that of corpus {sharing[0].info.name} today, not the one that run {run.id} began with")
    return sharing[0]


def _leads_to(corpus: Corpus, run: RunResult) -> bool:
    """Whether the run's settings on this corpus would train on, and be validated on, the same pairs."""
    info = corpus.info
    if info.digest == run.corpus.digest:
        return True
    if info.digests["valid"] != run.spec.valid_digest or info.pairs["train"] < run.size:
        return False
    return select_subset(corpus, run.size, run.sample).manifest.digest == run.spec.train_digest


def _scored_text(corpus: Corpus, split: Split) -> tuple[str, str]:
    return corpus.info.digests[split], corpus.info.bleu_tokenizer


def _same(first: str, second: str) -> bool:
    return base_language(first) == base_language(second)
