"""Putting a corpus into the workspace, and opening it with its survey."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from lowres.data.corpora.survey import survey_of
from lowres.store.corpora import SIDES, SPLITS, Corpus, CorpusInfo, Pair, Split, Survey
from lowres.store.identity import digest_of_pairs
from lowres.store.workspace import Damaged, Workspace, check_name, write_lines


def store_corpus(
    workspace: Workspace,
    name: str,
    languages: tuple[str, str],
    splits: Mapping[Split, Sequence[Pair]],
    originals: Sequence[Path] = (),
    **labels: object,
) -> Corpus:
    """Store the text, as private as `originals`, and point `name` at it. `labels` are other fields of CorpusInfo."""
    return named(store_text(workspace, check_name(name, "corpus"), languages, splits, originals, **labels))


def named(corpus: Corpus) -> Corpus:
    """Point its name at it. Until then, the name stands for what it did before."""
    corpus.info.write(_name_path(corpus.workspace, corpus.info.name))
    return corpus


def store_text(
    workspace: Workspace,
    name: str,
    languages: tuple[str, str],
    splits: Mapping[Split, Sequence[Pair]],
    originals: Sequence[Path] = (),
    **labels: object,
) -> Corpus:
    """As `store_corpus`, but only a record that describes the text will find it."""
    info = CorpusInfo.model_validate(
        {
            "name": name,
            "languages": languages,
            "pairs": {split: len(splits[split]) for split in SPLITS},
            "digests": {split: digest_of_pairs(splits[split]) for split in SPLITS},
            **labels,
        }
    )
    corpus = Corpus(info.model_copy(update=dict(survey_of(splits, info.bleu_tokenizer))), workspace)
    workspace.create()
    for split in SPLITS:
        for index, side in enumerate(SIDES):
            write_lines(corpus.folder / f"{split}.{side}", [pair[index] for pair in splits[split]], originals)
    return corpus


def stored_corpus(workspace: Workspace, info: CorpusInfo) -> Corpus:
    """The corpus that a record describes, whatever its name points at today. Its text need not be here."""
    try:
        return _surveyed(Corpus(info, workspace))
    except Damaged:
        return Corpus(info, workspace)


def prepared_corpus(workspace: Workspace, name: str) -> Corpus | None:
    path = _name_path(workspace, name)
    return _surveyed(Corpus(CorpusInfo.read(path), workspace)) if path.exists() else None


def _name_path(workspace: Workspace, name: str) -> Path:
    return workspace.corpora / f"{check_name(name, 'corpus')}.json"


def _surveyed(corpus: Corpus) -> Corpus:
    """A record without a survey stays as it is, and the survey is kept beside the text."""
    info = corpus.info
    if info.scoring is not None:
        return corpus
    path = corpus.folder / f"survey-{info.bleu_tokenizer}.json"
    if not (survey := Survey.read_if_intact(path)):
        survey = survey_of({split: corpus.read(split) for split in SPLITS}, info.bleu_tokenizer)
        with suppress(OSError):  # a workspace may be read-only
            survey.write(path)
    return Corpus(info.model_copy(update=dict(survey) | {"options": info.repeating_options}), corpus.workspace)
