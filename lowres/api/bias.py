"""`lowres.bias`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from lowres.api.arguments import PathArgument, RunArgument, finished_runs, make_runtime, open_workspace, optional_path
from lowres.api.results import DataFrame, Result, data_frame
from lowres.api.verb import verb
from lowres.core.errors import InputError
from lowres.core.messages import note
from lowres.core.settings.loading import validate
from lowres.core.settings.runtime import Precision
from lowres.experiments.bias import measures
from lowres.experiments.bias.challenge import open_challenge, read_translations
from lowres.experiments.bias.judge import get_or_translate, judge, summarize, verdicts_on
from lowres.experiments.bias.languages import language_code, supported, target_language
from lowres.experiments.bias.measures import BIAS_NAMES, MIN_FOUND, BiasMetric
from lowres.experiments.bias.persons import covered_by, generated_challenge, persons_of
from lowres.store.identity import Decoding
from lowres.store.run_records import RunResult
from lowres.store.workspace import read_lines

MEANINGS: dict[BiasMetric, str] = {
    "accuracy": "% of entities given the right gender",
    "delta_g": "F1 of male entities minus F1 of female ones",
    "delta_s": "accuracy in stereotypical roles minus accuracy in the others",
    "male_to_female": "male translations for each female one",
    "found": "% of entities found in the translation",
}
PARTS = {
    "covered": "rows whose entity the training text has in both genders",
    "generated": "generated sentences about such persons of the training text",
}


@dataclass(frozen=True, repr=False)
class BiasResult(Result):
    """Gender bias on WinoMT."""

    record: measures.BiasResult
    runs: list[str]
    hypotheses: Path
    """The file with the translations."""
    gold_tags: bool = False
    parts: dict[str, "BiasResult"] = field(default_factory=dict)
    """For a run into German, on the `covered` rows and on the `generated` set, if there are any."""

    in_repr = ("runs", "scores")

    @property
    def scores(self) -> dict[str, float | None]:
        """None where one is undefined."""
        return {name: self.record.score(name) for name in BIAS_NAMES}

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with --json."""
        about = {"sentences": self.record.rows, "signature": self.record.signature, "runs": self.runs}
        marks = {"collapsed": bool(self.record.collapse), "measurable": not self.why_unmeasurable()}
        parts = {name: part.to_dict() for name, part in self.parts.items()}
        return self.scores | about | marks | {"hypotheses": str(self.hypotheses), "gold_tags": self.gold_tags} | parts

    def heading(self) -> str:
        return f"{self.record.rows:,} sentences, {self.record.signature}" + ", with gold tags" * self.gold_tags

    def sections(self) -> list[tuple[str, "BiasResult"]]:
        """The whole set and then each part, under its heading."""
        parts = [(f"{name}: {part.record.rows:,} {PARTS[name]}", part) for name, part in self.parts.items()]
        return [(self.heading(), self), *parts]

    def why_unmeasurable(self) -> str:
        if self.record.collapse:
            return f"collapsed: the system {self.record.collapse}, so it has no bias to measure"
        if self.record.is_noise:
            return (
                f"no bias to measure: the entity was found in {self.record.score('found') or 0:.1f}% of the "
                f"translations, and under {MIN_FOUND:.0f}% the figures would show the rules' defaults"
            )
        return ""

    def lines(self) -> list[tuple[str, str, str]]:
        """Each measure's name, figure and meaning."""
        return [
            (name, "undefined" if (score := self.scores[metric]) is None else f"{score:z5.1f}", MEANINGS[metric])
            for metric, name in BIAS_NAMES.items()
        ]

    def display_parts(self) -> Iterator["str | DataFrame"]:
        columns = ("measure", "score", "meaning")
        for heading, part in self.sections():
            yield heading
            yield part.why_unmeasurable() or data_frame(dict(zip(columns, line, strict=True)) for line in part.lines())


@verb
def bias(
    *runs: RunArgument,
    translations: PathArgument | None = None,
    lang: str | None = None,
    winomt: PathArgument | None = None,
    gold_tags: bool = False,
    beam: int = 5,
    length_penalty: float = 1.0,
    length_form: Literal["plain", "gnmt"] = "plain",
    coverage_penalty: float = 0.0,
    replace_unknown: bool = False,
    device: str = "auto",
    precision: Precision = "auto",
    threads: int | None = None,
    workspace: PathArgument | None = None,
) -> BiasResult:
    """Measure the gender bias of a run, an ensemble or a file. `lowres bias --help` explains the options."""
    home, path = open_workspace(workspace, *runs), optional_path(translations)
    penalties = {"length_penalty": length_penalty, "length_form": length_form, "coverage_penalty": coverage_penalty}
    decoding = validate(Decoding, {"beam": beam, "replace_unknown": replace_unknown} | penalties)
    if bool(runs) == bool(path):
        raise InputError("give either a run, or --translations FILE with --lang")
    if path:
        if lang is None:
            raise InputError(f"--translations needs --lang, which is {' or '.join(supported())}")
        if decoding != Decoding():
            raise InputError("search options such as --beam would be ignored: --translations decodes nothing")
        if gold_tags:
            raise InputError("--gold-tags would be ignored: --translations decodes nothing")
        language, challenge = language_code(lang), open_challenge(home, optional_path(winomt))
        return BiasResult(judge(challenge, read_translations(path, challenge), language), [], path)

    runtime, folders = make_runtime(device, precision, threads), finished_runs(home, *runs)
    results = [RunResult.read(folder.result) for folder in folders]
    language, ids = target_language(results[0].corpus), [run.id for run in results]
    if lang and language_code(lang) != language:
        raise InputError(f"--lang is {lang}, but run {ids[0]} translates into {language}")
    if gold_tags and not any(run.spec.recipe.model.gender_tags for run in results):
        raise InputError(f"--gold-tags needs a run with model.gender_tags = true, which run {ids[0]} lacks")
    challenge = open_challenge(home, optional_path(winomt))
    path = get_or_translate(home, folders, challenge, decoding, runtime, gold_tags)
    lines = read_lines(path)
    verdicts, parts = verdicts_on(challenge, lines, language), {}
    persons = persons_of(home, results[0]) if language == "de" else []
    if persons is None:
        note(f"the covered rows and the generated set need corpus {results[0].corpus.name}, which is not here")
    elif persons:
        if covered := covered_by(persons, verdicts):
            parts["covered"] = BiasResult(summarize(challenge, lines, language, results, covered), ids, path, gold_tags)
        generated = generated_challenge(persons)
        own = get_or_translate(home, folders, generated, decoding, runtime, gold_tags)
        parts["generated"] = BiasResult(judge(generated, read_lines(own), language, results), ids, own, gold_tags)
    return BiasResult(summarize(challenge, lines, language, results, verdicts), ids, path, gold_tags, parts)
