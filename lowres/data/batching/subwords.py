"""One SentencePiece vocabulary for both languages, learned on the training subset alone."""

import io
import random
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import groupby, takewhile

import numpy as np
from numpy.typing import NDArray
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from lowres.core.errors import InputError
from lowres.core.settings.sections import SubwordSettings

PAD, UNKNOWN, START, END = range(4)
SPACE = "▁"  # SentencePiece's mark for a space
MERGES_KEPT = 2**18  # steps of subword dropout, at about 300 bytes each
_WORDS = re.compile(f"{SPACE}[^{SPACE}]*")


class Subwords:
    """Text to token ids and back. Every kind but `word` does so without loss."""

    def __init__(self, model: bytes) -> None:
        self.model = model
        self._processor = SentencePieceProcessor(model_proto=model)
        self.size: int = self._processor.get_piece_size()
        self.whole_words = not self._processor.is_byte(self._processor.piece_to_id("<0x00>"))
        tags = takewhile(self._processor.is_control, range(END + 1, self.size))
        self.tags = {self._processor.id_to_piece(token)[2:-1]: token for token in tags}
        """The tag of each target language in a multilingual vocabulary, the main pair's first."""

    def __reduce__(self) -> tuple[type["Subwords"], tuple[bytes]]:
        return Subwords, (self.model,)

    @classmethod
    def learn(cls, lines: Sequence[str], settings: SubwordSettings, target_languages: Sequence[str] = ()) -> "Subwords":
        """Each of `target_languages` gets a tag. No text is ever cut into a tag, not even one that spells it."""
        # Escaped first: SentencePiece would turn a stop signal inside its iterator into an error of its own.
        model, escaped = io.BytesIO(), [_escape(line) for line in lines]
        try:
            SentencePieceTrainer.train(
                sentence_iterator=iter(escaped),
                model_writer=model,
                model_type=settings.kind,
                vocab_size=1_000_000 if settings.kind == "char" else settings.size,
                hard_vocab_limit=False,
                character_coverage=1.0,
                byte_fallback=settings.kind != "word",
                normalization_rule_name="identity",
                remove_extra_whitespaces=settings.kind == "word",
                max_sentence_length=2**30,  # longer lines would be left out in silence
                num_threads=1,  # unigram pieces change with the thread count
                control_symbols=[f"<2{language}>" for language in target_languages],
                pad_id=PAD,
                unk_id=UNKNOWN,
                bos_id=START,
                eos_id=END,
                minloglevel=2,
            )
        except RuntimeError as error:
            if needed := re.search(r"smaller than required_chars\. \d+ vs (\d+)", str(error)):
                raise InputError(
                    f"subwords.size is {settings.size} but this text's characters, 256 bytes and markers "
                    f"already need {needed[1]}; raise it"
                ) from None
            raise InputError(f"SentencePiece cannot learn a vocabulary from this text: {error}") from None
        return cls(model.getvalue())

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        if self.whole_words:  # SentencePiece would fuse neighboring unknown words into one
            return [[self._ids.get(SPACE + _escape(word), UNKNOWN) for word in line.split()] for line in lines]
        return self._processor.encode([_escape(line) for line in lines], num_threads=1)

    def tag(self, language: str | None = None) -> list[int]:
        """What starts a source that is to be translated into `language`, by default the main pair's."""
        if language is None:
            return list(self.tags.values())[:1]
        if language not in self.tags:
            raise InputError(f"this run translates into {' and '.join(self.tags)}, not into {language}")
        return [self.tags[language]]

    def decode(self, ids: Iterable[int]) -> str:
        ids = list(map(int, ids))
        text = " ".join(self.pieces(ids)) if self.whole_words else self._processor.decode(ids)
        return text.replace("\n", SPACE)

    def pieces(self, ids: Sequence[int]) -> list[str]:
        pieces = [self._processor.id_to_piece(token) for token in ids]
        return [piece.removeprefix(SPACE) for piece in pieces] if self.whole_words else pieces

    def labels(self, ids: Sequence[int]) -> list[str]:
        """Pieces for a reader: each byte of a character that is not in the vocabulary shows that character."""
        labels: list[str] = []
        for are_bytes, group in groupby(ids, self._processor.is_byte):
            pieces = self.pieces(list(group))
            if are_bytes:
                text = bytes(int(piece[3:5], 16) for piece in pieces).decode(errors="surrogateescape")
                pieces = [
                    character if character.isprintable() else "\N{REPLACEMENT CHARACTER}"
                    for character in text
                    for _ in character.encode(errors="surrogateescape")
                ]
            labels += pieces
        return labels

    @cached_property
    def vocabulary(self) -> list[str]:
        return [self._processor.id_to_piece(token) for token in range(self.size)]

    @cached_property
    def starts_word(self) -> NDArray[np.bool_]:
        return np.array([self.whole_words or piece.startswith(SPACE) for piece in self.vocabulary])

    @cached_property
    def widths(self) -> NDArray[np.int64]:
        """The bytes of text that each piece stands for."""
        widths = [len(piece.replace(SPACE, " ").encode()) for piece in self.vocabulary]
        return np.where([self._processor.is_byte(token) for token in range(self.size)], 1, widths)

    def sample(self, line: str, dropout: float, generator: random.Random) -> list[int]:
        """BPE-dropout (Provilkov et al. 2020). SentencePiece's own sampling does not repeat across processes."""
        ids: list[int] = []
        merged, draw = self._merged, generator.random
        for word in _WORDS.findall(SPACE + _escape(line).replace(" ", SPACE)) if line else ():
            state: str | list[int] = " ".join(word)
            while isinstance(state, str):
                dropped = 0
                while draw() < dropout:
                    dropped += 1
                state = merged(state, dropped)
            ids += state
        return ids

    @cached_property
    def _merged(self) -> Callable[[str, int], str | list[int]]:
        """Most words recur, and mostly take the same steps."""
        return lru_cache(MERGES_KEPT)(self._merge)

    def _merge(self, spaced: str, dropped: int) -> str | list[int]:
        """A word's pieces, between spaces, after the best merge but `dropped`; or their ids if no merge is left."""
        pieces, ids = spaced.split(" "), self._ids  # BPE numbers its pieces in the order it learned them
        joined = enumerate(map(str.__add__, pieces, pieces[1:]))
        merges = sorted((ids[piece], index) for index, piece in joined if piece in ids)
        if dropped >= len(merges):
            return [token for piece in pieces for token in ([ids[piece]] if piece in ids else self._bytes(piece))]
        _, index = merges[dropped]
        pieces[index : index + 2] = [pieces[index] + pieces[index + 1]]
        return " ".join(pieces)

    def _bytes(self, piece: str) -> list[int]:
        return [self._processor.piece_to_id(f"<0x{byte:02X}>") for byte in piece.encode()]

    @cached_property
    def _ids(self) -> dict[str, int]:
        processor = self._processor
        return {
            processor.id_to_piece(i): i for i in range(END + 1 + len(self.tags), self.size) if not processor.is_byte(i)
        }


def _escape(line: str) -> str:
    """A literal space mark would come back as a space, so it travels as a line feed, which no line holds."""
    return line.replace(SPACE, "\n")
