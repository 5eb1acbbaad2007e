"""Between raw text and a corpus's own form: Moses tokenization and lower-casing."""

from lowres.data.corpus import CorpusInfo


def apply_processing(info: CorpusInfo, lines: list[str]) -> list[str]:
    """Raw source text in the form that the corpus's source side has."""
    if "tokenize" in info.processing:
        from sacremoses import MosesTokenizer

        tokenizer = MosesTokenizer(info.languages[0])
        lines = [tokenizer.tokenize(line, return_str=True) for line in lines]
    return [line.lower() for line in lines] if info.lowercased else lines


def undo_processing(info: CorpusInfo, lines: list[str]) -> list[str]:
    """Text in the form of the corpus's target side as raw text."""
    if "tokenize" in info.processing:
        from sacremoses import MosesDetokenizer

        detokenizer = MosesDetokenizer(info.languages[1])
        lines = [detokenizer.detokenize(line.split()) for line in lines]
    return [line[:1].upper() + line[1:] for line in lines] if "lowercase" in info.processing else lines
