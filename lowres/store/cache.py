"""Arrays that are slow to compute, kept in the workspace under a digest of all that decides them."""

import hashlib
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from lowres.store.corpora import Corpus
from lowres.store.workspace import Workspace, atomic_file

Arrays = dict[str, NDArray[Any]]
SEAL_BYTES = hashlib.sha256().digest_size
ENTRY = re.compile(r"[a-z]+-[0-9a-f]{32}\.arrays")


@dataclass(frozen=True)
class Cache:
    """It keeps nothing without corpora. An entry is as private as they are."""

    corpora: Sequence[Corpus] = ()
    key: bytes = b""

    def depending_on(self, *inputs: str | bytes | NDArray[Any]) -> Self:
        """The part of this cache whose entries these inputs decide too. Code is one: see `code_of`."""
        if not self.corpora:
            return self
        contents = (one.data if isinstance(one, np.ndarray) else one for one in inputs)
        digests = (hashlib.sha256(one.encode() if isinstance(one, str) else one).digest() for one in contents)
        return replace(self, key=hashlib.sha256(b"".join([self.key, *digests])).digest())

    def get(self, kind: str, compute: Callable[[], Arrays]) -> Arrays:
        """Of several processes one computes, and the others wait. No fault of the cache ever stops a run."""
        if not self.corpora:
            return compute()
        workspace = self.corpora[0].workspace
        path = workspace.cache / f"{kind}-{self.key.hex()[:32]}.arrays"
        if arrays := _read(path):
            return arrays
        with ExitStack() as held:
            with suppress(OSError):
                held.enter_context(workspace.holding(path.stem, f"another process to compute the {kind}"))
            if arrays := _read(path):
                return arrays
            arrays = compute()
            originals = [file for corpus in self.corpora for file in corpus.training_files]
            with suppress(OSError), atomic_file(path, originals) as file:
                content = safetensors.numpy.save({name: np.ascontiguousarray(one) for name, one in arrays.items()})
                file.writelines([_seal(path, content), content])
            return arrays


NO_CACHE = Cache()


def code_of(*files: str | Path) -> bytes:
    """Call it on import, so that an edit during a study is not taken for the code that runs."""
    return b"".join(hashlib.sha256(Path(file).read_bytes()).digest() for file in files)


def cache_entries(workspace: Workspace) -> list[Path]:
    """By name, since the folder may also hold the user's own files."""
    return [path for path in workspace.cache.glob("*") if ENTRY.fullmatch(path.name)]


def _read(path: Path) -> Arrays | None:
    with suppress(OSError), path.open("rb") as file:
        seal, content = file.read(SEAL_BYTES), file.read()
        if seal == _seal(path, content):
            return safetensors.numpy.load(content)
    return None


def _seal(path: Path, content: bytes) -> bytes:
    digest = hashlib.sha256(path.name.encode())
    digest.update(content)
    return digest.digest()
