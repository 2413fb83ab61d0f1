"""Makes a negative index count from the end, except where it is sure not to be negative."""

from __future__ import annotations

from typing import Any

from clcuda.lang.analysis.ranges import Facts, rewrite_with_facts
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import cast, op
from clcuda.lang.ir.types import LONG, Array, FixedArray
from clcuda.lang.ir.walk import replace, walk


def wrap_negative_indices(body: ir.Body) -> ir.Body:
    def change(old: ir.Node, new: Any, facts: Facts) -> Any:
        if not isinstance(old, ir.Index) or old.in_bounds:
            return new
        indices = [
            index if facts.is_natural(written) else _wrapped(new.base, axis, index)
            for axis, (written, index) in enumerate(zip(old.indices, new.indices, strict=True))
        ]
        return replace(new, indices=tuple(indices))

    # An index that has wrapped to below zero is then out of bounds, which is an error.
    return rewrite_with_facts(body, change, trusting=True)


def _wrapped(base: ir.Expr, axis: int, index: ir.Expr) -> ir.Expr:
    extent: ir.Expr
    if isinstance(base.type, Array):
        extent = ir.Dimension(LONG, base, axis, index.span)
    elif isinstance(base.type, FixedArray) and base.type.shape:
        extent = ir.Const(index.type, base.type.shape[axis])
    elif isinstance(index, ir.Const):
        message = f"a negative index needs a length, which a {base.type} does not know"
        raise CompileError(message, index.span)
    else:
        return index
    index = cast(extent.type, index)
    from_end = op("+", index, extent)
    if any(not isinstance(node, ir.Const | ir.Cast) for node in walk(index)):
        return ir.Select(extent.type, op("<", index, 0), from_end, index, index.span)
    return from_end
