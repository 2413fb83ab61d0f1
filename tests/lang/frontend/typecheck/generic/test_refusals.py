"""What generic code cannot do as Python does is refused at its line, which ends with #."""

import textwrap

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.python_source import defined

HELPERS = """
from typing import Any

@cu.defstruct
class Tally:
    count: int
    def bump(self):
        self.count += 1 #

@cu.defstruct
class Box:
    value: Any
    def bump(self):
        self.value += 1 #
    def __getitem__(self, key):
        return self.value[key]
    def __setitem__(self, key, value):
        self.value[key] = value

def pairs(n):
    for i in cu.prange(n):
        yield i

def twice(values):
    return sum(values) + sum(values) #

def fixed(n: cu.Const):
    return n

def some(x):
    if x > 0:
        return x
    return None #

@cu.defkernel
def kernel(x, n, box, tallies, mode: cu.Const = "c"):
"""
CASES = {
    "in Python this would also change a": "a = Tally(1)\nb = a\nb.bump()\nreturn a.count",
    "would also change the same object": "a, b = Box(1), Box(2)\nif n:\n  b = a\nb.bump()",
    "is a copy of an element": "t = tallies[0] #\nt.bump()",
    "cannot assign value of its argument": "box.value = 1 #",
    "a parallel loop cannot assign": "t = Tally(0)\nfor i in cu.prange(n):\n  t.bump()",
    "cannot update it atomically": "b = Box(x)\nfor i in cu.prange(n):\n  b[0] += 1 #",
    "nothing can leave a parallel loop": "for i in pairs(n):\n  break #",
    "looped over only once": "return twice(v for v in x)",
    "cannot hold a generator": "g = pairs(n) #",
    "must be known at compile time": "return fixed(n) #",
    "and another None": "return some(x[0])",
    "changes from one str to another": "s = 'a'\nif n:\n  s = 'b' #",
    "a tuple cannot be changed": "t = 1, 2\nt[0] = 3 #",
    "expected 3 values to unpack, not 2": "t = 1, 2\na, b, c = t #",
    "n is assigned after f": "def f():\n  return n\nn = 2 #",
    "pairs has no parameter m": "pairs(m=1) #",
    "y is not assigned": "if mode == 'a':\n  y = 1\nreturn y #",
    "a dict is not supported": "if mode == 'c':\n  y = {} #",
}


@pytest.mark.parametrize("message", CASES)
def test_refusals(tmp_path, message):
    with pytest.raises(cu.CompileError, match=message) as caught:
        made = defined(tmp_path, HELPERS + textwrap.indent(CASES[message], "    "))
        made["kernel"](np.ones(3), 3, made["Box"](1), np.zeros(2, made["Tally"]))
    error = caught.value
    assert error.span.source.text.splitlines()[error.line - error.span.source.first_line][-1] == "#"
