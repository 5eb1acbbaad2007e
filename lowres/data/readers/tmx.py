"""Reading TMX translation memories, in the encoding that the file declares."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lxml import etree

from lowres.core.errors import InputError
from lowres.data.readers.files import Reading, read_bytes
from lowres.data.readers.languages import Languages, find_language, find_variants

MAX_UNIT_BYTES = 10_000_000
CHUNK_BYTES = 2**16
SHOWN_LANGUAGES = 20
XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
# These hold the formatting codes of the original document, not its words.
NATIVE_CODE = ("{*}bpt", "{*}ept", "{*}it", "{*}ph", "{*}ut")
BREAK_CODE = re.compile(r"<(w:)?(br|tab)\b", re.IGNORECASE)


def read_tmx(path: Path, languages: Languages) -> Reading:
    reading = Reading(str(path), [])
    seen: set[str] = set()
    missing = set(languages)
    with_choice, with_varieties = [], []
    for unit in _units(path):
        line, variants = unit.sourceline, unit.findall("{*}tuv")
        labels = [variant.get(XML_LANG) or variant.get("lang", "") for variant in variants]
        if len(seen) < SHOWN_LANGUAGES:
            seen.update(labels)
        sides = [find_variants(labels, language) for language in languages]
        if shared := {*sides[0]} & {*sides[1]}:
            reading.skip(line, f"{labels[min(shared)]!r} could be either {' or '.join(languages)}")
            continue
        missing -= {language for language, side in zip(languages, sides, strict=True) if side}
        if max(map(len, sides)) > 1:
            with_choice.append(line)
        if any(len({labels[index].lower() for index in side}) > 1 for side in sides):
            with_varieties.append((line, list(dict.fromkeys(labels))))
        source, target = (next(filter(str.strip, (_segment(variants[i]) for i in side)), "") for side in sides)
        reading.add(line, source, target)
    if missing and not reading.faults:
        shown = ", ".join(sorted(seen)[:SHOWN_LANGUAGES])
        found = f"its languages are {shown}" if seen else "it has no TMX <tu> element"
        raise InputError(f"{path} has no text in {' or '.join(sorted(missing))}; {found}")
    if len(with_varieties) > len(reading.rows) / 2:  # a memory in both en-US and en-GB: the user must choose
        line, labels = with_varieties[0]
        for language in languages:
            find_language(labels, language, f"{path}, line {line:,}")
    if with_choice:
        reading.notes.append(
            f"{path}, line {with_choice[0]:,}: read the first of several variants in one language, "
            f"as in {len(with_choice):,} of {len(reading.rows):,} units"
        )
    return reading


def _units(path: Path) -> Iterator[Any]:
    """Each unit, with at most MAX_UNIT_BYTES of the document in memory as elements."""
    content = read_bytes(path)
    # Entities that point at other files or addresses are never followed.
    parser = etree.XMLPullParser(tag="{*}tu", resolve_entities="internal", no_network=True)
    line, last_end = 1, 0
    try:
        for start in range(0, len(content), CHUNK_BYTES):
            if start - last_end > MAX_UNIT_BYTES:
                limit = f"the limit of {MAX_UNIT_BYTES // 10**6} MB"
                raise InputError(f"{path}, line {line:,}: no further TMX <tu> element ends within {limit}")
            parser.feed(content[start : start + CHUNK_BYTES])
            for _, unit in parser.read_events():
                yield unit
                line, last_end = unit.sourceline, start
                _forget_up_to(unit)
        parser.close()
    except etree.XMLSyntaxError as error:
        cause = " ".join(error.msg.split())
        raise InputError(f"{path}, line {max(error.lineno or 1, 1):,}: not well-formed XML: {cause}") from None


def _forget_up_to(element: Any) -> None:
    element.clear()
    for parent in element.iterancestors():
        while element.getprevious() is not None:
            del parent[0]
        element = parent


def _segment(variant: Any) -> str:
    segment = variant.find("{*}seg")
    if segment is None:
        return ""
    for code in segment.iter(*NATIVE_CODE):
        if code.get("type") in ("lb", "pb") or BREAK_CODE.search(code.text or ""):
            code.tail = f" {code.tail or ''}"
    etree.strip_elements(segment, *NATIVE_CODE, etree.Comment, etree.ProcessingInstruction, with_tail=False)
    return "".join(segment.itertext())
