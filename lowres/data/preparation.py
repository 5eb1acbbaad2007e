"""From a user's files to a stored corpus, with a report of all that was dropped or looks wrong."""

import hashlib
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from lowres.data import checks, forms, moses
from lowres.data.checks import Droppable, Problem, source_key
from lowres.data.corpus import SPLITS, BleuTokenizer, Corpus, Split, Step, store_corpus
from lowres.data.files import Reading, Row
from lowres.data.languages import Languages, check_languages
from lowres.data.readers import read_split
from lowres.errors import InputError
from lowres.workspace import Workspace, check_name

HELD_OUT_PAIRS = 1000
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
        shown = ", ".join(map(str, self.lines[:SHOWN_LINES])) + (", ..." if len(self.lines) > SHOWN_LINES else "")
        plural = "s" if len(self.lines) > 1 else ""
        return (
            f"{'dropped' if self.dropped else 'kept'} {len(self.lines):,} {self.split} pair{plural}: "
            f"{checks.DESCRIPTIONS[self.problem]}; {self.file}, line{plural} {shown}"
        )


@dataclass
class Prepared:
    corpus: Corpus
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def report(self) -> list[str]:
        return [*map(str, self.findings), *self.notes]


def prepare_files(
    workspace: Workspace,
    name: str,
    languages: Languages,
    paths: Mapping[Split, Path],
    steps: Collection[Step] = (),
    drop: Collection[Droppable] = (),
    held_out: int | None = None,
    bleu_tokenizer: BleuTokenizer | None = None,
) -> Prepared:
    """Read, check and store a corpus. A split that `paths` lacks is taken out of the training pairs."""
    check_name(name, "corpus")
    check_languages(languages)
    readings = {split: read_split(path, languages) for split, path in paths.items()}
    findings = [finding for split, reading in readings.items() for finding in _drop_empty(split, reading)]
    examples = [line for reading in readings.values() for line in _examples(reading, languages)]
    _process(readings, languages, steps)
    _hold_out(readings, held_out)
    findings += check_pairs(readings, drop)
    corpus = store_readings(workspace, name, languages, readings, steps, bleu_tokenizer)
    notes = examples + [note for reading in readings.values() for note in reading.notes]
    kept = {finding.problem for finding in findings if finding.split == "train" and not finding.dropped}
    if droppable := [problem for problem in get_args(Droppable) if problem in kept]:
        notes.append(f"to drop the training pairs reported as kept, add --drop {' '.join(droppable)}")
    if any(finding.problem == "unicode" for finding in findings):
        notes.append("to write every accented letter in one way, add --nfc")
    return Prepared(corpus, findings, notes)


def check_pairs(readings: Mapping[Split, Reading], drop: Collection[Droppable] = ()) -> list[Finding]:
    """Run every check, and take the problems named in `drop` out of the training pairs."""
    everything = [row for reading in readings.values() for row in reading.rows]
    findings = []
    for split in SPLITS:
        reading = readings[split]
        complete = [row for row in reading.rows if row.source and row.target]
        found: dict[Problem, list[Row]] = {
            "duplicate": checks.duplicates(reading.rows),
            "long": checks.over_long(reading.rows),
            "ratio": checks.badly_proportioned(complete),
            "unicode": checks.mixed_normalization(reading.rows, everything),
        }
        if split == "train":
            found["overlap"] = checks.overlapping(reading.rows, readings["valid"].rows + readings["test"].rows)
        findings += _settle(split, reading, found, drop if split == "train" else ())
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
) -> Corpus:
    """Store text that `steps` have been applied to, labeled with the form it has."""
    splits = {split: [(row.source, row.target) for row in readings[split].rows] for split in SPLITS}
    sources, targets = ([pair[side] for split in SPLITS for pair in splits[split]] for side in (0, 1))
    held_out_sources = sources[len(splits["train"]) :]
    tokenized = "tokenize" in steps or forms.is_tokenized(targets)
    return store_corpus(
        workspace,
        name,
        languages,
        splits,
        tokenized=tokenized,
        lowercased="lowercase" in steps or forms.is_lowercased(sources + targets),
        bleu_tokenizer=bleu_tokenizer or forms.fitting_bleu_tokenizer(targets, languages[1], tokenized),
        moses_source="tokenize" in steps or forms.is_moses_tokenized(held_out_sources, languages[0]),
        processing=[step for step in get_args(Step) if step in steps],
    )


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
    found: dict[Problem, list[Row]] = {
        "blank": [row for row in reading.rows if not row.source and not row.target],
        "empty": [row for row in reading.rows if bool(row.source) != bool(row.target)],
    }
    # A test line with one empty side still counts in the score; a row with nothing in it is no pair at all.
    return _settle(split, reading, found, list(found) if split == "train" else ["blank"])


def _settle(
    split: Split, reading: Reading, found: Mapping[Problem, Sequence[Row]], drop: Collection[Problem]
) -> list[Finding]:
    # By identity, because rows on one line of a file can be equal.
    dropped = {id(row) for problem in drop for row in found[problem]}
    reading.rows = [row for row in reading.rows if id(row) not in dropped]
    return [
        Finding(problem, split, reading.origin, [row.line for row in rows], problem in drop)
        for problem, rows in found.items()
        if rows
    ]


def _process(readings: Mapping[Split, Reading], languages: Languages, steps: Collection[Step]) -> None:
    for reading in readings.values():
        lines, sources, targets = zip(*reading.rows, strict=True)
        sides = _process_side(sources, languages[0], steps), _process_side(targets, languages[1], steps)
        reading.rows = list(map(Row, lines, *sides))


def _process_side(lines: Sequence[str], language: str, steps: Collection[Step]) -> Sequence[str]:
    if "nfc" in steps:
        lines = [unicodedata.normalize("NFC", line) for line in lines]
    if "tokenize" in steps:
        tokenize = moses.ensure_tokenized if forms.is_tokenized(lines) else moses.tokenize
        lines = [tokenize(line, language) or line for line in lines]
    return [line.lower() for line in lines] if "lowercase" in steps else lines


def _hold_out(readings: dict[Split, Reading], pairs: int | None) -> None:
    """Move pairs from training to each missing split, so that no source is in two splits."""
    train = readings["train"]
    missing = [split for split in SPLITS if split not in readings]
    if pairs is not None and (pairs < 1 or not missing):
        raise InputError("--held-out must be 1 or more, and needs --valid or --test to be left out")
    if not missing:
        return
    pairs = pairs or max(1, min(HELD_OUT_PAIRS, len(train.rows) // 10))
    keys = list(map(source_key, train.rows))
    groups = defaultdict(list)
    for key, row in zip(keys, train.rows, strict=True):
        groups[key].append(row)
    given = {source_key(row) for split, reading in readings.items() if split != "train" for row in reading.rows}
    # Ranked by a hash, so that the choice is the same everywhere. Repeated sources go last: they would skew a score.
    ranked = sorted(
        groups.keys() - given, key=lambda key: (len(groups[key]) > 1, hashlib.sha256(key.encode()).digest())
    )
    candidates = iter(ranked)
    split_of: dict[str, Split] = {}
    for split in missing:
        taken = 0
        while taken < pairs and (candidate := next(candidates, None)) is not None:
            split_of[candidate] = split
            taken += len(groups[candidate])
        if taken < pairs or len(split_of) == len(groups):
            raise InputError(
                f"{train.origin}: {len(groups):,} different source sentences are too few to hold out "
                f"{pairs:,} for {' and '.join(missing)} and train on the rest"
            )
    placed = [(split_of.get(key, "train"), row) for key, row in zip(keys, train.rows, strict=True)]
    for split in missing:
        readings[split] = Reading(train.origin, [row for place, row in placed if place == split])
        train.notes.append(f"held out {len(readings[split].rows):,} pairs of {train.origin} as the {split} set")
    train.rows = [row for place, row in placed if place == "train"]
