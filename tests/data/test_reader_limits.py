"""Input past a limit is refused before it fills the memory."""

import gzip
import io
import os
import subprocess
import sys
import tarfile
import tracemalloc

import pytest
from corpus_support import PAIRS, json_lines, numbered, tmx
from hypothesis import given
from hypothesis import strategies as st

from lowres.core.errors import InputError
from lowres.core.settings.loading import read_toml
from lowres.data.corpora.definitions import Archive, load_definition
from lowres.data.readers import files
from lowres.data.readers import json_lines as json_reader
from lowres.data.readers.archive import unpack
from lowres.data.readers.files import read_text, split_lines, stream_lines
from lowres.data.readers.splits import read_split
from lowres.experiments.bias.challenge import FINGERPRINTS, read_challenge

LANGUAGES = ("de", "en")
# Head, the piece that is repeated, and tail.
BOMBS = {
    "a.json": (b"[", b"{},", b"{}]"),
    "one-record.json": (b'{"de": [', b"{},", b"{}]}"),
    "a.csv": (b"", b"," * 200_000 + b"\n", b""),
    "a.xml": (b"<tmx>", b"<a/>", b"</tmx>"),
    "one-unit.tmx": (b"<tmx><tu>", b"<a/>", b"</tu></tmx>"),
}
READ_IN_ONE_GB = """
import resource, sys
from pathlib import Path
from lowres.data.readers.splits import read_split
from lowres.core.errors import InputError
resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))
for name in sys.argv[1:]:
    try:
        read_split(Path(name), ("de", "en"), skip_bad_rows=True)
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
def test_files_of_endless_structure_are_refused_within_little_memory(tmp_path):
    for name, (head, piece, tail) in BOMBS.items():
        (tmp_path / name).write_bytes(head + piece * (60_000_000 // len(piece)) + tail)
    command = [sys.executable, "-c", READ_IN_ONE_GB, *BOMBS]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    for name in BOMBS:
        (tmp_path / name).unlink()
    causes = ["more than 10,000 bad rows", "2,000,000 characters", "20,000,000 commas", "10 MB", "10 MB"]
    for message, name, cause in zip(done.stdout.splitlines(), BOMBS, causes, strict=True):
        assert message.startswith(name) and cause in message


def peak_bytes_until_refusal(message, read, *arguments):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            read(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_file_or_archive_that_unpacks_to_a_thousand_times_its_size_is_refused_early(tmp_path):
    path = tmp_path / "a.tsv.gz"
    path.write_bytes(gzip.compress(b"a\tb\n" * 10**6) * 100)
    assert peak_bytes_until_refusal("100 times its size; unpack it first", read_split, path, LANGUAGES) < 2 * 10**8
    arguments = path.read_bytes(), ["train.de"], Archive(url="http://127.0.0.1/a.tgz"), path
    assert peak_bytes_until_refusal("100 times its size", unpack, *arguments) < 2 * 10**8


def test_an_archive_of_endless_name_headers_is_refused():
    header = tarfile.TarInfo("name")
    header.type = tarfile.GNUTYPE_LONGNAME
    with pytest.raises(InputError, match="not a whole"):
        unpack(header.tobuf() * 5000, ["train.de"], Archive(url="http://127.0.0.1/a.tgz"), "a.tgz")


def test_a_winomt_row_of_endless_cells_is_not_cut_up(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 4 * 10**6)
    for name in FINGERPRINTS:
        (tmp_path / name).write_text("ab\t" * 10**6)
    assert peak_bytes_until_refusal("en.txt, line 1", read_challenge, tmp_path) < 3 * 10**7


def test_the_limit_on_pairs_holds_for_a_file_of_one_line(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINES", 5)
    for name, text in {"a.tmx": tmx(PAIRS), "a.json": json_lines(PAIRS)}.items():
        (tmp_path / name).write_text(text.replace("\n", ""), "utf-8")
        with pytest.raises(InputError, match="more than the limit of 5 pairs"):
            read_split(tmp_path / name, LANGUAGES)


def test_a_json_array_may_be_far_longer_than_a_record(tmp_path, monkeypatch):
    monkeypatch.setattr(json_reader, "MAX_RECORD_CHARACTERS", 100)
    pairs = numbered(300)
    (tmp_path / "a.json").write_text("[" + ",\n".join(json_lines(pairs).splitlines()) + "]")
    assert read_split(tmp_path / "a.json", LANGUAGES).rows == [(line, *pair) for line, pair in enumerate(pairs, 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = " + "[" * 5000 + "]" * 5000, "deeper than the limit"),
        ("a = " + "{a = " * 5000 + "1" + "}" * 5000, "deeper than the limit"),
        ("a = " + "{a = " * 40 + "1" + "}" * 40, "deeper than the limit"),
        ("a." * 5000 + "a = 1", "deeper than the limit"),
        ("[" + '"a" . ' * 5000 + "a]", "deeper than the limit"),
        ("a = " + "9" * 5000, "too many digits"),
        ("# a\n" * 300_000, "longer than the limit of 1,000,000 characters"),
    ],
    ids=["arrays", "tables", "few tables", "key", "quoted key", "number", "size"],
)
def test_toml_past_a_limit_is_refused(tmp_path, text, message):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(InputError, match=f"a.toml .*{message}"):
        read_toml(tmp_path / "a.toml")


@pytest.mark.parametrize("load", [load_definition])
def test_an_endless_chain_of_extends_is_refused(tmp_path, load):
    for number in range(40):
        (tmp_path / f"{number}.toml").write_text(f'extends = "{number + 1}.toml"')
    with pytest.raises(InputError, match=r"0\.toml extends a chain of more than the limit of 32 files"):
        load(tmp_path / "0.toml")


@given(st.lists(st.sampled_from([b"a", b"\xc3\xa4", b"\n", b"\r", b"\r\n", b"\xe2\x80\xa8", b" ", b"\0", b"\xff"])))
def test_a_stream_gives_the_lines_or_the_message_that_a_file_gives(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "stream.txt"
    content = b"".join(pieces)
    if b"\0" in content:  # with both faults, a stream meets the earlier one
        content = content.replace(b"\xff", b"")
    path.write_bytes(b"\xef\xbb\xbf" + content)

    def outcome(read):
        try:
            return list(read())
        except InputError as error:
            return str(error)

    from_stream = outcome(lambda: stream_lines(io.BytesIO(path.read_bytes()), path))
    assert from_stream == outcome(lambda: split_lines(read_text(path)))


def test_a_stream_yields_a_line_before_the_next_is_written():
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    with os.fdopen(reading, "rb") as source, os.fdopen(writing, "wb", buffering=0) as sink:
        lines = stream_lines(source, "the input")
        for text in ("eins", "zwei"):
            sink.write(f"\ufeff{text}\r\n".encode())
            assert next(lines) == text


def test_a_stream_takes_a_long_paragraph_and_stops_reading_an_endless_line():
    paragraph = "Ein Satz. " * 50_000
    stream = io.BytesIO(f"{paragraph}\n".encode() + bytes(10**7))
    lines = stream_lines(stream, "the input")
    assert next(lines) == paragraph
    with pytest.raises(InputError, match="the input, line 2: longer than the limit of 1,000,000 bytes"):
        next(lines)
    assert stream.tell() < 2 * 10**6
