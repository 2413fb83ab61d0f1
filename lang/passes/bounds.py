"""Makes bounds checks explicit, by wrapping each index that is used for an access in a `Check`.

A back end only has to lower that node, and to say what a failure does. The pass works on plain IR
and on flattened code. It gives better checks after flattening, when more accesses name their array.
"""

from __future__ import annotations

from collections.abc import Container
from typing import Any, TypeVar

from clcuda.lang.analysis.effects import is_atomic
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import address, element, long
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.types import LONG, FixedArray, Pointer
from clcuda.lang.ir.walk import map_children, replace

N = TypeVar("N", bound=ir.Node)


def with_checks(code: N, arguments: Container[ir.Var]) -> N:
    """`code`, with every access checked.

    The pointers among `arguments` always point to the start of an array that the launch was given.
    """

    def visit(node: Any, is_accessed: bool = True) -> Any:
        match node:
            case ir.Address(_, place):
                return replace(node, place=visit(place, is_accessed=False))
            case ir.Field(_, value):
                return replace(node, value=visit(value, is_accessed))
            case ir.Op(_, _, (target, *operands)) if is_atomic(node):
                first = element(target, long(0), span=node.span)
                place = target.place if isinstance(target, ir.Address) else first
                return replace(node, args=(address(visit(place)), *map(visit, operands)))
        node = map_children(node, visit)
        if not (is_accessed and isinstance(node, ir.Index)) or node.in_bounds:
            return node
        axes = range(len(node.indices))
        return replace(node, indices=tuple(_checked(node, axis, arguments) for axis in axes))

    return visit(code)  # type: ignore[no-any-return]


def _checked(node: ir.Index, axis: int, arguments: Container[ir.Var]) -> ir.Expr:
    base, index = node.base, node.indices[axis]
    var = base.var if isinstance(base, ir.Ref) else None
    if isinstance(base.type, Pointer) and var not in arguments:
        return ir.Check(index.type, index, None, "", None, node.span)
    length: ir.Expr = ir.Dimension(LONG, base, axis)
    if isinstance(base.type, FixedArray) and base.type.shape:
        if (known := integer(index)) is not None and 0 <= known < base.type.shape[axis]:
            return index
        length = long(base.type.shape[axis])
    name = var.name if var else "table" if isinstance(base, ir.Table) else "an array"
    reported_axis = axis if len(node.indices) > 1 else None
    return ir.Check(index.type, index, length, name, reported_axis, node.span)


def unchecked(index: ir.Expr) -> ir.Expr:
    return index.index if isinstance(index, ir.Check) else index
