"""What a corpus's text implies for the runs on it and for their scores."""

import unicodedata
from collections.abc import Mapping, Sequence

from lowres.data.corpora import forms
from lowres.data.corpora.overlap import count_shared, find_labels
from lowres.metrics.from_sacrebleu import MOSES_ESCAPE
from lowres.store.corpora import Corpus, Pair, Split, Survey
from lowres.store.lengths import Lengths


def survey_of(splits: Mapping[Split, Sequence[Pair]], bleu_tokenizer: str) -> Survey:
    train, valid, test = splits["train"], splits["valid"], splits["test"]
    labels = find_labels([*train, *valid, *test])
    in_valid, in_test = count_shared([valid, test], train, labels)
    shared: dict[Split, int] = {"valid": in_valid, "test": in_test}
    return Survey(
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


def fitting_metric(corpus: Corpus) -> str:
    """chrF++ where most targets have too few words for BLEU to tell good translations from bad ones."""
    info, targets = corpus.info, [target for _, target in corpus.read("valid")]
    tokenizers = {info.bleu_tokenizer, forms.script_tokenizer(targets, info.languages[1], info.tokenized)}
    return "chrf" if any(forms.share_long_enough(targets, one) < 0.5 for one in tokenizers) else "bleu"
