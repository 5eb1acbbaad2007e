"""From a user's files to a stored corpus, with a report of all that was dropped or looks wrong."""

import glob
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from lowres.core.errors import InputError
from lowres.data.corpora import checks, forms
from lowres.data.corpora.checks import Droppable, Problem
from lowres.data.corpora.holding_out import hold_out
from lowres.data.corpora.overlap import find_labels
from lowres.data.corpora.processing import process
from lowres.data.corpora.storing import store_text
from lowres.data.readers.files import NumberedPair, Reading
from lowres.data.readers.languages import Languages, check_languages
from lowres.data.readers.splits import read_split
from lowres.store.corpora import SPLITS, BleuTokenizer, Corpus, Split, Step
from lowres.store.workspace import Workspace, check_name

SHOWN_LINES = 5
SHOWN_CHARACTERS = 60


@dataclass(frozen=True)
class Finding:
    problem: Problem
    split: Split
    file: str
    lines: list[int]
    dropped: bool

    def __str__(self) -> str:
        plural = "s" if len(self.lines) > 1 else ""
        return (
            f"{'dropped' if self.dropped else 'kept'} {len(self.lines):,} {self.split} pair{plural}: "
            f"{checks.DESCRIPTIONS[self.problem]}; {self.file}, {listed_lines(self.lines)}"
        )


def listed_lines(lines: Sequence[int]) -> str:
    return (
        f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:SHOWN_LINES]))}{', ...' * (len(lines) > SHOWN_LINES)}"
    )


@dataclass
class Prepared:
    corpus: Corpus
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    skipped: dict[Split, list[int]] = field(default_factory=dict)
    """The lines of the rows that could not be read."""

    def report(self) -> list[str]:
        return [*map(str, self.findings), *self.notes]


@dataclass(frozen=True)
class Selection:
    """The choices that decide which pairs a corpus has."""

    drop: Collection[Droppable] = ()
    held_out: int | None = None
    keep_overlap: bool = False
    skip_bad_rows: bool = False

    @property
    def options(self) -> list[str]:
        kinds = [kind for kind in get_args(Droppable) if kind in self.drop]
        return [
            *(["--drop", *kinds] if kinds else []),
            *(["--held-out", str(self.held_out)] if self.held_out else []),
            *["--keep-overlap"] * self.keep_overlap,
            *["--skip-bad-rows"] * self.skip_bad_rows,
        ]


def prepare_files(
    workspace: Workspace,
    name: str,
    languages: Languages,
    paths: Mapping[Split, Path],
    steps: Collection[Step],
    selection: Selection,
    bleu_tokenizer: BleuTokenizer | None = None,
) -> Prepared:
    """Read, check and store a corpus, as yet unnamed. A split that `paths` lacks is taken out of the training pairs."""
    check_name(name, "corpus")
    check_languages(languages)
    if selection.keep_overlap and "overlap" in selection.drop:
        raise InputError("--keep-overlap and --drop overlap contradict each other; leave out one")
    readings = {split: read_split(path, languages, selection.skip_bad_rows) for split, path in paths.items()}
    findings = [finding for split, reading in readings.items() for finding in _drop_empty(split, reading)]
    examples = [line for reading in readings.values() for line in _examples(reading, languages)]
    originals = [file for path in paths.values() for file in _files_behind(path)]
    _process(readings, languages, steps)
    hold_out(readings, selection.held_out, selection.keep_overlap)
    findings += check_pairs(readings, selection.drop if selection.keep_overlap else ["overlap", *selection.drop])
    options = selection.options + ["--no-nfc"] * ("nfc" not in steps)
    corpus = store_readings(workspace, name, languages, readings, steps, bleu_tokenizer, originals, options)
    notes = examples + [note for reading in readings.values() for note in reading.notes]
    notes += _differences_in_form(readings, languages) + _advice(findings)
    return Prepared(corpus, findings, notes, {split: one.skipped for split, one in readings.items() if one.skipped})


def check_pairs(readings: Mapping[Split, Reading], drop: Collection[Droppable] = ()) -> list[Finding]:
    """Run every check, and take the problems named in `drop` out of the training pairs."""
    everything = [row for reading in readings.values() for row in reading.rows]
    labels = find_labels([(row.source, row.target) for row in everything])
    train, valid, test = (readings[split].rows for split in SPLITS)
    shared: dict[Split, dict[Problem, list[NumberedPair]]] = {
        "train": {"overlap": checks.overlapping(train, valid + test, labels)},
        "valid": {"in_test": checks.overlapping(valid, test, labels)},
        "test": {},
    }
    if "overlap" in drop and len(shared["train"]["overlap"]) == len(train):
        raise InputError(
            f"{readings['train'].origin}: every training pair shares text with the validation or test set; "
            "leave out --valid and --test to have them held out, or add --keep-overlap"
        )
    findings = []
    for split in SPLITS:
        reading = readings[split]
        complete = [row for row in reading.rows if row.source and row.target]
        found: dict[Problem, list[NumberedPair]] = {
            "duplicate": checks.duplicates(reading.rows),
            "long": checks.over_long(reading.rows),
            "ratio": checks.badly_proportioned(complete),
            "unicode": checks.mixed_normalization(reading.rows, everything),
        }
        findings += _settle(split, reading, found | shared[split], drop if split == "train" else ())
    if not readings["train"].rows:
        raise InputError(f"{readings['train'].origin}: --drop leaves no training pair")
    return findings


def store_readings(
    workspace: Workspace,
    name: str,
    languages: Languages,
    readings: Mapping[Split, Reading],
    steps: Collection[Step],
    bleu_tokenizer: BleuTokenizer | None,
    originals: Sequence[Path],
    options: Sequence[str] = (),
) -> Corpus:
    """Store text that `steps` have been applied to, labeled with the form of the text that is scored."""
    splits = {split: [(row.source, row.target) for row in readings[split].rows] for split in SPLITS}
    sources, targets = ([pair[side] for split in SPLITS for pair in splits[split]] for side in (0, 1))
    held_out_sources, references = (side[len(splits["train"]) :] for side in (sources, targets))
    tokenized = "tokenize" in steps or forms.is_tokenized(references)
    if tokenized is None:
        tokenized = bool(forms.is_tokenized(targets))
    return store_text(
        workspace,
        name,
        languages,
        splits,
        originals,
        tokenized=tokenized,
        lowercased="lowercase" in steps or forms.is_lowercased(sources + targets),
        bleu_tokenizer=bleu_tokenizer or forms.fitting_bleu_tokenizer(targets, languages[1], tokenized),
        moses_source="tokenize" in steps or forms.is_moses_tokenized(held_out_sources, languages[0]),
        processing=[step for step in get_args(Step) if step in steps],
        options=options,
    )


def _files_behind(path: Path) -> list[Path]:
    """The file, or those that it is the prefix of."""
    return [path] if path.is_file() else list(path.parent.glob(f"{glob.escape(path.name)}.*"))


def _advice(findings: Sequence[Finding]) -> list[str]:
    kept = {finding.problem for finding in findings if finding.split == "train" and not finding.dropped}
    advice = []
    if droppable := [problem for problem in get_args(Droppable) if problem in kept - {"overlap"}]:
        advice.append(f"to drop the training pairs reported as kept, add --drop {' '.join(droppable)}")
    if any(finding.problem == "overlap" and finding.dropped for finding in findings):
        advice.append("to keep a published split whole, add --keep-overlap")
    return advice


def _differences_in_form(readings: Mapping[Split, Reading], languages: Languages) -> list[str]:
    notes = []
    for side, language in enumerate(languages):
        lines = {split: [(row.source, row.target)[side] for row in readings[split].rows] for split in SPLITS}
        verdicts = {split: forms.is_tokenized(lines[split]) for split in SPLITS}
        tokenized, raw = ([split for split in SPLITS if verdicts[split] is value] for value in (True, False))
        if tokenized and raw:
            notes.append(
                f"the {language} text differs between the splits: tokenized in {' and '.join(tokenized)}, "
                f"untokenized in {' and '.join(raw)}; --tokenize brings all to one form"
            )
    return notes


def _examples(reading: Reading, languages: Languages) -> list[str]:
    """The first pair shows swapped or wrong columns, and the last one shifted lines. No check can tell either."""
    complete = [row for row in reading.rows if row.source and row.target]
    return [
        f"{reading.origin}, line {line:,}: "
        + ", ".join(
            f"{language} {text[:SHOWN_CHARACTERS] + '...' * (len(text) > SHOWN_CHARACTERS)!r}"
            for language, text in zip(languages, texts, strict=True)
        )
        for line, *texts in dict.fromkeys([complete[0], complete[-1]])
    ]


def _drop_empty(split: Split, reading: Reading) -> list[Finding]:
    found: dict[Problem, list[NumberedPair]] = {
        "blank": [row for row in reading.rows if not row.source and not row.target],
        "empty": [row for row in reading.rows if bool(row.source) != bool(row.target)],
    }
    # A test line with one empty side still counts in the score; a row with nothing in it is no pair at all.
    return _settle(split, reading, found, list(found) if split == "train" else ["blank"])


def _settle(
    split: Split, reading: Reading, found: Mapping[Problem, Sequence[NumberedPair]], drop: Collection[Problem]
) -> list[Finding]:
    """A pair that is dropped counts once, under its first cause, so that the counts add up."""
    findings = []
    dropped: set[int] = set()  # by identity, because rows on one line of a file can be equal
    for problem in sorted(found, key=lambda problem: problem not in drop):
        if rows := [row for row in found[problem] if id(row) not in dropped]:
            findings.append(Finding(problem, split, reading.origin, [row.line for row in rows], problem in drop))
            dropped.update(map(id, rows) if problem in drop else ())
    reading.rows = [row for row in reading.rows if id(row) not in dropped]
    return findings


def _process(readings: Mapping[Split, Reading], languages: Languages, steps: Collection[Step]) -> None:
    for reading in readings.values():
        lines, sources, targets = zip(*reading.rows, strict=True)
        sides = (
            process(side, language, steps, pretokenized=bool(forms.is_tokenized(side)))
            for side, language in zip((sources, targets), languages, strict=True)
        )
        reading.rows = list(map(NumberedPair, lines, *sides))
