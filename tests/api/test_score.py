"""`lowres score`: another system's translations get the score of sacrebleu's command, or are refused."""

import html
import json
import random
import subprocess
import sys
import unicodedata

import pytest

import lowres as api
from lowres.data.corpora.storing import store_corpus

LINES = 40


def sentences(seed):
    """Each as raw text, and as Moses tokenizes it. Every line has names of its own."""
    rng = random.Random(seed)
    names = [["".join(rng.choices("bdgklmnprst", k=6)).title() for _ in range(3)] for _ in range(LINES)]
    raw = [f'{a} didn\'t see the café, {b} & co said. Why "{c}" went is unknown.' for a, b, c in names]
    tokens = [
        f"{a} didn &apos;t see the café , {b} &amp; co said . Why &quot; {c} &quot; went is unknown ."
        for a, b, c in names
    ]
    return raw, tokens


def mistaken(lines):
    return [
        line.replace("see the", "find a").replace("went", "left" if n % 3 else "went") for n, line in enumerate(lines)
    ]


def lower(lines):
    return [line.lower() for line in lines]


(RAW, TOKENS), (VALID, VALID_TOKENS) = sentences(1), sentences(2)
GOOD, GOOD_TOKENS = mistaken(RAW), mistaken(TOKENS)


@pytest.fixture
def file(workspace, tmp_path):
    def store(name, test, valid, **labels):
        targets = {"train": valid[:5], "valid": valid, "test": test}
        splits = {split: [(f"{split} {n}", line) for n, line in enumerate(targets[split])] for split in targets}
        store_corpus(workspace, name, ("de", "en"), splits, **labels)

    store("raw", RAW, VALID)
    store("tokens", lower(TOKENS), lower(VALID_TOKENS), tokenized=True, lowercased=True, bleu_tokenizer="none")
    store("foreign", [line.replace("n &apos;t", " n't") for line in TOKENS], VALID_TOKENS, tokenized=True)

    def write(lines, name="system.txt"):
        (tmp_path / name).write_bytes(lines if isinstance(lines, bytes) else "\n".join([*lines, ""]).encode())
        return tmp_path / name

    return write


def by_sacrebleu(references, translations, *options):
    command = [sys.executable, "-m", "sacrebleu", references, "-i", translations, "-b", "-w", "6", *options]
    return json.loads(subprocess.check_output(command))


def test_raw_text_scores_as_with_sacrebleus_command_however_it_was_saved(lowres, file):
    lines = ["", *GOOD[1:]]  # an empty translation counts
    expected = by_sacrebleu(file(RAW, "references"), file(lines), "-m", "bleu", "chrf", "--chrf-word-order", "2")
    text = "\n".join(lines)
    saved = [text, f"\ufeff{text}\n".replace("\n", "\r\n"), f"{text}\n\n \n", unicodedata.normalize("NFD", text)]
    for content in (*saved, html.escape(text), text.replace(" ", "\xa0 ")):
        scored = api.score(file(content.encode()), corpus="raw")
        assert [scored.bleu, scored.chrf] == pytest.approx(expected, abs=1e-5)
    printed = lowres("score", file(lines), "--corpus", "raw", "--metric", "ter", "--json").json
    assert (printed["bleu"], printed["signature"], printed["processing"]) == (scored.bleu, scored.signature, [])
    assert 0 < printed["metrics"]["ter"]["score"] < 100 and printed["hypotheses"] == str(scored.hypotheses)


def test_text_in_any_form_is_given_that_of_a_tokenized_lower_cased_corpus(file):
    expected = by_sacrebleu(file(lower(TOKENS), "references"), file(lower(GOOD_TOKENS)), "-tok", "none", "--force")
    for lines, steps in [
        (GOOD, ("tokenized", "lower-cased")),
        (lower(GOOD), ("tokenized",)),
        ([html.escape(line) for line in GOOD], ("tokenized", "lower-cased")),
        ([line.replace("'", "’") for line in GOOD], ("tokenized", "lower-cased")),
        ([html.unescape(line) for line in GOOD_TOKENS], ("escaped", "lower-cased")),
        (lower(GOOD_TOKENS), ()),
    ]:
        scored = api.score(file(lines), corpus="tokens")
        assert (scored.bleu, scored.processing) == (pytest.approx(expected, abs=1e-5), steps)
        assert scored.hypotheses.read_text(encoding="utf-8").splitlines() == lower(GOOD_TOKENS)


@pytest.mark.parametrize(
    ("lines", "corpus", "words"),
    [
        (GOOD[1:], "raw", "has 39 lines, but the test set of raw has 40"),
        (["translation", *GOOD], "raw", "no header"),
        ([""] * LINES, "raw", "only empty lines"),
        ("\n".join(GOOD).encode("utf-16"), "raw", "save the file as UTF-8"),
        (mistaken(VALID), "tokens", "translates the valid set of tokens (--split valid)"),
        (["translation", *GOOD[:-1]], "raw", "each line translates the preceding sentence"),
        (sorted(GOOD), "tokens", "is out of order"),
        ([*GOOD[:30], *GOOD[31:], ""], "raw", "line 31 translates sentence 32"),
        (GOOD_TOKENS, "raw", "is tokenized, but corpus raw is not"),
        (lower(GOOD), "raw", "is lower-cased, but corpus raw is cased"),
        (GOOD, "foreign", "by other rules than Moses's"),
        ([line.replace("unknown", "un@@ known") for line in GOOD_TOKENS], "tokens", "subword marks"),
        ([f"eng_Latn {line}" for line in GOOD], "raw", "special tokens"),
        ([f"Quelle\t{line}" for line in GOOD], "raw", "several columns"),
        ([f"{n}. {line}" for n, line in enumerate(GOOD)], "raw", "is numbered"),
        ([json.dumps({"text": line}) for line in GOOD], "raw", "is JSON"),
        (['"' + line.replace('"', '""') + '"' for line in GOOD], "raw", "quoted as in CSV"),
    ],
)
def test_a_file_whose_score_would_mislead_is_refused(file, lines, corpus, words):
    with pytest.raises(api.InputError) as refusal:
        api.score(file(lines), corpus=corpus)
    assert words in str(refusal.value)


@pytest.mark.parametrize("seed", range(3))
def test_a_system_that_is_merely_bad_is_scored(file, seed):
    rng, words = random.Random(seed), " ".join(RAW).split()
    babble = [" ".join(rng.choices(words, k=12)) for _ in RAW]
    assert api.score(file(babble), corpus="raw").bleu < api.score(file(GOOD), corpus="raw").bleu
    assert api.score(file(RAW[seed : seed + 1] * LINES), corpus="raw").collapsed


def test_two_files_are_compared_by_sacrebleus_paired_bootstrap(lowres, file):
    first, second = file(GOOD, "a.txt"), file([*GOOD[:-3], *RAW[-3:]], "b.txt")
    assert "name their corpus with --corpus" in lowres("compare", first, second).error
    compared = lowres("compare", first, second, "--corpus", "raw", "--json").json
    command = [sys.executable, "-m", "sacrebleu", file(RAW, "references"), "-i", first, second, "--paired-bs"]
    expected = [system["BLEU"] for system in json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))]
    assert compared["metrics"]["bleu"]["scores"] == pytest.approx([system["score"] for system in expected])
    assert compared["metrics"]["bleu"]["p_value"] == pytest.approx(expected[1]["p_value"])
    assert (compared["runs"], compared["settings"]) == ([str(first), str(second)], {})
