"""The cells of rows that are files of translations.

Their records lie in the subfolder `outside` of a folder of records. One counts while its file's text is unchanged, and
an imported one also stands in for a file that is absent.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field

from lowres.core.errors import InputError
from lowres.core.messages import warn
from lowres.core.settings.metric_info import MetricInfo
from lowres.data.corpora.storing import prepared_corpus
from lowres.experiments.bias.measures import is_bias
from lowres.experiments.tables.ablation import Ablation
from lowres.experiments.tables.cells import Cell, Outcome
from lowres.experiments.tables.metrics import LOSS_PER_CHARACTER
from lowres.experiments.tables.result_records import FurtherScore, ResultRecord
from lowres.experiments.tables.results import Found
from lowres.experiments.tables.rows import Row
from lowres.metrics.catalog import STANDARD
from lowres.metrics.collapse import is_collapsed
from lowres.metrics.scoring import scored_as_today
from lowres.metrics.significance import SentenceStatistics, draw_digest
from lowres.runs.evaluate import hypotheses_path
from lowres.runs.outside import score_file, text_digest
from lowres.store.corpora import Corpus, CorpusInfo
from lowres.store.identity import ID_LENGTH, digest_of
from lowres.store.run_records import RunResult
from lowres.store.workspace import Workspace, read_lines

FOLDER = "outside"


class OutsideRecord(ResultRecord):
    runs: Annotated[list[RunResult], Field(max_length=0)] = []
    further: dict[str, FurtherScore] = {}
    place: str
    """A digest of the file's path in the sweep and of the scored sentences. It names the record's file."""
    text_digest: str
    steps: tuple[str, ...]
    """What was done to the text before scoring."""

    def write_into(self, folder: Path) -> None:
        self.write(_path(folder, self.place))


class _File(NamedTuple):
    written: str
    portable: str


def portable_path(written: str) -> str:
    """A row's `translations` as an exported sweep has it: a relative path, which finds the same records."""
    path = Path(written)
    if not written.startswith(("/", "~")):
        return written
    fixed = list(takewhile(lambda part: "{" not in part, path.parent.parts))
    return str(Path(f"translations-{digest_of(fixed)[:6]}", *path.parts[len(fixed) :]))


def applies_to_files(metric: MetricInfo) -> bool:
    """The others need a model."""
    return metric != LOSS_PER_CHARACTER and not is_bias(metric.name)


def recorded_corpora(folders: Iterable[Path]) -> list[CorpusInfo]:
    paths = (path for folder in folders for path in (folder / FOLDER).glob("[!.]*.json"))
    return [record.evaluation.corpus for record in map(OutsideRecord.read_if_intact, paths) if record]


@dataclass
class OutsideScores:
    """Reads and scores each file once, when it is first asked for."""

    workspace: Workspace
    ablation: Ablation
    sizes: Sequence[str]
    samples: Sequence[int]
    folders: Sequence[Path]
    """Of imported records."""
    info: CorpusInfo | None
    corpus: Corpus | None
    _found: dict[_File, Found | InputError] = field(default_factory=dict)

    @property
    def metrics(self) -> list[MetricInfo]:
        return list(filter(applies_to_files, self.ablation.metrics))

    def cell(self, row: Row, size: str, metric: MetricInfo) -> Cell:
        files = self._files(row, size)
        found = {
            number: self._find(file) for number, file in files.items() if file.written and applies_to_files(metric)
        }
        outcomes: dict[int, Outcome] = dict.fromkeys(files, "missing" if found else "n/a")
        outcomes |= {number: one.record for number, one in found.items() if one and one.record.has(metric)}
        imported = [number for number, one in found.items() if one and one.imported]
        return Cell(size, metric, outcomes, imported=imported, fixed=len(set(files.values())) == 1)

    def records(self) -> list[ResultRecord]:
        return [found.record for found in map(self._find, self._files_of(None)) if found]

    def check(self, rows: Collection[int], required: bool) -> None:
        """What is wrong with a file is refused; that it is lacking, only if it is `required`."""
        for file, row in self._files_of(rows).items():
            if isinstance(error := self._look_up(file), InputError):
                if required or not isinstance(error, _Lacking):
                    raise InputError(f"row {row}: {error}")
                warn(f"row {row}: {error}")

    def _files(self, row: Row, size: str) -> dict[int, _File]:
        """By replicate, as the sweep names them, with the placeholders filled in."""
        settings, files = self.ablation.settings, {}
        for sample in self.samples:
            for seed in self.ablation.seeds(sample):
                names = [row.translations or "", portable_path(row.translations or "")]
                values = {"corpus": self.ablation.sweep.corpus, "split": settings.split, "size": size, "seed": seed}
                for key, value in values.items():
                    names = [name.replace(f"{{{key}}}", str(value)) for name in names]
                files[seed if settings.seeds else sample] = _File(*names)
        return files

    def _files_of(self, rows: Collection[int] | None) -> dict[_File, int]:
        """Each with its row's number."""
        chosen = [row for row in self.ablation.rows if self.metrics and (rows is None or row.number in rows)]
        return {
            file: row.number
            for row in chosen
            for size in self.sizes
            for file in self._files(row, size).values()
            if file.written
        }

    def _find(self, file: _File) -> Found | None:
        found = self._look_up(file)
        return found if isinstance(found, Found) else None

    def _look_up(self, file: _File) -> Found | InputError:
        if file not in self._found:
            try:
                self._found[file] = self._recorded_or_scored(file)
            except InputError as error:
                self._found[file] = error
        return self._found[file]

    def _recorded_or_scored(self, file: _File) -> Found:
        sweep, split, info = self.ablation.sweep, self.ablation.settings.split, self.info
        path = sweep.path.parent / Path(file.written).expanduser()
        place = digest_of([file.portable, info and info.digests[split], info and info.bleu_tokenizer])[:ID_LENGTH]
        stored = (OutsideRecord.read_if_intact(_path(folder, place)) for folder in self.folders)
        imported = [Found(record, imported=True) for record in stored if record]
        if not path.exists():  # the workspace's own record may be of another sweep's file of this name
            if not imported:
                raise _Lacking(f"{path} does not exist; --rows leaves a row out")
            return imported[0]
        digest = text_digest(path)
        own = OutsideRecord.read_if_intact(_path(self.workspace.records, place))
        candidates = [Found(own, imported=False)] if own and self._is_up_to_date(own) else []
        same = [found for found in (*candidates, *imported) if _text_digest(found.record) == digest]
        if whole := [found for found in same if all(map(found.record.has, self.metrics))]:
            return whole[0]
        if self.corpus:
            return Found(self._score(path, place, self.corpus), imported=False)
        if not same:
            changed = "has changed since its record was made" if imported else "has no score yet"
            raise _Lacking(f"{path} {changed}; scoring it needs the corpus {sweep.corpus}, so `lowres prepare` it")
        return same[0]

    def _is_up_to_date(self, record: OutsideRecord) -> bool:
        if not self.corpus:
            return True
        info, evaluation = self.corpus.info, record.evaluation
        references = [target for _, target in self.corpus.read(self.ablation.settings.split)]
        is_alike = (record.draw, evaluation.corpus.form) == (draw_digest(len(references)), info.form)
        return is_alike and scored_as_today(evaluation.scores, references, info.bleu_tokenizer)

    def _score(self, path: Path, place: str, corpus: Corpus) -> OutsideRecord:
        split, names = self.ablation.settings.split, set(self.ablation.sweep.corpora) - {corpus.info.name}
        neighbors = [other for name in sorted(names) if (other := prepared_corpus(self.workspace, name))]
        metrics = list(dict.fromkeys([*STANDARD, *(metric for metric in self.metrics if metric.can_compute)]))
        evaluation, steps, digest = score_file(path, corpus, split, metrics, neighbors)
        lines = read_lines(hypotheses_path(self.workspace, evaluation))
        sources, references = zip(*corpus.read(split), strict=True)
        measures = SentenceStatistics(lines, references, corpus.info.bleu_tokenizer, metrics, sources).resample()
        record = OutsideRecord(
            evaluation=evaluation.model_copy(update={"extra": ()}),
            draw=draw_digest(len(references)),
            resampled={one.name: " ".join(f"{each:.4f}" for each in measures[one.name].scores) for one in STANDARD},
            collapsed=is_collapsed(evaluation.scores, lines, references),
            place=place,
            text_digest=digest,
            steps=steps,
        )
        further = {one.metric.key: record.further_score(one, measures[one.metric.name]) for one in evaluation.extra}
        record = record.model_copy(update={"further": further})
        record.write_into(self.workspace.records)
        return record


def export_outside(records: Iterable[ResultRecord], folder: Path) -> None:
    """As `export_records`: the record of a file's earlier text is kept, and named once the rest is written."""
    differing = []
    for record in (record for record in records if isinstance(record, OutsideRecord)):
        path = _path(folder, record.place)
        theirs = OutsideRecord.read_if_intact(path)
        if not path.exists():
            record.write(path)
        elif theirs and (theirs.text_digest, theirs.evaluation.scores) == (
            record.text_digest,
            record.evaluation.scores,
        ):
            if record.further.keys() - theirs.further.keys():
                theirs.model_copy(update={"further": record.further | theirs.further}).write(path)
        else:
            differing.append(str(path))
    if differing:
        raise InputError(
            f"--export added what {folder} lacked, but kept the records of files that have changed since; "
            f"export to another folder, or delete them first: {' '.join(differing)}"
        )


class _Lacking(InputError):
    """The file or the corpus is not here, which a table that trains nothing can live with."""


def _text_digest(record: ResultRecord) -> str:
    return record.text_digest if isinstance(record, OutsideRecord) else ""


def _path(folder: Path, place: str) -> Path:
    return folder / FOLDER / f"{place}.json"
