"""Rows that are no pairs: titles, headers and bad rows. And escapes, which decide where a row ends."""

import csv

import pytest
from corpus_support import PAIRS, json_lines, numbered, plain_tsv, quoted, tmx, write_aligned
from hypothesis import given, settings
from hypothesis import strategies as st

from lowres.core.errors import InputError
from lowres.data.readers.splits import read_split

HEADER = ("de", "en")
BODY = numbered(12)


@pytest.fixture
def read(tmp_path):
    def read(name, text, languages=HEADER, skip=False):
        (tmp_path / name).write_bytes(text.encode())
        return read_split(tmp_path / name, languages, skip_bad_rows=skip)

    return read


def pairs_of(reading):
    return [(row.source, row.target) for row in reading.rows]


@pytest.mark.parametrize(("name", "write"), [("a.tsv", plain_tsv), ("a.csv", quoted)])
@pytest.mark.parametrize(
    "top",
    [
        [("Frage", "Antwort")],
        [("lang_a", "lang_b")],
        [("My corpus", "second edition")],
        [("Exported:", "2024-05-01")],
        [("News and letters from the whole valley", "collected by the school in 2019")],
        [("My corpus", "second edition"), ("Frage", "Antwort")],
        [("All that we found in the old archive", "for the use of the school"), ()],
    ],
    ids=str,
)
def test_a_title_or_unknown_header_is_refused_and_each_way_out_works(read, name, write, top):
    filled = [row for row in top if row]
    with pytest.raises(InputError, match=r"line 1: .* looks like a title or a header.*add a header.*--skip-bad-rows"):
        read(name, write([*top, *BODY]))
    skipped = read(name, write([*top, *BODY]), skip=True)
    assert (pairs_of(skipped), len(skipped.skipped)) == (BODY, len(filled))
    assert pairs_of(read(name, write([HEADER, *top, *BODY]))) == [*filled, *BODY]


@pytest.mark.parametrize(
    "second",
    [
        ("Deutsch", "Englisch"),
        ("source", "target"),
        ("Quelltext", "Übersetzung"),
        ("<chr>", "<chr>"),
        ("alemán", "inglés"),
        ("---", "---"),
    ],
    ids=str,
)
def test_a_second_header_row_is_skipped_and_reported(read, second):
    reading = read("a.tsv", plain_tsv([HEADER, second, *BODY]))
    assert pairs_of(reading) == BODY
    (note,) = reading.notes
    assert f"line 2: skipped a header, {second[0]!r}" in note


@pytest.mark.parametrize("top", [[], [("id", *HEADER)]])
def test_words_above_a_column_of_numbers_are_a_header(read, top):
    rows = [*top, ("Nr.", "Frage", "Antwort"), *((number, *pair) for number, pair in enumerate(BODY))]
    assert pairs_of(read("a.csv", quoted(rows))) == BODY


@pytest.mark.parametrize(
    "pairs",
    [
        [(f"Wort{number}", f"word{number}") for number in range(12)],
        [("Hallo!", "Hello!"), *BODY],
        [("Der Rat beschließt 2019 einen neuen Plan", "Council adopts a new plan in 2019"), *BODY],
        [(de.lower().strip("."), en.lower().strip(".")) for de, en in BODY],
    ],
)
def test_a_first_pair_that_is_like_other_pairs_is_read(read, pairs):
    assert pairs_of(read("a.tsv", plain_tsv(pairs))) == pairs


AWKWARD = [*PAIRS, ("eins\tzwei\ndrei.", "one\ntwo."), ("Öffne C:\\neu\\", "Open C:\\temp.")]
ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n"})


@pytest.mark.parametrize(
    "write",
    [
        lambda rows: plain_tsv([cell.translate(ESCAPES) for cell in row] for row in rows),
        lambda rows: quoted(rows, delimiter="\t", quoting=csv.QUOTE_NONE, escapechar="\\"),
        lambda rows: quoted(rows, delimiter="\t", quoting=csv.QUOTE_ALL, escapechar="\\", doublequote=False),
    ],
    ids=["letters", "backslash before the character", "in quotes"],
)
def test_backslash_escaped_tsv_gives_the_text_that_was_written(read, write):
    reading = read("a.tsv", write([HEADER, *AWKWARD]))
    assert pairs_of(reading) == [tuple(" ".join(side.split()) for side in pair) for pair in AWKWARD]
    assert "read backslashes as escapes" in reading.notes[0]


def test_rows_keep_their_line_numbers_after_an_escaped_line_break(read):
    reading = read("a.tsv", "de\ten\nein\\\nHund\ta\\\ndog\nJa.\t\\N\nNein.\tNo.\n")
    assert reading.rows == [(2, "ein Hund", "a dog"), (5, "Ja.", ""), (6, "Nein.", "No.")]


@pytest.mark.parametrize("text", ["C:\\temp\\neu", "\\alpha und \\nu", "am Ende \\", 'sag "a \\"b\\" c" nun'])
def test_backslashes_that_are_no_escapes_stay(read, text):
    pairs = [*BODY, (text, text), *BODY]
    assert pairs_of(read("a.tsv", plain_tsv(pairs))) == pairs


def test_a_backslash_n_that_could_be_either_is_refused_and_is_text_in_csv(read):
    pairs = [*BODY, ("Fehler\\nNochmal?", "Error\\nRetry?")]
    with pytest.raises(InputError, match=r"line 13: .* could be text or an escape; save the file with commas"):
        read("a.tsv", plain_tsv(pairs))
    assert pairs_of(read("a.csv", quoted(pairs))) == pairs


def with_variant(document, label):
    return document.replace("</tu>", f'<tuv xml:lang="{label}"><seg>Another.</seg></tuv></tu>', 1)


@pytest.mark.parametrize(("first", "second"), [("en", "en"), ("en-US", "en-GB")])
def test_of_two_variants_in_one_language_the_first_is_read_and_reported(read, first, second):
    reading = read("a.tmx", with_variant(tmx(PAIRS, ("de", first)), second))
    assert pairs_of(reading) == PAIRS
    (note,) = reading.notes
    assert "line 3: read the first of several variants in one language, as in 1 of 8 units" in note


def test_a_memory_in_two_varieties_asks_which_one(read):
    document = with_variant(tmx(PAIRS[:1], ("de", "en-US")), "en-GB")
    with pytest.raises(InputError, match="both 'en-US' and 'en-GB' could be en; give the full name"):
        read("a.tmx", document)
    assert pairs_of(read("a.tmx", document, ("de", "en-GB"))) == [(PAIRS[0][0], "Another.")]


LONG = "x" * 140_000
BAD_ROWS = {
    "a.tsv": (plain_tsv, ["ein\tHund\ta dog.", "Nur eine Seite.", f"Lang.\t{LONG}", "x\t" * 130_000]),
    "a.csv": (quoted, ["Nein, danke,No thanks.", '"Offen,Open.', '"Ja", "gut" so,Yes.', f"Lang.,{LONG}"]),
    "a.jsonl": (
        json_lines,
        ['{"de": "Abgeschn', '{"de": "Ja.", "en":', "[INFO] done", '{"de": "Ja."}', '{"de": "Ja.", "en": ["Yes."]}'],
    ),
}


@pytest.mark.parametrize("name", BAD_ROWS)
@settings(max_examples=15)
@given(data=st.data())
def test_bad_rows_are_refused_or_skipped_by_line_and_take_no_pair_with_them(tmp_path_factory, name, data):
    write, bad = BAD_ROWS[name]
    lines = write(BODY).splitlines()
    for row in data.draw(st.lists(st.sampled_from(bad), min_size=1, max_size=2)):
        lines.insert(data.draw(st.integers(1, len(lines))), row)
    bad_lines = [number for number, line in enumerate(lines, 1) if line in bad]
    path = tmp_path_factory.getbasetemp() / name
    path.write_text("\n".join(lines))
    with pytest.raises(InputError, match=f"line {bad_lines[0]}: .*--skip-bad-rows"):
        read_split(path, HEADER)
    reading = read_split(path, HEADER, skip_bad_rows=True)
    assert (pairs_of(reading), reading.skipped) == (BODY, bad_lines)
    assert all(f"skipped {path}, line {line}: " in "".join(reading.notes) for line in bad_lines)


def test_every_one_of_many_bad_rows_is_listed(read):
    rows = [(*pair, "stray") if number % 55 == 54 else pair for number, pair in enumerate(numbered(2770))]
    reading = read("a.tsv", plain_tsv(rows), skip=True)
    assert len(reading.rows) == 2720
    assert reading.notes[-1].endswith(f"skipped 50 bad rows in all, on lines {str([*range(55, 2771, 55)])[1:-1]}")


def test_a_skipped_line_takes_its_partner_in_the_other_file_with_it(tmp_path):
    prefix = write_aligned(tmp_path / "a", [*BODY[:3], (LONG, "Long."), *BODY[3:7], ("Lang.", LONG), *BODY[7:]])
    reading = read_split(prefix, HEADER, skip_bad_rows=True)
    assert (pairs_of(reading), reading.skipped) == (BODY, [4, 9])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", "de\ten\nJa.\tYes.\n" + "ein\tHund\ta dog.\n" * 2),
        ("a.jsonl", json_lines(BODY, ("fr", "en"))),
        ("a.json", "[" + ",".join(json_lines(BODY).splitlines()).replace("}", "", 1) + "]"),
    ],
    ids=["mostly bad", "other keys", "broken array"],
)
def test_the_option_is_not_offered_where_it_would_not_help(read, name, text):
    for skip in (False, True):
        with pytest.raises(InputError) as refusal:
            read(name, text, skip=skip)
        assert "--skip-bad-rows" not in str(refusal.value)
