"""The rules that keep a run honest: which skips are allowed, and what one fault costs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.nvrtc import require_nvrtc
from tests.support.standin import standin_environment

ROOT = Path(__file__).resolve().parents[2]
SKIPS = """
import pytest
from tests.support.data import shared_file

pytestmark = [pytest.mark.slow, pytest.mark.{mark}]
def test_tool(): pytest.skip("NVRTC is not installed")
def test_data(): shared_file("no-such-file")
def test_hardware(): pytest.skip("no GPU")
def test_cugraph(): pytest.skip("libcugraph is not installed")
"""
FAULTS = """
import time
import pytest
from tests.support.runtime import add, floats, lose_context

pytestmark = pytest.mark.gpu

def works():
    add(x := floats(2))
    assert x.tolist() == [1, 2]

def test_sticky(): lose_context()
def test_after_a_fault(): works()
@pytest.mark.timeout(0.5, method="thread")
def test_endless(): time.sleep(60)
def test_after_a_hang(): works()
"""


def run_pytest(folder, environment, *options):
    """The tests that failed, and the last line."""
    paths = filter(None, [environment.get("PYTHONPATH"), str(ROOT)])
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", "-qrfE", *options]
    result = subprocess.run(
        [*command, "--continue-on-collection-errors"],
        cwd=folder,
        env=environment | {"CLCUDA_REQUIRE_ALL": "1", "PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
    )
    failed = re.findall(r"^(?:FAILED|ERROR) (?:\S+::)?(\S+)", result.stdout, re.MULTILINE)
    return set(failed), result.stdout.splitlines()[-1]


@pytest.mark.parametrize(
    ("mark", "options", "failures"),
    [
        ("plain", [], {"test_tool", "test_cugraph"}),
        ("gpu", ["-m", "gpu"], {"test_tool", "test_hardware"}),
        ("gpu", ["-m", "gpu", "--expect-skip", "NVRTC"], {"test_hardware"}),
    ],
)
def test_only_expected_skips_remain(tmp_path, mark, options, failures):
    (tmp_path / "test_some.py").write_text(SKIPS.format(mark=mark))
    (tmp_path / "test_all.py").write_text("import pytest; pytest.importorskip('no_such_module')")
    failed, counts = run_pytest(tmp_path, dict(os.environ), *options)
    assert failed == {*failures, "test_all.py"}
    assert f"{4 - len(failures)} skipped" in counts


def test_a_sticky_fault_or_a_hang_costs_one_test(tmp_path):
    require_nvrtc()
    (tmp_path / "test_some.py").write_text(FAULTS)
    failed, counts = run_pytest(tmp_path, standin_environment(), "-m", "gpu", "-n", "1")
    assert failed == {"test_sticky", "test_endless"}, counts
