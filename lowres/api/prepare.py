"""`lowres.prepare`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from os import fspath
from pathlib import Path

from lowres.api.arguments import PathArgument, as_path, open_workspace, optional_path
from lowres.api.results import DataFrame, Result, data_frame
from lowres.api.verb import verb
from lowres.core.errors import InputError
from lowres.core.messages import note
from lowres.data.corpora.catalog import prepare_named
from lowres.data.corpora.checks import Droppable
from lowres.data.corpora.monolingual import add_monolingual, read_monolingual
from lowres.data.corpora.preparation import Finding, Prepared, Selection, prepare_files
from lowres.data.corpora.storing import named, prepared_corpus
from lowres.store.corpora import SPLITS, BleuTokenizer, Corpus, CorpusInfo, Split, Step
from lowres.store.workspace import Workspace


@dataclass(frozen=True, repr=False)
class PrepareResult(Result):
    """A corpus in the workspace, and what its checks found."""

    prepared: Prepared

    in_repr = ("name", "languages", "pairs")

    @property
    def record(self) -> CorpusInfo:
        """All that the workspace keeps about it."""
        return self.prepared.corpus.info

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def languages(self) -> tuple[str, str]:
        return self.record.languages

    @property
    def pairs(self) -> dict[Split, int]:
        return dict(self.record.pairs)

    @property
    def digest(self) -> str:
        """Of the text pairs, whatever file form they came in."""
        return self.record.digest

    @property
    def findings(self) -> DataFrame:
        """A line for each kind of problem in each split, with the line numbers that have it."""
        return data_frame(map(asdict, self.prepared.findings), [field.name for field in fields(Finding)])

    def summary(self) -> list[str]:
        info = self.record
        counts = ", ".join(f"{info.pairs[split]:,} {split}" for split in SPLITS)
        return [
            f"{info.name}: {' to '.join(info.languages)}, {counts} pairs",
            *([f"{text.sentences:,} monolingual {info.languages[1]} sentences"] if (text := info.monolingual) else []),
            f"{info.form} text, BLEU tokenizer {info.bleu_tokenizer}",
            *filter(None, map(info.overlap_note, SPLITS)),
            f"digest {info.digest}",
        ]

    def display_parts(self) -> Iterator[str]:
        yield from self.summary()


@verb
def prepare(
    name: PathArgument,
    *,
    archive: PathArgument | None = None,
    langs: tuple[str, str] | None = None,
    train: PathArgument | None = None,
    valid: PathArgument | None = None,
    test: PathArgument | None = None,
    monolingual: PathArgument | None = None,
    held_out: int | None = None,
    drop: Sequence[Droppable] | Droppable = (),
    keep_overlap: bool = False,
    skip_bad_rows: bool = False,
    nfc: bool | None = None,
    tokenize: bool = False,
    lowercase: bool = False,
    bleu_tokenizer: BleuTokenizer | None = None,
    workspace: PathArgument | None = None,
) -> PrepareResult:
    """Check a corpus and store it: your own files, or a defined one. `lowres prepare --help` explains the options."""
    home, name = open_workspace(workspace), fspath(name)
    flags: dict[Step, bool] = {"nfc": nfc is not False, "tokenize": tokenize, "lowercase": lowercase}
    steps = [step for step, wanted in flags.items() if wanted]
    paths = {split: as_path(path) for split, path in zip(SPLITS, (train, valid, test), strict=True) if path is not None}
    earlier = _earlier_corpus(home, name)
    text_file = optional_path(monolingual)
    sentences = read_monolingual(text_file) if text_file else {}
    if not (langs or paths or nfc or tokenize or lowercase or drop or skip_bad_rows or held_out is not None):
        if text_file and earlier and earlier.name == name and not (archive or bleu_tokenizer):
            prepared = Prepared(Corpus(earlier, home))
        else:
            prepared = prepare_named(home, name, optional_path(archive), bleu_tokenizer)
    elif archive:
        raise InputError("--archive is for a defined corpus, which takes none of the options for your own files")
    elif not (langs and train):
        raise InputError("your own corpus needs --langs SOURCE TARGET and --train; a defined one takes neither")
    else:
        selection = Selection([drop] if isinstance(drop, str) else drop, held_out, keep_overlap, skip_bad_rows)
        prepared = prepare_files(home, name, langs, paths, steps, selection, bleu_tokenizer)
    if text_file:
        prepared.corpus, notes = add_monolingual(prepared.corpus, text_file, sentences)
        prepared.notes += notes
    info = named(prepared.corpus).info
    if earlier and earlier.monolingual not in (None, info.monolingual):
        change = "other monolingual text" if info.monolingual else "no monolingual text; --monolingual adds it again"
        prepared.notes.append(f"{info.name} now has {change}")
    if earlier and (earlier.digest, earlier.bleu_tokenizer) != (info.digest, info.bleu_tokenizer):
        prepared.notes.append(_replacement_note(earlier, info))
    if info.bleu_tokenizer == "none" and not bleu_tokenizer:
        prepared.notes.append(
            "BLEU will count the corpus's own tokens (tok:none), because 13a would split its escapes or the symbols "
            "inside its words and inflate the score; --bleu-tokenizer overrides this"
        )
    for line in prepared.report():
        note(line)
    return PrepareResult(prepared)


def _replacement_note(earlier: CorpusInfo, info: CorpusInfo) -> str:
    is_same_text = earlier.digest == info.digest
    flags: list[str] = [flag for flag in ("--keep-overlap", "--no-nfc") if flag in earlier.repeating_options]
    options: list[str] = [] if is_same_text or set(flags) <= set(info.options) else flags
    if earlier.bleu_tokenizer != info.bleu_tokenizer:
        options += ["--bleu-tokenizer", earlier.bleu_tokenizer]
    change = "has another BLEU tokenizer" if is_same_text else "names other text"
    way_back = f". If the files are the same, add {' '.join(options)} to go on with those runs" if options else ""
    return f"{info.name} now {change}, so commands on it may train new runs; earlier runs stay as they are{way_back}"


def _earlier_corpus(workspace: Workspace, name: str) -> CorpusInfo | None:
    try:
        corpus = prepared_corpus(workspace, Path(name).name.removesuffix(".toml"))
    except InputError:  # a bad name, or a damaged record that preparing again will replace
        return None
    return corpus.info if corpus else None
