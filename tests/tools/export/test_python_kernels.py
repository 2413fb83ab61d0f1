"""Kernels that are written in Python, exported with the functions and structs that they use."""

import importlib.util
import shutil

import numpy as np
import pytest

from clcuda.tools.cli import main

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
SOURCE = """
import numpy as np, clcuda.api as cu

@cu.defstruct
class Line:
    slopes: cu.Array
    def at(self, x):
        return sum(slope * x for slope in self.slopes)

@cu.defkernel
def apply(line, x, f: cu.Const):
    for i in cu.prange(len(x)):
        x[i] = f(line.at(x[i]))

negate = apply.specialised(Line(np.zeros(1)), np.zeros(1), lambda v: -v)
"""
NAMESAKES = """
import clcuda.api as cu

def make(type_):
    @cu.defstruct
    class Cell:
        value: type_
    return Cell

@cu.defkernel
def first(cells: cu.Array[make(cu.int32), 1]): pass
@cu.defkernel
def second(cells: cu.Array[make(cu.float32), 1]): pass
"""


def export(folder, text):
    (folder / "lines.py").write_text(text)
    flags = ["-o", str(folder / "out"), "--python", "--no-gpu"]
    return main(["export", str(folder / "lines.py"), *flags])


def test_a_specialisation_is_exported_under_its_variables_name(tmp_path):
    assert export(tmp_path, SOURCE) == 0
    x = np.arange(3.0)
    spec = importlib.util.spec_from_file_location("lines", tmp_path / "out" / "lines.py")
    spec.loader.exec_module(lines := importlib.util.module_from_spec(spec))
    lines.negate(np.array([1.0, 2.0]), x)
    assert x.tolist() == [0, -3, -6]


def test_two_structs_cannot_share_a_name(tmp_path, capsys):
    assert export(tmp_path, NAMESAKES) == 1
    assert "two different structs are named cell" in capsys.readouterr().err
