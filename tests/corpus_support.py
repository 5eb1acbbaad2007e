"""Sentence pairs, and writers that save them as other tools would."""

import csv
import io
import json
from xml.sax.saxutils import escape

PAIRS = [
    ("Der Zug fährt um acht Uhr ab.", "The train leaves at eight."),
    ('"Komm her", sagte sie.', '"Come here," she said.'),
    ("Äpfel, Birnen; und Käse & Brot", "Apples, pears; and cheese & bread"),
    ('"Das ist ein Anfang', '"This is a start'),
    ("Es kostet 3,50 € <netto>.", "It costs €3.50 <net>."),
    ('und das ist das Ende."', 'and this is the end."'),
    ("NA", "null"),
    ("Wir sehen uns morgen früh.", "See you tomorrow morning."),
]


def plain_tsv(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def quoted(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def json_lines(pairs, keys=("de", "en"), nested=False, **options):
    records = [dict(zip(keys, pair, strict=True)) for pair in pairs]
    return "".join(json.dumps({"translation": one} if nested else one, **options) + "\n" for one in records)


def tmx(pairs, languages=("de", "en"), encoding="UTF-8"):
    units = "".join(
        "<tu>"
        + "".join(
            f'<tuv xml:lang="{language}"><seg>{escape(text)}</seg></tuv>'
            for language, text in zip(languages, pair, strict=True)
        )
        + "</tu>\n"
        for pair in pairs
    )
    return f'<?xml version="1.0" encoding="{encoding}"?>\n<tmx version="1.4"><header/><body>\n{units}</body></tmx>\n'


def write_aligned(prefix, pairs, languages=("de", "en")):
    for side, language in enumerate(languages):
        prefix.with_name(f"{prefix.name}.{language}").write_bytes("".join(f"{pair[side]}\n" for pair in pairs).encode())
    return prefix


def numbered(count, start=0):
    return [(f"Das ist Satz Nummer {number}.", f"This is sentence {number}.") for number in range(start, start + count)]
