"""Lets a gang at the edge of a stencil load whole vectors, for the lanes that are off as well.

Without mask registers, masked loads are slow. Code that only loads, and then stores once, can start
again: so it is tried unmasked, and gives way to the exact code if any lane is out of bounds.
"""

from __future__ import annotations

from collections.abc import Iterator

from clcuda.lang.codegen.llvm.emit.context import Context
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.walk import walk

_LEAST_ACCESSES = 5


def is_stencil(body: ir.Body) -> bool:
    """Whether `body` makes many loads, and has no effect until its last statement."""
    return (
        bool(body)
        and all(isinstance(node, ir.Let) for node in body[:-1])
        and isinstance(body[-1], ir.Assign)
        and sum(isinstance(node, ir.Index) for node in walk(body)) >= _LEAST_ACCESSES
        and not any(
            isinstance(node, ir.Call) or (isinstance(node, ir.Op) and BUILTINS[node.name].effect)
            for node in walk(body)
        )
    )


def attempts(cx: Context, body: ir.Body) -> Iterator[None]:
    """Gives one turn to write `body`, or two: the attempt, and the exact code."""
    if (
        cx.mask is None
        or cx.retreat
        or cx.unit.target.has("avx512f")
        or not is_stencil(body)
        or not cx.unit.may_duplicate(cx.usage.of_body(body).size)
    ):
        yield
        return
    b, mask = cx.b, cx.mask
    cx.retreat, after = (exact := b.label("exact")), b.label("done")
    yield
    cx.retreat, cx.mask = None, mask
    b.jump(after)
    b.begin(exact)
    yield
    b.begin(after)
