"""Preparing an IWSLT corpus from its archive, in the steps that made the split everyone reports on."""

import html
import re
import shlex
import unicodedata
from collections.abc import Mapping
from pathlib import Path

from lowres.core.errors import InputError
from lowres.core.messages import progress, warn
from lowres.core.settings.loading import shipped_folder
from lowres.data.corpora import moses
from lowres.data.corpora.definitions import DEFINITIONS, Definition, load_definition
from lowres.data.corpora.preparation import Prepared, check_pairs, store_readings
from lowres.data.readers.archive import download, fingerprint, unpack
from lowres.data.readers.files import NumberedPair, Reading, decode, read_bytes, sentence, split_lines
from lowres.store.corpora import SPLITS, BleuTokenizer, Split
from lowres.store.identity import ID_LENGTH, digest_of
from lowres.store.workspace import Workspace, check_name, write_bytes

METADATA = re.compile(r"<(url|talkid|keywords|speaker|reviewer|translator)[ >]|^\s*</?(doc|transcript)\b[^>]*>\s*$")
TEXT_TAGS = re.compile(r"</?(title|description)>")
SEGMENT = re.compile(r"<seg id=[^>]*>(.*)</seg>")
ENTITY = re.compile(r"&#?\w+;")
COUNT_TOLERANCE = 0.01

NumberedLines = list[tuple[int, str]]


def prepare_defined(
    workspace: Workspace,
    definition_path: Path,
    archive_path: Path | None = None,
    bleu_tokenizer: BleuTokenizer | None = None,
) -> Prepared:
    name = check_name(definition_path.stem, "corpus")
    definition = load_definition(definition_path)
    files = _fetch(workspace, definition, definition_path, archive_path)
    readings, notes = _training_splits(definition, files)
    readings["test"] = _test_split(definition, files)
    differences = _differences(definition, readings, definition_path)
    findings = check_pairs(readings)
    originals = [archive_path or _kept_archive(workspace, definition)]
    steps = definition.processing
    corpus = store_readings(workspace, name, definition.languages, readings, steps, bleu_tokenizer, originals)
    if differences:
        warn(f"{name} is close to the standard split but not the same, so say so beside its scores: {differences}")
    return Prepared(corpus, findings, notes)


def _fetch(workspace: Workspace, definition: Definition, path: Path, archive_path: Path | None) -> dict[str, bytes]:
    """The verified files. The archive is kept, so that the other splits and directions need no download."""
    archive = definition.archive
    names = [f"{definition.train}.{language}" for language in definition.languages]
    names += [f"{part}.{language}.xml" for part in definition.test for language in definition.languages]
    kept = _kept_archive(workspace, definition)
    if archive_path:
        content = read_bytes(archive_path, unzip=False)
        files = unpack(content, names, archive, archive_path)
    else:
        try:
            if kept.exists():
                return unpack(read_bytes(kept, unzip=False), names, archive, kept)
            content = download(archive.url)
            files = unpack(content, names, archive, archive.url)
        except InputError as error:
            shipped = path.parent == shipped_folder(DEFINITIONS)
            command = f"lowres prepare {path.stem if shipped else shlex.quote(str(path))} --archive FILE"
            raise InputError(f"{error}; get the archive by hand and run `{command}`") from None
    workspace.create()
    write_bytes(kept, content, [archive_path] if archive_path else [])
    return files


def _kept_archive(workspace: Workspace, definition: Definition) -> Path:
    return workspace.root / "downloads" / f"{digest_of(definition.archive.model_dump())[:ID_LENGTH]}.tgz"


def _training_splits(definition: Definition, files: Mapping[str, bytes]) -> tuple[dict[Split, Reading], list[str]]:
    names = [f"{definition.train}.{language}" for language in definition.languages]
    rows = _pair(names, [_tagged_lines(files[name], name) for name in names])
    kept = []
    with progress(f"tokenizing {definition.train}", len(rows)) as show:
        for done, row in enumerate(rows, 1):
            # Every variant filters by Moses tokens, so that all hold the same sentences.
            tokenized = _tokenize(row, definition)
            shorter, longer = sorted(len(text.split()) for text in (tokenized.source, tokenized.target))
            if shorter and longer <= definition.max_tokens and longer / shorter <= definition.max_ratio:
                kept.append(_finish(tokenized if "tokenize" in definition.processing else _unescape(row), definition))
            show(done, "")
    origin, every = " and ".join(names), definition.valid_every
    if len(kept) < every:
        raise InputError(f"{origin}: {len(kept):,} usable pairs are too few to hold out one in {every}")
    readings: dict[Split, Reading] = {
        "train": Reading(origin, [row for number, row in enumerate(kept, 1) if number % every]),
        "valid": Reading(origin, kept[every - 1 :: every]),
    }
    note = (
        f"{origin}: dropped {len(rows) - len(kept):,} of {len(rows):,} pairs that are empty, longer than "
        f"{definition.max_tokens} tokens or above a length ratio of {definition.max_ratio:g}"
    )
    return readings, [note]


def _test_split(definition: Definition, files: Mapping[str, bytes]) -> Reading:
    rows: list[NumberedPair] = []
    for part in definition.test:
        names = [f"{part}.{language}.xml" for language in definition.languages]
        for _, source, target in _pair(names, [_segments(files[name], name) for name in names]):
            if "tokenize" in definition.processing:
                row = _tokenize(
                    NumberedPair(len(rows) + 1, source.replace("’", "'"), target.replace("’", "'")), definition
                )
            else:
                row = _unescape(NumberedPair(len(rows) + 1, source, target))
            rows.append(_finish(row, definition))
    return Reading("the joined test set", rows)


def _tagged_lines(content: bytes, name: str) -> NumberedLines:
    lines = enumerate(split_lines(decode(content, name)), 1)
    return [(line, sentence(TEXT_TAGS.sub("", text), name, line)) for line, text in lines if not METADATA.search(text)]


def _segments(content: bytes, name: str) -> NumberedLines:
    # Not an XML parser: the standard test set keeps "&amp;" as it stands, and some years' files are not well-formed.
    lines = enumerate(split_lines(decode(content, name)), 1)
    found = [(line, match[1]) for line, text in lines if (match := SEGMENT.search(sentence(text, name, line)))]
    if not found:
        raise InputError(f"{name} in the archive has no <seg> element")
    return [(line, text.strip()) for line, text in found]


def _pair(names: list[str], sides: list[NumberedLines]) -> list[NumberedPair]:
    sources, targets = sides
    if len(sources) != len(targets):
        raise InputError(f"{names[0]} has {len(sources):,} sentences but {names[1]} has {len(targets):,}")
    return [NumberedPair(line, source, target) for (line, source), (_, target) in zip(sources, targets, strict=True)]


def _tokenize(row: NumberedPair, definition: Definition) -> NumberedPair:
    source, target = definition.languages
    return NumberedPair(
        row.line,
        moses.tokenize(row.source, source, split_marks=True),
        moses.tokenize(row.target, target, split_marks=True),
    )


def _unescape(row: NumberedPair) -> NumberedPair:
    # Whole entities only: html.unescape alone would also read the "&reg" of "AT&regions".
    sides = (ENTITY.sub(lambda entity: html.unescape(entity[0]), text) for text in (row.source, row.target))
    return NumberedPair(row.line, *(sentence(text, "the archive", row.line) for text in sides))


def _finish(row: NumberedPair, definition: Definition) -> NumberedPair:
    sides = [row.source, row.target]
    if "nfc" in definition.processing:
        sides = [unicodedata.normalize("NFC", text) for text in sides]
    return NumberedPair(row.line, *(map(str.lower, sides) if "lowercase" in definition.processing else sides))


def _differences(definition: Definition, readings: Mapping[Split, Reading], path: Path) -> str:
    """How the result departs from what the definition expects. Counts that are far off are an error."""
    differences = []
    for split in SPLITS:
        rows = readings[split].rows
        expected = definition.expected.pairs.get(split, len(rows))
        if len(rows) != expected:
            differences.append(f"{split} has {len(rows):,} pairs, not {expected:,}")
            # A tokenizer that differs on a few lines moves a few pairs across the filters, but no test line.
            if split == "test" or abs(len(rows) - expected) > COUNT_TOLERANCE * expected:
                raise InputError(f"{differences[-1]} as {path} expects; the archive or the definition is wrong")
            continue
        sides = [row.source for row in rows], [row.target for row in rows]
        for language, lines in zip(definition.languages, sides, strict=True):
            found = fingerprint("".join(f"{line}\n" for line in lines).encode())
            if definition.expected.files.get(f"{split}.{language}", found) != found:
                differences.append(f"the text of {split}.{language} has another fingerprint")
    return "; ".join(differences)
