"""The LightningDataModule: subwords, training batches and the validation set of one recipe."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pytorch_lightning import LightningDataModule

from lowres.console import warn
from lowres.data.batches import BatchStream, TrainingPairs
from lowres.data.catalog import open_corpus
from lowres.data.corpus import Pair
from lowres.data.subsets import select_subset
from lowres.data.subwords import Subwords
from lowres.errors import InputError
from lowres.recipe import Recipe
from lowres.training.validation import ValidationSet, evenly_spaced, row_multiple
from lowres.workspace import Workspace


class TranslationDataModule(LightningDataModule):
    """Learns subwords on `train`, unless `subword_model` holds the bytes of an earlier `subword_model`.

    The training loader yields all of the recipe's updates as one epoch, and divides each batch among DDP processes.
    """

    def __init__(
        self,
        recipe: Recipe,
        train: Sequence[Pair],
        valid: Sequence[Pair],
        *,
        seed: int = 1,
        bleu_tokenizer: str = "13a",
        subword_model: bytes | None = None,
    ) -> None:
        super().__init__()
        if not train or not valid:
            raise InputError(f"there are no {'validation' if train else 'training'} pairs")
        if subword_model is None:
            self._subwords = Subwords.learn([pair[side] for side in (0, 1) for pair in train], recipe.subwords)
            if recipe.subwords.kind != "char" and self.vocabulary_size < recipe.subwords.size:
                warn(f"subwords.size is {recipe.subwords.size:,} but this text yields only {self.vocabulary_size:,}")
        else:
            self._subwords = Subwords(subword_model)
        self._training = TrainingPairs(train, self._subwords, recipe, seed)
        chosen = evenly_spaced(valid, recipe.train.validation_sentences)
        self._validation = ValidationSet(chosen, self._subwords, bleu_tokenizer)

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
        found = open_corpus(Workspace(workspace), corpus)
        train = select_subset(found, size, sample).read()
        return cls(recipe, train, found.read("valid"), seed=seed, bleu_tokenizer=found.info.bleu_tokenizer)

    @property
    def vocabulary_size(self) -> int:
        return self._subwords.size

    @property
    def subword_model(self) -> bytes:
        """A serialized SentencePiece model."""
        return self._subwords.model

    def train_dataloader(self) -> BatchStream:
        trainer = self.trainer
        if trainer is None:
            return BatchStream(self._training)
        multiple = row_multiple(trainer.strategy.root_device, "16" in trainer.precision)
        return BatchStream(self._training, multiple, trainer.global_rank, trainer.world_size)

    def val_dataloader(self) -> "_OneBatch":
        return _OneBatch([self._validation])


class _OneBatch(frozenset[ValidationSet]):
    """BLEU needs the whole set at once. Not a list, which Lightning would take for a list of loaders."""
