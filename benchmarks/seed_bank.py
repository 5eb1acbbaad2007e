"""Train the bank of real scores that `calibration.py` reads: about 20 minutes of one core.

    python benchmarks/seed_bank.py

It needs the corpus iwslt14-v1k of docs/verdicts.md. The bank holds, for each run, its id, its validation scores, and
how they change on each resample of the sentences. It holds no text.
"""

import shutil
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np

import lowres
from lowres.data.corpora.catalog import open_corpus
from lowres.metrics.significance import SentenceStatistics
from lowres.models.fast.masks import MaskSeeds
from lowres.store.workspace import Workspace, read_lines

FOLDER = Path(__file__).parent / "verdicts"
CORPUS = "iwslt14-v1k"
CHANGE = {"regularization.attention_dropout": 0.05}
SLIGHT = {"regularization.attention_dropout": 0.005}
ARMS = {"base": ({}, 30), "changed": (CHANGE, 8), "changed_own_masks": (CHANGE, 8), "slight": (SLIGHT, 5)}


def measure(arm: str, seed: int) -> tuple[str, list[float], list[np.ndarray]]:
    home, masks = Workspace(), nullcontext()
    corpus = open_corpus(home, CORPUS)
    if arm == "changed_own_masks":  # as when all dropouts drew from one stream; kept apart, since the ids are the same
        draw = MaskSeeds.next
        masks = patch.object(MaskSeeds, "next", lambda seeds, place: draw(seeds, f"other {place}"))
        home = Workspace(home.root / "own_masks")
        if not home.root.exists():
            shutil.copytree(corpus.folder.parent, home.root / corpus.folder.parent.name)
    with masks:
        options = {"size": 5000, "seed": seed, "settings": ARMS[arm][0], "threads": 1, "workspace": home.root}
        run = lowres.train(FOLDER / "brief.toml", corpus=CORPUS, **options)
    lines = read_lines(lowres.evaluate(run, split="valid", beam=1, threads=1).hypotheses)
    references = [target for _, target in corpus.read("valid")]
    measures = SentenceStatistics(lines, references, corpus.info.bleu_tokenizer).resample().values()
    return run.id, [one.score for one in measures], [one.scores - one.score for one in measures]


def main() -> None:
    bank = {}
    for arm, (_, seeds) in ARMS.items():
        ids, scores, shifts = zip(*(measure(arm, seed) for seed in range(1, seeds + 1)), strict=True)
        bank |= {f"{arm}_ids": ids, f"{arm}_scores": scores}  # [seeds, BLEU and chrF++]
        if arm == "base":
            bank["base_shifts"] = np.array(shifts, dtype=np.float16)
    np.savez_compressed(FOLDER / "bank.npz", **bank)


if __name__ == "__main__":
    main()
