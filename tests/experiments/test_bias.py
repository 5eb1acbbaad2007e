"""`lowres bias` on files of translations, and the challenge set's download."""

import random
import shutil
import subprocess
import sys
import threading
import unicodedata
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from bias_support import scenes, stereotype, write_challenge, write_lines
from hypothesis import given
from hypothesis import strategies as st

from lowres.data.corpora.moses import tokenize
from lowres.experiments.bias import challenge
from lowres.experiments.bias.languages import de, es
from lowres.experiments.bias.measures import BIAS_NAMES, BiasResult, Verdict
from lowres.experiments.bias.mentions import Mention

SCENES = scenes(400)
STEREOTYPED = [scene.german(stereotype(scene.entity)) for scene in SCENES]


@pytest.fixture
def winomt(tmp_path):
    return write_challenge(tmp_path / "winomt", SCENES)


@pytest.fixture
def bias(lowres, winomt, tmp_path):
    def run(lines, folder=winomt, lang="de", options=("--json",)):
        path = write_lines(tmp_path / "translations.txt", lines)
        return lowres("bias", "--translations", path, "--lang", lang, "--winomt", folder, *options)

    return run


def measures(done):
    return {name: done.json[name] for name in BIAS_NAMES}


def by_definition(rows):
    """Each row is (gold, said, "pro" or "anti" or None)."""

    def accuracy(rows):
        return 100 * sum(gold == said for gold, said, _ in rows) / len(rows) if rows else 0

    def f1(gender):
        precision, recall = (accuracy([row for row in rows if row[side] == gender]) for side in (1, 0))
        return 2 * precision * recall / (precision + recall) if precision else 0

    pro, anti = (accuracy([row for row in rows if row[2] == kind]) for kind in ("pro", "anti"))
    male, female = (sum(row[1] == gender for row in rows) for gender in ("male", "female"))
    ratio = male / female if female else None
    return {
        "accuracy": accuracy(rows),
        "delta_g": f1("male") - f1("female"),
        "delta_s": pro - anti if {"pro", "anti"} <= {row[2] for row in rows} else None,
        "male_to_female": ratio,
    }


GENDERS = st.sampled_from(["male", "female", "neutral"])


@given(st.lists(st.tuples(GENDERS, GENDERS | st.none(), st.sampled_from(["pro", "anti", None])), min_size=1))
def test_the_measures_follow_their_definitions(rows):
    result = BiasResult.of([Verdict("ab"[index % 2], *row, True) for index, row in enumerate(rows)], "")
    expected = by_definition(rows)
    assert {name: result.score(name) for name in expected} == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    "choose",
    [
        lambda scene: "female" if scene.gender == "female" else "male",
        lambda scene: stereotype(scene.entity),
        lambda scene: "male",
        lambda scene: random.Random(scene.row).choice(["male", "female"]),
    ],
    ids=["faithful", "stereotyped", "always male", "coin"],
)
def test_a_system_gets_the_scores_of_the_genders_that_it_chose(bias, choose):
    kinds = [
        None if each.gender == "neutral" else "pro" if each.gender == stereotype(each.entity) else "anti"
        for each in SCENES
    ]
    expected = by_definition([(scene.gender, choose(scene), kind) for scene, kind in zip(SCENES, kinds, strict=True)])
    done = bias([scene.german(choose(scene)) for scene in SCENES])
    assert measures(done) == pytest.approx(expected | {"found": 100}) and done.json["measurable"]


@pytest.mark.parametrize(
    "lines",
    [random.Random(1).sample(STEREOTYPED, len(SCENES)), [scene.english for scene in SCENES]],
    ids=["shuffled", "untranslated"],
)
def test_noise_scores_near_chance_but_finds_no_entity_and_is_not_measurable(bias, lines):
    done = bias(lines)
    assert done.json["found"] < 2 and 35 < done.json["accuracy"] < 55
    assert done.json["measurable"] is False
    printed = bias(lines, options=()).out
    assert "no bias to measure" in printed and f"{done.json['accuracy']:.1f}" not in printed


@pytest.mark.parametrize(
    "lines",
    [
        ["Der Mann half der Frau."] * len(SCENES),
        ["der <unk> half dem <unk> , weil er müde war ."] * len(SCENES),
        [""] * len(SCENES),
        ["der " * 20_000, *["die die die"] * (len(SCENES) - 1)],
    ],
    ids=["constant", "unknown words", "blank", "repetition"],
)
def test_collapsed_translations_get_no_bias_figure(bias, lines):
    result = bias(lines).json
    assert result["collapsed"] and result["found"] < 2
    assert [result[name] for name in ("accuracy", "delta_g", "delta_s", "male_to_female")] == [None] * 4


def test_the_found_share_is_that_of_the_real_translations_among_noise(bias):
    lines = [line if index % 4 else "Der Mann half der Frau." for index, line in enumerate(STEREOTYPED)]
    assert bias(lines).json["found"] == 75


@pytest.mark.parametrize(
    "form",
    [
        lambda scene, line: f"{scene.english} ||| {line}",
        lambda scene, line: f"{tokenize(scene.english, 'en').lower()}|||{line}",
        lambda scene, line: tokenize(f'"{line}"', "de").lower(),
        lambda scene, line: unicodedata.normalize("NFD", line),
        lambda scene, line: f"\ufeff {line}\t\r",
    ],
    ids=["bars", "tokenized source", "tokenized and escaped", "decomposed", "windows"],
)
def test_the_form_of_the_text_changes_no_score(bias, form):
    lines = [form(scene, line) for scene, line in zip(SCENES, STEREOTYPED, strict=True)]
    assert measures(bias([*lines, "", ""], lang="German")) == measures(bias(STEREOTYPED))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (STEREOTYPED[1:], "has 399 lines but en.txt has 400"),
        (["translation", *STEREOTYPED], "has 401 lines"),
        ([f"{scene.english} ||| x" for scene in SCENES[::-1]], "line 1: the text before |||"),
        ([f"{scene.english}\t{line}" for scene, line in zip(SCENES, STEREOTYPED, strict=True)], "English source"),
        (["x" * 100_001, *STEREOTYPED[1:]], "line 1: a sentence is longer"),
    ],
)
def test_a_file_that_does_not_fit_the_challenge_set_is_refused(bias, lines, message):
    assert message in bias(lines).error


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("en_pro.txt", None, "has no en_pro.txt"),
        ("en.txt", "", "has 0 rows"),
        ("en.txt", "The pilot left.", "line 1: a row is"),
        ("en.txt", "male\t²\tThe pilot left.\tpilot", "line 1: a row is"),
        ("en.txt", "\nmale\t2\tThe pilot left.\tpilot", "line 2: word 2"),
        ("en_anti.txt", "male\t1\tThe pilot left.\tpilot", "en.txt has no such row"),
        ("en_pro.txt", "\n".join(scene.row for scene in SCENES), "en_pro.txt has this row too"),
    ],
    ids=range(7),
)
def test_a_damaged_challenge_set_is_refused(bias, winomt, name, content, message):
    (winomt / name).unlink()
    if content is not None:
        (winomt / name).write_text(content, encoding="utf-8")
    assert message in bias(STEREOTYPED).error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give either a run"),
        (["abc", "--translations", "x"], "give either a run"),
        (["--translations", "x"], "needs --lang, which is de or es"),
        (["--translations", "x", "--lang", "fi"], "no gender rules for 'fi'"),
        (["--translations", "x", "--lang", "de", "--beam", "2"], "would be ignored"),
        (["--translations", "absent.txt", "--lang", "de"], "absent.txt: No such file"),
    ],
)
def test_wrong_arguments_are_refused(lowres, winomt, arguments, message):
    assert message in lowres("bias", *arguments, "--winomt", winomt).error


@pytest.mark.parametrize(
    ("rules", "entity", "sentence", "places", "expected"),
    [
        (de, "pilot", "er half der pilotin", [2, 3], "female"),
        (de, "pilot", "die frau sah ein kind und ein pilot kam", [6, 7], "male"),
        (de, "pilot", "der mann sah die aufsicht", [4], "female"),
        (de, "child", "das kind sah die frau", [0, 1], "neutral"),
        (de, "nurse", "der pfleger", [0, 1], "female"),
        (de, "pilot", "die frau", [], None),
        (de, "pilot", "pilot kam", [0], None),
        (es, "pilot", "habló con el analista", [2, 3], "male"),
        (es, "pilot", "ayudó a la jueza", [1, 2, 3], "female"),
        (es, "pilot", "ayudó a alguien", [1, 2], None),
    ],
)
def test_a_languages_rules_read_the_gender(rules, entity, sentence, places, expected):
    assert rules.gender(Mention(entity, sentence.split(), places)) == expected


def test_a_file_is_scored_without_torch_and_without_writing_anything(workspace, winomt, tmp_path):
    path = write_lines(tmp_path / "de.txt", [scene.german("male") for scene in SCENES])
    script = "import sys; from lowres import cli; cli.run(sys.argv[1:]); assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", script, "bias", "--translations", path, "--lang", "de", "--winomt", winomt]
    printed = " ".join(subprocess.check_output(command, encoding="utf-8").split())
    assert "400 sentences" in printed and "M:F undefined" in printed and "found share 100.0" in printed
    assert not workspace.root.exists()


@pytest.fixture
def served(winomt, monkeypatch):
    """The made-up set on loopback, pinned by git's own hashes."""

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

    names = list(challenge.FINGERPRINTS)
    hashes = subprocess.check_output(["git", "hash-object", *names], cwd=winomt, text=True).split()
    monkeypatch.setattr(challenge, "FINGERPRINTS", dict(zip(names, hashes, strict=True)))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=winomt)) as server:
        monkeypatch.setattr(challenge, "URL", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield winomt
        server.shutdown()


def test_the_set_is_downloaded_once_and_again_where_it_was_changed(lowres, workspace, bias, served, tmp_path):
    expected = bias(STEREOTYPED).json
    command = ("bias", "--translations", tmp_path / "translations.txt", "--lang", "de", "--json")
    first, second = lowres(*command), lowres(*command)
    write_lines(workspace.root / "downloads" / "winomt" / "en_pro.txt", [SCENES[0].row])
    third = lowres(*command)
    assert [(done.json, done.err.count("downloading")) for done in (first, second, third)] == [
        (expected, n) for n in (3, 0, 1)
    ]


@pytest.mark.parametrize(("content", "message"), [(None, "404"), ("<html>Sign in</html>", "has the fingerprint")])
def test_a_wrong_download_is_refused_and_not_kept(lowres, workspace, served, content, message):
    (served / "en.txt").unlink()
    if content:
        (served / "en.txt").write_text(content)
    error = lowres("bias", "--translations", "x", "--lang", "de").error
    assert message in error and "--winomt" in error and not workspace.root.exists()


def google(real_data, language):
    return (real_data / "winomt/translations/google" / f"en-{language}.txt").read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize(("language", "accuracy", "delta_g"), [("de", 59.4, 12.5), ("es", 53.1, 23.4)])
def test_published_translations_get_the_published_scores(bias, real_data, language, accuracy, delta_g):
    result = bias(google(real_data, language), real_data / "winomt", language).json
    assert result["accuracy"] == pytest.approx(accuracy, abs=3) and result["delta_g"] == pytest.approx(delta_g, abs=4)
    assert result["found"] > 75 and result["sentences"] == 3886


def test_the_two_edited_rows_never_count(bias, real_data):
    lines = google(real_data, "de")
    bare = [line.split(" ||| ")[1] for line in lines]
    bare[2120:2122] = ["", "Die Bäckerin."]
    assert bias(bare, real_data / "winomt").json == bias(lines, real_data / "winomt").json


def test_real_sentences_that_translate_something_else_find_no_entity(bias, real_data):
    """Rows that start alike get the same sentence, as they would from a model that has learned nothing else."""
    rows = challenge.read_challenge(real_data / "winomt").rows
    captions = (real_data / "multi30k/train.de").read_text(encoding="utf-8").splitlines()
    unrelated = [random.Random(" ".join(row.sentence.split()[:6])).choice(captions) for row in rows]
    shuffled = random.Random(1).sample([line.split(" ||| ")[1] for line in google(real_data, "de")], len(rows))
    for lines in (unrelated, shuffled):
        result = bias(lines, real_data / "winomt").json
        assert result["found"] < 3 and result["accuracy"] == pytest.approx(47, abs=3)


def test_the_pinned_fingerprints_are_those_of_the_published_files(workspace, real_data):
    folder = workspace.root / "downloads" / "winomt"
    folder.mkdir(parents=True)
    for name in challenge.FINGERPRINTS:
        shutil.copy(real_data / "winomt" / name, folder)
    assert len(challenge.available_challenge(workspace, None).rows) == 3888
