"""The GPU report's options and time limits. `make gpu-rehearsal` runs the whole of it."""

import os
import sys

import pytest

from scripts.gpu_report import steps
from scripts.gpu_report.__main__ import run_options

STUBBORN = """
import os, signal, time
signal.signal(signal.SIGINT, signal.SIG_IGN)
os.fork()
print("started")
time.sleep(600)
"""


def test_parts_may_follow_options(tmp_path):
    options = run_options([str(tmp_path / "new"), "--minutes", "3", "tests"])
    assert (options.parts, options.minutes, options.folder.is_dir()) == (["tests"], 3, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["new", "test"], "no part is called test"), ([os.devnull], "cannot make the folder")],
)
def test_bad_options_are_named(arguments, words, capsys):
    with pytest.raises(SystemExit):
        run_options(arguments)
    assert words in capsys.readouterr().err


def test_a_part_that_ignores_its_limit_is_ended_with_its_workers(tmp_path):
    """A worker that lived on would hold the pipe open, and `run` would not return."""
    assert not steps.run([sys.executable, "-S", "-c", STUBBORN], log := tmp_path / "log", 2, {})
    assert "started" in log.read_text() and "at its time limit" in log.read_text()


@pytest.mark.parametrize("status", [0, 3])
def test_the_status_decides(tmp_path, status):
    command = [sys.executable, "-c", f"raise SystemExit({status})"]
    assert steps.run(command, tmp_path / "log", 60, {}) == (status == 0)
