"""Scalar proofs that a test is *coherent*, the same in every lane, as `(< i n)` usually is."""

from __future__ import annotations

from collections.abc import Callable

from clcuda.lang.analysis.ranges import conjuncts
from clcuda.lang.analysis.variance import Level, Variance
from clcuda.lang.codegen.llvm.builder import Reg, constant
from clcuda.lang.codegen.llvm.emit.context import Context
from clcuda.lang.codegen.llvm.emit.values import Value
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import OPPOSITE
from clcuda.lang.ir.types import Scalar, is_integer

_PREDICATES = {"<": "lt", ">": "gt", "<=": "le", ">=": "ge"}

Condition = tuple[ir.Expr, bool]


def conditions(cx: Context, test: ir.Expr, value: bool) -> list[Condition]:
    """Simple tests that together make `test` equal `value`, if it is built of such."""
    if cx.usage.of(test).touches_memory:
        return []
    if cx.variances.of(test).level <= Level.ROW:
        return [(test, value)]
    is_bitwise = isinstance(test, ir.Op) and test.name != "not"  # these are tested as vectors
    if not is_bitwise and (parts := conjuncts(test, value)):
        found = [conditions(cx, *part) for part in parts]
        return [each for part in found for each in part] if all(found) else []
    if isinstance(test, ir.Op) and test.name in _PREDICATES and is_integer(test.args[0].type):
        is_affine = all(cx.variances.of(arg).level <= Level.ROW for arg in test.args)
        return [(test, value)] if is_affine else []
    return []


def proof(cx: Context, evaluate: Callable[[ir.Expr], Value], conditions: list[Condition]) -> Reg:
    """A scalar that is true only if each condition holds in all lanes, on or off."""
    b, rows = cx.b, Variance(Level.ROW)
    holds = constant("i1", 1)
    for test, value in conditions:
        if cx.variances.of(test).level <= Level.ROW:
            for part in cx.lanes.parts(evaluate(test)[0], rows):
                holds = b.op("and", holds, part if value else b.invert(part))
            continue
        assert isinstance(test, ir.Op) and isinstance(test.args[0].type, Scalar)
        sign = "s" if test.args[0].type.kind == "signed" else "u"
        predicate = _PREDICATES[test.name if value else OPPOSITE[test.name]]
        spans = [cx.variances.of(arg).stride * (cx.layout.length - 1) for arg in test.args]
        # Both sides are linear unless they wrap, so the end where they are closest decides.
        closest_last = (spans[0] > spans[1]) == predicate.startswith("l")
        for firsts in zip(
            *(cx.lanes.parts(evaluate(arg)[0], rows) for arg in test.args), strict=True
        ):
            lasts = [b.op("add", first, span) for first, span in zip(firsts, spans, strict=True)]
            for first, last, span in zip(firsts, lasts, spans, strict=True):
                if span:
                    unwrapped = b.compare(sign + ("lt" if span > 0 else "gt"), first, last)
                    holds = b.op("and", holds, unwrapped)
            left, right = lasts if closest_last else firsts
            holds = b.op("and", holds, b.compare(sign + predicate, left, right))
    return holds
