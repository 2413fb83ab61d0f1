"""Exported kernels that use complex numbers, bfloat16 and random numbers."""

import importlib.util
import shutil

import ml_dtypes
import numpy as np
import pytest

import clcuda.api as cu
from clcuda.tools.cli import main

SOURCE = """
  (defglobal turn (complex 0.0 1.0))
  (defkernel mix (complex64 ((z (array complex64 1)) (x bfloat16*) (c complex128) (by bfloat16)))
    (pfor ((i (length z)))
      (incf (aref z i) (complex64 (* c turn (aref x i) by)))
      (set (aref x i) (bfloat16 (.integers (random-stream 1 i) 100))))
    (return (preduce + ((i (length z))) (sqrt (aref z i)))))"""


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
@pytest.mark.slow
def test_a_python_module(tmp_path):
    (source := tmp_path / "kinds.lisp").write_text(SOURCE)
    assert main(["export", str(source), "-o", str(tmp_path), "--python"]) == 0
    spec = importlib.util.spec_from_file_location("kinds", tmp_path / "kinds.py")
    spec.loader.exec_module(exported := importlib.util.module_from_spec(spec))
    z, x = np.ones(3, np.complex64), np.arange(3).astype(ml_dtypes.bfloat16)
    expected = 1 + (2 + 1j) * 1j * np.arange(3) * 0.5
    assert exported.mix(z, x, 2 + 1j, 0.5) == pytest.approx(np.sqrt(expected).sum())
    assert z.tolist() == expected.tolist()
    assert x.tolist() == [cu.Random(1, i).integers(100) for i in range(3)]
