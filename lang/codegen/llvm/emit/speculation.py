"""Lets a gang at the edge of a stencil load whole vectors, for the lanes that are off as well.

Without mask registers, masked loads are slow. Code that only loads, and then stores once, can start
again: so it is tried unmasked, and gives way to the exact code if any lane is out of bounds.
"""

from __future__ import annotations

from collections.abc import Iterator

from clcuda.lang.codegen.llvm.analysis.arrays import is_stencil
from clcuda.lang.codegen.llvm.emit.context import Context
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.walk import walk


def attempts(cx: Context, body: ir.Body) -> Iterator[None]:
    """Gives one turn to write `body`, or two: the attempt, and the exact code."""
    if (
        cx.mask is None
        or cx.bailout
        or cx.unit.target.has("avx512f")
        or not is_stencil(body)
        or any(
            isinstance(node, ir.Index) and node.in_bounds for node in walk(body)
        )  # no test fails
        or not cx.unit.may_duplicate(cx.usage.of_body(body).size)
    ):
        yield
        return
    b, mask = cx.b, cx.mask
    cx.bailout, after = (exact := b.label("exact")), b.label("done")
    yield
    cx.bailout, cx.mask = None, mask
    b.jump(after)
    b.begin(exact)
    yield
    b.begin(after)
