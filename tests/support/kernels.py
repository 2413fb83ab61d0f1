"""Short ways to put kernel source through the front end."""

import pytest

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.namespace import Namespace
from clcuda.lang.frontend.syntax.reader import read_one
from clcuda.lang.source import Source

PARAMETERS = """(i int) (u uint) (l long) (ul ulong) (b uint8) (x float) (d double) (v float3)
  (p float*) (q int*) (row (array float 1)) (grid (array float 2))"""


def form(text):
    return read_one(Source("test.lisp", text))


def namespace(text, **options):
    result = Namespace()
    result.define(Source("test.lisp", text), **options)
    return result


def program(body, definitions=""):
    """The program of a void kernel `k` that has an argument of each common type."""
    return namespace(f"(defkernel k (void ({PARAMETERS}))\n{body})\n{definitions}").program("k")


def refusal(body, definitions=""):
    with pytest.raises(CompileError) as caught:
        program(body, definitions)
    return caught.value
