"""`lowres prepare`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from lowres.cli.common import JsonFlag, print_json
from lowres.core.errors import InputError
from lowres.core.messages import note
from lowres.data.corpora.checks import Droppable
from lowres.data.corpora.storing import prepared_corpus
from lowres.store.corpora import SPLITS, BleuTokenizer, Step
from lowres.store.workspace import Workspace


def prepare(
    name: str,
    /,
    *,
    archive: Path | None = None,
    langs: tuple[str, str] | None = None,
    train: Path | None = None,
    valid: Path | None = None,
    test: Path | None = None,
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
    from lowres.data.corpora.catalog import prepare_named
    from lowres.data.corpora.preparation import Selection, prepare_files

    workspace = Workspace()
    flags: dict[Step, bool] = {"nfc": nfc is not False, "tokenize": tokenize, "lowercase": lowercase}
    steps = [step for step, wanted in flags.items() if wanted]
    paths = {split: path for split, path in zip(SPLITS, (train, valid, test), strict=True) if path}
    earlier = _earlier_digest(workspace, name)
    if not (langs or paths or nfc or tokenize or lowercase or drop or skip_bad_rows or held_out is not None):
        prepared = prepare_named(workspace, name, archive, bleu_tokenizer)
    elif archive:
        raise InputError("--archive is for a defined corpus, which takes none of the options for your own files")
    elif not (langs and train):
        raise InputError("your own corpus needs --langs SOURCE TARGET and --train; a defined one takes neither")
    else:
        selection = Selection(drop or (), held_out, keep_overlap, skip_bad_rows)
        prepared = prepare_files(workspace, name, langs, paths, steps, selection, bleu_tokenizer)
    info = prepared.corpus.info
    if earlier not in (None, info.digest):
        prepared.notes.append(f"{info.name} now names other text; earlier runs keep the text they were trained on")
    if info.bleu_tokenizer == "none" and not bleu_tokenizer:
        prepared.notes.append(
            "BLEU will count the corpus's own tokens (tok:none), because 13a would split its escapes or the symbols "
            "inside its words and inflate the score; --bleu-tokenizer overrides this"
        )
    for line in prepared.report():
        note(line)
    if as_json:
        report = {"findings": list(map(asdict, prepared.findings)), "notes": prepared.notes}
        print_json(info.model_dump(exclude={"format"}) | {"digest": info.digest, "skipped": prepared.skipped} | report)
        return
    counts = ", ".join(f"{info.pairs[split]:,} {split}" for split in SPLITS)
    print(f"{info.name}: {' to '.join(info.languages)}, {counts} pairs")
    print(f"{info.form} text, BLEU tokenizer {info.bleu_tokenizer}")
    for overlap in filter(None, map(info.overlap_note, SPLITS)):
        print(overlap)
    print(f"digest {info.digest}")


def _earlier_digest(workspace: Workspace, name: str) -> str | None:
    try:
        corpus = prepared_corpus(workspace, Path(name).name.removesuffix(".toml"))
    except InputError:  # a bad name, or a damaged record that preparing again will replace
        return None
    return corpus.info.digest if corpus else None
