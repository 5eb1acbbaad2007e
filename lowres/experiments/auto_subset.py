"""The data that a sweep's recipe `auto` is fitted to. All of the sweep's runs then start from that one recipe."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lowres.core.errors import InputError
from lowres.data.corpora import generated
from lowres.data.corpora.catalog import open_corpus
from lowres.data.corpora.storing import prepared_corpus
from lowres.data.corpora.subsets import Subset, parse_size, select_subset
from lowres.store.workspace import Workspace


def subset_for_auto(
    workspace: Workspace, corpora: Sequence[str], study: Mapping[str, Any], table: Mapping[str, Any], origin: Path
) -> Subset:
    """Sample 1 of the sweep's one size, from its sections as written."""
    stated = [section.get("sizes", "full") for section in (study, table) if section] or ["full"]
    sizes = {parse_size(size) for each in stated for size in (each if isinstance(each, list) else [each])}
    if len(sizes) != 1 or len(corpora) != 1:
        raise InputError(f"{origin}: the recipe auto is fitted to one corpus and one size; write a sweep for each")
    (name,) = corpora
    if name != generated.NAME and not prepared_corpus(workspace, name):  # a dry run must not download it
        raise InputError(f"{origin}: the recipe auto is fitted to the corpus {name}; `lowres prepare` it first")
    return select_subset(open_corpus(workspace, name), sizes.pop() or "full")
