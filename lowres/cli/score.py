"""`lowres score`."""

from pathlib import Path
from typing import Literal

import lowres
from lowres.cli.common import JsonFlag
from lowres.cli.evaluate import print_scores


def score(
    file: Path,
    /,
    *,
    corpus: str,
    split: Literal["valid", "test"] = "test",
    metric: tuple[str, ...] = (),
    plugin: tuple[str, ...] = (),
    tsv: Path | None = None,
    as_json: JsonFlag = False,
) -> None:
    """Score translations that another system made.

    Raw text is first tokenized and lower-cased if the corpus is, so the scores compare with those of its runs. Text
    that cannot be given the corpus's form, or that translates other sentences, is refused.

    Parameters
    ----------
    file
        UTF-8 text with one translation a line, in the corpus's order.
    corpus
        The corpus whose sentences were translated.
    split
        Which of its sentences.
    metric
        Also score with this metric, such as ter; may be repeated. The first one scores the sentences of --tsv.
    plugin
        A Python file whose metrics to add.
    tsv
        Write every sentence with its translation and its score to this file, best first.
    """
    result = lowres.score(file, corpus=corpus, split=split, metric=metric, plugins=plugin, tsv=tsv)
    made = {"seconds": None, "precision": None, "file": str(result.file), "processing": result.processing}
    print_scores(result, as_json, made)
