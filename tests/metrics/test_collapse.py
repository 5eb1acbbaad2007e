"""Which outputs count as collapsed."""

import random
from pathlib import Path

import pytest

from lowres.core.settings.loading import shipped_folder
from lowres.data.corpora import generated
from lowres.experiments.tables.result_records import ResultRecord
from lowres.metrics.collapse import CONSTANT, LONG, LOOPING, SHORT, collapse_sign, is_collapsed
from lowres.metrics.scoring import score
from lowres.store.run_records import Validation

REFERENCES = [target for _, target in generated.splits()["test"][:100]]


def validation_of(translations, references):
    scores = score(translations, references).model_dump(include={"bleu", "chrf", "length_ratio"})
    share = len(set(translations)) / len(references)
    return Validation(update=1, seconds=1, train_loss=1, loss=1, distinct_share=share, **scores)


@pytest.mark.parametrize(
    ("translations", "sign"),
    [
        ([REFERENCES[0]] * 100, CONSTANT),
        (REFERENCES[:5] * 20, CONSTANT),
        ([""] * 100, CONSTANT),
        ([f"{number}" for number in range(100)], SHORT),
        ([f"The{'n' * (5 + number)}" for number in range(100)], LOOPING),
        ([" ".join(REFERENCES[number - 4 : number] or REFERENCES[:4]) for number in range(100)], LONG),
        (REFERENCES[::-1], None),
        (REFERENCES, None),
    ],
)
def test_constant_short_and_looping_output_is_collapsed_and_merely_wrong_output_is_not(translations, sign):
    assert collapse_sign(score(translations, REFERENCES), translations, REFERENCES) == sign
    assert collapse_sign(None, translations, REFERENCES) == sign
    assert is_collapsed(validation_of(translations, REFERENCES)) == bool(sign)


def test_a_task_with_few_labels_is_collapsed_only_if_one_label_is_all_it_gives():
    draw, labels = random.Random(1), ["positive", "negative", "neutral"]
    references = draw.choices(labels, k=200)
    answers = [label if draw.random() < 0.5 else draw.choice(labels) for label in references]
    assert not is_collapsed(validation_of(answers, references))
    assert not is_collapsed(score(answers, references), answers, references)
    assert is_collapsed(score(labels[:1] * 200, references), labels[:1] * 200, references)


def test_an_lstm_that_ignores_its_source_is_collapsed_and_no_shipped_record_is():
    paths = [Path(__file__).with_name("collapsed_lstm.json"), *shipped_folder("sweeps").glob("records/*/*.json")]
    records = map(ResultRecord.read, paths)
    collapsed = [each for each in records if is_collapsed(each.runs[0].best) or is_collapsed(each.evaluation.scores)]
    assert [round(record.evaluation.scores.bleu, 1) for record in collapsed] == [2.4]
