"""The LightningDataModule: subwords, training batches and the validation set of one recipe."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Self

from pytorch_lightning import LightningDataModule

from lowres.core.errors import InputError
from lowres.core.messages import warn
from lowres.core.settings.recipe import Recipe, checked_recipe
from lowres.core.settings.sections import TransferSettings
from lowres.data.batching.batches import BatchStream
from lowres.data.batching.subwords import Subwords
from lowres.data.batching.training_pairs import TrainingPairs, learn_subwords
from lowres.data.corpora.catalog import open_corpus
from lowres.data.corpora.subsets import Subset, select_subset
from lowres.data.corpora.transfer import Transfer
from lowres.metrics.catalog import extra_metrics
from lowres.regularizers.pair_hooks import PairHooks
from lowres.store.cache import NO_CACHE, Cache
from lowres.store.corpora import Bitext, Pair, Split
from lowres.store.identity import digest_of, digest_of_pairs
from lowres.store.lengths import Lengths, with_limits
from lowres.store.workspace import Workspace
from lowres.training.parent import Parent
from lowres.training.validation import ValidationSet, evenly_spaced, row_multiple


class TranslationDataModule(LightningDataModule):
    """Learns subwords on `train`, unless `subword_model` holds the bytes of an earlier `subword_model`.

    The training loader yields all of the recipe's updates as one epoch, and divides each batch among DDP processes.
    """

    def __init__(
        self,
        recipe: Recipe,
        train: Iterable[Pair],
        valid: Iterable[Pair],
        *,
        seed: int = 1,
        bleu_tokenizer: str = "13a",
        subword_model: bytes | None = None,
        _transfer: Transfer | None = None,
    ) -> None:
        super().__init__()
        recipe, train, valid = checked_recipe(recipe), _checked_pairs(train, "train"), _checked_pairs(valid, "valid")
        if not train or not valid:
            raise InputError(f"there are no {'validation' if train else 'training'} pairs")
        if _transfer is None and recipe.transfer != TransferSettings():
            raise InputError("a recipe with [transfer] settings names corpora or a run, so use `from_corpus` for it")
        if _transfer and recipe.transfer.back_translation and not _transfer.synthetic:
            raise InputError("transfer.back_translation needs a reverse model, so use `lowres train` for it")
        self.recipe, self.seed = recipe, seed
        self.given_pairs: dict[Split, Sequence[Pair]] = {"train": train, "valid": valid}
        self.subset: Subset | None = None  # where `from_corpus` took them from
        bitexts = [Bitext(train, _transfer.main.info.languages), *_transfer.bitexts()] if _transfer else [Bitext(train)]
        cache = Cache([_transfer.main, *(helper.corpus for helper in _transfer.helpers)]) if _transfer else NO_CACHE
        if subword_model is None:
            self._subwords = learn_subwords(bitexts, recipe, cache)
            if recipe.subwords.kind != "char" and self.vocabulary_size < recipe.subwords.size:
                warn(f"subwords.size is {recipe.subwords.size:,} but this text yields only {self.vocabulary_size:,}")
        else:
            self._subwords = Subwords(subword_model)
        parent = _transfer.parent_folder() if _transfer else None
        if parent and not parent.result.exists():
            raise InputError(f"parent {parent.path.name} has not been trained; `lowres train` does that first")
        texts = [digest_of_pairs(bitext.pairs) for bitext in bitexts]
        self.digest = digest_of([texts, self._subwords.vocabulary, parent and parent.path.name])  # of all it teaches
        self.parent = Parent.read(parent, recipe, self._subwords) if parent else None
        self.training_pairs = TrainingPairs(bitexts, self._subwords, recipe, seed, PairHooks(recipe), cache)
        chosen = evenly_spaced(valid, recipe.train.validation_sentences)
        output_ratio = recipe.train.output_ratio or Lengths.of(train).output_ratio
        self.validation_set = ValidationSet(chosen, self._subwords, bleu_tokenizer, output_ratio, extra_metrics(recipe))

    @classmethod
    def from_corpus(
        cls,
        recipe: Recipe,
        corpus: str,
        *,
        size: int | str = "full",
        sample: int = 1,
        seed: int = 1,
        workspace: str | Path | None = None,
    ) -> Self:
        """The data that `lowres train` uses with the same arguments."""
        recipe, found = checked_recipe(recipe), open_corpus(Workspace(workspace), corpus)
        subset = select_subset(found, size, sample)
        transfer, tokenizer = Transfer(recipe, found, seed), found.info.bleu_tokenizer
        transfer.report()
        recipe = with_limits(recipe, found.info.lengths)
        data = cls(recipe, subset.read(), found.read("valid"), seed=seed, bleu_tokenizer=tokenizer, _transfer=transfer)
        data.subset = subset
        return data

    @property
    def vocabulary_size(self) -> int:
        return self._subwords.size

    @property
    def left_out(self) -> int:
        """The training pairs that are too long to train on."""
        return self.training_pairs.left_out

    @property
    def subword_model(self) -> bytes:
        """A serialized SentencePiece model."""
        return self._subwords.model

    def train_dataloader(self) -> BatchStream:
        trainer = self.trainer
        if trainer is None:
            return BatchStream(self.training_pairs)
        multiple = row_multiple(trainer.strategy.root_device, "16" in trainer.precision)
        return BatchStream(self.training_pairs, multiple, trainer.global_rank, trainer.world_size)

    def val_dataloader(self) -> "_OneBatch":
        return _OneBatch([self.validation_set])


def _checked_pairs(pairs: Iterable[Pair], split: Split) -> list[Pair]:
    checked = []
    for number, pair in enumerate(pairs, 1):
        match tuple(pair) if isinstance(pair, Iterable) and not isinstance(pair, str | Mapping) else None:
            case (str(source), str(target)):
                checked.append((source, target))
            case _:
                raise InputError(f"pair {number} of {split} is {reprlib.repr(pair)} but must be two texts")
    return checked


class _OneBatch(frozenset[ValidationSet]):
    """BLEU needs the whole set at once. Not a list, which Lightning would take for a list of loaders."""
