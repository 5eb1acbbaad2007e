"""Reading one split from a bilingual file, or from the prefix of two line-aligned files."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from lowres.core.errors import InputError
from lowres.data.readers.files import Reading, has_letters, read_text, split_lines
from lowres.data.readers.json_lines import read_json_lines
from lowres.data.readers.languages import Languages, find_language, is_language
from lowres.data.readers.tables import read_table
from lowres.data.readers.tmx import read_tmx

READERS: dict[str, Callable[[Path, Languages], Reading]] = {
    "tsv": partial(read_table, expected_delimiter="\t"),
    "txt": partial(read_table, expected_delimiter="\t"),
    "csv": partial(read_table, expected_delimiter=","),
    "jsonl": read_json_lines,
    "ndjson": read_json_lines,
    "json": read_json_lines,
    "tmx": read_tmx,
    "xml": read_tmx,
}
EXPLAINED_ROWS = 10


def read_split(path: Path, languages: Languages, skip_bad_rows: bool = False) -> Reading:
    kind = _plain_name(path).rpartition(".")[2].lower()
    if path.is_file() and kind in READERS:
        reading = READERS[kind](path, languages)
        _refuse_numbers(reading, languages)
    else:
        reading = _read_aligned(*_aligned_files(path, languages))
    pairs = sum(bool(row.source and row.target) for row in reading.rows)
    if reading.faults:
        _settle_bad_rows(reading, pairs, skip_bad_rows)
    if not pairs:
        raise InputError(f"{reading.origin}: found no sentence pair with text on both sides")
    return reading


def _settle_bad_rows(reading: Reading, pairs: int, skip: bool) -> None:
    faults = [message for _, message in sorted(reading.faults, key=lambda fault: fault[0])]
    rows = f"{len(faults):,} bad row{'s' * (len(faults) > 1)}"
    if len(faults) > pairs:  # the file is of another form, and the rest may only seem to be pairs
        raise InputError(faults[0] + f" (the file has {rows} and {pairs:,} good)" * (len(faults) > 1))
    if not skip:
        raise InputError(f"{faults[0]}; --skip-bad-rows leaves out the {rows} and reads the other {pairs:,}")
    reading.notes += [f"skipped {fault}" for fault in faults[:EXPLAINED_ROWS]]
    if len(faults) > EXPLAINED_ROWS:
        lines = ", ".join(map(str, reading.skipped))
        reading.notes.append(f"{reading.origin}: skipped {rows} in all, on lines {lines}")


def _refuse_numbers(reading: Reading, languages: Languages) -> None:
    """Ids or scores are easily taken for a side when the file lacks one of the languages."""
    rows = [row for row in reading.rows if row.source and row.target]
    for language, texts in zip(languages, ([row.source for row in rows], [row.target for row in rows]), strict=True):
        numbers = [row.line for row, text in zip(rows, texts, strict=True) if not has_letters(text)]
        if is_language(language) and len(numbers) > max(1, len(rows) / 2):
            raise InputError(
                f"{reading.origin}, line {numbers[0]:,}: the column read as {language} holds numbers, not sentences; "
                "each side needs a column or key of its own, named in --langs"
            )


def _plain_name(path: Path) -> str:
    return path.stem if path.suffix.lower() == ".gz" else path.name


def _aligned_files(prefix: Path, languages: Languages) -> tuple[Path, Path]:
    start = prefix.name.removesuffix(".") + "."
    neighbors = sorted(prefix.parent.iterdir(), reverse=True) if prefix.parent.is_dir() else []
    # In reverse order, a plain file replaces its gzipped twin.
    files = {
        _plain_name(path).removeprefix(start).removesuffix(".txt"): path
        for path in neighbors
        if path.name.startswith(start) and path.is_file()
    }
    endings = list(files)
    source, target = (find_language(endings, language, f"{prefix}.*") for language in languages)
    if source is not None and target is not None and source != target:
        return files[endings[source]], files[endings[target]]
    wanted = [prefix.parent / f"{start}{language}" for language in languages]
    if prefix.is_file():
        raise InputError(
            f"{prefix} is not a .tsv, .csv, .jsonl or .tmx file; save it as one of those, or for two line-aligned "
            f"files give their name without the final .{languages[0]} and .{languages[1]}"
        )
    if source is None and target is None:
        found = f"; found {', '.join(sorted(path.name for path in files.values())[:6])}" if files else ""
        raise InputError(f"there is neither a file {prefix} nor the two files {wanted[0]} and {wanted[1]}{found}")
    raise InputError(f"{wanted[0 if source is None else 1]} is missing; each of the two languages needs its own file")


def _read_aligned(source_path: Path, target_path: Path) -> Reading:
    sources, targets = (split_lines(read_text(path)) for path in (source_path, target_path))
    if len(sources) != len(targets) and _last_text_line(sources) != _last_text_line(targets):
        raise InputError(
            f"{source_path} has {len(sources):,} lines but {target_path} has {len(targets):,}; "
            "each line must pair with the same line of the other file"
        )
    reading = Reading(f"{source_path} and {target_path.name}", [])
    # Whatever one file has beyond the other's end is blank.
    for line, (source, target) in enumerate(zip(sources, targets, strict=False), 1):
        reading.add(line, source, target)
    return reading


def _last_text_line(lines: list[str]) -> int:
    return next((number for number in range(len(lines), 0, -1) if lines[number - 1].strip()), 0)
