"""The shipped metrics, the interface, and the example plug-in."""

import json
import random
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest

from lowres.core.errors import InputError
from lowres.core.plugins.sources import PluginFailed
from lowres.core.settings.metric_info import MetricInfo, shipped_metric_names
from lowres.core.settings.recipe_files import load_recipe
from lowres.data.corpora.forms import fitting_bleu_tokenizer
from lowres.metrics.catalog import chosen_metrics, find_metric
from lowres.metrics.scoring import Scorer
from lowres.metrics.significance import SentenceStatistics

EXAMPLE = Path(__file__).parents[2] / "examples" / "word_f1.py"
WORDS = ["the", "The", "cat", "sat", "on", "a", "mat,", "über", "quietly", "."]
SCRIPTS = {
    "en": ["the cat sat on the mat", "it &apos;s raining again today"],
    "de": ["Datei", "Öffnen"],
    "zh": ["今天天气很好。", "我们去公园散步吧。"],
    "ja": ["今日はいい天気ですね。", "公園へ行きましょう。"],
    "th": ["วันนี้อากาศดีมาก", "เราไปเดินเล่นกันเถอะ"],
    "am": ["ዛሬ፡አየሩ፡በጣም፡ጥሩ፡ነው።", "ወደ፡መናፈሻው፡አብረን፡እንሂድ።"],
    "hi": ["आज मौसम बहुत अच्छा है।", "चलो पार्क में टहलने चलें।"],
    "ar": ["الطقس جميل جدا اليوم", "لنذهب إلى الحديقة معا"],
    "vi": [unicodedata.normalize("NFD", "hôm nay trời rất đẹp"), "chúng ta đi dạo nhé"],
}


def sentences(seed, count=40):
    generator = random.Random(seed)
    references = [generator.choices(WORDS, k=generator.randint(4, 12)) for _ in range(count)]
    written = [[word for word in words[2:] + words[:2] if generator.random() < 0.8] for words in references]
    return [" ".join(words) for words in written], [" ".join(words) for words in references]


WHOLE = {
    "higher_is_better": "False",
    "statistics": "lambda self, translation: 1",
    "score": "lambda self, totals: totals[0]",
}


def plugin(tmp_path, name="Mine", **changes):
    body = "".join(f"    {key} = {value}\n" for key, value in (WHOLE | changes).items() if value)
    (path := tmp_path / "mine.py").write_text(f"import lowres\nclass {name}(lowres.Metric):\n{body}")
    return chosen_metrics(plugins=[path])[-1]


@pytest.mark.parametrize(
    ("names", "options"),
    [(["bleu", "plain_chrf", "ter"], ["bleu", "chrf", "ter"]), (["chrf"], ["chrf", "--chrf-word-order", "2"])],
)
def test_scores_and_signatures_are_those_of_sacrebleus_command(tmp_path, names, options):
    translations, references = sentences(1)
    (tmp_path / "references").write_text("\n".join(references) + "\n", encoding="utf-8")
    command = [sys.executable, "-m", "sacrebleu", tmp_path / "references", "-w", "6", "-m", *options]
    printed = json.loads(subprocess.check_output(command, input="\n".join(translations) + "\n", encoding="utf-8"))
    for name, expected in zip(names, printed if isinstance(printed, list) else [printed], strict=True):
        score = Scorer(find_metric(name), references, "13a").score(translations)
        assert (score.value, score.signature) == (pytest.approx(expected["score"]), expected["signature"])


@pytest.mark.parametrize("language", SCRIPTS)
@pytest.mark.parametrize("name", shipped_metric_names())
def test_references_are_perfect_and_a_small_error_is_neither_perfect_nor_the_worst(name, language):
    metric, references = find_metric(name), SCRIPTS[language]
    scorer = Scorer(metric, references, fitting_bleu_tokenizer(references, language, tokenized=False))
    perfect = 100 if metric.higher_is_better else 0
    for form in ("NFC", "NFD"):
        assert scorer.score([unicodedata.normalize(form, line) for line in references]).value == pytest.approx(perfect)
    assert 0 < abs(scorer.score([line[:-1] + "x" for line in references]).value - perfect) < 70


@pytest.mark.parametrize("seed", range(3))
def test_the_example_is_the_f1_of_clipped_word_matches(seed):
    translations, references = sentences(seed)
    pairs = [(one.split(), other.split()) for one, other in zip(translations, references, strict=True)]
    matches = sum(min(one.count(word), other.count(word)) for one, other in pairs for word in WORDS)
    precision, recall = (matches / sum(len(pair[side]) for pair in pairs) for side in (0, 1))
    score = Scorer(chosen_metrics(plugins=[EXAMPLE])[-1], references, "13a").score(translations)
    assert score.value == pytest.approx(100 * 2 * precision * recall / (precision + recall))


@pytest.mark.parametrize("name", ["ter", "word_f1"])
def test_a_selection_of_sentences_scores_as_a_corpus_of_its_own(name):
    metric, (translations, references), rows = chosen_metrics([name], [EXAMPLE])[2], sentences(2), [3, 3, 17, 30]
    alone = Scorer(metric, [references[row] for row in rows], "13a").score([translations[row] for row in rows])
    assert SentenceStatistics(translations, references, "13a", [metric]).score(name, rows) == pytest.approx(alone.value)


def test_a_metric_gets_the_texts_that_it_names_in_any_order(tmp_path):
    statistics = "lambda self, source, reference, translation: int(source + translation + reference)"
    assert Scorer(plugin(tmp_path, statistics=statistics), ["3"], "13a", ["1"]).score(["2"]).value == 123


def test_a_score_between_0_and_1_keeps_its_digits_by_default(tmp_path):
    assert plugin(tmp_path).figure(0.8741) == "0.874"


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"higher_is_better": "", "lower_is_better": "True"}, InputError, "which way is better"),
        ({"statistics": ""}, InputError, "needs a method statistics"),
        ({"score": ""}, InputError, "needs a method score"),
        ({"statistics": "lambda self, ref, hyp: 1"}, InputError, "takes ref, but can take only self, translation"),
        ({"statistics": "lambda self: 1 / 0"}, PluginFailed, r'(?s)mine.py", line 4.*ZeroDivisionError'),
        ({"statistics": "lambda self, translation: [1] * len(translation)"}, PluginFailed, "equally many"),
        ({"statistics": "lambda self: None"}, PluginFailed, "finite numbers"),
        ({"score": "lambda self, totals: float('nan')"}, PluginFailed, "finite number"),
    ],
)
def test_a_broken_metric_says_what_is_wrong(tmp_path, changes, error, message):
    with pytest.raises(error, match=message):
        Scorer(plugin(tmp_path, **changes), ["a", "b"], "13a").score(["a", "bc"])


@pytest.mark.parametrize("name", ["Bleu", "Ter", "Loss", "Seconds", "Size"])
def test_a_plugin_cannot_take_a_name_of_ours(tmp_path, name):
    with pytest.raises(InputError, match="rename its class"):
        plugin(tmp_path, name)


def test_an_unknown_name_is_refused_with_the_nearest():
    with pytest.raises(InputError, match=r"train.validation_metric is 'word_f' but must be .* did you mean word_f1"):
        load_recipe("tiny", {"train.validation_metric": "word_f"}, [EXAMPLE])


def test_a_stored_metric_is_described_but_never_run(tmp_path):
    stored = MetricInfo.model_validate_json(plugin(tmp_path).model_dump_json())
    assert (stored.label, stored.oriented(2)) == ("Mine", -2)
    with pytest.raises(InputError, match="known only from a record"):
        Scorer(stored, ["a"], "13a")
