"""Finding a corpus by name, and preparing the built-in ones on first use."""

from lowres.data import generated
from lowres.data.corpus import Corpus, corpus_names, prepared_corpus, store_corpus
from lowres.errors import InputError, did_you_mean
from lowres.workspace import Workspace


def open_corpus(workspace: Workspace, name: str) -> Corpus:
    corpus = prepared_corpus(workspace, name)
    if corpus:
        return corpus
    if name == generated.NAME:
        return store_corpus(
            workspace, name, generated.LANGUAGES, generated.splits(), generated=True, tokenized=True, lowercased=True
        )
    hint = did_you_mean(name, [*corpus_names(workspace), generated.NAME])
    raise InputError(f"no corpus named {name} in {workspace.root}{hint or '; make it with `lowres prepare`'}")
