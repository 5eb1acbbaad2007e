"""`lowres prepare`: from files to a named corpus."""

from pathlib import Path

from lowres.cli.common import JsonFlag, print_json
from lowres.data.corpus import SPLITS, Pair, Split, store_corpus
from lowres.errors import InputError
from lowres.workspace import Workspace


def prepare(
    name: str, /, *, langs: tuple[str, str], train: Path, valid: Path, test: Path, json: JsonFlag = False
) -> None:
    """Check a corpus and store it in the workspace."""
    splits: dict[Split, list[Pair]] = {}
    for split, prefix in zip(SPLITS, (train, valid, test), strict=True):
        paths = [Path(f"{prefix}.{language}") for language in langs]
        sources, targets = (path.read_bytes().decode("utf-8-sig").removesuffix("\n").split("\n") for path in paths)
        if len(sources) != len(targets):
            raise InputError(f"{paths[0]} has {len(sources):,} lines but {paths[1]} has {len(targets):,}")
        splits[split] = [(source.strip(), target.strip()) for source, target in zip(sources, targets, strict=True)]
    splits["train"] = [pair for pair in splits["train"] if all(pair)]
    lines = [line for pair in splits["train"] for line in pair]
    info = store_corpus(
        Workspace(),
        name,
        langs,
        splits,
        tokenized=sum(line.endswith(" .") for line in lines) > len(lines) / 4,
        lowercased=all(line == line.lower() for line in lines),
    ).info
    if json:
        print_json({"name": name, "pairs": info.pairs, "digest": info.digest})
    else:
        print(f"{name}: {info.pairs} ({info.form})")
