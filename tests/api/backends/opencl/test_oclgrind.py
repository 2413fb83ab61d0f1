"""Oclgrind, a simulator of OpenCL 1.2, finds no race, bad address or divergent barrier."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.opencl,
    pytest.mark.skipif(not shutil.which("oclgrind"), reason="Oclgrind is not installed"),
]
SAMPLE = [
    "tests/suite/test_atomics.py",
    "tests/suite/test_blocks.py",
    "tests/suite/test_faults.py",
    "tests/suite/test_storage.py",
    "tests/suite/test_warps.py",
    "tests/lang/codegen/c/opencl",
    "tests/lang/passes/autodiff/test_programs.py",
    "tests/differential/test_agreement.py",
]


def reports(folder, *arguments):
    """What Oclgrind says of a Python command, which has to succeed."""
    log = folder / "oclgrind.log"
    # Unoptimised, it checks the code as written, and meets no intrinsic that it does not know.
    options = ["--data-races", "--build-options", "-cl-opt-disable", "--log", log]
    command = ["oclgrind", *options, sys.executable, *arguments]
    environment = os.environ | {"CLCUDA_DEVICE": "cpu"}
    root = Path(__file__).parents[4]
    done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return log.read_text()


def test_a_race_is_reported(tmp_path):
    code = """if True:
        import numpy as np, clcuda.api as cu
        run = cu.module("(defkernel run (void ((x int*))) (set (aref x 0) thread-idx-x))").run
        with cu.device("opencl"):
            run(np.zeros(1, "i"), grid_dim=1, block_dim=2)"""
    assert "data race" in reports(tmp_path, "-c", code)


@pytest.mark.parametrize("tests", SAMPLE)
def test_nothing_is_reported(tests, tmp_path):
    assert not reports(
        tmp_path, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "opencl", tests
    )[:4000]
