"""Kill the workers of a two-worker study at random moments, and check that the study loses nothing.

    python scripts/kill_workers.py [--kills 20] [--trials 12] [--seed 1]

It works in a temporary workspace, needs Linux, and exits 1 when a check fails.
"""

import argparse
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

SWEEP = """
corpus = "generated"
recipe = "tiny"

[set]
subwords.size = 300
model = { layers = 1, width = 8, feedforward = 8, heads = 1 }
train = { max_updates = 180, batch_tokens = 64, validate_every = 60, validation_sentences = 2, checkpoint_every = 5 }

[study]
sizes = [200]
sampler = "random"
pruner = "none"
finalists = 0

[study.space]
"regularization.dropout" = { low = 0.0, high = 0.5 }
"""
LONGEST_PAUSE = 1.5  # seconds; less than a trial takes, so that the kills come before the trials run out
SHARE_AT_STARTUP = 0.2


def start_study(folder: Path, name: str, trials: int, workers: int) -> subprocess.Popen[bytes]:
    environment = os.environ | {"LOWRES_HOME": str(folder / name), "LOWRES_STORAGE": "", "WANDB_MODE": "disabled"}
    options = ["--trials", str(trials), "--workers", str(workers), "--device", "cpu", "--threads", "1", "--json"]
    command = [sys.executable, "-m", "lowres", "study", str(folder / "kill.toml"), *options]
    with (folder / f"{name}.log").open("wb") as log, (folder / f"{name}.json").open("wb") as answer:
        return subprocess.Popen(command, env=environment, stdout=answer, stderr=log)


def workers_of(study: subprocess.Popen[bytes]) -> dict[int, bool]:
    """The study's worker processes, and whether each has opened a run."""
    workers = {}
    for child in Path(f"/proc/{study.pid}/task/{study.pid}/children").read_text().split():
        try:
            if b"spawn_main" in Path(f"/proc/{child}/cmdline").read_bytes():
                files = [link.readlink().name for link in Path(f"/proc/{child}/fd").iterdir()]
                workers[int(child)] = any(name.startswith("run-") for name in files)
        except OSError:  # it ended or closed a file meanwhile
            continue
    return workers


def kill_at_random(study: subprocess.Popen[bytes], kills: int, draw: random.Random) -> int:
    """Importing torch takes far longer than a trial here, so most kills wait for a worker to be past that."""
    done = 0
    while done < kills:
        any_worker = draw.random() < SHARE_AT_STARTUP
        victims: list[int] = []
        while not victims:
            if study.poll() is not None:
                return done
            victims = [pid for pid, training in workers_of(study).items() if training or any_worker]
            time.sleep(0.05)
        time.sleep(draw.uniform(0, LONGEST_PAUSE))
        victim = draw.choice(victims)
        if study.poll() is None and victim in workers_of(study):
            os.kill(victim, signal.SIGKILL)
            done += 1
            time.sleep(0.05)
    return done


def outcome(folder: Path, name: str) -> list[dict[str, object]]:
    trials = json.loads((folder / f"{name}.json").read_text())["trials"]
    for trial in trials:
        result = folder / name / "runs" / trial["run"] / "result.json"
        trial["weights"] = json.loads(result.read_text())["weights_sha256"] if result.exists() else None
    return trials


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--trials", type=int, default=12)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "kill.toml").write_text(SWEEP)
        study = start_study(folder, "killed", arguments.trials, workers=2)
        kills = kill_at_random(study, arguments.kills, random.Random(arguments.seed))
        status = study.wait() or start_study(folder, "undisturbed", arguments.trials, workers=1).wait()
        log = (folder / "killed.log").read_text()
        if status:
            print(f"a study exited with status {status}:\n{log}")
            return 1
        trials, expected = outcome(folder, "killed"), outcome(folder, "undisturbed")
    states = Counter(trial["state"] for trial in trials)
    print(f"{kills} kills, {len(re.findall('resuming at update', log))} resumed runs, trials: {dict(states)}")
    checks = {
        "every kill was made before the study ended": kills == arguments.kills,
        "exactly the asked number of trials, all complete": states == {"COMPLETE": arguments.trials},
        "settings, scores and weights equal those of an undisturbed one-worker study": trials == expected,
    }
    for check, passed in checks.items():
        print(f"{'ok' if passed else 'FAILED'}: {check}")
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
