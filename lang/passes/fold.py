"""Integer arithmetic at compile time, so that strides and trip counts are plain constants."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import BOOL, INT, Scalar
from clcuda.lang.ir.walk import map_children, replace, variable_of, walk


def _truncated(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_RULES: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _truncated,
    "%floor-divide": operator.floordiv,
    "mod": operator.mod,
    "%negate": operator.neg,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "logand": operator.and_,
    "logior": operator.or_,
    "xor": operator.xor,
    "min": min,
    "max": max,
    "not": operator.not_,
    "=": operator.eq,
    "/=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}


def integer(node: ir.Node) -> int | None:
    """The value of an integer or boolean constant."""
    if isinstance(node, ir.Const) and isinstance(node.type, Scalar) and node.type.kind != "float":
        return int(node.value)
    return None


def _constant(like: ir.Expr, value: int) -> ir.Const:
    assert isinstance(like.type, Scalar)
    return ir.Const(like.type, bool(value) if like.type == BOOL else like.type.wrap(value))


def fold(node: ir.Expr) -> ir.Expr:
    """`node`, simplified where its own operands are constants."""
    if isinstance(node, ir.Select) and (test := integer(node.test)) is not None:
        return node.then if test else node.otherwise
    if not isinstance(node.type, Scalar) or node.type.kind == "float":
        return node
    if isinstance(node, ir.Cast) and (value := integer(node.value)) is not None:
        return _constant(node, value)
    if not isinstance(node, ir.Op) or node.name not in _RULES:
        return node
    values = [integer(arg) for arg in node.args]
    last = values[-1]
    if last is None or (node.name in ("/", "%floor-divide", "mod") and last == 0):
        return node
    if node.name in ("shl", "shr") and not 0 <= last < node.type.bits:
        return node
    if None not in values:
        return _constant(node, _RULES[node.name](*values))
    if last > 0 and last & (last - 1) == 0:
        if node.name == "mod":
            return replace(node, name="logand", args=(node.args[0], _constant(node, last - 1)))
        if node.name == "%floor-divide":
            shift = ir.Const(INT, last.bit_length() - 1)
            return replace(node, name="shr", args=(node.args[0], shift))
    return node


def count_writes(body: ir.Body) -> Counter[ir.Var]:
    """How many places assign each variable; taking its address counts as two."""
    writes: Counter[ir.Var] = Counter()
    for node in walk(body):
        if isinstance(node, ir.Assign | ir.Address) and (var := variable_of(node.place)):
            writes[var] += 1 if isinstance(node, ir.Assign) else 2
    return writes


def counter_values(
    loop: ir.Loop, step: ir.Assign, start: ir.Const, known: Mapping[ir.Var, Any], limit: int
) -> list[ir.Const] | None:
    """What the counter that `step` advances holds at each test, if there are at most `limit`."""
    values = [start]
    declared = {node.var: node.value for node in loop.step if isinstance(node, ir.Let)}
    writes = count_writes(loop.step)

    def evaluate(node: Any) -> Any:
        if isinstance(node, ir.Ref) and node.var in declared:
            return (
                evaluate(declared[node.var])
                if declared[node.var] and not writes[node.var]
                else node
            )
        if isinstance(node, ir.Ref):
            value = values[-1] if node.var is variable_of(step.place) else known.get(node.var)
            return value if isinstance(value, ir.Const) else node
        return fold(map_children(node, evaluate))

    while (going := integer(evaluate(loop.test))) is not None:
        if not going:
            return values
        following = evaluate(step.value)
        if len(values) > limit or integer(following) is None:
            break
        values.append(following)
    return None
