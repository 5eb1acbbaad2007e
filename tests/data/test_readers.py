import csv
import gzip
import json

import pytest
from corpus_support import PAIRS, json_lines, plain_tsv, quoted, tmx, write_aligned
from hypothesis import given
from hypothesis import strategies as st

from lowres.core.errors import InputError
from lowres.data.readers import files
from lowres.data.readers.splits import read_split

HEADER = ("de", "en")
TABLE = [HEADER, *PAIRS]


def read(path, languages=HEADER):
    return [(row.source, row.target) for row in read_split(path, languages).rows]


def save(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


FORMS = {
    "header.tsv": plain_tsv(TABLE),
    "no-header.tsv": plain_tsv(PAIRS),
    "tabs.txt": plain_tsv(PAIRS),
    "tabs.csv": plain_tsv(PAIRS),
    "UPPER.TSV": plain_tsv(TABLE),
    "pandas.tsv": quoted(TABLE, delimiter="\t"),
    "all-quoted.tsv": quoted(TABLE, delimiter="\t", quoting=csv.QUOTE_ALL),
    "swapped.tsv": plain_tsv(row[::-1] for row in TABLE),
    "regions.tsv": plain_tsv([("DE_de", "EN-US"), *PAIRS]),
    "three-letters.tsv": plain_tsv([("deu", "eng"), *PAIRS]),
    "scripts.tsv": plain_tsv([("deu_Latn", "eng_Latn"), *PAIRS]),
    "names.tsv": plain_tsv(row[::-1] for row in [("Deutsch", "English (US)"), *PAIRS]),
    "decorated.tsv": plain_tsv([("Source text (German)", "en_text"), *PAIRS]),
    "roles.tsv": plain_tsv(row[::-1] for row in [("Source", "Target"), *PAIRS]),
    "generic.tsv": plain_tsv([("sentence1", "sentence2"), *PAIRS]),
    "text-translation.tsv": plain_tsv([("text", "translation"), *PAIRS]),
    "flattened.tsv": plain_tsv([("translation.de", "translation.en"), *PAIRS]),
    "title-of-languages.csv": "English,German\n" + quoted(TABLE),
    "title.tsv": "My corpus, version 2\n\n" + plain_tsv(TABLE),
    "title-no-header.tsv": "My corpus\n" + plain_tsv(PAIRS),
    "empty-rows.tsv": "\n" + plain_tsv(TABLE).replace("\n", "\n\t\n \n"),
    "joined.tsv": plain_tsv(TABLE[:4]) + plain_tsv([HEADER, *TABLE[4:]]),
    "extra-columns.tsv": plain_tsv([("id", "en_score", *HEADER, "note"), *(("7", "0.5", *pair, "") for pair in PAIRS)]),
    "ids-no-header.tsv": plain_tsv((f"s{number}", *pair) for number, pair in enumerate(PAIRS)),
    "credits-no-header.tsv": plain_tsv((*pair, f"CC BY, user {number}") for number, pair in enumerate(PAIRS)),
    "labels-no-header.tsv": plain_tsv(("daily news", *pair) for pair in PAIRS),
    "plurals.tsv": plain_tsv(row[::-1] for row in [("German words/sentences", "English sentences"), *PAIRS]),
    "colons.tsv": plain_tsv(row[::-1] for row in [("German:", "EnglishText"), *PAIRS]),
    "roles-below-title.tsv": "Exported:\t2024-05-01\n" + plain_tsv(row[::-1] for row in [("Source", "Target"), *PAIRS]),
    "tagged.tsv": plain_tsv(("deu", "eng", *pair) for pair in PAIRS),
    "tagged-swapped.tsv": plain_tsv(("7", "eng", en, "deu", de) for de, en in PAIRS),
    "tagged.csv": quoted([("src_lang", "tgt_lang", "source", "target"), *(("de", "en", *pair) for pair in PAIRS)]),
    "tagged-and-named.csv": quoted([("from", "to", *HEADER), *(("de", "en", *pair) for pair in PAIRS)]),
    "addresses.tsv": plain_tsv((f"http://a.de/{'x' * n}", *pair, "0.7") for n, pair in enumerate(PAIRS)),
    "pandas-unnamed.csv": quoted([("", 0, 1), *((number, *pair) for number, pair in enumerate(PAIRS))]),
    "r-unnamed.csv": quoted([("V1", "V2"), *PAIRS], quoting=csv.QUOTE_ALL),
    "joined-with-marks.csv": quoted(TABLE[:4]) + "\ufeff" + quoted([HEADER, *TABLE[4:]]),
    "header.csv": quoted(TABLE),
    "no-header.csv": quoted(PAIRS),
    "semicolons.csv": quoted(TABLE, delimiter=";"),
    "semicolons-no-header.csv": quoted(PAIRS, delimiter=";"),
    "excel.csv": "sep=;\nMy corpus;;\n;;\n" + quoted(((*row, "") for row in TABLE), delimiter=";"),
    "index.csv": quoted([("", *HEADER), *((number, *pair) for number, pair in enumerate(PAIRS))]),
    "wrapped-cells.csv": quoted([text.replace(" ", "\n", 1) for text in row] for row in TABLE),
    "flat.jsonl": json_lines(PAIRS),
    "nested.jsonl": json_lines(PAIRS, nested=True, ensure_ascii=False),
    "regions.jsonl": json_lines(PAIRS, ("de-DE", "EN-US")),
    "roles.jsonl": json_lines(PAIRS, ("input", "output")),
    "indented.json": json_lines(PAIRS, indent=2),
    "array.json": json.dumps([{"id": 1, "de": de, "en": en} for de, en in PAIRS], indent=1),
    "plain.tmx": tmx(PAIRS),
    "regions.tmx": tmx([pair[::-1] for pair in PAIRS], ("EN-US", "de-DE")),
    "old.tmx": tmx(PAIRS).replace("xml:lang", "lang").replace("<tmx", '<!DOCTYPE tmx SYSTEM "tmx11.dtd">\n<tmx'),
    "namespace.tmx": tmx(PAIRS).replace("<tmx", '<tmx xmlns="http://www.lisa.org/tmx14"'),
    "markup.tmx": tmx(PAIRS).replace("Zug", '<bpt i="1">&lt;b></bpt><hi>Zug</hi><ept i="1">&lt;/b></ept><!-- x -->'),
}
SAVINGS = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "crcrlf": lambda text: text.replace("\n", "\r\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no final newline": lambda text: text.removesuffix("\n"),
    "blank lines at the end": lambda text: text + "\n\n",
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_pairs_however_it_was_saved(tmp_path, name):
    for saving, change in SAVINGS.items():
        content = change(FORMS[name]).encode()
        assert read(save(tmp_path, name, content)) == PAIRS, saving
        assert read(save(tmp_path, f"{name}.gz", gzip.compress(content))) == PAIRS, saving


@pytest.mark.parametrize("saving", SAVINGS)
def test_one_of_two_aligned_files_may_be_saved_in_another_way(tmp_path, saving):
    english = write_aligned(tmp_path / "train", PAIRS).with_suffix(".en")
    save(tmp_path, "train.EN-US.gz", gzip.compress(SAVINGS[saving](english.read_text("utf-8")).encode()))
    english.unlink()
    assert read(tmp_path / "train") == PAIRS


@pytest.mark.parametrize("encoding", ["UTF-16", "windows-1252", "ISO-8859-15", "GB18030"])
def test_tmx_is_read_in_the_encoding_it_declares(tmp_path, encoding):
    assert read(save(tmp_path, "a.tmx", tmx(PAIRS, encoding=encoding).encode(encoding))) == PAIRS


@pytest.mark.parametrize("stray", ["\r", "\x85", "\u2028", "\x0b", "\x0c", "\x1c"])
def test_only_a_line_feed_ends_a_line(tmp_path, stray):
    pairs = [(f"eins{stray}zwei", "one two"), ("drei", "three")]
    expected = [("eins zwei", "one two"), ("drei", "three")]
    assert read(write_aligned(tmp_path / "a", pairs)) == expected
    assert read(save(tmp_path, "a.tsv", plain_tsv(pairs))) == expected


@pytest.mark.parametrize(
    "pairs",
    [
        [('"Hallo."', '"Hello."'), ("Guten Tag", "Good day")],
        [("Eins zwei", '"One two'), ('drei vier"', "three four")],
        [('"Eins zwei', "One two"), ("drei vier", "three four"), ('fünf sechs"', "five six")],
        [('"Ja, gut"', "Yes"), ("Nein danke", "No thanks")],
    ],
)
def test_quotes_in_a_plain_tsv_file_are_text(tmp_path, pairs):
    assert read(save(tmp_path, "a.tsv", plain_tsv(pairs))) == pairs


def test_quotes_that_excel_puts_around_commas_are_not_text(tmp_path):
    text = 'de\ten\n"Ja, gut"\t"Yes, fine"\n"Nein, nie"\tNever\nDanke\tThanks\n'
    assert read(save(tmp_path, "a.txt", text)) == [
        ("Ja, gut", "Yes, fine"),
        ("Nein, nie", "Never"),
        ("Danke", "Thanks"),
    ]


def test_a_first_row_of_single_words_is_a_pair_and_not_a_header(tmp_path):
    pairs = [("Hallo", "Hello"), ("Deutsch lernen", "English beer"), *PAIRS]
    assert read(save(tmp_path, "a.tsv", plain_tsv(pairs))) == pairs


def test_a_pair_that_reads_like_a_header_is_kept_below_the_top(tmp_path):
    pairs = [PAIRS[0], ("Original", "Original"), ("Deutsch", "German"), *PAIRS[1:]]
    assert read(save(tmp_path, "a.tsv", plain_tsv(pairs))) == pairs
    assert read(save(tmp_path, "a.tsv", plain_tsv([HEADER, ("Deutsch", "German")]))) == [("Deutsch", "German")]


def test_a_first_row_that_may_be_an_unknown_header_is_pointed_out(tmp_path):
    path = save(tmp_path, "a.tsv", plain_tsv([("Frage", "Antwort"), *PAIRS]))
    (note,) = read_split(path, HEADER).notes
    assert "a.tsv, line 1: read as a pair; if it is a header" in note
    assert read(path, ("Frage", "Antwort")) == PAIRS


def test_short_sentences_are_not_passed_over_for_their_credits(tmp_path):
    pairs = [("Go.", "Иди."), ("Go.", "Идите."), ("Hi.", "Привет!"), ("Hi.", "Здравствуйте.")]
    text = plain_tsv((*pair, f"CC-BY 2.0 Attribution: #{number}") for number, pair in enumerate(pairs))
    assert read(save(tmp_path, "rus.txt", text), ("en", "ru")) == pairs


@pytest.mark.parametrize(("code", "numbers", "name"), [("id", "id", "ind"), ("no", "No", "Norwegian")])
def test_row_numbers_are_not_taken_for_indonesian_or_norwegian(tmp_path, code, numbers, name):
    rows = [(str(number), *pair) for number, pair in enumerate(PAIRS)]
    assert read(save(tmp_path, "a.csv", quoted([(numbers, name, "en"), *rows])), (code, "en")) == PAIRS
    assert read(save(tmp_path, "a.jsonl", json_lines(rows, (numbers, name, "en"))), (code, "en")) == PAIRS
    assert read(save(tmp_path, "a.csv", quoted([(code, "en"), *PAIRS])), (code, "en")) == PAIRS


def test_numbers_can_be_a_side_that_is_no_language(tmp_path):
    pairs = [("1", "one"), ("2", "two"), ("3", "three")]
    assert read(save(tmp_path, "a.tsv", plain_tsv(pairs)), ("digits", "words")) == pairs


@pytest.mark.parametrize("between", ["\nJa.\tYes.\n", "Ja.\tYes.\tchecked\n"])
def test_stray_quotes_in_a_tsv_file_swallow_no_rows_of_another_width(tmp_path, between):
    text = f'de\ten\tnote\n"Ein Anfang\tA start\n{between}ein Ende."\tan end.\n'
    expected = [('"Ein Anfang', "A start"), ("Ja.", "Yes."), ('ein Ende."', "an end.")]
    assert read(save(tmp_path, "a.tsv", text)) == expected


def test_a_tsv_cell_in_quotes_may_hold_tabs_and_line_breaks(tmp_path):
    text = quoted([*TABLE, ("eins\tzwei\ndrei", "one\n\ntwo")], delimiter="\t")
    assert read(save(tmp_path, "a.tsv", text)) == [*PAIRS, ("eins zwei drei", "one two")]


def test_lines_that_quotes_join_in_a_csv_file_are_pointed_out(tmp_path):
    path = save(tmp_path, "a.csv", 'de;en\nJa.;Yes.\n"Ein Anfang;A start\nein Ende.";an end.\n')
    (note,) = read_split(path, HEADER).notes
    assert "a.csv, line 3: a quoted cell goes on over the next line" in note


def test_nan_in_json_is_an_empty_side(tmp_path):
    assert read(save(tmp_path, "a.jsonl", json_lines([*PAIRS, ("Ja.", float("nan"))]))) == [*PAIRS, ("Ja.", "")]


@pytest.mark.parametrize("code", ["<ph>&lt;br/></ph>", '<ph x="1" type="lb"/>', "<ph>&lt;w:tab/></ph>"])
def test_a_break_code_in_tmx_keeps_its_words_apart(tmp_path, code):
    assert read(save(tmp_path, "a.tmx", tmx(PAIRS).replace("Der Zug", f"Der{code}Zug"))) == PAIRS


@pytest.mark.parametrize("tag", ["jv-ID", "es-EM"])
def test_any_region_of_a_language_is_that_language(tmp_path, tag):
    assert read(save(tmp_path, "a.tmx", tmx(PAIRS, (tag, "en"))), (tag[:2], "en")) == PAIRS


def test_any_two_columns_can_be_the_sides(tmp_path):
    path = save(tmp_path, "a.csv", quoted([("en-GB", "answer", "en-US"), ("colour", "red", "color")]))
    assert read(path, ("en-US", "en-GB")) == [("color", "colour")]
    assert read(path, ("answer", "en-us")) == [("red", "color")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", plain_tsv(TABLE).encode("cp1252"), "a.tsv, line 2: not UTF-8"),
        ("a.tsv", b"\xef\xbb\xbfde\ten\n\xe4\ta\n", "a.tsv, line 2: not UTF-8"),
        ("a.csv", quoted(TABLE).encode("utf-16"), "a.csv, line 1: not UTF-8"),
        ("a.csv", "de,en\n".encode("utf-16-le"), "a.csv, line 1: holds a NUL byte"),
        ("a.tsv", "de\ten\nein\tHund\ta dog\n", "a.tsv, line 2: has 3 where 2 cells"),
        ("a.tsv", "a b\tc d\ne f\ng h\ti j\n", "a.tsv, line 2: has 1 where 2 cells"),
        ("a.csv", "de,en\nJa,Yes\nNein, danke,No thanks\n", "a.csv, line 3: has 3 where 2 cells"),
        ("a.csv", 'de,en\nJa,Yes\n"Nein,No\nGut,Good\n', "a.csv, line 3: a cell opens a quote"),
        ("a.csv", "Ja, gut;Yes\nNein;No, never\n", "a.csv, line 1: both commas and semicolons"),
        ("a.tsv", "de\ten-US\ten-GB\na\tb\tc\n", "a.tsv, line 1: both 'en-US' and 'en-GB' could be en"),
        ("a.tsv", "fr\ten\nOui\tYes\n", "a.tsv, line 1: the header .fr, en. has no column for de"),
        ("a.tsv", "French\tSpanish\nOui\tSí\n", "has no column for de or en"),
        ("a.tsv", "dog\tHündchen\ta pet\ncat\tKätzchen\tso is this\n", "a.tsv, line 1: cannot tell which two"),
        ("a.tsv", "de\ten\nJa\tYes\nen\tde\nNo\tNein\n", "a.tsv, line 3: a second header"),
        ("a.tsv", "de\ten\tJa.\tYes.\nen\tde\tNo.\tNein.\n", "a.tsv, line 2: is tagged with other languages"),
        ("a.csv", "id,text\n1,Ja.\n2,Nein.\n3,Gut.\n", "a.csv, line 2: the column read as de holds numbers"),
        ("a.jsonl", '["en", "de"]\n["Yes", "Ja"]\n', "a.jsonl, line 1: expected an object"),
        ("a.txt", "Ein Satz.\nNoch einer.\n", "a.txt, line 1: found one column"),
        ("a.tsv", "de\ten\n", "a.tsv: found no sentence pair"),
        ("a.csv", "", "a.csv: found no sentence pair"),
        ("a.jsonl", '{"de": "a", "en": "b"}\n\n{"de": "a", "en"\n', "a.jsonl, line 3: not valid JSON"),
        ("a.jsonl", '{"de": "a", "fr": "b"}\n', "a.jsonl, line 1: expected the keys de and en but found de, fr"),
        ("a.jsonl", '{"de": "a", "en": ["b"]}\n', "a.jsonl, line 1: a sentence must be a string"),
        ("a.jsonl", '{"de": "a", "en": "\\ud83d"}\n', "a.jsonl, line 1: .* half of a character"),
        ("a.jsonl", "[" * 100_000, "nested too deeply"),
        ("a.tmx", tmx(PAIRS).replace("&amp;", "&"), "a.tmx, line 5: not well-formed"),
        ("a.tmx", tmx(PAIRS)[:-40], "a.tmx, line 10: not well-formed"),
        ("a.tmx", tmx(PAIRS, ("fr", "en")), "a.tmx has no text in de; its languages are en, fr"),
        ("a.tsv.gz", gzip.compress(plain_tsv(TABLE).encode())[:-20], "a.tsv.gz is cut off"),
        ("a.csv", "a b," * 100_000, "a.csv, line 1: longer than the limit of 250,000"),
        ("a.xlsx", b"PK\3\4", "a.xlsx is not a .tsv, .csv, .jsonl or .tmx file"),
        ("a.tsv", "de\ten\na\t" + "b" * 200_000, "a.tsv, line 2: a sentence is longer than the limit"),
        ("a.csv", "de,en\na," + "b" * 200_000, "a.csv, line 2: a sentence is longer than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 70 else "",
)
def test_a_bad_or_ambiguous_file_is_refused_with_its_line_and_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(save(tmp_path, name, content))


def test_aligned_files_of_unequal_length_are_refused_with_both_counts(tmp_path):
    save(tmp_path, "a.de", "x\n" * 10)
    save(tmp_path, "a.en", "y\n" * 11)
    with pytest.raises(InputError, match=r"a\.de has 10 lines but .*a\.en has 11"):
        read(tmp_path / "a")


def test_blank_lines_at_the_end_cannot_hide_a_missing_line(tmp_path):
    save(tmp_path, "a.de", "x\n" * 9 + "\n\n")
    save(tmp_path, "a.en", "y\n" * 10)
    with pytest.raises(InputError, match="each line must pair"):
        read(tmp_path / "a")


def test_a_wrong_prefix_is_explained(tmp_path):
    write_aligned(tmp_path / "a", PAIRS)
    with pytest.raises(InputError, match=r"without the final \.de"):
        read(tmp_path / "a.de")
    with pytest.raises(InputError, match=r"a\.fr is missing"):
        read(tmp_path / "a", ("de", "fr"))
    with pytest.raises(InputError, match=r"neither a file .*b nor the two files"):
        read(tmp_path / "b")


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10**6)
    with pytest.raises(InputError, match="more than the limit of 1 MB"):
        read(save(tmp_path, "a.tsv.gz", gzip.compress(b"a\tb\n" * 10**6)))


def test_tmx_entities_cannot_read_another_file(tmp_path):
    other = save(tmp_path, "other.txt", "private")
    document = tmx(PAIRS).replace("<tmx", f'<!DOCTYPE tmx [<!ENTITY x SYSTEM "{other.as_uri()}">]><tmx')
    with pytest.raises(InputError, match="not well-formed"):
        read(save(tmp_path, "a.tmx", document.replace("Zug", "&x;")))


words = st.text(st.sampled_from("\"',;|\\&<#äß中\u0301\u200c") | st.characters(categories=["L", "N", "P"]), min_size=1)
sentences = st.lists(words, min_size=1, max_size=4).map(lambda parts: " ".join(parts) + " x.")
corpora = st.lists(st.tuples(sentences, sentences), min_size=1, max_size=6)


@given(pairs=corpora, saving=st.sampled_from(list(SAVINGS)))
def test_any_pairs_survive_every_writer(tmp_path_factory, pairs, saving):
    folder = tmp_path_factory.mktemp("forms")
    written = {
        "plain.tsv": plain_tsv([(*HEADER, "\\ is text"), *pairs]),
        "quoted.tsv": quoted([(*HEADER, "\\ is text"), *pairs], delimiter="\t"),
        "commas.csv": quoted([HEADER, *pairs]),
        "semicolons.csv": quoted([HEADER, *pairs], delimiter=";"),
        "a.jsonl": json_lines(pairs, nested=True),
        "a.tmx": tmx(pairs),
    }
    for name, text in written.items():
        assert read(save(folder, name, SAVINGS[saving](text))) == pairs, name
    assert read(write_aligned(folder / "aligned", pairs)) == pairs


@pytest.mark.parametrize("name", ["pandas.tsv", "no-header.tsv", "no-header.csv", "nested.jsonl", "plain.tmx"])
@given(data=st.data())
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path_factory, name, data):
    content = FORMS[name].encode()
    start = data.draw(st.integers(0, len(content)))
    inserted = data.draw(st.binary(max_size=4) | st.text('"\t\n\r,;[]{}<>&', max_size=4).map(str.encode))
    damaged = content[:start] + inserted + content[start + data.draw(st.integers(0, len(content))) :]
    try:
        pairs = read(save(tmp_path_factory.mktemp("damaged"), name, damaged))
    except InputError as error:
        assert name in str(error)
    else:
        assert pairs and not any("\n" in text for pair in pairs for text in pair)
