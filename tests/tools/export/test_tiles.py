"""An exported kernel runs its loops over tiles as plain parallel loops."""

import importlib.util
import shutil

import numpy as np
import pytest

from clcuda.tools.cli import main

SOURCE = """
  (defkernel product (void ((a (array double 2)) (b (array double 2)) (c (array double 2))))
    (pfor ((i (tiles (length c))) (j (tiles (array-dimension c 1))))
      (let ((total (np.zeros_like (aref c i j))))
        (for-each (k (tiles (length b)))
          (incf total (np.matmul (aref a i k) (aref b k j))))
        (set (aref c i j) total))))"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_a_python_module(tmp_path):
    (source := tmp_path / "tiled.lisp").write_text(SOURCE)
    assert main(["export", str(source), "-o", str(tmp_path), "--python"]) == 0
    spec = importlib.util.spec_from_file_location("tiled", tmp_path / "tiled.py")
    spec.loader.exec_module(exported := importlib.util.module_from_spec(spec))
    rng = np.random.default_rng(0)
    a, b, c = rng.random((70, 45)), rng.random((45, 33)), np.zeros((70, 33))
    exported.product(a, b, c)
    np.testing.assert_allclose(c, a @ b)
