"""The compile cache, end to end: whatever state its folder is in, a new process gets its result."""

import os
import subprocess
import sys

import pytest

from tests.support.standin import standin_environment

SCRIPT = """
import clcuda.api as cu
print(cu.module("(defkernel triple (int ((n int))) (return (* 3 n)))").triple(14))
"""
DIE_WHILE_WRITING = """
import os, pathlib
def half(path, data):
    with open(path, "wb") as file:
        file.write(data[: len(data) // 2])
    os._exit(9)
pathlib.Path.write_bytes = half
"""


def start(folder, environment=os.environ, prelude=""):
    return subprocess.Popen(
        [sys.executable, "-c", f"exec({prelude!r}); exec({SCRIPT!r})"],
        env={**environment, "CLCUDA_CACHE_DIR": str(folder)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def output(process):
    return process.communicate(timeout=120)[0]


def entries(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".tmp")
    return {path: path.stat().st_mtime_ns for path in files}


def test_a_kill_during_a_write_then_concurrent_processes_then_a_hit(tmp_path):
    killed = start(tmp_path, prelude=DIE_WHILE_WRITING)
    assert output(killed) == "" and killed.returncode == 9
    assert [output(process) for process in [start(tmp_path) for _ in range(3)]] == ["42\n"] * 3
    written = entries(tmp_path)
    assert output(start(tmp_path)) == "42\n"
    assert written and entries(tmp_path) == written


@pytest.mark.parametrize("where", ["cpu", "standin"])
def test_a_corrupt_entry_is_replaced(tmp_path, where):
    environment = standin_environment() if where == "standin" else os.environ
    assert output(start(tmp_path, environment)) == "42\n"
    damaged = {path: path.read_bytes()[:-64] + b"\xcc" * 64 for path in entries(tmp_path)}
    for path, data in damaged.items():
        path.write_bytes(data)
    assert output(start(tmp_path, environment)) == "42\n"
    assert damaged and all(path.read_bytes() != data for path, data in damaged.items())


def test_a_folder_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    tmp_path.chmod(0o500)
    try:
        # Permissions do not stop the superuser; a file where the folder should be does.
        for folder in (tmp_path, tmp_path / "file" / "cache"):
            assert output(start(folder)) == "42\n"
    finally:
        tmp_path.chmod(0o700)
