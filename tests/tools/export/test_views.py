"""Exported kernels that use views and scratch."""

import importlib.util
import shutil

import numpy as np
import pytest

from clcuda.tools.cli import main

SOURCE = """
  (defkernel mirror (double ((x (array double 2)) (out (array double 2))))
    (pfor ((i (length x)))
      (let ((work (np.copy (aref x i))))
        (incf (aref work (slice 1 nil)) (aref x i (slice nil -1)))
        (set (aref out i) (+ work (aref x i (slice nil nil -1))))))
    (return (np.sum (np.copy (aref out 0)))))"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_a_python_module(tmp_path):
    (source := tmp_path / "rows.lisp").write_text(SOURCE)
    assert main(["export", str(source), "-o", str(tmp_path), "--python"]) == 0
    spec = importlib.util.spec_from_file_location("rows", tmp_path / "rows.py")
    spec.loader.exec_module(exported := importlib.util.module_from_spec(spec))
    x, out = np.arange(15000.0).reshape(-1, 5), np.zeros((3000, 5))
    expected = x + x[:, ::-1]
    expected[:, 1:] += x[:, :-1]
    assert exported.mirror(x, out) == expected[0].sum()
    assert (out == expected).all()
    with pytest.raises(ValueError, match="may overlap"):
        exported.mirror(x, x)
