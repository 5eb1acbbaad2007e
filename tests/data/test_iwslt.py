"""Archives are built here and served on loopback; no test touches the real address."""

import gzip
import io
import subprocess
import tarfile
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import tomli_w

from lowres.core.settings.loading import shipped_folder, shipped_names
from lowres.data.corpora import catalog
from lowres.data.corpora.definitions import load_definition
from lowres.data.corpora.storing import prepared_corpus
from lowres.data.readers import archive as archive_module

SHIPPED = shipped_folder("data_subsets")


def talk(title, lines):
    text = "".join(f"{line}\n" for line in lines)
    return f"<url>http://example.org</url>\n{text}<talkid>1</talkid>\n<title>{title}</title>\n<keywords>a</keywords>\n"


FILES = {
    "de-en/train.tags.de-en.de": talk("Der Titel", [*(f"Das ist Satz {n}, gut." for n in range(8)), "Ja.", "a " * 176]),
    "de-en/train.tags.de-en.en": talk(
        "The Title", [*(f"It is line {n}, good." for n in range(8)), "Oh, I do.", "a " * 176]
    ),
    "de-en/tst.de.xml": '<doc>\n<title>Kein Satz</title>\n<seg id="1"> F&amp;E in den U.S.A. </seg>\n</doc>\n',
    "de-en/tst.en.xml": '<doc>\n<title>No sentence</title>\n<seg id="1"> It’s R&amp;D. </seg>\n</doc>\n',
}


def pack(files, extra_members=()):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, text in files.items():
            content = text if isinstance(text, bytes) else text.encode()
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
        for member in extra_members:
            tar.addfile(member)
    return gzip.compress(packed.getvalue(), mtime=0)


def git_hash(content):
    done = subprocess.run(["git", "hash-object", "--stdin"], input=content, capture_output=True, check=True)
    return done.stdout.decode().strip()


ARCHIVE = pack(FILES)


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests += 1
            status, body, length = self.server.reply
            self.send_response(status)
            if length:
                self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.requests, running.reply = 0, (200, ARCHIVE, len(ARCHIVE))
        running.url = f"http://127.0.0.1:{running.server_port}/de-en.tgz"
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def define(tmp_path, server):
    def write(name="talks", archive=None, **changes):
        values = {
            "languages": ["de", "en"],
            "train": "train.tags.de-en",
            "test": ["tst"],
            "valid_every": 3,
            "processing": ["tokenize", "lowercase"],
            "archive": {"url": server.url} | ({"fingerprint": git_hash(ARCHIVE)} if archive is None else archive),
        }
        (tmp_path / f"{name}.toml").write_text(tomli_w.dumps(values | changes), encoding="utf-8")
        return tmp_path / f"{name}.toml"

    return write


def files_in(workspace):
    return [path for path in workspace.root.rglob("*") if path.is_file() and path.suffix != ".lock"]


def test_the_standard_steps_filter_tokenize_and_split(lowres, workspace, define):
    result = lowres("prepare", define(), "--json")
    assert result.json["pairs"] == {"train": 6, "valid": 3, "test": 1}
    assert result.json["bleu_tokenizer"] == "none"
    assert lowres("prepare", define(), "--bleu-tokenizer", "13a", "--json").json["bleu_tokenizer"] == "13a"
    assert "dropped 2 of 11 pairs" in result.err
    corpus = prepared_corpus(workspace, "talks")
    assert corpus.read("valid") == [
        ("das ist satz 2 , gut .", "it is line 2 , good ."),
        ("das ist satz 5 , gut .", "it is line 5 , good ."),
        ("der titel", "the title"),
    ]
    assert corpus.read("test") == [("f &amp; amp ; e in den u.s.a .", "it &apos;s r &amp; amp ; d .")]


def test_cased_text_in_the_other_direction_has_the_same_sentences_and_needs_no_download(
    lowres, workspace, define, server
):
    lowres("prepare", define())
    cased = define().with_name("cased.toml")
    cased.write_text('extends = "talks.toml"\nlanguages = ["en", "de"]\nprocessing = []\n')
    assert lowres("prepare", cased).status == 0
    corpus = prepared_corpus(workspace, "cased")
    assert corpus.read("valid")[0] == ("It is line 2, good.", "Das ist Satz 2, gut.")
    assert corpus.read("test") == [("It’s R&D.", "F&E in den U.S.A.")]
    assert (corpus.info.form, server.requests) == ("untokenized, cased", 1)


def test_a_changed_definition_says_that_its_name_has_other_text(lowres, define):
    assert "now names" not in lowres("prepare", define()).err
    assert "talks now names other text" in lowres("prepare", define(valid_every=4)).err


def test_opening_a_defined_corpus_downloads_and_prepares_it_once(workspace, define, server, monkeypatch):
    folder = define().parent
    monkeypatch.setattr(catalog, "shipped_folder", lambda _: folder)
    monkeypatch.setattr(catalog, "shipped_names", lambda _: ["talks"])
    assert prepared_corpus(workspace, "talks") is None
    assert server.requests == 0
    assert catalog.open_corpus(workspace, "talks") == catalog.open_corpus(workspace, "talks")
    assert (prepared_corpus(workspace, "talks").info.pairs["train"], server.requests) == (6, 1)


CHANGED = pack(FILES | {"de-en/tst.en.xml": FILES["de-en/tst.en.xml"].replace("It", "That")})


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((404, b"", None), "HTTP Error 404"),
        ((200, b"<html>Sign in</html>", None), "it is a web page"),
        ((200, ARCHIVE[:200], len(ARCHIVE)), "cut off after 200 of"),
        ((200, ARCHIVE[:200], None), "not a whole .tgz archive"),
        ((200, b"", None), "not a whole .tgz archive"),
        ((200, CHANGED, None), f"not the expected {git_hash(ARCHIVE)}"),
        ((200, pack({"README": "x"}), None), "has no file train.tags.de-en.de"),
        ((200, b"", 10**10), "larger than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_download_leaves_nothing_and_says_how_to_supply_the_file(lowres, workspace, define, server, reply, cause):
    server.reply = reply
    message = lowres("prepare", define()).error
    assert cause in message and "talks.toml --archive FILE" in message
    assert files_in(workspace) == []


def test_a_supplied_archive_is_verified_and_nothing_is_downloaded(lowres, workspace, define, server, tmp_path):
    path = tmp_path / "de-en.tgz"
    path.write_bytes(CHANGED)
    assert "fingerprint" in lowres("prepare", define(), "--archive", path).error
    assert files_in(workspace) == []
    path.write_bytes(ARCHIVE)
    assert lowres("prepare", define(), "--archive", path, "--json").json["pairs"]["train"] == 6
    assert server.requests == 0


def test_the_fingerprints_of_its_files_vouch_for_a_repacked_archive(lowres, define, server):
    files = {name.removeprefix("de-en/"): git_hash(text.encode()) for name, text in FILES.items()}
    definition = define(archive={"fingerprint": "0" * 40, "files": files})
    server.reply = (200, CHANGED, None)
    assert "its tst.en.xml has the fingerprint" in lowres("prepare", definition).error
    server.reply = (200, pack({f"./texts/{name}": text for name, text in FILES.items()}), None)
    assert lowres("prepare", definition).status == 0


def test_no_path_or_link_in_an_archive_is_followed(lowres, define, server, tmp_path):
    outside = tmp_path / "outside.xml"
    outside.write_text(FILES["de-en/tst.en.xml"], encoding="utf-8")
    link = tarfile.TarInfo("de-en/tst.en.xml")
    link.type, link.linkname = tarfile.SYMTYPE, str(outside)
    files = {name: text for name, text in FILES.items() if name != link.name} | {str(tmp_path / "escaped"): "x"}
    server.reply = (200, pack(files, [link]), None)
    assert "has no file tst.en.xml" in lowres("prepare", define(archive={})).error
    assert not (tmp_path / "escaped").exists()


def test_an_archive_that_unpacks_past_the_limit_is_refused(lowres, define, server, monkeypatch):
    monkeypatch.setattr(archive_module, "MAX_FILE_BYTES", 10**6)
    server.reply = (200, pack(FILES | {"zeros": bytes(2 * 10**6)}), None)
    assert "unpacks to more than" in lowres("prepare", define(archive={})).error


def test_wrong_counts_are_an_error_and_other_text_is_a_warning(lowres, workspace, define):
    assert "train has 6 pairs, not 7" in lowres("prepare", define(expected={"pairs": {"train": 7}})).error
    assert prepared_corpus(workspace, "talks") is None
    expected = {"test.en": git_hash(b"it &apos;s r &amp; amp ; d .\n"), "test.de": git_hash(b"other\n")}
    result = lowres("prepare", define(expected={"files": expected}))
    assert result.status == 0
    assert "test.de has another fingerprint" in result.err and "test.en has" not in result.err


def test_a_count_within_one_percent_is_a_warning(lowres, define, server):
    lines = {f"de-en/train.tags.de-en.{language}": "Ja.\n" * 300 for language in ("de", "en")}
    server.reply = (200, pack(FILES | lines), None)
    result = lowres("prepare", define(archive={}, expected={"pairs": {"train": 201}}))
    assert result.status == 0 and "not the same" in result.err and "train has 200 pairs, not 201" in result.err


def test_a_shipped_corpus_refuses_an_archive_with_other_text(lowres, workspace, tmp_path):
    (tmp_path / "de-en.tgz").write_bytes(ARCHIVE)
    message = lowres("prepare", "iwslt14-de-en", "--archive", tmp_path / "de-en.tgz").error
    assert "not the expected archive: its train.tags.de-en.de has the fingerprint" in message
    assert files_in(workspace) == []


def test_a_misspelled_key_of_a_definition_is_named(lowres, define):
    message = lowres("prepare", define(max_token=80)).error
    assert "talks.toml: unknown setting max_token; did you mean max_tokens?" in message


@pytest.mark.parametrize("name", shipped_names("data_subsets"))
def test_shipped_definitions_share_out_the_standard_pairs(name):
    definition = load_definition(SHIPPED / f"{name}.toml")
    total, pairs = 160_239 + 7_283, definition.expected.pairs
    assert pairs == {"train": total - pairs["valid"], "valid": total // definition.valid_every, "test": 6_750}
    assert name.startswith(f"iwslt14-{'-'.join(definition.languages)}")
    assert pairs["train"] >= 165_000 or "165k" not in name


def test_the_test_set_from_the_raw_xml_is_the_standard_one(lowres, workspace, define, server, real_data):
    raw = real_data / "iwslt_raw"
    files = {f"de-en/{path.name}": path.read_bytes() for path in (raw / "iwslt14/de-en").iterdir()}
    for language in ("de", "en"):
        sample = raw / f"iwslt16_truncated/en-de/train.tags.en-de.{language}"
        files[f"de-en/train.tags.de-en.{language}"] = sample.read_bytes()
    server.reply = (200, pack(files), None)
    # The shipped definition, less what only the whole training text could meet.
    shipped = tomllib.loads((SHIPPED / "iwslt14-de-en.toml").read_text(encoding="utf-8"))
    xml = {name: value for name, value in shipped.pop("archive")["files"].items() if name.endswith(".xml")}
    test_files = {name: value for name, value in shipped["expected"]["files"].items() if name.startswith("test")}
    shipped["expected"] = {"pairs": {"test": 6_750}, "files": test_files}
    result = lowres("prepare", define(archive={"files": xml}, **shipped))
    assert result.status == 0 and "warning" not in result.err
    corpus = prepared_corpus(workspace, "talks")
    standard = [(real_data / f"iwslt14/test.{side}").read_text("utf-8").split("\n")[:-1] for side in ("de", "en")]
    assert corpus.read("test") == list(zip(*standard, strict=True))
    training = corpus.read("train")
    assert len(training) > 100 and not any("&lt;" in text for pair in training for text in pair)
