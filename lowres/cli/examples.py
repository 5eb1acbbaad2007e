"""The examples that end each `--help`."""

EXAMPLES = {
    "": (
        "prepare mine --langs de en --train train --valid valid --test test",
        "train tiny --corpus mine regularization.dropout=0.1",
        "study quickstart --corpus mine",
    ),
    "prepare": ("prepare mine --langs de en --train train --valid valid --test test", "prepare iwslt14-de-en"),
    "train": (
        "train auto --corpus mine --minutes 30",
        "train small --corpus mine --size 5k --name light regularization.dropout=0.1",
        "train light",
    ),
    "translate": ("translate light < input.de > output.en",),
    "evaluate": ("evaluate light --split valid",),
    "score": ("score nllb.txt --corpus mine",),
    "compare": ("compare light heavy", "compare light nllb.txt"),
    "verdict": ("verdict small --corpus mine --size 5k --try regularization.dropout=0.3 --workers 2",),
    "bias": ("bias light",),
    "study": ("study quickstart --corpus mine --trials 20 --workers 2 train.max_updates=300",),
    "table": ("table quickstart --corpus mine --dry-run", "table quickstart --corpus mine --format latex"),
    "report": ("report quickstart --corpus mine --follow", "report light heavy"),
    "plot": (
        "plot curves light heavy",
        "plot interaction quickstart --of dropout --of label_smoothing",
        'plot attention light "Ein Hund bellt." --output map.pdf',
    ),
    "dashboard": ("dashboard quickstart --corpus mine",),
    "status": ("status --recipe small 'dropout>=0.1' --sort valid_bleu --limit 10",),
    "show": ("show light", "show small > mine.toml"),
    "list": ("list recipes",),
    "name": ("name 5fe17b32 light", "name light baseline", "name baseline --drop"),
    "export": ("export light my-model",),
    "remove": ("remove light 5fe17b32 --dry-run",),
    "clean": ("clean --dry-run",),
}


def epilogue(command: str) -> str:
    if command not in EXAMPLES:
        return ""
    files = "" if command else ", with your files train.de, train.en, valid.de and so on"
    lines = "".join(f"lowres {example}\n" for example in EXAMPLES[command])
    return f"For example{files}:\n\n```\n{lines}```\n"
