"""A finished run as a folder that translates anywhere: weights, subwords, recipe, record and model card."""

import json
from collections.abc import Sequence
from pathlib import Path

from lowres.core.errors import InputError
from lowres.core.messages import note
from lowres.data.corpora.storing import stored_corpus
from lowres.runs.evaluate import checked_digest, evaluations_of
from lowres.runs.model_card import RECIPE_NAME, CardScore, model_card
from lowres.runs.scored_corpus import check_scorable
from lowres.store.corpora import SPLITS
from lowres.store.run_records import RunResult
from lowres.store.runs import RunFolder
from lowres.store.workspace import Workspace, write_bytes

CARD_NAME = "README.md"


def export_run(run: RunFolder, destination: Path, scores: Sequence[CardScore]) -> list[Path]:
    """Write the folder and return its files. No file that is there already gets other content."""
    digest = {"model_digest": checked_digest(run)}
    result, exported = RunResult.read(run.result).model_copy(update=digest), RunFolder(destination)
    if destination.exists() and not destination.is_dir():
        raise InputError(f"{destination} is a file; name a new folder")
    record = json.dumps(json.loads(run.result.read_bytes()) | digest, indent=1, ensure_ascii=False)
    contents = {
        exported.weights: run.weights.read_bytes(),
        exported.subwords: run.subwords.read_bytes(),
        destination / RECIPE_NAME: result.spec.recipe.to_toml().encode(),
        **{destination / name: text for name, text in result.spec.recipe.plugin_files().items()},
        destination / CARD_NAME: model_card(result, scores).encode(),
        exported.result: f"{record}\n".encode(),  # last, because it marks the folder as complete
    }
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} exists with other content; name a new folder, or delete the file")
    for path, content in contents.items():
        if not path.exists():
            write_bytes(path, content)
    return list(contents)


def scores_for_card(workspace: Workspace, run: RunFolder) -> list[CardScore]:
    """This model's stored evaluations, but for any that `evaluate` would refuse to make."""
    result, kept = RunResult.read(run.result), []
    for evaluation in evaluations_of(workspace, run):
        split = next(split for split in SPLITS if split == evaluation.split)
        try:
            overlap = check_scorable(workspace, result, stored_corpus(workspace, evaluation.corpus), split)
            kept.append(CardScore(evaluation, overlap))
        except InputError as error:
            note(f"the card leaves out a stored score: {error}")
    return kept
