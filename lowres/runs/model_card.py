"""The README of an exported model: its use, scores and data, and the commands that repeat its run."""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from lowres.core.settings.loading import shipped_names
from lowres.store.corpora import CorpusInfo
from lowres.store.identity import Decoding
from lowres.store.runs import Evaluation, RunResult

RECIPE_NAME = "recipe.toml"


class CardScore(NamedTuple):
    evaluation: Evaluation
    overlap: str


def model_card(result: RunResult, scores: Sequence[CardScore]) -> str:
    corpus, spec = result.corpus, result.spec
    source, target = map(_code, corpus.languages)
    steps = ", ".join(corpus.processing)
    output = f"The steps that prepared the corpus ({steps}) are applied to the input and undone in the output."
    pairs = "1 pair was" if result.left_out == 1 else f"{result.left_out or 0:,} pairs were"
    left_out = f" Of those, {pairs} too long to train on." if result.left_out else ""
    if result.left_out is None:
        left_out = " Any that were longer than `train.max_length` were left out; their number was not recorded."
    made = "trained in a Lightning Trainer of its author's and stored" if spec.adopted else "trained with lowres"
    chosen = ". When stored" if spec.adopted else f" of {result.updates:,}. In training"
    bias = "If validation scores chose them," if spec.adopted else "Validation scores chose them, so"
    sections = [
        f"# Translation model, {source} to {target}",
        f"A model of kind `{spec.recipe.model.kind}` with {result.parameters:,} parameters and a vocabulary of "
        f"{result.vocabulary_size:,}, {made} as run `{result.id}`. "
        f"Its weights and subwords have the digest `{result.model_digest}`.",
        "## Use",
        "```python\nfrom lowres import Translator\n\n"
        'translator = Translator.load("path/to/this/folder")\nprint(translator.translate(["A sentence."]))\n```',
        "Or `lowres translate path/to/this/folder < input.txt`. "
        + (output if steps else f"The output is {corpus.form} text, like the corpus."),
        "## Scores",
        f"The weights are those of update {result.best.update:,}{chosen} they scored "
        f"{_text(result.describe_best())} on {corpus.form} validation text, with the "
        f"recipe's validation settings. {bias} those are optimistic.",
        *_overlap("Validation", corpus.overlap_note("valid")),
        *_scores(scores),
        "## Data",
        f"{result.size:,} of the {corpus.pairs['train']:,} training pairs of corpus {_code(corpus.name)} "
        f"(sample {result.sample}; {corpus.form} text).{left_out} "
        "The corpus's license may restrict the use of this model.",
        _table(
            ["Text", "Pairs", "SHA-256"],
            [
                ["corpus", f"{sum(corpus.pairs.values()):,}", _code(corpus.digest)],
                ["subset", f"{result.size:,}", _code(spec.train_digest)],
                ["validation", f"{corpus.pairs['valid']:,}", _code(corpus.digests["valid"])],
                ["test", f"{corpus.pairs['test']:,}", _code(corpus.digests["test"])],
            ],
        ),
        *_borrowed(result),
        "## Training",
        *_training(result),
    ]
    return "\n\n".join(sections) + "\n"


def _training(result: RunResult) -> list[str]:
    corpus, spec, last = result.corpus, result.spec, result.provenance[-1]
    if spec.adopted:
        return [
            f"`{RECIPE_NAME}` holds the settings that the module was built with. The Trainer, the initial weights and "
            "the choice of checkpoint were the author's, so `lowres train` does not repeat this model."
        ]
    precisions = " and ".join(sorted({stretch.precision for stretch in result.provenance}))
    plugins = "".join(f" --plugin {name}" for name in spec.recipe.plugin_files())
    return [
        f"Seed {spec.seed}, on {_code(last.hardware)} in {precisions}, with "
        + ", ".join(f"{package} {version}" for package, version in last.versions.items())
        + f". {_preparation(corpus)}, this repeats it:",
        f"```sh\nlowres train {RECIPE_NAME} --corpus {corpus.name} --size {result.size} --sample {result.sample} "
        f"--seed {spec.seed}{plugins}\n```",
    ]


def _preparation(corpus: CorpusInfo) -> str:
    if corpus.generated:
        return "With the same corpus prepared"
    if corpus.name in shipped_names("data_subsets"):
        return f"After `lowres prepare {corpus.name} --bleu-tokenizer {corpus.bleu_tokenizer}`"
    steps = [f"--{step}" for step in corpus.processing if step != "nfc"]
    options = ["--langs", *corpus.languages, *steps, *corpus.repeating_options]
    options += ["--bleu-tokenizer", corpus.bleu_tokenizer]
    return f"After `lowres prepare {corpus.name} {shlex.join(options)}` with the same files"


def _borrowed(result: RunResult) -> list[str]:
    lines = [
        f"It also trained on {helper.pairs:,} pairs of corpus {_code(helper.corpus)}, "
        f"{' to '.join(map(_code, helper.languages))}."
        for helper in result.helpers
    ]
    if made := result.back_translation:
        lines.append(f"It also trained on {made.sentences:,} sentences that run `{made.reverse_run}` back-translated.")
    if result.spec.parent:
        lines.append(f"It started from the weights of run `{result.spec.parent}`.")
    return lines


def _scores(scores: Sequence[CardScore]) -> list[str]:
    evaluations = [score.evaluation for score in scores]
    if not evaluations:
        return ["No score on the test set was recorded."]
    measured = [score for one in evaluations for score in one.all_scores()]
    metrics = list(dict.fromkeys(score.metric for score in measured))
    rows = [
        [
            f"{_code(one.corpus.name)} {one.split}",
            one.corpus.form,
            _search(one.spec.decoding),
            *(metric.figure(score.value) if (score := one.score_of(metric)) else "" for metric in metrics),
            one.precision,
            _code(one.spec.split_digest[:12]),
        ]
        for one in evaluations
    ]
    signatures = {
        f"- {_text(score.metric.label)}: `{' '.join(score.signature.replace('`', ' ').split())}`" for score in measured
    }
    header = ["Sentences", "Text", "Search", *(_text(one.label) for one in metrics), "Precision", "SHA-256 of the text"]
    overlaps = {line for one, overlap in scores for line in _overlap(f"{_code(one.corpus.name)} {one.split}", overlap)}
    return [_table(header, rows), *sorted(overlaps), "\n".join(sorted(signatures))]


def _text(label: str) -> str:
    """A plug-in's label stays text."""
    return re.sub(r"[\\`*_|~$<&\[]", r"\\\g<0>", " ".join(label.split()))


def _overlap(sentences: str, overlap: str) -> list[str]:
    return [f"{sentences}: {overlap}."] if overlap else []


def _search(decoding: Decoding) -> str:
    settings = {"beam": decoding.beam} | decoding.model_dump(exclude_defaults=True)
    return ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in settings.items())


def _code(text: str) -> str:
    """A name as a Markdown code span, where its underscores and brackets mean nothing."""
    return "`" + re.sub(r"[`|\s]+", " ", text) + "`"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
