"""An exported kernel takes and gives matrices as ordinary arrays."""

import importlib.util
import platform
import shutil

import numpy as np
import pytest

from clcuda.tools.cli import main
from tests.support.nvrtc import require_nvrtc

SOURCE = """
(defkernel stretch ((matrix double 2 3)
                    ((a (array (matrix double 2 3) 1)) (by (matrix double 2 2))))
  (pfor ((i (length a)))
    (set (aref a i) (* (np.matmul by (aref a i)) (np.linalg.norm (aref a i) 2))))
  (return (aref a 0)))"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_matrices_cross_into_an_exported_module(tmp_path, export_device):
    require_nvrtc()
    (source := tmp_path / "shapes.lisp").write_text(SOURCE)
    oldest = "x86-64" if platform.machine() == "x86_64" else "aarch64"
    flags = ["--python", "--arch", "sm_90", "--cpu", oldest]
    assert main(["export", str(source), "-o", str(tmp_path), *flags]) == 0
    spec = importlib.util.spec_from_file_location("shapes", tmp_path / "shapes.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    module.use_device("cpu" if export_device == "cpu" else "cuda")
    a, by = np.arange(24.0).reshape(4, 2, 3), np.array([[1.0, 2], [3, 4]])
    wanted = by @ a * np.linalg.norm(a, 2, axis=(1, 2), keepdims=True)
    np.testing.assert_allclose(module.stretch(a, by.T.copy().T), wanted[0], strict=True)
    np.testing.assert_allclose(a, wanted)
    with pytest.raises(ValueError, match="side by side"):
        module.stretch(a.reshape(4, 3, 2).mT, by)
