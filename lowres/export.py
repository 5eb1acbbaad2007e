"""A finished run as a folder that translates anywhere: weights, subwords, recipe, record and model card."""

import re
from collections.abc import Sequence
from pathlib import Path

from lowres.errors import InputError
from lowres.identity import Decoding
from lowres.records import Evaluation, RunFolder, RunResult
from lowres.workspace import write_bytes

CARD_NAME = "README.md"
RECIPE_NAME = "recipe.toml"


def export_run(run: RunFolder, destination: Path, evaluations: Sequence[Evaluation]) -> list[Path]:
    """Write the folder and return its files. No file that is there already gets other content."""
    result, exported = RunResult.read(run.result), RunFolder(destination)
    for path in (run.weights, run.subwords):
        if not path.is_file():
            raise InputError(f"{path} is missing, so run {result.id} cannot be exported")
    if destination.exists() and not destination.is_dir():
        raise InputError(f"{destination} is a file; name a new folder")
    contents = {
        exported.weights: run.weights.read_bytes(),
        exported.subwords: run.subwords.read_bytes(),
        destination / RECIPE_NAME: result.spec.recipe.to_toml().encode(),
        destination / CARD_NAME: model_card(result, evaluations).encode(),
        exported.result: run.result.read_bytes(),  # last, because it marks the folder as complete
    }
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} exists with other content; name a new folder, or delete the file")
    for path, content in contents.items():
        write_bytes(path, content)
    return list(contents)


def model_card(result: RunResult, evaluations: Sequence[Evaluation]) -> str:
    corpus, spec, last = result.corpus, result.spec, result.provenance[-1]
    source, target = map(_code, corpus.languages)
    steps = ", ".join(corpus.processing)
    output = f"The steps that prepared the corpus ({steps}) are applied to the input and undone in the output."
    sections = [
        f"# Translation model, {source} to {target}",
        f"A model of kind `{spec.recipe.model.kind}` with {result.parameters:,} parameters and a vocabulary of "
        f"{result.vocabulary_size:,}, trained with lowres as run `{result.id}`.",
        "## Use",
        "```python\nfrom lowres import Translator\n\n"
        'translator = Translator.load("path/to/this/folder")\nprint(translator.translate(["A sentence."]))\n```',
        "Or `lowres translate path/to/this/folder < input.txt`. "
        + (output if steps else f"The output is {corpus.form} text, like the corpus."),
        "## Scores",
        f"The weights are those of update {result.best.update:,} of {result.updates:,}. In training they scored "
        f"{result.best.bleu:.2f} BLEU and {result.best.chrf:.2f} chrF++ on {corpus.form} validation text, with the "
        "recipe's validation settings. Validation scores chose them, so those are optimistic.",
        *_scores(evaluations),
        "## Data",
        f"{result.size:,} of the {corpus.pairs['train']:,} training pairs of corpus {_code(corpus.name)} "
        f"(sample {result.sample}; {corpus.form} text). The corpus's license may restrict the use of this model.",
        _table(
            ["Text", "Pairs", "SHA-256"],
            [
                ["corpus", f"{sum(corpus.pairs.values()):,}", _code(corpus.digest)],
                ["trained on", f"{result.size:,}", _code(spec.train_digest)],
                ["validation", f"{corpus.pairs['valid']:,}", _code(corpus.digests["valid"])],
                ["test", f"{corpus.pairs['test']:,}", _code(corpus.digests["test"])],
            ],
        ),
        *_borrowed(result),
        "## Training",
        f"Seed {spec.seed}, on {_code(last.hardware)} in {last.precision}, with "
        + ", ".join(f"{package} {version}" for package, version in last.versions.items())
        + ". With the same corpus prepared, this repeats it:",
        f"```sh\nlowres train {RECIPE_NAME} --corpus {corpus.name} --size {result.size} --sample {result.sample} "
        f"--seed {spec.seed}\n```",
    ]
    return "\n\n".join(sections) + "\n"


def _borrowed(result: RunResult) -> list[str]:
    lines = [
        f"It also trained on {helper.pairs:,} pairs of corpus {_code(helper.corpus)}, "
        f"{' to '.join(map(_code, helper.languages))}."
        for helper in result.helpers
    ]
    if result.spec.parent:
        lines.append(f"It started from the weights of run `{result.spec.parent}`.")
    return lines


def _scores(evaluations: Sequence[Evaluation]) -> list[str]:
    if not evaluations:
        return ["No score on the test set was recorded."]
    rows = [
        [
            f"{_code(one.corpus.name)} {one.split}",
            one.corpus.form,
            _search(one.spec.decoding),
            f"{one.scores.bleu:.2f}",
            f"{one.scores.chrf:.2f}",
        ]
        for one in evaluations
    ]
    signatures = {f"- BLEU: `{one.scores.signature}`\n- chrF++: `{one.scores.chrf_signature}`" for one in evaluations}
    return [_table(["Sentences", "Text", "Search", "BLEU", "chrF++"], rows), "\n".join(sorted(signatures))]


def _search(decoding: Decoding) -> str:
    settings = {"beam": decoding.beam} | decoding.model_dump(exclude_defaults=True)
    return ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in settings.items())


def _code(text: str) -> str:
    """A name as a Markdown code span, where its underscores and brackets mean nothing."""
    return "`" + re.sub(r"[`|\s]+", " ", text) + "`"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
