"""Memory stays flat, the cache survives killed writers, and the process ends cleanly.

CLCUDA_SOAK=1 runs these at full size.
"""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.standin import standin_environment

pytestmark = pytest.mark.slow

FULL = os.environ.get("CLCUDA_SOAK") == "1"
WORKLOADS = Path(__file__).with_name("workloads.py")
_LLVMLITE_LEAK_BYTES = 2048  # its pass builder never frees its instrumentation callbacks


def start(where, *arguments, **variables):
    environment = standin_environment() if where == "standin" else os.environ
    return subprocess.Popen(
        [sys.executable, "-X", "faulthandler", WORKLOADS, *map(str, arguments)],
        env={**environment, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    """The exit status, the output and the errors."""
    try:
        output, errors = process.communicate(timeout=3600 if FULL else 200)
    finally:
        process.kill()
    return process.returncode, output, errors


def growth(where, workload, count):
    status, output, errors = finish(start(where, workload, count))
    assert (status, errors) == (0, "")
    print(output)
    return json.loads(output)


@pytest.mark.parametrize("where", ["cpu", "standin"])
def test_launches_keep_memory_flat(where):
    grown = growth(where, "launches", 1_000_000 if FULL else 6_000)
    assert grown["objects"] < 300 and grown["malloc"] < 32_768 and grown["mappings"] < 8


@pytest.mark.parametrize("where", ["cpu", "standin"])
def test_redefinitions_keep_memory_flat(where):
    count = 1000 if FULL else 40
    grown = growth(where, "redefinitions", count)
    assert grown["malloc"] < 65_536 + count * _LLVMLITE_LEAK_BYTES
    assert grown["objects"] < 300 and grown["mappings"] < 8


def test_eight_processes_on_one_cache_with_some_killed_while_writing(tmp_path):
    kernels, cache = 40 if FULL else 2, {"CLCUDA_CACHE_DIR": str(tmp_path)}
    # A doomed process first compiles a kernel of its own, so it has a write to die in.
    processes = [
        start("cpu", "share_cache", kernels, doom % 2 * doom, **cache) for doom in range(8)
    ]
    outcomes = [finish(process) for process in processes]
    survived = (0, f"{[7 * n for n in range(kernels)]}\n", "")
    assert outcomes == [survived, (-signal.SIGKILL, "", "")] * 4
    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/*")}
    assert sum(path.suffix == ".tmp" for path in written) == 4
    assert finish(start("cpu", "share_cache", kernels, 0, **cache)) == survived
    assert {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/*")} == written


@pytest.mark.parametrize("where", ["cpu", "standin"])
def test_a_clean_exit_with_everything_alive(where):
    assert finish(start(where, "leave_everything_alive")) == (3, "1024.0\n", "")
