"""Why imported records do not fill a table's cells: the corpus or the settings in which they differ."""

from collections.abc import Iterator
from typing import Any

from lowres.core.messages import note, warn
from lowres.core.settings.loading import flatten
from lowres.data.corpora.subsets import parse_size
from lowres.data.corpora.transfer import run_spec
from lowres.experiments.tables.plan import Entry, TablePlan
from lowres.experiments.tables.result_records import ResultRecord
from lowres.store.corpora import SPLITS, CorpusInfo

MOST_NAMED = 4
SPLIT_NAMES = {"train": "training", "valid": "validation", "test": "test"}


def report_mismatch(plan: TablePlan) -> None:
    """Warn if no imported record fits. If some do, still say why one in an empty cell's place does not."""
    sweep, used = plan.ablation.sweep, {found.record.evaluation.id for found in plan.every_found()}
    other_columns = set(sweep.corpora) - {sweep.corpus}
    records = [one for one in plan.imported.values() if one.evaluation.corpus.name not in other_columns]
    same_text = [one for one in records if plan.info and one.evaluation.corpus.digest == plan.info.digest]
    if records and not plan.fits_imported():
        cause = _nearest(plan, same_text, any_replicate=True) if same_text else _other_corpus(plan, records)
        start = f"no result record of the {len(records):,} found is for these settings and this corpus"
        warn("; ".join(filter(None, (start, cause))))
    elif cause := _nearest(plan, [one for one in same_text if one.evaluation.id not in used], any_replicate=False):
        note(f"some result records fill no cell; {cause}")


def _other_corpus(plan: TablePlan, records: list[ResultRecord]) -> str:
    name, recorded = plan.ablation.sweep.corpus, {one.evaluation.corpus.name: one.evaluation.corpus for one in records}
    if name in recorded and plan.info:
        return f"they are of another corpus named {name}: {'; '.join(_corpus_differences(recorded[name], plan.info))}"
    return f"they are of the corpus {' and '.join(sorted(recorded))}; to see them, try --corpus {min(recorded)}"


def _nearest(plan: TablePlan, records: list[ResultRecord], any_replicate: bool) -> str:
    if not (records and (info := plan.info)):
        return ""
    recorded = [(record, _of_record(record)) for record in records]
    candidates = []
    for entry in (entry for entry in plan.unscored() if not entry.lack):
        wanted = _of_entry(plan, entry, info)
        for record, held in recorded:
            is_in_place = all(held[key] == wanted[key] for key in ("the size", "the sample", "the seed"))
            if len(record.runs) == len(entry.recipes) and (any_replicate or is_in_place):
                candidates.append((_differences(held, wanted) or _hidden(record, entry), entry))
    if not (candidates := [one for one in candidates if one[0]]):
        return ""
    differences, entry = min(candidates, key=lambda one: len(one[0]))
    more = f"; and {len(differences) - MOST_NAMED} more" if len(differences) > MOST_NAMED else ""
    return f"the nearest to row {entry.row.number} at {entry.size} has {'; '.join(differences[:MOST_NAMED])}{more}"


def _of_record(record: ResultRecord) -> dict[str, Any]:
    run, scored = record.runs[0], record.evaluation
    values = {"the size": run.size, "the sample": run.sample, "the seed": run.spec.seed, "the split": scored.split}
    values |= {"the BLEU tokenizer": scored.spec.bleu_tokenizer, "validation scoring": run.spec.scoring or "plain"}
    return run.spec.recipe.flat() | flatten({"decoding": scored.spec.decoding.model_dump()}) | values


def _of_entry(plan: TablePlan, entry: Entry, info: CorpusInfo) -> dict[str, Any]:
    spec, size = run_spec(entry.recipes[0], info, "", entry.seeds[0]), parse_size(entry.size) or info.pairs["train"]
    values: dict[str, Any] = {"the size": size, "the sample": entry.sample, "the seed": spec.seed}
    values |= {"the split": plan.ablation.settings.split, "the BLEU tokenizer": info.bleu_tokenizer}
    values |= {"validation scoring": spec.scoring or "plain"}
    return spec.recipe.flat() | flatten({"decoding": entry.row.decoding.model_dump()}) | values


def _differences(held: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    held = {"model.kind": held["model.kind"]} | held  # first, since many others follow from it
    keys = (key for key in held | wanted if held.get(key) != wanted.get(key) and key != "train.checkpoint_every")
    return [f"{key} {_shown(held.get(key))}, not {_shown(wanted.get(key))}" for key in keys if key != "transfer.parent"]


def _shown(value: Any) -> str:
    return "unset" if value in (None, "") else str(value).lower() if isinstance(value, bool) else str(value)


def _hidden(record: ResultRecord, entry: Entry) -> list[str]:
    """What an id covers beyond the settings of an entry's first run."""
    if sorted(run.id for run in record.runs) == sorted(entry.run_ids):
        return []
    if len(record.runs) > 1:
        return ["other runs in its ensemble"]
    spec = record.runs[0].spec
    borrowed = {"other helper text": spec.helper_digest, "other monolingual text": spec.monolingual_digest}
    causes = [cause for cause, digest in (borrowed | {"another parent": spec.parent}).items() if digest]
    return [" or ".join(causes)] if causes else []


def _corpus_differences(recorded: CorpusInfo, here: CorpusInfo) -> Iterator[str]:
    if recorded.languages != here.languages:
        yield f"it is {'-'.join(recorded.languages)}, not {'-'.join(here.languages)}"
    if recorded.form != here.form:
        yield f"its text is {recorded.form}, not {here.form}"
    for split in (split for split in SPLITS if recorded.digests[split] != here.digests[split]):
        then, now = recorded.pairs[split], here.pairs[split]
        yield f"its {SPLIT_NAMES[split]} set has " + (f"{then:,} pairs, not {now:,}" if then != now else "other text")
    if (options := recorded.repeating_options) != here.repeating_options:
        yield f"it was prepared with {' '.join(options) or 'no options'}"
