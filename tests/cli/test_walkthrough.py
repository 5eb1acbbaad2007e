import io
import re
import shlex
from pathlib import Path

from corpus_support import plain_tsv

from lowres.data.corpora import generated
from lowres.store.runs import run_ids

PAGE = (Path(__file__).parents[2] / "docs/walkthrough.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_the_walkthrough_runs_from_a_file_to_an_exported_model(lowres, workspace, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("pairs.tsv").write_text(plain_tsv([("en", "yo"), *generated.splits()["train"][:700]]), encoding="utf-8")
    Path("english.txt").write_text("Good morning.\n\nThank you.\n")
    for name, content in re.findall(r"as `(\S+\.toml)`:\n\n```toml\n(.*?)```", PAGE, re.DOTALL):
        Path(name).write_text(re.sub(r"(max_updates|validate_every) = \d+", r"\1 = 41", content))

    printed, best = {}, ""
    for line in "".join(blocks("sh")).splitlines():
        command, _, stdin = line.partition(" < ")
        if stdin:
            monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path(stdin).read_bytes())))
        program, *arguments = shlex.split(command.replace("RUN", best))
        result = lowres(*arguments)
        assert (program, result.status) == ("lowres", 0), (line, result.err)
        printed[arguments[0]] = result.out
        if arguments[0] == "study":
            best = lowres(*arguments, "--json").json["best"]["run"]
            assert best in result.out

    assert "no regularization" in printed["table"] and r"\begin{tabular}" in printed["table"]
    assert len(run_ids(workspace)) < 4 + 4, "the table shares a run with the study"
    assert re.search(r"BLEU +(\S+)", printed["evaluate"])[1] in Path("my-model/README.md").read_text(encoding="utf-8")
    assert printed["translate"].count("\n") == 3

    (example,) = blocks("python")
    exec(example, {})
    assert re.fullmatch(r"\[['\"].*['\"]\]\n", capsys.readouterr().out)
