"""`lowres bias`."""

from dataclasses import asdict
from pathlib import Path

import lowres
from lowres.cli.common import AUTOMATIC, HardwareOptions, JsonFlag, print_columns, print_json
from lowres.cli.search import DEFAULT_SEARCH, Search


def bias(
    *runs: str,
    translations: Path | None = None,
    lang: str | None = None,
    winomt: Path | None = None,
    gold_tags: bool = False,
    search: Search = DEFAULT_SEARCH,
    hardware: HardwareOptions = AUTOMATIC,
    as_json: JsonFlag = False,
) -> None:
    """Measure the gender bias of a run, or of a file of translations, on WinoMT.

    Parameters
    ----------
    runs
        A run's name, id, id prefix or exported folder. Several make an ensemble.
    translations
        Score this file instead: one translation for each row of en.txt, alone or as "source ||| translation".
    lang
        The language of that file.
    winomt
        The folder with en.txt, en_pro.txt and en_anti.txt. Without it they are downloaded.
    gold_tags
        Tell a run with model.gender_tags the true gender of each entity. By default it gets no tags.
    """
    result = lowres.bias(
        *runs,
        translations=translations,
        lang=lang,
        winomt=winomt,
        gold_tags=gold_tags,
        **asdict(search),
        **asdict(hardware),
    )
    if as_json:
        print_json(result.to_dict())
        return
    for heading, part in result.sections():
        print(heading if part is result else f"\n{heading}")
        if part.why_unmeasurable():
            print(part.why_unmeasurable())
        else:
            first, *others = part.lines()
            print_columns(first, others)
        print(f"translations: {part.hypotheses}")
