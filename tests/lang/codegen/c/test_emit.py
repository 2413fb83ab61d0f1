"""Whatever the checker accepts, NVRTC compiles with nothing to say."""

import re
import shutil
import subprocess

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.lang import limits
from clcuda.lang.codegen.c.cuda import emit
from clcuda.lang.frontend.namespace import Namespace
from clcuda.lang.source import Source
from tests.support.nvrtc import compile_silently

_NAMES = """
    default class new template typename this operator register signed union asm auto main
    xor_eq linux unix errno stdin NULL INT_MAX M_PI __LINE__ _ __ a__b + - 1st é λ 变量 |*/|
    |"| threadIdx blockDim warpSize sqrtf expf min max abs mod dot printf make_float3 float3
    isnan lane_id to_int8 table dynamic_shared array1 clcuda lanes taken next time index y0
    gamma x x_2 x-2 k_kernel size_t half
"""
AWKWARD_NAMES = _NAMES.split()


def kernel(body, params="(out int*)", before=""):
    return f"{before}\n(defkernel k (void ({params}))\n{body})"


def emitted(text, file="test.lisp"):
    namespace = Namespace()
    namespace.define(Source(file, text))
    return emit(namespace.program("k"))


def ptx(text, *options, file="test.lisp"):
    return compile_silently(emitted(text, file).text, "sm_90", *options)[1]


def awkward_program():
    """Each name is a variable, a function, a field and a global at once; `out[0]` counts them."""
    names = AWKWARD_NAMES
    functions = [
        n
        for n in names
        if n not in ["+", "-", "min", "max", "abs", "mod", "dot", "printf", "float3"]
    ]
    before = [f"(defstruct half-t {' '.join(f'({name} int)' for name in names)})"]
    before += [f"(defglobal {name} 0 :shared)" for name in names]
    before += [f"(defkernel {name} (int ()) (return (1+ {name})))" for name in functions]
    bindings = " ".join(f"({n} {f'({n})' if n in functions else 1})" for n in names)
    body = f"""
        (let ({bindings})
          (when (< (aref out 0) 0) (printf "%f" infinity) (assert (> x 0)))
          (set (aref all 0) (half-t {" ".join(names)}))
          (set (aref out 0) (+ {" ".join(names)}))
          (set (aref out 1) (+ (int8 (exp (sqrt (dot (float3 x 0 0) (float3 x 0 0)))))
                               (mod (abs (min x (max x 3))) 3) (lane-id))))"""
    return kernel(body, "(out int*) (all half-t*)", "\n".join(before))


def test_awkward_names_stay_apart(cuda_device, tmp_path):
    module = cu.module(awkward_program())
    compile_silently(module.k.cuda_source, "sm_80")
    if shutil.which("nvcc"):  # which, unlike NVRTC, includes the C library's headers
        (tmp_path / "k.cu").write_text(module.k.cuda_source)
        command = ["nvcc", "-cubin", "-arch=sm_90", "k.cu"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert not result.returncode and not result.stderr, result.stderr
    out, fields = np.zeros(2, np.int32), np.zeros(1, module.dtype("half-t"))
    module.k(out, fields, grid_dim=1, block_dim=1)
    assert out.tolist() == [len(AWKWARD_NAMES), 3]
    assert fields.tolist() == [(1,) * len(AWKWARD_NAMES)]


@pytest.mark.parametrize("name", ["exp", "main", "int", "|9 lives|", "λ"])
def test_a_kernel_may_have_any_name(name):
    namespace = Namespace()
    (definition,) = namespace.define(Source("test.lisp", f"(defkernel {name} (void ()))"))
    source = emit(namespace.program(definition.name))
    assert f".entry {source.kernel}(" in compile_silently(source.text, "sm_90")[1]


def test_text_stays_text():
    text = '"); x ??/\n#error \\ */ é\r\t7'
    quoted = text.replace("\\", "\\\\").replace('"', '\\"')
    body = f'(printf "{quoted}") (assert (> (aref out 0) 0) "!{quoted}")'
    code = ptx(kernel(body), "-lineinfo", file=f"{text}.lisp")
    strings = [bytes(map(int, s.split(","))) for s in re.findall(r"\] = \{([\d, ]+)\}", code)]
    strings = {string.rstrip(b"\0").decode() for string in strings}
    assert {text, f"!{text}", f"{text}.lisp"} <= strings


def test_instructions_lead_back_to_their_source_lines():
    body = "(let ((a (aref out 1)))\n\n\n(when (> a 0)\n; a comment\n(set (aref out 0) a)))"
    code = ptx(kernel(body), "-lineinfo", file="heat.lisp")
    (file,) = re.findall(r'\.file\s+(\d+) "[^"]*heat.lisp"', code)
    for instruction, line in (("ld.global", 3), ("setp", 6), ("st.global", 8)):
        before = code[: code.index(instruction)]
        assert re.findall(r"\.loc\s+(\d+) (\d+)", before)[-1] == (file, str(line))


def test_dubious_but_well_typed_code_draws_no_warning():
    before = """
        (defkernel dangling (int* ()) (let ((x 1)) (return (pointer x))))
        (defkernel endless (int ((x int))) (while t (when (> x 0) (return x)) (incf x)))
        (defkernel doomed (int ()) (assert nil))"""
    body = """
        (let ((unused 1) (only-set 2) (u (uint thread-idx-x)) (x (aref out 0)))
          (set only-set 3)
          (set x x)
          (+ x 1)
          (aref out 1)
          (syncwarp)
          (when (or (< u 0) (>= u 0) (= x x) (> (uint8 x) 300)) (incf (aref out 0)))
          (set (aref out 1) (+ (/ x 0) (rem x 0) (shl x 40) (shr x -1) (shl (int -1) x)))
          (set (aref out 2) (+ (+ (int 2147483647) (int 1)) (- (int -2147483648))))
          (set (aref out 3) (int (+ (* 1e38 1e38) (/ x 0.0) (* 1e-30 1e-30) (- u))))
          (with-local-memory ((v int 2)) (set (aref v 5) 1) (set (aref out 4) (aref v -1)))
          (with-shared-memory ((s int 2) (never-used float 3) (a int *))
            (set (aref out 5) (+ (aref s 0) (aref a 0))))
          (printf "")
          (printf "%#d %+u % x %05c %.3c" x x x x x)
          (dotimes (i x) (break) (incf x))
          (dotimes (i x) (declare (unroll)) (set (aref out i) i))
          (while nil (incf x))
          (set (aref out 6) (+ (aref (dangling) 0) (endless x) (if (> x 9) (doomed) 0)))
          (return)
          (dotimes (i 3) (incf x)))"""
    assert ".entry" in ptx(kernel(body, before=before))


LARGE = {
    "statements": f"(let ((x 0)) {'(set x (xor x (aref out 1))) ' * 4000} (set (aref out 0) x))",
    "bindings": f"(let* ((x 1) {'(x (xor x (aref out 1))) ' * 500}) (set (aref out 0) x))",
    "operands": f"(set (aref out 0) (+ {'(aref out 1) ' * 1000}))",
    "clauses": "(case (aref out 0) "
    + "".join(f"({n} (incf (aref out {n})))" for n in range(99))
    + ")",
    "branches": "(when (> (aref out 0) 0) " * (n := limits.BLOCK_NESTING - 2)
    + "(set (aref out 1) 1)"
    + ")" * n,
    "flagged exits": "(dotimes (i (aref out 0)) "
    + "(when (= (aref out 1) 0) (break)) " * 300
    + "(syncwarp))",
}


@pytest.mark.parametrize("shape", LARGE)
def test_large_kernels_are_within_the_c_compilers_limits(shape):
    assert ".entry" in ptx(kernel(LARGE[shape]))


def test_shared_memory_past_the_limit_counts_padding_and_globals():
    body = "(with-shared-memory ((v int 12288)) (set (aref out 0) (+ flag (aref v 0))))"
    with pytest.raises(cu.CompileError, match="49152"):
        emitted(kernel(body, before="(defglobal flag 0 :shared)"))
