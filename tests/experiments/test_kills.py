import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "kill_sweeps.py"


@pytest.mark.skipif(sys.platform != "linux", reason="finds workers through /proc")
@pytest.mark.parametrize("kills", [8, pytest.param(60, marks=pytest.mark.slow)])
def test_killed_studies_and_tables_end_with_the_undisturbed_weights_and_scores(kills):
    done = subprocess.run([sys.executable, SCRIPT, "--kills", str(kills)], capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "study --workers 2" in done.stdout and "table --workers 1" in done.stdout
    assert done.stdout.splitlines()[-1].startswith(f"{kills} kills")
