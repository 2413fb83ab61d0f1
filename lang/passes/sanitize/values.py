"""Tests the operands of arithmetic and shuffles. It runs before any constant is folded away."""

from __future__ import annotations

from functools import reduce
from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import EXTREMES, SOURCE_LANES, with_functions
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.constants import DIVISIONS, integer
from clcuda.lang.ir.rewriter import Code, Rewriter
from clcuda.lang.ir.types import INT, LONG, Struct, Vector, is_float, is_integer
from clcuda.lang.ir.walk import replace
from clcuda.lang.limits import WARP
from clcuda.lang.passes.sanitize.attribution import Attributed
from clcuda.lang.passes.sanitize.formulas import (
    LANE,
    TRUE,
    Finding,
    Term,
    active_lanes,
    any_of,
    require,
    when,
)

# Assertions that always hold carry these notes through inlining.
ALLOWS_RACES = Finding("allows races")
KERNEL_END = Finding("kernel end")

_SIGNED_FAULTS = ("+", "-", "*", "%negate", "abs")
_MAKES_NO_NAN = ("%negate", "abs", "copysign", *EXTREMES)


def with_value_checks(attributed: Attributed, nan: bool) -> ir.Program:
    program, trusted = attributed
    checks = _Checks(trusted, nan)
    functions = {}
    for key, function in program.functions.items():
        if key not in trusted:
            allowed = function.declarations.get("allow-races", ())
            arrays = [Term(item).node for item in allowed if isinstance(item, ir.Var)]
            notes = [ir.Assert(TRUE.node, ALLOWS_RACES, details=(array,)) for array in arrays]
            body = [*notes, *checks.body(function.body)]
            if function is program.entry:  # keeps a last `return` apart from running off the end
                body.append(ir.Assert(TRUE.node, KERNEL_END))
            functions[key] = replace(function, body=tuple(body))
    return with_functions(program, functions)


def _floats(value: Term) -> list[Term]:
    if isinstance(value.type, Struct):
        return [part for name, _ in value.type.fields for part in _floats(value.field(name))]
    return [value] if is_float(value.type) else []


def _has_nan(values: list[Term]) -> Term:
    return any_of(part.differs(part) for value in values for part in _floats(value))


class _Checks(Rewriter):
    def __init__(self, trusted: frozenset[str], nan: bool) -> None:
        self._trusted = trusted
        self._nan = nan

    def statement(self, node: Any, out: Code) -> None:
        # Unrolled, the checks would cost more to compile than they save.
        super().statement(replace(node, unroll=1) if isinstance(node, ir.Loop) else node, out)

    def finish(self, node: Any, out: Code) -> Any:
        if isinstance(node, ir.Op):
            return self._operation(node, out)
        if isinstance(node, ir.Call) and node.function in self._trusted:
            return self._first_nan(node, out)
        return node

    def _operation(self, node: ir.Op, out: Code) -> ir.Expr:
        row = BUILTINS[node.name]
        if row.cpu == "native:shuffle":
            return _shuffle(node, out)
        if row.effect or not node.args:
            return node
        vector = next((a.type for a in node.args if isinstance(a.type, Vector)), None)
        if vector and vector.element == INT:
            return self._by_components(node, vector, out)
        if is_integer(node.type):
            return _integer_operation(node, out)
        if node.name in _MAKES_NO_NAN or row.cpu in ("native:bitcast", "native:round"):
            return node
        return self._first_nan(node, out)

    def _by_components(self, node: ir.Op, vector: Vector, out: Code) -> ir.Expr:
        def checked(name: str, *args: ir.Expr) -> ir.Expr:
            return _integer_operation(ir.Op(INT, name, args, node.span), out)

        operands = [Term(arg).named("operand", out) for arg in node.args]
        parts = [
            checked(
                "*" if node.name == "dot" else node.name,
                *((x.field(axis) if x.type == vector else x).node for x in operands),
            )
            for axis, _ in vector.fields
        ]
        if node.name == "dot":
            return reduce(lambda total, part: checked("+", total, part), parts)
        return ir.Make(vector, tuple(parts), node.span)

    def _first_nan(self, node: ir.Op | ir.Call, out: Code) -> ir.Expr:
        if not self._nan or not _floats(Term(node)):
            return node
        operands = [
            Term(a).named("operand", out) if _floats(Term(a)) else Term(a) for a in node.args
        ]
        result = Term(replace(node, args=tuple(x.node for x in operands))).named("result", out)
        fine = ~_has_nan([result])
        if any(map(_floats, operands)):
            fine |= _has_nan(operands)
        out.append(require(fine, "nan", span=node.span))
        return result.node


def _shuffle(node: ir.Op, out: Code) -> ir.Expr:
    operand = Term(node.args[1]).named("operand", out)
    source = operand & WARP - 1
    if node.name != "shfl":
        source = LANE.apply(SOURCE_LANES[node.name], source)
    present = ~source.within(WARP) | active_lanes(out).has_bit(source)
    out.append(require(present, "shuffle", LANE, source, span=node.span))
    return replace(node, args=(node.args[0], operand.node))


def _integer_operation(node: ir.Op, out: Code) -> ir.Expr:
    type_: Any = node.type
    name, signed, last = node.name, type_.kind == "signed", integer(node.args[-1])
    if name in ("shl", "shr"):
        can_fault = last is None or not 0 <= last < type_.bits
    elif name in DIVISIONS:
        can_fault = last in (None, 0, -1)
    else:
        can_fault = signed and name in _SIGNED_FAULTS
    if not can_fault:
        return node
    operands = [Term(arg).named("operand", out) for arg in node.args]
    result = Term(replace(node, args=tuple(x.node for x in operands))).named("result", out)
    a, b = operands[0], operands[-1]

    def fits(test: Term) -> ir.Assert:
        return require(test, f"overflow {name} {type_}", *operands, span=node.span)

    if name in ("shl", "shr"):
        out.append(require(b.within(type_.bits), f"shift {type_} {b.type}", b, span=node.span))
    elif name in DIVISIONS:
        out.append(require(b.differs(0), "division", span=node.span))
        if signed and name in DIVISIONS[:2]:
            out.append(fits(a.differs(type_.limits[0]) | b.differs(-1)))
    elif name == "+":
        out.append(fits(((a ^ result) & (b ^ result)) >= 0))
    elif name == "-":
        out.append(fits(((a ^ b) & (a ^ result)) >= 0))
    elif name != "*":
        out.append(fits(a.differs(type_.limits[0])))
    elif type_ == LONG:  # wide products are slow, and most operands are small
        exact = fits(a.apply("mul-hi", b).equals(result >> 63))
        out.append(when(~(a | b).within(1 << 31), [exact]))
    else:
        out.append(fits(a.apply("mul-hi", b).equals(result >> 31)))
    return result.node
