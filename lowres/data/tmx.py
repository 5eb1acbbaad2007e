"""Reading TMX translation memories, in the encoding that the file declares."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lxml import etree

from lowres.data.files import Reading, make_row, read_bytes
from lowres.data.languages import Languages, find_language
from lowres.errors import InputError

XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
# These hold the formatting codes of the original document, not its words.
NATIVE_CODE = ("{*}bpt", "{*}ept", "{*}it", "{*}ph", "{*}ut")
BREAK_CODE = re.compile(r"<(w:)?(br|tab)\b", re.IGNORECASE)


def read_tmx(path: Path, languages: Languages) -> Reading:
    rows = []
    seen: set[str] = set()
    missing = set(languages)
    for unit in _units(path):
        where = f"{path}, line {unit.sourceline:,}"
        variants = unit.findall("{*}tuv")
        labels = [variant.get(XML_LANG) or variant.get("lang", "") for variant in variants]
        seen.update(labels)
        positions = [find_language(labels, language, where) for language in languages]
        if positions[0] is not None and positions[0] == positions[1]:
            raise InputError(f"{where}: {labels[positions[0]]!r} could be either {' or '.join(languages)}")
        missing -= {language for language, position in zip(languages, positions, strict=True) if position is not None}
        source, target = ("" if position is None else _segment(variants[position]) for position in positions)
        rows.append(make_row(source, target, path, unit.sourceline))
    if missing:
        found = f"its languages are {', '.join(sorted(seen)[:20])}" if seen else "it has no TMX <tu> element"
        raise InputError(f"{path} has no text in {' or '.join(sorted(missing))}; {found}")
    return Reading(str(path), rows)


def _units(path: Path) -> Iterator[Any]:
    content = io.BytesIO(read_bytes(path))
    try:
        # Entities that point at other files or addresses are never followed.
        for _, unit in etree.iterparse(content, tag="{*}tu", resolve_entities="internal", no_network=True):
            yield unit
            unit.clear()
    except etree.XMLSyntaxError as error:
        cause = " ".join(error.msg.split())
        raise InputError(f"{path}, line {max(error.lineno or 1, 1):,}: not well-formed XML: {cause}") from None


def _segment(variant: Any) -> str:
    segment = variant.find("{*}seg")
    if segment is None:
        return ""
    for code in segment.iter(*NATIVE_CODE):
        if code.get("type") in ("lb", "pb") or BREAK_CODE.search(code.text or ""):
            code.tail = f" {code.tail or ''}"
    etree.strip_elements(segment, *NATIVE_CODE, etree.Comment, etree.ProcessingInstruction, with_tail=False)
    return "".join(segment.itertext())
