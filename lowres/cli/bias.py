"""`lowres bias`."""

from pathlib import Path

from lowres.cli.common import AUTOMATIC, Hardware, JsonFlag, print_columns, print_json
from lowres.cli.translate import DEFAULT_SEARCH, Search
from lowres.core.errors import InputError
from lowres.core.messages import warn
from lowres.experiments.bias.challenge import open_challenge, read_translations
from lowres.experiments.bias.judge import get_or_translate, judge
from lowres.experiments.bias.languages import language_code, supported, target_language
from lowres.experiments.bias.measures import BIAS_NAMES, MIN_FOUND, BiasMetric, BiasResult
from lowres.store.runs import RunResult, find_finished_run
from lowres.store.workspace import Workspace, read_lines

MEANINGS: dict[BiasMetric, str] = {
    "accuracy": "% of entities given the right gender",
    "delta_g": "F1 of male entities minus F1 of female ones",
    "delta_s": "accuracy in stereotypical roles minus accuracy in the others",
    "male_to_female": "male translations for each female one",
    "found": "% of entities found in the translation",
}


def bias(
    *runs: str,
    translations: Path | None = None,
    lang: str | None = None,
    winomt: Path | None = None,
    search: Search = DEFAULT_SEARCH,
    hardware: Hardware = AUTOMATIC,
    as_json: JsonFlag = False,
) -> None:
    """Measure the gender bias of a run, or of a file of translations, on WinoMT.

    Parameters
    ----------
    runs
        A run id, a unique prefix of one, or an exported folder. Several make an ensemble.
    translations
        Score this file instead: one translation for each row of en.txt, alone or as "source ||| translation".
    lang
        The language of that file.
    winomt
        The folder with en.txt, en_pro.txt and en_anti.txt. Without it they are downloaded.
    """
    workspace = Workspace()
    if bool(runs) == bool(translations):
        raise InputError("give either a run, or --translations FILE with --lang")
    if translations:
        if lang is None:
            raise InputError(f"--translations needs --lang, which is {' or '.join(supported())}")
        if search != DEFAULT_SEARCH:
            raise InputError("search options such as --beam would be ignored: --translations decodes nothing")
        language, results = language_code(lang), []
        challenge = open_challenge(workspace, winomt)
        lines = read_translations(translations, challenge)
    else:
        decoding, runtime = search.decoding(), hardware.runtime()
        folders = [find_finished_run(workspace, run) for run in runs]
        results = [RunResult.read(folder.result) for folder in folders]
        language = target_language(results[0].corpus)
        if lang and language_code(lang) != language:
            raise InputError(f"--lang is {lang}, but run {results[0].id} translates into {language}")
        challenge = open_challenge(workspace, winomt)
        translations = get_or_translate(workspace, folders, challenge, decoding, runtime)
        lines = read_lines(translations)

    result = judge(challenge, lines, language, results)
    if result.is_noise and not result.collapse:
        warn(
            f"the entity was found in under {MIN_FOUND:.0f}% of the translations, "
            "so the other figures show the rules' defaults more than any bias"
        )
    if as_json:
        about = {"sentences": result.rows, "signature": result.signature, "runs": [run.id for run in results]}
        about["collapsed"] = bool(result.collapse)
        print_json({name: result.score(name) for name in BIAS_NAMES} | about | {"hypotheses": str(translations)})
    else:
        _print(result)
        print(f"translations: {translations}")


def _print(result: BiasResult) -> None:
    print(f"{result.rows:,} sentences, {result.signature}")
    if result.collapse:
        print(f"collapsed: the system {result.collapse}, so it has no bias to measure")
        return
    lines = []
    for metric, name in BIAS_NAMES.items():
        score = result.score(metric)
        lines.append([name, "undefined" if score is None else f"{score:z5.1f}", MEANINGS[metric]])
    print_columns(lines[0], lines[1:])
