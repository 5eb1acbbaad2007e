import hashlib
import unicodedata

import pytest
from corpus_support import PAIRS, json_lines, numbered, plain_tsv, tmx, write_aligned

from lowres.data.corpora.processing import apply_processing, undo_processing
from lowres.data.corpora.storing import prepared_corpus, stored_corpus
from lowres.store.corpora import SPLITS


@pytest.fixture
def prepare(lowres, tmp_path):
    """Prepare line-aligned files as corpus `own`, and return what the command did."""

    def run(train, *options, valid=PAIRS[:2], test=PAIRS[2:4], languages=("de", "en")):
        arguments = []
        for split, pairs in zip(SPLITS, (train, valid, test), strict=True):
            if pairs:
                arguments += [f"--{split}", write_aligned(tmp_path / split, pairs, languages)]
        return lowres("prepare", "own", "--langs", *languages, *arguments, *options, "--json")

    return run


def found(result, split="train"):
    findings = result.json["findings"]
    return {one["problem"]: (one["lines"], one["dropped"]) for one in findings if one["split"] == split}


def stored(workspace, split="train"):
    return prepared_corpus(workspace, "own").read(split)


def test_the_digest_is_of_the_pairs_whatever_file_held_them(lowres, tmp_path):
    def digest(path):
        return lowres("prepare", "own", "--langs", "de", "en", "--train", path, "--json").json["digest"]

    pairs = PAIRS + numbered(20)
    for name, text in {"a.tsv": plain_tsv(pairs), "a.jsonl": json_lines(pairs), "a.tmx": tmx(pairs)}.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
        assert digest(tmp_path / name) == digest(write_aligned(tmp_path / "aligned", pairs))
    assert digest(tmp_path / "a.tsv") != digest(write_aligned(tmp_path / "aligned", pairs[1:]))


def test_a_blank_line_on_one_side_drops_the_training_pair_and_shifts_nothing(prepare, workspace):
    pairs = numbered(5)
    result = prepare([*pairs[:2], ("", "Lost."), *pairs[2:]])
    assert stored(workspace) == pairs
    assert found(result) == {"empty": ([3], True)}
    assert "dropped 1 train pair: empty on one side" in result.err


def test_the_first_and_last_pair_are_shown_so_that_slipped_lines_can_be_seen(prepare):
    report = prepare([("Eins.", "One."), ("Zwei.", "Three."), ("Drei.", "")]).err
    assert "train.en, line 1: de 'Eins.', en 'One.'" in report
    assert "train.en, line 2: de 'Zwei.', en 'Three.'" in report


SUSPECT = [
    *numbered(10),
    numbered(1)[0],
    ("Wort " * 200 + "Ende.", "word " * 200 + "end."),
    ("Ja.", "Yes, and that is only the first of the many things that I have always wanted to say to you."),
    (PAIRS[0][0].upper(), "THE TRAIN IS LEAVING SOON."),
    (unicodedata.normalize("NFD", "Schöne Grüße an alle."), "Best wishes to all."),
]


def test_suspect_training_pairs_are_reported_and_can_all_be_kept(prepare, workspace):
    lines = {"duplicate": 11, "long": 12, "ratio": 13, "overlap": 14, "unicode": 15}
    result = prepare(SUSPECT, "--keep-overlap", "--no-nfc")
    assert found(result) == {problem: ([line], False) for problem, line in lines.items()}
    assert stored(workspace) == SUSPECT


def test_drop_removes_only_the_kinds_named(prepare, workspace):
    result = prepare(SUSPECT[:14], "--drop", "duplicate", "overlap")
    assert [problem for problem, (_, dropped) in found(result).items() if dropped] == ["duplicate", "overlap"]
    assert stored(workspace) == [pair for line, pair in enumerate(SUSPECT[:14], 1) if line not in (11, 14)]


def test_the_counts_of_dropped_pairs_add_up(prepare, workspace):
    pairs = [*SUSPECT, SUSPECT[11], SUSPECT[12], SUSPECT[13]]
    result = prepare(pairs, "--drop", "duplicate", "long", "ratio")
    assert sum(len(lines) for lines, _ in found(result).values()) == len(pairs) - len(stored(workspace)) == 7


def test_the_options_that_decide_the_pairs_are_stored_and_give_the_same_corpus(prepare):
    options = ["--drop", "duplicate", "long", "--held-out", "2", "--keep-overlap", "--skip-bad-rows", "--no-nfc"]
    assert prepare(SUSPECT, *options, valid=None).json["options"] == options
    assert "contradict" in prepare(SUSPECT, "--drop", "overlap", "--keep-overlap").error


def test_bad_rows_are_skipped_and_listed_on_request(lowres, tmp_path):
    rows = [("de", "en"), *numbered(20), ("Ein", "Tab zu viel.", "One tab too many."), *numbered(20, 20)]
    (tmp_path / "pairs.tsv").write_text(plain_tsv(rows))
    command = ("prepare", "own", "--langs", "de", "en", "--train", tmp_path / "pairs.tsv", "--json")
    assert "line 22" in lowres(*command).error
    result = lowres(*command, "--skip-bad-rows").json
    assert (result["skipped"], sum(result["pairs"].values())) == ({"train": [22]}, 40)


def test_private_files_are_stored_as_private(lowres, workspace, tmp_path):
    write_aligned(tmp_path / "train", numbered(20))
    (tmp_path / "train.en").chmod(0o600)
    assert lowres("prepare", "own", "--langs", "de", "en", "--train", tmp_path / "train").status == 0
    assert {path.stat().st_mode & 0o777 for path in prepared_corpus(workspace, "own").folder.iterdir()} == {0o600}
    assert (workspace.root / ".gitignore").exists()


def test_validation_and_test_pairs_are_never_dropped(prepare, workspace):
    held_out = [*SUSPECT[:14], ("", "No source."), ("Kein Ziel.", "")]
    result = prepare(numbered(5, 100), "--drop", "duplicate", "long", "ratio", "overlap", valid=held_out, test=held_out)
    assert stored(workspace, "valid") == stored(workspace, "test") == held_out
    assert found(result, "test")["empty"] == ([15, 16], False)


@pytest.mark.parametrize("options", [(), ("--nfc",)])
def test_decomposed_text_is_composed_unless_it_is_to_be_kept(prepare, workspace, options):
    decomposed = [tuple(unicodedata.normalize("NFD", text) for text in pair) for pair in PAIRS]
    held_out = {"valid": numbered(1), "test": numbered(1, 1)}
    assert "unicode" not in found(prepare(decomposed, "--no-nfc", **held_out))
    assert stored(workspace) == decomposed
    assert apply_processing(prepared_corpus(workspace, "own").info, [PAIRS[0][0]]) == [decomposed[0][0]]
    prepare(decomposed, *options, **held_out)
    assert stored(workspace) == PAIRS
    assert apply_processing(prepared_corpus(workspace, "own").info, [decomposed[0][0]]) == [PAIRS[0][0]]


@pytest.mark.parametrize("copies", [1, 3])
def test_one_file_is_split_with_no_source_in_two_splits(prepare, workspace, copies):
    pairs = numbered(100) * copies + [(source.upper(), "Another translation.") for source, _ in numbered(30)]
    prepare(pairs, valid=None, test=None)
    splits = [stored(workspace, split) for split in SPLITS]
    assert sorted(pair for split in splits for pair in split) == sorted(pairs)
    assert sum(len({source.lower() for source, _ in split}) for split in splits) == 100
    assert all(0 <= len(split) - len(pairs) // 10 <= copies for split in splits[1:])


def test_only_the_missing_split_is_held_out(prepare, workspace):
    result = prepare(numbered(50), "--held-out", 7, valid=None, test=numbered(40))
    assert result.json["pairs"] == {"train": 3, "valid": 7, "test": 40}
    assert set(stored(workspace, "valid")) < set(numbered(10, 40))


def test_too_few_pairs_to_split_are_refused(prepare, workspace):
    assert "too few to hold out" in prepare(numbered(2), valid=None, test=None).error
    assert prepared_corpus(workspace, "own") is None


def test_preparing_a_name_again_leaves_the_earlier_text_to_earlier_runs(prepare, workspace):
    prepare(numbered(5))
    earlier = prepared_corpus(workspace, "own").info
    assert "now names other text" in prepare(numbered(6, 50)).err
    assert stored(workspace) == numbered(6, 50)
    assert stored_corpus(workspace, earlier).read("train") == numbered(5)


@pytest.mark.parametrize(
    ("language", "target", "tokenizer"),
    [
        ("zh-CN", "我喜欢学习机器翻译。", "zh"),
        ("target", "我喜欢学习机器翻译。", "zh"),
        ("jpn", "私は機械翻訳が好きです。", "char"),
        ("target", "私は機械翻訳が好きです。", "char"),
        ("th", "ฉันชอบการแปลด้วยเครื่อง", "char"),
        ("target", "ང་ཁྱི་ཡོད། ཁོ་རེད། ང་མོ་ལ། འགྲོ་ཡོད།", "char"),
        ("am", "እኔ፡ትርጉም፡በጣም፡እወዳለሁ።", "intl"),
        ("hch", "m+k+ paukah+a tsimupe xik+ra+ye ti", "none"),
        ("yo", "So 1+1 is 2, he said.", "13a"),
        ("cyr", "доге", "char"),
        ("yo", "It &apos;s here , he said .", "none"),
        ("yo", "It is here , he said .", "13a"),
        ("yo", "In XML, write &apos; for it.", "13a"),
        ("ne", "मलाई अनुवाद मन पर्छ।", "13a"),
    ],
)
def test_the_bleu_tokenizer_fits_the_target_text(prepare, language, target, tokenizer):
    pairs = [("I like translation.", target)]
    result = prepare(pairs, "--keep-overlap", valid=pairs, test=pairs, languages=("en", language))
    assert result.json["bleu_tokenizer"] == tokenizer


def test_the_choice_of_no_bleu_tokenizer_is_explained_and_can_be_overridden(prepare):
    assert "tok:none" in prepare(PAIRS, "--tokenize").err
    assert prepare(PAIRS, "--tokenize", "--bleu-tokenizer", "intl").json["bleu_tokenizer"] == "intl"


@pytest.mark.parametrize(
    ("target", "tokenized", "lowercased"),
    [
        ("well , it &apos;s here .", True, True),
        ("Well , yes .", True, False),
        ("Alors, ça va ? Oui !", False, False),
        ("हो, ठिक छ । यो राम्रो छ । COVID छैन ।", False, False),
        ("हो , ठिक छ । यो राम्रो छ । COVID छैन ।", True, False),
    ],
)
def test_the_form_of_the_text_is_recognized(prepare, target, tokenized, lowercased):
    pairs = [("na ja", target)]
    labels = prepare(pairs, "--keep-overlap", valid=pairs, test=pairs).json
    assert (labels["tokenized"], labels["lowercased"]) == (tokenized, lowercased)


def test_scores_on_raw_references_are_labeled_so_whatever_the_training_text_is(prepare):
    result = prepare([(source[:-1] + " .", target[:-1] + " .") for source, target in numbered(30)])
    assert not result.json["tokenized"]
    assert "the en text differs between the splits: tokenized in train, untokenized in valid and test" in result.err
    unified = prepare([(source[:-1] + " .", target[:-1] + " .") for source, target in numbered(30)], "--tokenize")
    assert unified.json["tokenized"] and "differs" not in unified.err


def test_the_steps_of_prepare_are_applied_to_input_and_undone_in_output(prepare, workspace):
    raw = ('Er sagte: "Nein, danke."', 'I said: "No, it\'s fine." Then I left.')
    prepare([raw], "--tokenize", "--lowercase")
    ((source, target),) = stored(workspace)
    assert source == "er sagte : &quot; nein , danke . &quot;"
    info = prepared_corpus(workspace, "own").info
    assert apply_processing(info, [raw[0], source, "dr. 5 kam .", ""]) == [source, source, "dr. 5 kam .", ""]
    assert undo_processing(info, [target, ""]) == ['I said: "no, it\'s fine." Then I left.', ""]


def test_a_corpus_tokenized_elsewhere_takes_raw_input_and_keeps_its_output_form(prepare, workspace):
    pairs = [("ja , das ist &quot; gut &quot; .", "yes , that &apos;s good .")]
    digest = prepare(pairs, "--keep-overlap", valid=pairs, test=pairs).json["digest"]
    info = prepared_corpus(workspace, "own").info
    assert apply_processing(info, ['Ja, das ist "gut".']) == [pairs[0][0]]
    assert undo_processing(info, [pairs[0][1]]) == [pairs[0][1]]
    assert (
        prepare(pairs, "--keep-overlap", "--tokenize", "--lowercase", valid=pairs, test=pairs).json["digest"] == digest
    )
    assert undo_processing(prepared_corpus(workspace, "own").info, [pairs[0][1]]) == ["Yes, that's good."]


def test_raw_text_is_left_alone(prepare, workspace):
    prepare(PAIRS)
    info, lines = prepared_corpus(workspace, "own").info, [source for source, _ in PAIRS]
    assert apply_processing(info, lines) == undo_processing(info, lines) == lines


def test_tokenizing_keeps_marks_and_joiners_inside_words(prepare, workspace):
    prepare([("می\u200cخواهم.", "Ẹ\u0300kọ\u0301 ni, ọ\u0300rẹ\u0301.")], "--tokenize", languages=("fa", "yor"))
    assert stored(workspace) == [("می\u200cخواهم .", "Ẹ\u0300kọ\u0301 ni , ọ\u0300rẹ\u0301 .")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("own --langs de en", "needs --langs SOURCE TARGET and --train"),
        ("own", "give --langs and --train"),
        ("iwslt14-deen", "did you mean iwslt14-de-en?"),
        ("own --langs de DE --train x", "both sides are named de"),
        ("../own --langs de en --train x", "cannot name a corpus"),
        ("own --langs de en --train x --archive y", "--archive is for a defined corpus"),
    ],
)
def test_wrong_arguments_get_one_message(lowres, arguments, message):
    assert message in lowres("prepare", *arguments.split()).error


@pytest.mark.parametrize(
    ("folder", "languages", "counts", "form"),
    [
        ("iwslt14", ("de", "en"), (54_179, 7_283, 6_750), "tokenized, lower-cased"),
        ("multi30k", ("de", "en"), (29_000, 1_014, 1_000), "untokenized, cased"),
        ("ted_gl_en", ("gl", "en"), (11_233, 742, 1_112), "tokenized, cased"),
        ("mafand_yor_en", ("en", "yor"), (6_644, 1_544, 1_558), "untokenized, cased"),
    ],
)
def test_real_corpora_keep_every_pair(lowres, workspace, real_data, folder, languages, counts, form):
    paths = [argument for split in SPLITS for argument in (f"--{split}", real_data / folder / split)]
    result = lowres("prepare", "own", "--langs", *languages, *paths, "--keep-overlap", "--no-nfc", "--json").json
    assert result["pairs"] == dict(zip(SPLITS, counts, strict=True))
    corpus = prepared_corpus(workspace, "own")
    assert corpus.info.form == form
    assert corpus.info.bleu_tokenizer == ("none" if form.startswith("tokenized") else "13a")
    sides = [(real_data / folder / f"train.{language}").read_bytes().split(b"\n")[:-1] for language in languages]
    lines = [" ".join(line.decode().split()) for pair in zip(*sides, strict=True) for line in pair]
    assert result["digests"]["train"] == hashlib.sha256("".join(f"{line}\n" for line in lines).encode()).hexdigest()
    sources = [source for source, _ in corpus.read("test")]
    assert apply_processing(corpus.info, sources) == sources


def test_real_files_of_the_same_pairs_have_one_digest(lowres, real_data):
    paths = ["formats/mafand.en-yor.dev.tsv", "formats/mafand.en-yor.dev.jsonl", "mafand_yor_en/valid"]
    results = [lowres("prepare", "own", "--langs", "en", "yo", "--train", real_data / path, "--json") for path in paths]
    assert len({result.json["digest"] for result in results}) == 1
    assert sum(results[0].json["pairs"].values()) == 1_544


def test_a_real_translation_memory_keeps_every_unit(lowres, real_data):
    path = real_data / "formats/tico19.en-ne.tmx"
    result = lowres("prepare", "own", "--langs", "en", "ne", "--train", path, "--json")
    assert sum(result.json["pairs"].values()) == path.read_bytes().count(b"</tu>")
