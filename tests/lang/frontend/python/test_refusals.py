"""Python that a kernel cannot honour is refused by name, at its line."""

import runpy

import pytest

import clcuda.api as cu

HEADER = """\
import math, numpy as np, clcuda.api as cu
TABLE, ARRAY = (1, 2), np.ones(300)
def plain(x): return x
@cu.defkernel
def k(x: cu.Array[cu.float32, 1], n: int, p: cu.Pointer[cu.float4], u: cu.uint64):
"""

# The line at fault ends in "#".
BODIES = {
    "try is not": "try: #\n  pass\nfinally:\n  pass",
    "a list comprehension runs over a constant range": "y = [i for i in x] #",
    "yield is outside any generator": "yield 1 #",
    "import is not": "import os #",
    "global is not": "global g #",
    "else after a loop": "while n: #\n  pass\nelse:\n  pass",
    "with is supported only": "with open('f'): #\n  pass",
    "cannot capture a ndarray": "x[0] = ARRAY[n] #",
    "captures as a constant": "TABLE[0] = 1 #",
    "missing is not defined": "x[0] = missing #",
    "unknown function nowhere": "nowhere(1) #",
    "y may be read before": "if n:\n  y = 1\nx[0] = y #",
    "z may be read before": "for i in range(n):\n  z = i\nx[0] = z #",
    "w may be read before": "for i in range(n):\n  w += 1 #",
    "i is used after its loop": "i = 0\nfor i in range(n):\n  pass\nx[0] = i #",
    "i cannot be assigned": "for i in range(n):\n  i += 1 #",
    "y changes its type from int64 to float64": "y = n\ny = y / 2 #",
    "c changes its type from int64 to float32": "c = 0\nc += 1\nc = c * x[0] #",
    "n changes its type": "n = 0.5 #",
    "y changes its type from bool": "y = True\ny = 2 #",
    "cannot share s": "s = 0.0\nfor i in cu.prange(n):\n  s += 1\n  x[i] = s #",
    "cannot share last": "last = 0\nfor i in cu.prange(n):\n  last = i #\nx[0] = last",
    "cannot share m": "m = 0\nfor i in cu.prange(n):\n  m += i\n  m *= 2 #",
    "cannot share d": "d = 0\nfor i in cu.prange(n):\n  d = i - d #",
    "break cannot leave": "for i in cu.prange(n):\n  break #",
    "negative index needs a length": "p[-1].x = 0 #",
    "copy of an element": "v = p[0]\nv.x = 1 #",
    "e is a copy": "vs = cu.local_array(2, cu.float4)\nfor e in vs:\n  e.x = 1 #",
    "no attribute q": "p[0].q = 1 #",
    "range takes integers, not a float64": "for i in range(n / 2): #\n  pass",
    "must not be zero": "for i in range(0, n, 0): #\n  pass",
    "index must be an integer, not a float32": "x[x[0]] = 1 #",
    "expected 2 values to unpack, not 1": "a, b = x.shape #",
    "array x cannot be assigned": "x = x #",
    "mixes a uint64": "y = u + n #",
    "must be a bool": "y = n or 3 #",
    "takes 1 number": "y = round(x[0], 2) #",
    "cannot loop over an int64": "for a in n: #\n  pass",
}


def refusal(tmp_path, text):
    path = tmp_path / "kernel.py"
    path.write_text(text, encoding="utf-8")
    with pytest.raises(cu.CompileError) as caught:
        runpy.run_path(str(path))["k"].program()
    marked = [n for n, line in enumerate(text.splitlines(), 1) if line.endswith("#")]
    assert (caught.value.filename, [caught.value.line]) == (str(path), marked)
    return caught.value


@pytest.mark.parametrize("message", BODIES)
def test_bodies(message, tmp_path):
    body = "".join(f"    {line}\n" for line in BODIES[message].splitlines())
    assert message in refusal(tmp_path, HEADER + body).message


@pytest.mark.parametrize(
    ("signature", "message"),
    [
        ("def k(x)", "k is generic"),
        ("def k(x: str)", "str is not a type"),
        ("def k(x: 'cu.flaot32')", "flaot32 is not a type"),
        ("def k(**x: int)", "a ** parameter"),
        ("async def k()", "async def"),
    ],
)
def test_signatures(signature, message, tmp_path):
    text = f"import clcuda.api as cu\n@cu.defkernel\n{signature}: #\n    pass\n"
    assert message in refusal(tmp_path, text).message


def test_columns_count_characters(tmp_path):
    assert refusal(tmp_path, HEADER + "    éé = 1; y = {} #\n").column == 17


def test_a_function_without_source():
    scope = {}
    exec("def k(n: int): pass", scope)
    with pytest.raises(cu.CompileError, match="source of k is not available"):
        cu.defkernel(scope["k"])
