"""A message about a kernel in Python speaks Python."""

import re

import pytest

import clcuda.api as cu
from tests.support.python_source import defined

KERNELS = """
@cu.defkernel
def take_all(flag: bool, v: cu.float3, p: cu.Pointer[cu.float32]) -> int:
    p[0] = 1
@cu.defkernel
def k(x: cu.Array[cu.float32, 1], n: int, p: cu.Pointer[cu.float32], u: cu.uint64):
    """
V = "cu.float3(1)"
MESSAGES = {
    "x[0] = cu.thread_idx_w": "did you mean thread_idx_",
    "x[0] = n[0]": "an int64 cannot be indexed",
    "x[x[0]] = 1": "write int(...) or math.floor(...)",
    "x[0] = len(p)": "take an Array[float32, 1] instead",
    "x[0] = x[0] & 1": "& has no form for (float32, int32)\n",
    "x[0] = min(u, n)": "with cu.int64(...) or cu.uint64(...)",
    f"take_all(1, {V}, p)": "write True, False or a comparison",
    "take_all(True, 1.0, p)": "write cu.float3(x, x, x)",
    f"take_all(True, {V}, x[0])": "p of take_all must be a Pointer[float32], not a float32",
    f"x[0] = take_all(True, {V}, p)": "end it with a return statement",
    "cu.atomic_add(x, 1)": "give it an element, such as x[i]",
    "cu.pointer(n + 1)": "this is no variable, element or field",
    "for i in cu.prange(n): break": "break cannot leave a parallel loop",
    "for i in cu.prange(n): cu.syncthreads()": "with a parallel loop cannot use a barrier",
    "for i in cu.prange(n): x[i] = x[i - 1]": "name x in allow_races",
}


@pytest.mark.parametrize("line", MESSAGES)
def test_no_lisp_is_shown(tmp_path, line):
    with pytest.raises(cu.CompileError) as caught:
        defined(tmp_path, KERNELS + line)["k"].program()
    text = f"{caught.value.message}\n{caught.value.hint}".replace(str(tmp_path), "")
    assert MESSAGES[line] in text
    assert not re.search(r"[a-z]-[a-z]|pfor|aref|\bnil\b| \([a-z]+ [a-z.]", text)
