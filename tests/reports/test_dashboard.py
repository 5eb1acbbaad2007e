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
from experiments.test_study_servers import postgres
from study_support import DROPOUT, in_process, raising, sweep, training

from lowres.core.errors import Interrupted


@pytest.mark.parametrize("storage", ["workspace", pytest.param("postgres", marks=pytest.mark.slow)])
def test_the_dashboard_follows_every_size_and_changes_nothing(storage, request, sweep, training, lowres):
    request.getfixturevalue(storage)
    path = sweep(sizes=[100, 200], trials=2)
    lowres("study", path, "--sizes", 100)
    code = "import lowres.cli, lowres.reports.dashboards.optuna_server as d; d.REFRESH_SECONDS = 0; lowres.cli.main()"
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

            def shown():
                return json.loads(ask("/api/studies/1")[1])["trials"]

            def importances():
                (shares,) = json.loads(ask("/api/studies/1/param_importances")[1])["param_importances"]
                return {share["name"]: share["importance"] for share in shares}

            lowres("study", path)
            page = ask(address.path)[1]
            assert b"<title>Optuna Dashboard" in page and b"max-width: 720px" in page and page.endswith(b"</html>")
            names = [study["study_name"] for study in json.loads(ask("/api/studies")[1])["study_summaries"]]
            assert names == ["search-generated-100", "search-generated-200"] and len(shown()) == 2
            assert importances() == {}
            assert ask("/api/studies/1", "DELETE")[0] == 403
            study = lowres("study", path, "--trials", 30, "--sizes", 200, "--json").json
            assert importances() == study["importances"]
            for theirs, ours in zip(shown(), study["trials"], strict=True):  # without a value it gets no curve
                assert theirs["values"] == [round(ours["value"] or theirs["intermediate_values"][-1]["value"], 4)]
            assert "Pruned" in {trial["state"] for trial in shown()}
            training.before_validation = raising(Interrupted(signal.SIGTERM), lambda *_: True)
            lowres("study", path, "--trials", 31, "--sizes", 200)
            assert shown()[-1]["state"] == "Waiting"
        finally:
            server.send_signal(signal.SIGINT)
        errors = server.communicate(timeout=60)[1]
    assert server.returncode == 0 and "Importances need 30" in errors and "Traceback" not in errors


def test_a_taken_port_or_another_storage_is_named(sweep, training, lowres, monkeypatch):
    path = sweep(trials=1)
    lowres("study", path)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port 0" in lowres("dashboard", path, "--port", taken.getsockname()[1]).error
    monkeypatch.setattr("lowres.reports.dashboards.optuna_server.storage_name", lambda: "a database")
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
