"""Finding a corpus by name, and preparing the built-in and defined ones on first use."""

from collections.abc import Iterable
from pathlib import Path

from lowres.core.errors import InputError, did_you_mean
from lowres.core.messages import note, warn
from lowres.core.settings.loading import find_toml, shipped_folder, shipped_names
from lowres.data.corpora import generated
from lowres.data.corpora.definitions import DEFINITIONS
from lowres.data.corpora.iwslt import prepare_defined
from lowres.data.corpora.preparation import Prepared
from lowres.data.corpora.storing import named, prepared_corpus, store_text
from lowres.store.corpora import BleuTokenizer, Corpus, corpus_names
from lowres.store.workspace import Workspace


def open_corpus(workspace: Workspace, name: str) -> Corpus:
    """The prepared corpus of this name. One that ships with lowres is made, or downloaded, if need be."""
    if corpus := prepared_corpus(workspace, name):
        return corpus
    if name == generated.NAME:
        return named(_store_generated(workspace))
    if name in shipped_names(DEFINITIONS):
        return _open_defined(workspace, shipped_folder(DEFINITIONS) / f"{name}.toml")
    raise InputError(_absence(workspace, name))


def warn_of_unknown(workspace: Workspace, names: Iterable[str]) -> None:
    for name in sorted(set(names) - set(_known_names(workspace))):
        warn(_absence(workspace, name))


def prepare_named(
    workspace: Workspace, name: str, archive: Path | None = None, bleu_tokenizer: BleuTokenizer | None = None
) -> Prepared:
    """Prepare anew a corpus that ships with lowres, or that the TOML file `name` defines."""
    shipped = shipped_names(DEFINITIONS)
    if name == generated.NAME:
        if archive or bleu_tokenizer:
            raise InputError(f"the corpus {name} is built in and takes no options")
        return Prepared(_store_generated(workspace))
    if name in shipped:
        return prepare_defined(workspace, shipped_folder(DEFINITIONS) / f"{name}.toml", archive, bleu_tokenizer)
    if name.endswith(".toml"):
        return prepare_defined(workspace, find_toml(name, DEFINITIONS), archive, bleu_tokenizer)
    hint = did_you_mean(name, [*shipped, generated.NAME]) or "; for your own files give --langs and --train"
    raise InputError(f"{name} is not a corpus that ships with lowres ({', '.join(shipped)}){hint}")


def _known_names(workspace: Workspace) -> list[str]:
    return [*corpus_names(workspace), generated.NAME, *shipped_names(DEFINITIONS)]


def _absence(workspace: Workspace, name: str) -> str:
    hint = did_you_mean(name, _known_names(workspace))
    return f"no corpus named {name} in {workspace.root} (`lowres prepare` makes one){hint}"


def _store_generated(workspace: Workspace) -> Corpus:
    labels = {"generated": True, "tokenized": True, "lowercased": True}
    return store_text(workspace, generated.NAME, generated.LANGUAGES, generated.splits(), (), **labels)


def _open_defined(workspace: Workspace, definition: Path) -> Corpus:
    name = definition.stem
    with workspace.holding(f"corpus-{name}", f"another process to prepare {name}"):
        if corpus := prepared_corpus(workspace, name):
            return corpus
        for line in (prepared := prepare_defined(workspace, definition)).report():
            note(line)
        return named(prepared.corpus)
