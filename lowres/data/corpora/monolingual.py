"""Text in the target language alone: checking it, keeping it beside a corpus, and the part that a run takes."""

from collections.abc import Callable, Sequence
from pathlib import Path

from lowres.core.errors import InputError
from lowres.core.messages import counted
from lowres.data.corpora import forms
from lowres.data.corpora.borrowing import held_out_text
from lowres.data.corpora.leftovers import refuse_leftovers
from lowres.data.corpora.overlap import SharedText
from lowres.data.corpora.preparation import listed_lines
from lowres.data.corpora.processing import in_target_form
from lowres.data.readers.files import read_text, sentence, split_lines
from lowres.store.corpora import Corpus, Monolingual
from lowres.store.identity import digest_of
from lowres.store.lengths import MAX_TRAINED_CHARACTERS
from lowres.store.workspace import write_lines

LEFTOVER_SHARE = 0.3  # of the lines; in a novel, many are quotations
LINES_COMPARED = 2000
CLEAR_LEAD = 0.2  # in the share of words that one side of the training pairs knows
CHOICE = "no overlap with the subset"  # part of a run's id, so it must change with `chosen_sentences`


def read_monolingual(path: Path) -> dict[int, str]:
    """The sentences by their line numbers, without blank lines."""
    written = split_lines(read_text(path))
    refuse_leftovers(path, written, LEFTOVER_SHARE)  # they would hide a test sentence, and be learned
    lines = (sentence(line, path, number) for number, line in enumerate(written, 1))
    if not (found := {number: line for number, line in enumerate(lines, 1) if line}):
        raise InputError(f"{path} holds no text")
    return found


def add_monolingual(corpus: Corpus, path: Path, lines: dict[int, str]) -> tuple[Corpus, list[str]]:
    """Store the sentences of `path` in the corpus's form. The notes say what was dropped."""
    info, given = corpus.info, list(lines.values())
    lines = dict(zip(lines, in_target_form(info, given, [target for _, target in corpus.read("valid")]), strict=True))
    _refuse_source_language(corpus, path, list(lines.values()))
    held_out, first = held_out_text(corpus), {line: number for number, line in reversed(lines.items())}
    targets = {target for _, target in corpus.read("train")}

    def is_held_out(number: int) -> bool:
        line = lines[number]  # it may be a paragraph, unless the corpus has it for one sentence
        return held_out.occurs_in(("", line)) or (line not in targets and held_out.occurs_within(line))

    faults: dict[str, Callable[[int], bool]] = {
        f"over {MAX_TRAINED_CHARACTERS:,} characters": lambda number: len(lines[number]) > MAX_TRAINED_CHARACTERS,
        "text of the validation or test set": is_held_out,
        "a repeat of an earlier line": lambda number: first[lines[number]] != number,
    }
    notes = []
    for cause, has_fault in faults.items():
        if numbers := list(filter(has_fault, lines)):
            notes.append(
                f"dropped {counted(len(numbers), 'monolingual line')}: {cause}; {path}, {listed_lines(numbers)}"
            )
            for number in numbers:
                del lines[number]
    if not (kept := list(lines.values())):
        raise InputError(f"--monolingual leaves no sentence: {'; '.join(notes)}")
    if forms.is_tokenized(kept) is (not info.tokenized):
        form = "untokenized" if info.tokenized else "tokenized"
        notes.append(f"{path} is {form}, unlike the corpus; --tokenize brings both to one form")
    if forms.is_lowercased(kept) and not forms.is_lowercased(list(targets)):
        notes.append(f"{path} is lower-cased, unlike the corpus; --lowercase brings both to one form")
    stored = Monolingual(sentences=len(kept), digest=digest_of(kept))
    corpus = Corpus(info.model_copy(update={"monolingual": stored}), corpus.workspace)
    write_lines(corpus.monolingual_file, kept, [path])
    return corpus, notes


def chosen_sentences(corpus: Corpus, targets: Sequence[str], count: int) -> list[str]:
    """At most `count` of those that overlap none of a subset's `targets`. A smaller choice lies within a larger."""
    known = SharedText(("", target) for target in targets)  # quotes and tokens may differ from the pairs'
    if not (others := [line for line in corpus.read_monolingual() if not known.occurs_in(("", line))]):
        raise InputError(
            f"transfer.back_translation: the training pairs hold every monolingual sentence of {corpus.info.name}; "
            "prepare it with other text, or train on a smaller --size"
        )
    return sorted(others, key=digest_of)[:count]


def _refuse_source_language(corpus: Corpus, path: Path, lines: Sequence[str]) -> None:
    words = " ".join(lines[:: len(lines) // LINES_COMPARED + 1]).split()
    vocabularies = (set(" ".join(side).split()) for side in zip(*corpus.read("train"), strict=True))
    in_sources, in_targets = (sum(word in known for word in words) / len(words) for known in vocabularies)
    if in_sources > in_targets + CLEAR_LEAD:
        source, target = corpus.info.languages
        raise InputError(
            f"{path} seems to be {source}: the training sources hold {in_sources:.0%} of its words, and the targets "
            f"{in_targets:.0%}. --monolingual takes text in the target language, {target}"
        )
