"""What release 0.1.0 pickled still opens and runs, and pickles again under paths that never move.

Generated bindings and exported modules have no samples here, since they do not import clcuda.
"""

import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SAMPLES = sorted(path.stem for path in HERE.glob("*.pickle"))
if sys.version_info[:2] != (3, 11):
    SAMPLES.remove("bytecode")  # which only the Python that wrote it can run


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_opens_in_a_fresh_process_and_works(name):
    done = subprocess.run(
        [sys.executable, HERE / "checks.py", name], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
