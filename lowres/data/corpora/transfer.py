"""From the names in a recipe's `[transfer]` section to the pairs and the parent run that they stand for."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from lowres.core.errors import InputError
from lowres.core.messages import counted, warn
from lowres.core.settings.loading import validate
from lowres.core.settings.recipe import Recipe
from lowres.core.settings.sections import TransferSettings
from lowres.data.corpora.borrowing import Borrowed, borrow, held_out_text, labels_of
from lowres.data.corpora.catalog import warn_of_unknown
from lowres.data.corpora.monolingual import CHOICE, chosen_sentences
from lowres.data.corpora.overlap import count_shared
from lowres.data.corpora.storing import prepared_corpus, stored_corpus
from lowres.data.corpora.subsets import select_subset
from lowres.store.corpora import Bitext, Corpus, CorpusInfo, Pair, Split
from lowres.store.identity import ID_LENGTH, RunSpec, digest_of
from lowres.store.lengths import Lengths, with_limits
from lowres.store.run_lookup import find_finished_run
from lowres.store.run_records import HelperInfo, RunResult
from lowres.store.runs import RunFolder, run_folder
from lowres.store.workspace import Workspace


def run_spec(recipe: Recipe, corpus: CorpusInfo | None, train_digest: str, seed: int, **borrowed: str) -> RunSpec:
    """The one place where a run's spec is put together. Without a corpus, its id only tells runs apart."""
    values = {
        "recipe": with_limits(recipe, corpus.lengths if corpus else None),
        "train_digest": train_digest,
        "valid_digest": corpus.digests["valid"] if corpus else "",
        "seed": seed,
        "bleu_tokenizer": corpus.bleu_tokenizer if corpus else "",
        "scoring": (corpus.scoring or {}).get(recipe.train.validation_metric, "") if corpus else "",
    }
    return validate(RunSpec, values | borrowed)


def named_corpora(settings: TransferSettings) -> list[str]:
    return [part.partition(":")[0] for part in [*_parts(settings.helpers), *_parts(settings.parent_corpus)]]


def missing_sources(settings: TransferSettings, main: Corpus) -> bool:
    """Whether a corpus, a parent run or the monolingual text that `settings` ask for is not to be found."""
    workspace = main.workspace
    if settings.back_translation and not main.info.monolingual:
        return True
    if settings.parent:
        try:
            find_finished_run(workspace, settings.parent)
        except InputError:
            return True
    return not all(prepared_corpus(workspace, name) for name in named_corpora(settings))


def warn_of_missing(workspace: Workspace, corpus: str, transfers: Sequence[TransferSettings]) -> None:
    """For a dry run, which may come before its corpora are prepared and its parents trained."""
    warn_of_unknown(workspace, chain([corpus], *map(named_corpora, transfers)))
    if (main := prepared_corpus(workspace, corpus)) and any(settings.back_translation for settings in transfers):
        try:
            monolingual_digest(main)
        except InputError as error:
            warn(str(error))
    for parent in sorted({settings.parent for settings in transfers if settings.parent}):
        try:
            _named_parent(parent, workspace)
        except InputError as error:
            warn(str(error))


def resolves_to(named: RunSpec, resolved: RunSpec) -> bool:
    """Whether `resolved` is what `named`, which has no digest or id of what it borrows, became in some workspace."""
    wanted, found = named.recipe.transfer, resolved.recipe.transfer
    return (
        resolved.model_copy(update={"helper_digest": "", "parent": "", "monolingual_digest": ""}).id == named.id
        and (wanted.helpers, wanted.parent_corpus) == (found.helpers, found.parent_corpus)
        and (found.parent.startswith(wanted.parent) if wanted.parent else not found.parent)
    )


def stand_in(named: RunSpec) -> RunSpec:
    """Its id tells runs apart while what they borrow is unknown."""
    settings = named.recipe.transfer
    return named.model_copy(
        update={"helper_digest": settings.helpers, "parent": settings.parent or settings.parent_corpus}
    )


def source_digests(settings: TransferSettings, main: Corpus) -> dict[str, str]:
    """What each name in `settings` stands for today."""
    named = [(key, part) for key in ("helpers", "parent_corpus") for part in _parts(getattr(settings, key))]
    digests = {part: borrow(part, main, key).digest[:ID_LENGTH] for key, part in named}
    if settings.parent:
        digests[settings.parent] = _clean_parent(settings.parent, main).id
    if settings.back_translation:
        digests["the monolingual text"] = monolingual_digest(main)[:ID_LENGTH]
    return digests


def monolingual_digest(main: Corpus) -> str:
    if not (text := main.info.monolingual):
        raise InputError(
            f"transfer.back_translation needs text in {main.info.languages[1]}; add it with "
            f"`lowres prepare {main.info.name} --monolingual FILE`"
        )
    return digest_of([text.digest, CHOICE])


class Transfer:
    """What one recipe borrows for one main corpus and seed."""

    def __init__(self, recipe: Recipe, main: Corpus, seed: int) -> None:
        self.recipe, self.main, self.seed = recipe, main, seed
        settings = recipe.transfer
        self.helpers = [borrow(part, main, "helpers") for part in _parts(settings.helpers)]
        self.parent_data = borrow(settings.parent_corpus, main, "parent_corpus") if settings.parent_corpus else None
        self._monolingual = monolingual_digest(main) if settings.back_translation else ""
        self.synthetic: list[Pair] = []
        """The back-translated pairs, once the reverse model has made them."""
        self._lengths = main.info.lengths or Lengths()
        if self.parent_data:  # the limits fit both, so that the stored recipe repeats both
            self._lengths = Lengths.of_both(self._lengths, self.parent_data.as_parent.lengths or Lengths())

    def run_spec(self, train_digest: str) -> RunSpec:
        info = self.main.info.model_copy(update={"lengths": self._lengths})
        recipe, parent = self.recipe, self.parent_id()
        if recipe.transfer.parent:  # a record holds the parent's id, never the path of an exported folder
            recipe = recipe.override({"transfer.parent": parent})
        texts = {"helper_digest": _helper_digest(info, self.helpers), "monolingual_digest": self._monolingual}
        return run_spec(recipe, info, train_digest, self.seed, parent=parent, **texts)

    def bitexts(self) -> list[Bitext]:
        synthetic = [Bitext(self.synthetic, self.main.info.languages, is_synthetic=True)] if self.synthetic else []
        return [Bitext(helper.pairs, helper.languages) for helper in self.helpers] + synthetic

    def helper_infos(self) -> list[HelperInfo]:
        return [
            HelperInfo(
                corpus=one.corpus.info.name, languages=one.languages, pairs=len(one.pairs), left_out=one.left_out
            )
            for one in self.helpers
        ]

    @property
    def parent_recipe(self) -> Recipe:
        return with_limits(self.recipe.model_copy(update={"transfer": TransferSettings()}), self._lengths)

    def parent_id(self) -> str:
        if not (data := self.parent_data):
            name = self.recipe.transfer.parent
            return _clean_parent(name, self.main).id if name else ""
        return run_spec(self.parent_recipe, data.as_parent, data.digest, self.seed).id

    def parent_folder(self) -> RunFolder | None:
        if self.parent_data:
            return run_folder(self.main.workspace, self.parent_id())
        return _named_parent(self.recipe.transfer.parent, self.main.workspace) if self.parent_id() else None

    def report(self) -> None:
        """Say what is borrowed and what is left out."""
        for helper in self.helpers:
            helper.report("helper", self.main)
        if self.parent_data:
            self.parent_data.report("parent corpus", self.main)


def seen_in_training(workspace: Workspace, result: RunResult, corpus: Corpus, split: Split) -> int | None:
    """How many pairs of the split share a sentence with what the run, its helpers or its ancestors trained on.

    None if some of that text is not in the workspace.
    """
    try:
        seen = [pair for _, pairs in _training_text(workspace, result) for pair in pairs]
    except InputError:
        return None
    return count_shared([corpus.read(split)], seen, labels_of(corpus))[0]


def _training_text(workspace: Workspace, result: RunResult) -> Iterator[tuple[str, list[Pair]]]:
    """All that shaped a run's weights, each part with the digest of the corpus that it is from."""
    corpus = stored_corpus(workspace, result.corpus)
    if not corpus.folder.is_dir():
        options = "".join(f" {option}" for option in corpus.info.repeating_options)
        raise InputError(
            f"its corpus {corpus.info.name} is not here; prepare that from the same files"
            + (f", with{options}" if options else "")
        )
    pairs = select_subset(corpus, result.size, result.sample).read()
    yield corpus.info.digest, pairs
    if count := result.spec.recipe.transfer.back_translation:
        targets = chosen_sentences(corpus, [target for _, target in pairs], count)
        yield corpus.info.digest, [("", target) for target in targets]
    if result.spec.helper_digest:
        names = [helper.corpus for helper in result.helpers]
        parts = _parts(result.spec.recipe.transfer.helpers)
        prepared = all(prepared_corpus(workspace, name) for name in names)  # opening one could start a download
        helpers = [borrow(part, corpus, "helpers") for part in parts] if prepared else []
        if _helper_digest(corpus.info, helpers) != result.spec.helper_digest:
            raise InputError(f"its helpers are not here; prepare {' and '.join(names)} as for run {result.id}")
        yield from ((helper.corpus.info.digest, helper.pairs) for helper in helpers)
    if parent := result.spec.parent:
        if not (ancestor := run_folder(workspace, parent).read_result()):
            raise InputError(f"its ancestor {parent} is not here; train that run again, or copy it to {workspace.runs}")
        yield from _training_text(workspace, ancestor)


_CLEAN_PARENTS: set[tuple[Path, str, str]] = set()


def _clean_parent(name: str, main: Corpus) -> RunResult:
    """The named run, provided that it has seen no more of the held-out text than the main corpus itself holds."""
    parent = RunResult.read(_named_parent(name, main.workspace).result)
    key = (main.workspace.root, parent.id, main.info.digest)
    if key in _CLEAN_PARENTS:
        return parent
    held_out, sets = held_out_text(main), f"the validation or test set of {main.info.name}"
    try:
        parts = [pairs for digest, pairs in _training_text(main.workspace, parent) if digest != main.info.digest]
    except InputError as error:
        raise InputError(
            f"transfer.parent: run {parent.id} may have trained on {sets}, which cannot be checked: {error}. "
            "Or have a parent trained here, with transfer.parent_corpus=CORPUS in place of transfer.parent"
        ) from None
    if leaked := sum(map(held_out.occurs_in, chain(*parts))):
        raise InputError(
            f"transfer.parent: run {parent.id} has learned from {counted(leaked, 'pair')} sharing text with {sets}; "
            f"transfer.parent_corpus={parent.corpus.name} in its place trains a parent without them"
        )
    _CLEAN_PARENTS.add(key)
    return parent


def _helper_digest(main: CorpusInfo, helpers: Sequence[Borrowed]) -> str:
    return digest_of([main.languages, [(one.digest, one.languages) for one in helpers]]) if helpers else ""


def _named_parent(name: str, workspace: Workspace) -> RunFolder:
    try:
        return find_finished_run(workspace, name)
    except InputError as error:
        raise InputError(f"transfer.parent: {error}") from None


def _parts(listed: str) -> list[str]:
    return listed.split(", ") if listed else []
