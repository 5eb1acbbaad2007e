"""The README of an exported model: its use, scores and data, and the commands that repeat its run."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from lowres.core.settings.loading import shipped_names
from lowres.runs.markdown import as_code, as_table, as_text
from lowres.store.corpora import CorpusInfo
from lowres.store.identity import Decoding
from lowres.store.run_records import Evaluation, RunResult

RECIPE_NAME = "recipe.toml"


class CardScore(NamedTuple):
    evaluation: Evaluation
    overlap: str


def model_card(result: RunResult, scores: Sequence[CardScore]) -> str:
    corpus, spec = result.corpus, result.spec
    source, target = map(as_code, corpus.languages)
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
        *["A word may end in `|F` or `|M` to choose its gender, as in `doctor|F`."] * spec.recipe.model.gender_tags,
        "## Scores",
        f"The weights are those of update {result.best.update:,}{chosen} they scored "
        f"{as_text(result.describe_best())} on {corpus.form} validation text, with the "
        f"recipe's validation settings. {bias} those are optimistic.",
        *_overlap("Validation", corpus.overlap_note("valid")),
        *_scores(scores),
        "## Data",
        f"{result.size:,} of the {corpus.pairs['train']:,} training pairs of corpus {as_code(corpus.name)} "
        f"(sample {result.sample}; {corpus.form} text).{left_out} "
        "The corpus's license may restrict the use of this model.",
        as_table(
            ["Text", "Pairs", "SHA-256"],
            [
                ["corpus", f"{sum(corpus.pairs.values()):,}", as_code(corpus.digest)],
                ["subset", f"{result.size:,}", as_code(spec.train_digest)],
                ["validation", f"{corpus.pairs['valid']:,}", as_code(corpus.digests["valid"])],
                ["test", f"{corpus.pairs['test']:,}", as_code(corpus.digests["test"])],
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
    text = ", and `--monolingual` with the same text" if result.back_translation else ""
    return [
        f"Seed {spec.seed}, on {as_code(last.hardware)} in {precisions}, with "
        + ", ".join(f"{package} {version}" for package, version in last.versions.items())
        + f". {preparation(corpus)}{text}, this repeats it:",
        f"```sh\nlowres train {RECIPE_NAME} --corpus {corpus.name} --size {result.size} --sample {result.sample} "
        f"--seed {spec.seed}{plugins}\n```",
    ]


def preparation(corpus: CorpusInfo) -> str:
    """The start of a sentence that says how to get this corpus again."""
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
        f"It also trained on {helper.pairs:,} pairs of corpus {as_code(helper.corpus)}, "
        f"{' to '.join(map(as_code, helper.languages))}."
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
            f"{as_code(one.corpus.name)} {one.split}",
            one.corpus.form,
            _search(one.spec.decoding),
            *(metric.figure(score.value) if (score := one.score_of(metric)) else "" for metric in metrics),
            one.precision,
            as_code(one.spec.split_digest[:12]),
        ]
        for one in evaluations
    ]
    signatures = {f"- {as_text(score.metric.label)}: {as_code(score.signature, in_table=False)}" for score in measured}
    header = [
        "Sentences",
        "Text",
        "Search",
        *(as_text(one.label) for one in metrics),
        "Precision",
        "SHA-256 of the text",
    ]
    overlaps = {
        line for one, overlap in scores for line in _overlap(f"{as_code(one.corpus.name)} {one.split}", overlap)
    }
    return [as_table(header, rows), *sorted(overlaps), "\n".join(sorted(signatures))]


def _overlap(sentences: str, overlap: str) -> list[str]:
    return [f"{sentences}: {overlap}."] if overlap else []


def _search(decoding: Decoding) -> str:
    settings = {"beam": decoding.beam} | decoding.model_dump(exclude_defaults=True)
    return ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in settings.items())
