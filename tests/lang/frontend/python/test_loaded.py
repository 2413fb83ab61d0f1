"""The code that is compiled is the code that Python loaded."""

import importlib.util
import os
import subprocess
import sys

import pytest

import clcuda.api as cu

FACTORY = """
import math
import clcuda.api as cu

def make(n):
    @cu.defkernel
    def value() -> float:
        {}
        return math.sqrt(total) + n
    return value
"""


@pytest.fixture
def edited(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)

    def load(before, after):
        (path := tmp_path / "factory.py").write_text(before)
        spec = importlib.util.spec_from_file_location("factory", path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        assert module.make(0)() == 2
        path.write_text(after)
        return module

    return load


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("total = 4.0", "total = 16.0"),
        ("total = 4.0", "total = 4"),
        ("total = 4.0", "total = ("),
        ("total: float = 4.0", "total: cu.float16 = 4.0"),
    ],
)
def test_an_edited_kernel_is_refused(edited, before, after):
    module = edited(FACTORY.format(before), FACTORY.format(after))
    with pytest.raises(cu.CompileError, match="has changed since Python loaded value"):
        module.make(1)


def test_an_edit_elsewhere_does_no_harm(edited):
    text = FACTORY.format("total = 4.0")
    other = FACTORY.format("total = 9.0").replace("make", "other")
    assert edited(text, other + text).make(1)() == 3


def test_a_cell_that_is_timed_keeps_its_source(tmp_path):
    pytest.importorskip("IPython")
    cell = "%%time\nimport clcuda.api as cu\n@cu.defkernel\ndef f(n: int) -> int:\n  return n + {}"
    script = f"""
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
for cell in {[cell.format(1), "g = f", cell.format(2), "assert (g(1), f(1)) == (2, 3)"]!r}:
    shell.run_cell(cell, store_history=True).raise_error()
"""
    environment = os.environ | {"IPYTHONDIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


@pytest.mark.skipif(sys.version_info < (3, 13), reason="older REPLs keep no source")
def test_the_repl_keeps_its_source():
    typed = (
        "import clcuda.api as cu\n@cu.defkernel\ndef f(n: int) -> int:\n  return n + 1\n\nf(41)\n"
    )
    run = subprocess.run([sys.executable, "-qi"], input=typed, capture_output=True, text=True)
    assert run.stdout.split() == ["42"], run.stderr
