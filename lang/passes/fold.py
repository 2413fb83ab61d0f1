"""Constant folding: integer arithmetic at compile time, so that strides and trip counts are known.

Floats are left to the device, whose rounding decides their value.
"""

from __future__ import annotations

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.constants import constant, evaluate_integers, integer
from clcuda.lang.ir.types import INT, Scalar
from clcuda.lang.ir.walk import map_children, replace
from clcuda.lang.source import NOWHERE


def folded(node: ir.Expr) -> ir.Expr:
    """`node`, with `fold` applied to all its parts."""
    return fold(map_children(node, folded))


def fold(node: ir.Expr) -> ir.Expr:
    """`node`, simplified where its own operands are constants."""
    if isinstance(node, ir.Select) and (test := integer(node.test)) is not None:
        return node.then if test else node.otherwise
    if not isinstance(node.type, Scalar) or node.type.kind == "float":
        return node
    if isinstance(node, ir.Cast) and (value := integer(node.value)) is not None:
        return constant(value, node.type, NOWHERE)
    if not isinstance(node, ir.Op) or not node.args or (last := integer(node.args[-1])) is None:
        return node
    values = [value for arg in node.args if (value := integer(arg)) is not None]
    if len(values) == len(node.args):
        result = evaluate_integers(node.name, values, node.type)
        return node if result is None else constant(result, node.type, NOWHERE)
    if last > 0 and last & (last - 1) == 0:
        if node.name == "mod":
            return replace(node, name="logand", args=(node.args[0], ir.Const(node.type, last - 1)))
        if node.name == "%floor-divide":
            shift = ir.Const(INT, last.bit_length() - 1)
            return replace(node, name="shr", args=(node.args[0], shift))
    return node
