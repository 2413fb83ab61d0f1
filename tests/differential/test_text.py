"""Whatever its names and strings hold, a kernel means the same and its text comes back intact."""

import numpy as np
import pytest

import clcuda.api as cu

# Each piece would end a string, a comment or a line of C or of LLVM IR.
AWKWARD = '"); x ??/\n#error \\ */ é\t7 \\22 ; }\ndefine void @run() {\\'


def test_text_stays_text(device, tmp_path, capfd):
    escaped = AWKWARD.replace("\\", "\\\\")
    text, escaped = escaped.replace('"', '\\"'), " ".join(escaped.split())  # a name is one line
    name = f"|{escaped}|"
    path = tmp_path / f"{AWKWARD.replace('/', '')}.lisp"
    # The function is recursive where it may be, since it then keeps a symbol of its own.
    recurs = "recursion" in cu.current_device().features
    rest = f"({name} (- {name} 1))" if recurs else "10"
    path.write_text(f"""
      (defstruct |s{escaped}| (|f{escaped}| int))
      (defglobal |g{escaped}| 5)
      (defkernel {name} (int (({name} int)))
        (return (if (> {name} 0) (+ |g{escaped}| {rest}) 0)))
      (defkernel |k{escaped}| (void (({name} int*) (wanted int)))
        (with-shared-memory ((|m{escaped}| |s{escaped}| 1))
          (set (aref |m{escaped}| 0) (|s{escaped}| 1)))
        (set (aref {name} 0) ({name} 3))
        (printf "<{text}|%s>" "{text}")
        (assert (= (aref {name} 0) wanted) "{text}"))""")
    module, out = cu.load(path), np.zeros(1, np.int32)
    (kernel,) = (module[name] for name in module.kernels if name.startswith("k"))
    kernel(out, 15, grid_dim=1, block_dim=1)
    assert out[0] == 15
    assert capfd.readouterr().out == f"<{AWKWARD}|{AWKWARD}>"
    with pytest.raises(cu.KernelError) as failure:
        kernel(out, 16, grid_dim=1, block_dim=1)
    assert AWKWARD in str(failure.value)
