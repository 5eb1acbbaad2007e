"""What a corpus's text implies for the runs on it and for their scores."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Literal, Self

from lowres.data import forms
from lowres.data.lengths import Lengths
from lowres.data.overlap import Pair, count_shared, find_labels
from lowres.scoring import MOSES_ESCAPE
from lowres.workspace import Stored

Split = Literal["train", "valid", "test"]


class Survey(Stored):
    lengths: Lengths | None = None
    overlap: dict[Split, int] = {}
    """The pairs of each held-out set that share text with the training set. A set without any is not listed."""
    test_in_valid: int = 0
    """The test pairs that share text with the validation set."""
    source_form: forms.UnicodeForm | None = None
    """The Unicode form of the training sources, if they have one."""
    scoring: dict[str, str] | None = None
    """By metric, how validation scores may depart from sacrebleu's. None if the text has not been surveyed."""

    @classmethod
    def of(cls, splits: Mapping[Split, Sequence[Pair]], bleu_tokenizer: str) -> Self:
        train, valid, test = splits["train"], splits["valid"], splits["test"]
        labels = find_labels([*train, *valid, *test])
        in_valid, in_test = count_shared([valid, test], train, labels)
        shared: dict[Split, int] = {"valid": in_valid, "test": in_test}
        return cls(
            lengths=Lengths.of(train),
            overlap={split: count for split, count in shared.items() if count},
            test_in_valid=count_shared([test], valid, labels)[0],
            source_form=forms.unicode_form([source for source, _ in train]),
            scoring=validation_scoring(train, valid, bleu_tokenizer),
        )


def validation_scoring(train: Sequence[Pair], valid: Sequence[Pair], bleu_tokenizer: str) -> dict[str, str]:
    """A departure can change the best checkpoint, so it enters the id of a run that validates by that metric."""
    references = [target for _, target in valid]
    # A model that has seen loose accents can write them where they would compose.
    decomposes = any(
        forms.ACCENT_OR_JAMO.search(target) or not unicodedata.is_normalized("NFC", target)
        for _, target in (*train, *valid)
    )
    short = forms.share_long_enough(references, bleu_tokenizer) < forms.HARDLY_ANY
    escaped = any(map(MOSES_ESCAPE.search, references))
    found = {"bleu": ["nfc"] * decomposes + ["order"] * short, "chrf": ["nfc"] * decomposes + ["unescaped"] * escaped}
    return {metric: " ".join(departures) for metric, departures in found.items() if departures}
