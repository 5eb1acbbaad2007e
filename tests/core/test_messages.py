"""What lowres says: through its logger, and about a wrong command line."""

import io
import logging
import shutil
import subprocess
import sys
import tomllib
from importlib.resources import files
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from lowres import cli
from lowres.core import messages as console


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("stream", [io.StringIO, Terminal])
@pytest.mark.parametrize("level", ["INFO", "WARNING", "ERROR"])
def test_messages_and_bars_go_to_the_current_stderr_and_obey_the_loggers_level(monkeypatch, request, stream, level):
    logger = logging.getLogger("lowres")
    assert logger.level == logging.INFO
    request.addfinalizer(lambda: logger.setLevel(logging.INFO))
    logger.setLevel(level)
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(console, "LOG_LINE_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    console.note("100% of %s")
    console.warn("few pairs")
    with console.progress("counting", 2) as show:
        show(1, "")
    said = sys.stderr.getvalue()
    if level == "INFO":
        assert said.startswith("100% of %s\nwarning: few pairs\n") and "counting" in said
    else:
        assert said == ("warning: few pairs\n" if level == "WARNING" else "")


def test_the_root_logger_is_left_alone_and_an_earlier_level_is_kept():
    script = """
import logging
logging.getLogger("lowres").setLevel("WARNING")
from lowres.core.messages import note, warn
assert not logging.root.handlers and logging.root.level == logging.WARNING
logging.basicConfig(level="INFO")
note("hidden"), warn("shown once")
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stderr == b"warning: shown once\n"


def test_a_warning_is_shown_once_in_each_command(lowres, monkeypatch):
    monkeypatch.setattr(cli, "build_app", lambda: lambda *_, **__: [console.warn(text) for text in "abab"])
    assert lowres().err == lowres().err == "warning: a\nwarning: b\n"


def test_running_out_of_memory_is_one_message(lowres, monkeypatch):
    monkeypatch.setattr(cli, "build_app", lambda: bytearray(2**60))
    done = lowres()
    assert done.status == 1 and done.err.startswith("error: out of memory")


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("prepare x --langs de en --train a.de a.en", "no place for a.en: --train takes one value; for two aligned"),
        ("prepare x --valid a.de a.en --langs de en", "give their prefix: --valid"),
        ("prepare x --langs de", "--langs needs 2 values after it"),
        ("export a b c", "`lowres export` has no place for c; type `lowres export RUN FOLDER`"),
        ("export a", "FOLDER is missing; type `lowres export RUN FOLDER`"),
        ("study quickstart --sizes 5k 10k", "join several with commas"),
        ("evaluate", "RUN is missing; type `lowres evaluate RUN [MORE_RUNS ...]`"),
        ("train tiny --corpus", "--corpus needs a value after it"),
        ("train tiny --corpus a --seed x", "--seed takes a whole number, not 'x'"),
        ("study quickstart --trials 1.5x", "--trials takes a whole number, not '1.5x'"),
        ("study quickstart --trails 3", "did you mean --trials?"),
    ],
)
def test_a_wrong_command_line_is_told_what_to_type(lowres, typed, message):
    assert message in lowres(*typed.split()).error


def test_the_examples_in_the_help_are_commands_that_parse(lowres):
    examples = [line.split()[1:] for line in lowres("--help").out.splitlines() if line.strip().startswith("lowres ")]
    assert [cli.build_app().parse_args(words)[0].__name__ for words in examples] == ["prepare", "train", "study"]
    of_a_figure = lowres("plot", "size", "--help").out
    assert "lowres plot curves" in of_a_figure and "lowres prepare" not in of_a_figure


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_completes_commands_and_options(lowres, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert lowres("--install-completion", "--shell", "bash", "--output", tmp_path / "script").status == 0
    function = '$(complete -p lowres | grep -o "_[^ ]*")'
    ask = f'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); {function}; echo $COMPREPLY'
    for typed, completed in (("lowres pre", "prepare"), ("lowres train --corp", "--corpus")):
        command = ["bash", "-c", ask, tmp_path / "script", *typed.split()]
        assert subprocess.run(command, capture_output=True, text=True).stdout.split() == [completed]


def test_the_package_declares_its_types():
    assert files("lowres").joinpath("py.typed").is_file()


@pytest.mark.parametrize("library", ["torch", "sacrebleu"])
def test_a_library_whose_private_functions_are_called_is_bounded_at_the_tested_release(library):
    root = Path(__file__).parents[2]
    requirements = map(Requirement, tomllib.loads((root / "pyproject.toml").read_text())["project"]["dependencies"])
    (allowed,) = [requirement.specifier for requirement in requirements if requirement.name == library]
    pins = dict(line.split("==") for line in (root / "constraints.txt").read_text().splitlines() if "==" in line)
    major, minor, _ = pins[library].split(".")
    assert pins[library] in allowed and f"{major}.{int(minor) + 1}" not in allowed
