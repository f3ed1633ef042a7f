import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PANDAS2 = ROOT / ".venv-pandas2"
READERS = ["rideshare/test_schedule.py", "rideshare/test_trips.py", "urban/test_maps.py"]


@pytest.mark.slow
@pytest.mark.skipif(not (PANDAS2 / ".ready").exists(), reason="`make slow` installs pandas 2")
def test_the_readers_pass_under_pandas_2():
    code = "import pandas, pytest; assert pandas.__version__ < '3'; raise SystemExit(pytest.main())"
    run = subprocess.run(
        [sys.executable, "-c", code, *(f"tests/envs/{name}" for name in READERS)],
        cwd=ROOT,
        env={**os.environ, "PYTHONPATH": str(PANDAS2)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
