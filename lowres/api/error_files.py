"""The two files of `--tsv`: the sentences, and beside them the accuracy by word frequency."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lowres.api.arguments import PathArgument, as_path
from lowres.core.errors import InputError
from lowres.core.messages import note
from lowres.reports.tables.spreadsheets import to_tsv
from lowres.runs.analysis.sentences import FIRST_COLUMNS, RankedSentences
from lowres.runs.analysis.words import COLUMNS, WordAccuracy
from lowres.store.corpora import SIDES, Corpus, Split
from lowres.store.workspace import write_bytes


@dataclass(frozen=True)
class ErrorFiles:
    sentences: Path
    words: Path

    @classmethod
    def named(cls, tsv: PathArgument) -> "ErrorFiles":
        """Refuses before anything is translated."""
        path = as_path(tsv)
        _check_replaceable(path, FIRST_COLUMNS)
        words = path.with_name(f"{path.stem}.words{path.suffix}")
        _check_replaceable(words, COLUMNS)
        return cls(path, words)

    def write(self, ranked: RankedSentences, accuracy: WordAccuracy, corpus: Corpus, split: Split) -> None:
        originals = [corpus.folder / f"{split}.{side}" for side in SIDES]
        write_bytes(self.sentences, to_tsv(ranked.columns(), ranked.rows()), originals)
        note(f"wrote {self.sentences}, which holds the corpus's text; check its license before you pass the file on")
        if accuracy.bands:
            write_bytes(self.words, to_tsv(COLUMNS, accuracy.rows()))
            note(f"wrote {self.words}. {accuracy.note}")
        else:
            self.words.unlink(missing_ok=True)  # it would pass for that of these sentences
            note(accuracy.note)


def _check_replaceable(path: Path, columns: Sequence[str]) -> None:
    """Corpora are TSV files too, and `--tsv test.tsv` is easily taken for an input."""
    header = to_tsv(columns, []).rstrip()
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(header)) in (header, b""):
                return
    if path.exists():
        raise InputError(f"--tsv would replace {path}, which is no file that it wrote; choose another name")
