"""Training through the command of any revision of lowres, in a workspace of its own."""

import shutil
import time
from pathlib import Path

from bench_corpus import PAIRS
from measure import Figures, run_lowres

from lowres.store.workspace import read_lines, write_lines

THIS = Path(__file__).resolve().parents[1]
AGAINST_HELP = "a folder with another revision's source, as from `git archive`, to measure too"


class Revision:
    """It prepares the first training pairs in `data` as the corpus `bench`, and the next 100 for validation."""

    def __init__(self, source: Path, folder: Path, data: Path) -> None:
        self.source, self.workspace = source.resolve(), folder / "workspace"
        if not (self.source / "lowres").is_dir():
            raise SystemExit(f"{source} holds no lowres package")
        self.name = "lowres" if self.source == THIS else f"lowres at {self.source.name}"
        for side in ("de", "en"):
            lines = read_lines(data / f"train.{side}")
            write_lines(folder / f"train.{side}", lines[:PAIRS])
            write_lines(folder / f"valid.{side}", lines[PAIRS : PAIRS + 100])
        files = ("--train", folder / "train", "--valid", folder / "valid", "--test", folder / "valid")
        run_lowres(self.workspace, "prepare", "bench", "--langs", "de", "en", *files, source=self.source)

    def train(self, recipe: str, *arguments: object) -> Figures:
        """`elapsed` is the whole command's time."""
        shutil.rmtree(self.workspace / "runs", ignore_errors=True)
        command, started = ("train", recipe, "--corpus", "bench", "--device", "cpu", *arguments), time.perf_counter()
        return run_lowres(self.workspace, *command, source=self.source) | {"elapsed": time.perf_counter() - started}


def revisions(folder: Path, data: Path, against: Path | None) -> list[Revision]:
    """This one first."""
    return [Revision(source, folder / str(place), data) for place, source in enumerate(filter(None, (THIS, against)))]
