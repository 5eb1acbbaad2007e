"""Time a three-trial study offline, and online with a server that dies in the second trial; then sync and count.

python benchmarks/wandb_outage.py

The server is the tests' stand-in, on loopback.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from wandb_server import Server

SWEEP = """
corpus = "generated"
recipe = "tiny"
[set]
"model.width" = 16
"train.batch_tokens" = 128
"train.max_updates" = 40
"train.warmup_updates" = 2
"train.validate_every" = 20
"train.validation_sentences" = 5
[study]
sizes = [100]
sampler = "grid"
pruner = "none"
finalists = 0
space = { "regularization.dropout" = [0.0, 0.1, 0.2] }
"""


def environment(folder: Path, server: Server, mode: str) -> dict[str, str]:
    own = {name: value for name, value in os.environ.items() if not name.startswith(("WANDB", "NETRC", "XDG_"))}
    return own | {
        "HOME": str(folder),
        "LOWRES_HOME": str(folder / mode),
        "WANDB_MODE": mode,
        "WANDB_BASE_URL": server.url,
        "WANDB_API_KEY": "0" * 40,
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_X_DISABLE_STATS": "true",
        "WANDB_X_DISABLE_MACHINE_INFO": "true",
    }


def time_study(folder: Path, server: Server, mode: str) -> float:
    command = [sys.executable, "-m", "lowres", "study", "outage.toml", "--threads", "1"]
    began = time.monotonic()
    with subprocess.Popen(command, cwd=folder, env=environment(folder, server, mode), stdout=sys.stderr) as study:
        while study.poll() is None:
            if len(server.runs) == 2:
                server.failure = 503
            time.sleep(0.05)
    if study.returncode:
        sys.exit(f"the {mode} study ended with status {study.returncode}")
    return time.monotonic() - began


def main() -> None:
    with tempfile.TemporaryDirectory() as name, Server() as server:
        folder = Path(name)
        (folder / "outage.toml").write_text(SWEEP)
        for mode in ("offline", "online"):
            print(f"{mode}: {time_study(folder, server, mode):.1f} s", flush=True)
        server.failure = None
        sync = [sys.executable, "-m", "wandb", "sync", "online/wandb"]
        subprocess.run(sync, cwd=folder, env=environment(folder, server, "online"), check=True)
        for run in server.runs.values():
            print(run.fields["displayName"], run.fields.get("tags"), run.exit_code, run.updates("train/loss"))


if __name__ == "__main__":
    main()
