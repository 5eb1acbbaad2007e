"""From the names in a recipe's `[transfer]` section to the pairs and the parent run that they stand for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from lowres.console import note, warn
from lowres.data.catalog import open_corpus, warn_of_unknown
from lowres.data.corpus import Bitext, Corpus, CorpusInfo, Pair, Split, prepared_corpus, store_corpus, stored_corpus
from lowres.data.lengths import Lengths, with_limits
from lowres.data.overlap import HeldOutText
from lowres.data.subsets import select_subset
from lowres.errors import InputError
from lowres.identity import ID_LENGTH, RunSpec, digest_of, digest_of_pairs
from lowres.recipe import Recipe
from lowres.recipe_sections import TransferSettings
from lowres.records import HelperInfo, RunFolder, RunResult, find_finished_run, run_folder
from lowres.settings import validate
from lowres.workspace import Workspace


@dataclass(frozen=True)
class Borrowed:
    """Part of another corpus, without the pairs that share text with the main pair's validation or test set."""

    corpus: Corpus
    turned: bool
    pairs: list[Pair]
    left_out: int
    valid: list[Pair]
    """The other corpus's validation set, likewise. It chooses a parent's checkpoint."""

    @property
    def languages(self) -> tuple[str, str]:
        return _oriented([self.corpus.info.languages], self.turned)[0]

    @cached_property
    def digest(self) -> str:
        return digest_of_pairs(self.pairs)

    @cached_property
    def as_parent(self) -> CorpusInfo:
        """What a parent's run id takes from the corpus that `store_parent_corpus` will make."""
        digests = {"valid": digest_of_pairs(self.valid)}
        return self.corpus.info.model_copy(update={"digests": digests, "lengths": Lengths.of(self.pairs)})

    def report(self, role: str, main: Corpus) -> None:
        info = self.corpus.info
        note(
            f"{role} {info.name}: {len(self.pairs):,} pairs, {' to '.join(self.languages)}; {self.left_out:,} more "
            f"share text with the validation or test set of {main.info.name} and are left out"
        )
        if info.form != main.info.form:
            warn(f"{role} {info.name} is {info.form} text but {main.info.name} is {main.info.form}")


def run_spec(recipe: Recipe, corpus: CorpusInfo | None, train_digest: str, seed: int, **borrowed: str) -> RunSpec:
    """The one place where a run's spec is put together. Without a corpus, its id only tells runs apart."""
    values = {
        "recipe": with_limits(recipe, corpus.lengths if corpus else None),
        "train_digest": train_digest,
        "valid_digest": corpus.digests["valid"] if corpus else "",
        "seed": seed,
        "bleu_tokenizer": corpus.bleu_tokenizer if corpus else "",
    }
    return validate(RunSpec, values | borrowed)


def named_corpora(settings: TransferSettings) -> list[str]:
    return [part.partition(":")[0] for part in [*_parts(settings.helpers), *_parts(settings.parent_corpus)]]


def missing_sources(settings: TransferSettings, workspace: Workspace) -> bool:
    """Whether a corpus that `settings` name is not prepared, or their parent run is not to be found."""
    if settings.parent:
        try:
            find_finished_run(workspace, settings.parent)
        except InputError:
            return True
    return not all(prepared_corpus(workspace, name) for name in named_corpora(settings))


def warn_of_missing(workspace: Workspace, corpus: str, transfers: Sequence[TransferSettings]) -> None:
    """For a dry run, which may come before its corpora are prepared and its parents trained."""
    warn_of_unknown(workspace, chain([corpus], *map(named_corpora, transfers)))
    for parent in sorted({settings.parent for settings in transfers if settings.parent}):
        try:
            _named_parent(parent, workspace)
        except InputError as error:
            warn(str(error))


def resolves_to(named: RunSpec, resolved: RunSpec) -> bool:
    """Whether `resolved` is what `named`, which has no helper digest and no parent id, became in some workspace."""
    wanted, found = named.recipe.transfer, resolved.recipe.transfer
    return (
        resolved.model_copy(update={"helper_digest": "", "parent": ""}).id == named.id
        and (wanted.helpers, wanted.parent_corpus) == (found.helpers, found.parent_corpus)
        and (found.parent.startswith(wanted.parent) if wanted.parent else not found.parent)
    )


def stand_in_id(named: RunSpec) -> str:
    """An id that tells runs apart while what they borrow is unknown."""
    settings = named.recipe.transfer
    return named.model_copy(
        update={"helper_digest": settings.helpers, "parent": settings.parent or settings.parent_corpus}
    ).id


def source_digests(settings: TransferSettings, main: Corpus) -> dict[str, str]:
    """What each name in `settings` stands for today."""
    named = [(key, part) for key in ("helpers", "parent_corpus") for part in _parts(getattr(settings, key))]
    digests = {part: _borrow_named(part, main, key).digest[:ID_LENGTH] for key, part in named}
    if settings.parent:
        digests[settings.parent] = RunResult.read(_named_parent(settings.parent, main.workspace).result).id
    return digests


class Transfer:
    """What one recipe borrows for one main corpus and seed."""

    def __init__(self, recipe: Recipe, main: Corpus, seed: int) -> None:
        self.recipe, self.main, self.seed = recipe, main, seed
        settings = recipe.transfer
        self.helpers = [_borrow_named(part, main, "helpers") for part in _parts(settings.helpers)]
        self.parent_data = (
            _borrow_named(settings.parent_corpus, main, "parent_corpus") if settings.parent_corpus else None
        )

    def run_spec(self, train_digest: str) -> RunSpec:
        info, recipe, parent = self.main.info, self.recipe, self.parent_id()
        helpers = [(helper.digest, helper.languages) for helper in self.helpers]
        if recipe.transfer.parent:  # a record holds the parent's id, never the path of an exported folder
            recipe = recipe.override({"transfer.parent": parent})
        helper_digest = digest_of([info.languages, helpers]) if helpers else ""
        return run_spec(recipe, info, train_digest, self.seed, helper_digest=helper_digest, parent=parent)

    def bitexts(self) -> list[Bitext]:
        return [Bitext(helper.pairs, helper.languages) for helper in self.helpers]

    def helper_infos(self) -> list[HelperInfo]:
        return [
            HelperInfo(
                corpus=one.corpus.info.name, languages=one.languages, pairs=len(one.pairs), left_out=one.left_out
            )
            for one in self.helpers
        ]

    @property
    def parent_recipe(self) -> Recipe:
        return self.recipe.model_copy(update={"transfer": TransferSettings()})

    def parent_id(self) -> str:
        if not (data := self.parent_data):
            return RunResult.read(folder.result).id if (folder := self.parent_folder()) else ""
        return run_spec(self.parent_recipe, data.as_parent, data.digest, self.seed).id

    def parent_folder(self) -> RunFolder | None:
        if self.parent_data:
            return run_folder(self.main.workspace, self.parent_id())
        name = self.recipe.transfer.parent
        return _named_parent(name, self.main.workspace) if name else None

    def store_parent_corpus(self) -> Corpus:
        """The parent's pairs as a corpus of their own, which makes the parent an ordinary run."""
        data = self.parent_data
        assert data is not None
        info = data.corpus.info
        test = _oriented(data.corpus.read("test"), data.turned)
        splits: dict[Split, list[Pair]] = {"train": data.pairs, "valid": data.valid, "test": test}
        labels = info.model_dump(include={"tokenized", "lowercased", "generated", "bleu_tokenizer", "processing"})
        labels["moses_source"] = "tokenize" in info.processing if data.turned else info.moses_source
        return store_corpus(self.main.workspace, f"parent-{data.digest[:8]}", data.languages, splits, **labels)

    def report(self) -> None:
        """Say what is borrowed and what could leak."""
        for helper in self.helpers:
            helper.report("helper", self.main)
        if self.parent_data:
            self.parent_data.report("parent corpus", self.main)
        elif folder := self.parent_folder():
            self._report_named_parent(RunResult.read(folder.result))

    def _report_named_parent(self, parent: RunResult) -> None:
        corpus = stored_corpus(self.main.workspace, parent.corpus)
        if parent.helpers or parent.spec.parent:
            warn(f"parent {parent.id} had helpers or a parent, whose overlap with validation and test is unknown")
        if not corpus.folder.is_dir():
            warn(f"the corpus of parent {parent.id} is not here, so its overlap with validation and test is unknown")
        elif seen := _borrow(corpus, parent.size, parent.sample, False, self.main).left_out:
            warn(
                f"parent {parent.id} was trained on {seen:,} pairs that share text with the validation or test "
                f"set of {self.main.info.name}; transfer.parent_corpus trains a parent without them"
            )


def _named_parent(name: str, workspace: Workspace) -> RunFolder:
    try:
        return find_finished_run(workspace, name)
    except InputError as error:
        raise InputError(f"transfer.parent: {error}") from None


def _parts(listed: str) -> list[str]:
    return listed.split(", ") if listed else []


def _borrow_named(part: str, main: Corpus, key: str) -> Borrowed:
    name, size, direction = [*part.split(":"), "", ""][:3]
    try:
        corpus = open_corpus(main.workspace, name)
        directions = ["-".join(languages) for languages in (corpus.info.languages, corpus.info.languages[::-1])]
        if direction and direction not in directions:
            raise InputError(f"the direction is {direction} but must be {' or '.join(directions)}")
        borrowed = _borrow(corpus, size or "full", 1, direction not in ("", directions[0]), main)
        if not borrowed.pairs:
            raise InputError(f"every pair shares text with the validation or test set of {main.info.name}")
        if key == "parent_corpus" and not borrowed.valid:
            raise InputError(f"all of its validation set shares text with the held-out sets of {main.info.name}")
    except InputError as error:
        raise InputError(f"transfer.{key}: {part}: {error}") from None
    return borrowed


_BORROWED: dict[tuple[object, ...], Borrowed] = {}


def _borrow(corpus: Corpus, size: int | str, sample: int, turned: bool, main: Corpus) -> Borrowed:
    """A table or a study asks for the same part once for each of its runs, so the answer is kept."""
    key = (corpus.folder, corpus.info.model_dump_json(), size, sample, turned, main.info.digest)
    if key not in _BORROWED:
        held_out = HeldOutText(main)
        pairs = select_subset(corpus, size, sample).read()
        kept, valid = (_oriented(held_out.absent_from(part), turned) for part in (pairs, corpus.read("valid")))
        _BORROWED[key] = Borrowed(corpus, turned, kept, len(pairs) - len(kept), valid)
    return _BORROWED[key]


def _oriented(pairs: list[Pair], turned: bool) -> list[Pair]:
    return [(target, source) for source, target in pairs] if turned else pairs
