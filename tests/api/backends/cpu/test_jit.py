"""Our objects have no Windows unwind tables, on which LLVM's JIT aborts at random.

The tables need all sections to lie in order within 4 GiB, which Windows does not promise.
"""

import struct

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.backends.cpu import jit
from clcuda.lang.codegen.llvm.runtime.scheduler import scheduler_text

UNWIND_TABLES = {".pdata", ".xdata"}
SOURCE = """
(defkernel factorial (int ((n int)))
  (if (< n 2) (return 1) (return (* n (factorial (- n 1))))))
(defkernel everything (void ((x float*) (count int*)))
  (with-shared-memory ((tile float 32))
    (with-local-memory ((own float 4096))
      (set (aref own (aref count 1)) (tgamma (aref x thread-idx-x)))
      (set (aref tile thread-idx-x) (sin (aref own (aref count 1))))
      (syncthreads)
      (atomic-add (pointer (aref count 0)) (factorial (mod thread-idx-x 5)))
      (assert (>= (aref count 1) 0))
      (when (> (aref tile 0) 2.0) (printf "%d" thread-idx-x))
      (set (aref x thread-idx-x) (aref tile (- 31 thread-idx-x))))))
(defkernel stencil (float ((u (array float 2)) (out (array float 2))))
  (pfor ((i (- (array-dimension u 0) 2)) (j (- (array-dimension u 1) 2)))
    (set (aref out (+ i 1) (+ j 1)) (+ (aref u i (+ j 1)) (aref u (+ i 2) (+ j 1)))))
  (return (preduce + ((i (array-dimension u 0))) (aref out i 1))))
"""


def windows_sections(text, effort):
    """The names of the sections that `text` compiles to on this processor under Windows."""
    host = jit.host()
    target = host._replace(triple=f"{'aarch64' if host.is_arm else 'x86_64'}-pc-windows-msvc")
    code = jit.compile_object(text, target, effort)
    (count,) = struct.unpack_from("<H", code, 2)  # COFF: a header of 20 bytes, then 40 a section
    return {code[20 + 40 * at :][:8].rstrip(b"\0").decode() for at in range(count)}


def test_a_function_that_may_unwind_has_the_tables():
    text = "declare void @g()\ndefine i32 @f() {\ncall void @g()\nret i32 1\n}"
    assert windows_sections(text, 0) >= UNWIND_TABLES


def test_the_scheduler_has_none():
    assert not windows_sections(scheduler_text(jit.host()), 0) & UNWIND_TABLES


@pytest.mark.parametrize("device", ["cpu", "check"])
def test_kernels_have_none(device, monkeypatch, tmp_path):
    compiled, compile_object = [], jit.compile_object

    def record(text, target, effort=2):
        compiled.append((text, effort))
        return compile_object(text, target, effort)

    with monkeypatch.context() as patch, cu.device(device):
        patch.setenv("CLCUDA_CACHE_DIR", str(tmp_path))
        patch.setattr(jit, "compile_object", record)
        m = cu.module(SOURCE)
        m.everything(np.ones(32, np.float32), np.zeros(2, np.int32), grid_dim=1, block_dim=32)
        assert m.stencil(*np.ones((2, 9, 40), np.float32)) == 16

    assert len(compiled) >= 2
    for text, effort in compiled:
        sections = windows_sections(text, effort)
        assert sections & {".text", ".ltext"} and not sections & UNWIND_TABLES
