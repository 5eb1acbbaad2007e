"""`lowres prepare`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import lowres
from lowres.cli.common import JsonFlag, print_json
from lowres.data.corpora.checks import Droppable
from lowres.store.corpora import BleuTokenizer


def prepare(
    name: str,
    /,
    *,
    archive: Path | None = None,
    langs: tuple[str, str] | None = None,
    train: Path | None = None,
    valid: Path | None = None,
    test: Path | None = None,
    monolingual: Path | None = None,
    held_out: int | None = None,
    drop: Annotated[list[Droppable] | None, Parameter(consume_multiple=True)] = None,
    keep_overlap: bool = False,
    skip_bad_rows: bool = False,
    nfc: Annotated[bool | None, Parameter(negative="--no-nfc")] = None,
    tokenize: bool = False,
    lowercase: bool = False,
    bleu_tokenizer: BleuTokenizer | None = None,
    as_json: JsonFlag = False,
) -> None:
    """Check a corpus and store it in the workspace: your own files, or a defined one such as iwslt14-de-en.

    Parameters
    ----------
    name
        A name for your files; or a shipped corpus, or the TOML file that defines one.
    archive
        A defined corpus's archive, instead of downloading it.
    langs
        Source and target, as the file endings, columns or keys call them.
    train
        A .tsv, .csv, .jsonl or .tmx file, or the prefix P of P.SOURCE and P.TARGET; plain or .gz.
    valid
        As --train. Held out of the training pairs if not given.
    test
        As --train. Held out of the training pairs if not given.
    monolingual
        Text in the target language, a sentence a line, for back-translation. Alone, it adds to a prepared corpus.
    held_out
        Pairs in each held-out set; by default a tenth, at most 1,000.
    drop
        Drop these kinds of training pairs, beside those that overlap validation or test.
    keep_overlap
        Keep a published split whole; its scores then say how much of it overlaps.
    skip_bad_rows
        Leave out and list the rows that cannot be read as a pair.
    nfc
        Bring your files' text to Unicode normalization form C, as is the default.
    tokenize
        Tokenize with Moses's rules; `translate` then detokenizes its output.
    lowercase
        Lower-case all text; `translate` then capitalizes its sentences.
    bleu_tokenizer
        sacrebleu's tokenizer for every score on this corpus; by default one that fits the target text.
    """
    result = lowres.prepare(
        name,
        archive=archive,
        langs=langs,
        train=train,
        valid=valid,
        test=test,
        monolingual=monolingual,
        held_out=held_out,
        drop=drop or (),
        keep_overlap=keep_overlap,
        skip_bad_rows=skip_bad_rows,
        nfc=nfc,
        tokenize=tokenize,
        lowercase=lowercase,
        bleu_tokenizer=bleu_tokenizer,
    )
    info, prepared = result.record, result.prepared
    if as_json:
        report = {"findings": list(map(asdict, prepared.findings)), "notes": prepared.notes}
        print_json(info.model_dump(exclude={"format"}) | {"digest": info.digest, "skipped": prepared.skipped} | report)
    else:
        print(*result.summary(), sep="\n")
