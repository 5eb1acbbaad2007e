"""The synthetic pairs of a run: made by its reverse model once, and then kept in its folder."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from lowres.core.messages import counted, note
from lowres.core.settings.runtime import Runtime
from lowres.data.corpora.monolingual import chosen_sentences
from lowres.data.corpora.subsets import Subset
from lowres.metrics.collapse import collapse_sign, warn_of_collapse
from lowres.store.cache import Arrays, Cache
from lowres.store.corpora import Pair
from lowres.store.identity import Decoding, digest_of, digest_of_pairs
from lowres.store.run_records import BackTranslation, RunInfo, RunResult
from lowres.store.runs import RunFolder, run_folder
from lowres.store.workspace import read_lines, write_lines

SEARCH = Decoding(beam=5, length_penalty=1.0)  # run ids rely on it


def synthetic_pairs(
    folder: RunFolder, subset: Subset, count: int, runtime: Runtime, reverse_run: Callable[[], RunResult]
) -> tuple[list[Pair], BackTranslation]:
    """The caller holds the run's lock. `reverse_run` is asked only if the folder lacks the translations."""
    targets = chosen_sentences(subset.corpus, [target for _, target in subset.read()], count)
    info = RunInfo.read_if_intact(folder.info)
    earlier = info.back_translation if info else None
    with suppress(FileNotFoundError, ValueError):
        pairs = _paired(read_lines(folder.back_translations), targets)
        if earlier and digest_of_pairs(pairs) == earlier.digest:
            return pairs, earlier
    reverse = reverse_run()
    sources = _translated(reverse, subset, targets, runtime)
    if sign := collapse_sign(reverse.best, sources, targets):
        warn_of_collapse(f"the reverse model, run {reverse.id},", sign)
    pairs = _paired(sources, targets)
    made = BackTranslation(reverse_run=reverse.id, sentences=len(pairs), digest=digest_of_pairs(pairs))
    if folder.checkpoint.exists() and made != earlier:
        note(f"the back-translations of run {folder.path.name} cannot be restored, so it starts from update 0")
        folder.checkpoint.unlink()
    write_lines(folder.back_translations, sources, subset.corpus.training_files)
    return pairs, made


def _paired(sources: list[str], targets: list[str]) -> list[Pair]:
    return list(zip(sources, targets, strict=True))


def _translated(reverse: RunResult, subset: Subset, lines: list[str], runtime: Runtime) -> list[str]:
    """Cached, since the trials of a study may share their reverse model."""
    from lowres.runs.translator import Translator  # imports torch

    def translate() -> Arrays:
        note(f"back-translating {counted(len(lines), 'sentence')} with run {reverse.id}")
        translator = Translator([run_folder(subset.corpus.workspace, reverse.id)], runtime)
        text = "\n".join(best.text for best, *_ in translator.search(lines, SEARCH, raw=False))
        return {"text": np.frombuffer(text.encode(), np.uint8)}

    cache = Cache([subset.corpus]).depending_on(reverse.id, reverse.model_digest, digest_of(lines))
    return cache.get("translations", translate)["text"].tobytes().decode().split("\n")
