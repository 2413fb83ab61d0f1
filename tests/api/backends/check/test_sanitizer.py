"""On a GPU, compute-sanitizer gives the verdicts that the corpus expects of the check device.

Its racecheck covers shared memory alone, and its other tools none of the corpus's faults: a new
block is zeroed on a GPU, and a barrier that exited threads skip is lawful there.
"""

import os
import shutil
import subprocess
import sys

import pytest

import clcuda.api as cu
from tests.support import faults

FOUND = 86
COVERED = {name: case for name, case in faults.CASES.items() if case.sanitizer}


def sanitizer_finds_a_fault(case, version):
    path = os.pathsep.join([os.environ["PATH"], os.path.join(os.getenv("CUDA_HOME", ""), "bin")])
    if not (program := shutil.which("compute-sanitizer", path=path)):
        pytest.skip("compute-sanitizer is not installed")
    command = [program, "--tool", case.sanitizer, "--error-exitcode", str(FOUND)]
    command += [sys.executable, "-P", faults.__file__, case.name, version]
    environment = os.environ | {"CLCUDA_DEVICE": "cuda"}
    run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert run.returncode in (0, FOUND) and "SUMMARY" in run.stdout, run.stdout + run.stderr
    # A hazard within a warp is only a warning, which may leave the exit status alone.
    return run.returncode == FOUND or "Race reported" in run.stdout


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["gpu"], indirect=True)
@pytest.mark.parametrize("version", ["faulty", "corrected"])
@pytest.mark.parametrize("case", COVERED.values(), ids=COVERED)
def test_the_verdicts_agree(device, case, version):
    try:
        with cu.device("check"):
            case.run(faulty=version == "faulty")
    except cu.KernelError:
        flagged = True
    else:
        flagged = False
    assert sanitizer_finds_a_fault(case, version) == flagged
