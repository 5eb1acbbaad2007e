"""`lowres dashboard`: a real server on loopback."""

# ruff: noqa: F401, F811  (imported fixtures)
import json
import signal
import socket
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from study_support import DROPOUT, in_process, sweep, training
from test_study_servers import postgres


@pytest.mark.parametrize("storage", ["workspace", pytest.param("postgres", marks=pytest.mark.slow)])
def test_the_dashboard_follows_every_size_and_changes_nothing(storage, request, sweep, training, lowres):
    request.getfixturevalue(storage)
    path = sweep(sizes=[100, 200], trials=2)
    lowres("study", path)
    code = "import lowres.cli, lowres.experiments.study_dashboard as d; d.REFRESH_SECONDS = 0; lowres.cli.main()"
    command = [sys.executable, "-c", code, "dashboard", path, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = urlsplit(server.stdout.readline().strip())
            assert address.hostname == "127.0.0.1"

            def ask(target, method="GET"):
                connection = HTTPConnection(address.hostname, address.port, timeout=60)
                connection.request(method, target)
                response = connection.getresponse()
                return response.status, response.read()

            def values():
                return [trial.get("values", [None])[0] for trial in json.loads(ask("/api/studies/1")[1])["trials"]]

            assert b"<title>Optuna Dashboard" in ask(address.path)[1]
            names = [study["study_name"] for study in json.loads(ask("/api/studies")[1])["study_summaries"]]
            assert names == ["search-generated-100", "search-generated-200"] and len(values()) == 2
            assert ask("/api/studies/1", "DELETE")[0] == 403
            trials = lowres("study", path, "--trials", 9, "--json").json["trials"]
            assert values() == [trial["value"] for trial in trials] and None in values()  # a pruned one has none
        finally:
            server.send_signal(signal.SIGINT)
        errors = server.communicate(timeout=60)[1]
    assert server.returncode == 0 and "Do not rely on the importances" in errors and "Traceback" not in errors


def test_a_taken_port_or_another_storage_is_named(sweep, training, lowres, monkeypatch):
    path = sweep(trials=1)
    lowres("study", path)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port 0" in lowres("dashboard", path, "--port", taken.getsockname()[1]).error
    monkeypatch.setattr("lowres.experiments.study_dashboard.storage_name", lambda: "a database")
    assert "is in the workspace's journal, not in a database" in lowres("dashboard", path).error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "name a sweep"),
        ("--wandb --corpus x", "name a sweep"),
        ("quickstart", "has not begun quickstart-generated-full"),
        ("quickstart --port 70000", "0 to 65535"),
        ("quickstart --wandb --port 1", "would be ignored"),
        ("small_iwslt", "`lowres report` shows a table"),
        ("--wandb", "wandb login"),
    ],
)
def test_a_dashboard_that_cannot_open_gets_one_message(arguments, message, lowres):
    assert message in lowres("dashboard", *arguments.split()).error


@pytest.mark.parametrize(("module", "flags"), [("optuna_dashboard", []), ("wandb_workspaces", ["--wandb"])])
def test_a_missing_extra_is_named(module, flags, lowres, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    assert "pip install '.[dashboard]'" in lowres("dashboard", "quickstart", *flags).error
