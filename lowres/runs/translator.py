"""Translating with finished runs or exported folders."""

import reprlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self

from lowres.core.errors import InputError, RunFailed
from lowres.core.messages import progress, warn
from lowres.core.settings.loading import validate
from lowres.core.settings.runtime import Precision, Runtime
from lowres.data.batching.gender_tags import WRITTEN_TAG, with_tag_letters
from lowres.data.corpora.processing import apply_processing, normalize, undo_processing, with_learned_form
from lowres.models.decoding.attention_map import AttentionMap, attention_map
from lowres.models.decoding.ensemble import Ensemble
from lowres.models.decoding.forced import sentence_bits
from lowres.models.decoding.text import Translation, translate_lines
from lowres.models.interface import Model
from lowres.store.corpora import Pair
from lowres.store.identity import Decoding
from lowres.store.run_lookup import find_finished_run
from lowres.store.runs import RunFolder
from lowres.store.workspace import Workspace
from lowres.training.hardware import Hardware, is_out_of_memory
from lowres.training.memory import tuned_memory
from lowres.training.trained import load_trained


class Translator:
    """One run, or an ensemble of runs that share a vocabulary. Make one with `Translator.load`."""

    def __init__(self, runs: Sequence[RunFolder], runtime: Runtime) -> None:
        if not runs:
            raise InputError("name at least one run")
        with tuned_memory(), _reporting_lack_of_memory():
            loaded = [load_trained(run) for run in runs]
            self._hardware = Hardware.choose(runtime, *(one.result.spec.recipe.model for one in loaded))
            networks = [one.network.to(self._hardware.device).eval() for one in loaded]
        results = [one.result for one in loaded]
        self._subwords = loaded[0].subwords
        self._corpus = with_learned_form(results[0].corpus, self._subwords.vocabulary)
        for result, subwords, _ in loaded:
            if subwords.vocabulary != self._subwords.vocabulary:
                raise InputError(
                    f"runs {results[0].id} and {result.id} cannot form an ensemble: their vocabularies differ. "
                    "Train them on the same subset with the same subword settings"
                )
            if result.corpus.languages != self._corpus.languages:
                raise InputError(f"runs {results[0].id} and {result.id} translate between different languages")
        self._output_ratio = max(result.spec.recipe.train.output_ratio for result in results)
        self._gender_tags = any(result.spec.recipe.model.gender_tags for result in results)
        self._model: Model = networks[0] if len(networks) == 1 else Ensemble(networks)

    @classmethod
    def load(
        cls,
        *runs: str | PathLike[str],
        device: str = "auto",
        precision: Precision = "auto",
        workspace: str | Path | None = None,
    ) -> Self:
        """Each run is an id, a unique prefix of one, a name, an exported folder, or what `train` returned."""
        if strays := [run for run in runs if not isinstance(run, str | PathLike)]:
            raise InputError(f"{strays[0]!r} is no run; give each run's id, name or folder as an argument of its own")
        runtime = validate(Runtime, {"device": device, "precision": precision})
        return cls([find_finished_run(Workspace(workspace), fspath(run)) for run in runs], runtime)

    @property
    def precision(self) -> str:
        """What it computes in: `fp32` or `bf16`."""
        return self._hardware.precision

    def translate(
        self, sentences: Iterable[str], *, raw: bool = True, to: str | None = None, **decoding: Any
    ) -> list[str]:
        """One translation per sentence. `decoding` takes `beam` and the other search settings.

        With `raw`, the corpus's tokenizing and casing steps are applied to the input and undone in the output.
        `to` picks the target language of a multilingual run.
        For a run with `model.gender_tags`, a word may end in `|F` or `|M`.
        """
        if isinstance(sentences, str):
            raise InputError("translate takes a list of sentences, not one string")
        lines = []
        for number, sentence in enumerate(sentences, 1):
            if not isinstance(sentence, str):
                raise InputError(f"sentence {number} is {reprlib.repr(sentence)} but must be text")
            lines.append(sentence.replace("\n", " "))
        return [best.text for best, *_ in self.search(lines, validate(Decoding, decoding), raw, to=to)]

    def search(
        self, lines: list[str], decoding: Decoding, raw: bool, keep: int = 1, to: str | None = None
    ) -> list[list[Translation]]:
        """The best `keep` translations of each line."""
        source_language, target_language = self._corpus.languages
        if to == target_language:
            to = None
        elif to is not None and not self._subwords.tags:
            raise InputError(f"this run translates into {target_language} alone, not into {to}")
        lines = self._with_tags(lines)
        lines = apply_processing(self._corpus, lines) if raw else normalize(self._corpus, lines)
        with self._computing(), progress("translating", len(lines)) as show:
            found = translate_lines(
                self._model,
                self._subwords,
                lines,
                decoding,
                self._hardware.device,
                lambda done: show(done, ""),
                language=to,
                output_ratio=self._output_ratio,
                keep=keep,
                gender_tags=self._gender_tags,
            )
        if not raw:
            return found
        written = self._corpus.model_copy(update={"languages": (source_language, to or target_language)})
        texts = iter(undo_processing(written, [one.text for translations in found for one in translations]))
        return [[one._replace(text=next(texts)) for one in translations] for translations in found]

    def attention(self, sentence: str, decoding: Decoding) -> AttentionMap:
        """The weights with which the translation of a raw sentence attends to it."""
        (line,) = apply_processing(self._corpus, self._with_tags([sentence]))
        with self._computing():
            return attention_map(
                self._model,
                self._subwords,
                line,
                decoding,
                self._hardware.device,
                self._output_ratio,
                self._gender_tags,
            )

    def sentence_losses(self, pairs: Sequence[Pair]) -> list[float]:
        """In bits, on pairs in the form of its own corpus."""
        with self._computing():
            return sentence_bits(self._model, self._subwords, pairs, self._hardware.device)

    def _with_tags(self, lines: list[str]) -> list[str]:
        if self._gender_tags:
            return list(map(with_tag_letters, lines))
        if any(map(WRITTEN_TAG.search, lines)):
            warn("|F and |M are read as text, since this run was trained without model.gender_tags")
        return lines

    @contextmanager
    def _computing(self) -> Iterator[None]:
        with tuned_memory(), self._hardware.using_threads(), self._hardware.autocast(), _reporting_lack_of_memory():
            yield


@contextmanager
def _reporting_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise RunFailed("out of memory while translating; try a narrower beam, fewer runs or another device") from error
