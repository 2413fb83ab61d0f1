"""Products of vectors and matrices."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from clcuda.lang.frontend.typecheck.conversions import convert
from clcuda.lang.frontend.typecheck.matrices.elements import (
    Elements,
    Values,
    element_type,
    held,
    pack,
    shape_of,
    unpack,
)
from clcuda.lang.frontend.typecheck.matrices.table import Call, function, holds_complex, scalar
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import zero
from clcuda.lang.ir.types import BOOL, Complex, Numeric, promoted


def _operands(call: Call) -> tuple[Values, Values, Numeric]:
    """Both operands in the type of their arithmetic, and the type of the result's elements."""
    cx = call.cx
    left, right = [unpack(cx, call.given[name], reused=True) for name in "ab"]
    element = element_type(cx, [left.items[0], right.items[0]])
    if element == BOOL:
        raise call.error("takes numbers, not bools")
    left, right = [
        x.map(lambda item: held(cx, convert(cx, item, promoted(element)))) for x in (left, right)
    ]
    return left, right, element


def _op(call: Call, name: str, x: ir.Expr, y: ir.Expr) -> ir.Expr:
    """On two numbers of one type."""
    call.cx.unit.has_complex |= isinstance(x.type, Complex)
    return ir.Op(x.type, name, (x, y), call.span)


def _dot(call: Call, left: Sequence[ir.Expr], right: Sequence[ir.Expr]) -> ir.Expr:
    """A constant zero, such as one of `np.diag`, costs nothing."""
    pairs = zip(left, right, strict=True)
    kept = [x for x in pairs if not any(isinstance(y, ir.Const) and not y.value for y in x)]
    terms = [_op(call, "*", *pair) for pair in kept] or [zero(left[0].type)]
    return reduce(lambda total, term: call.cx.shallow(_op(call, "+", total, term)), terms)


@function("np.matmul np.dot np.inner np.vdot", "a b")
def _product(call: Call) -> ir.Expr:
    if call.name == "np.vdot" and holds_complex(call.given["a"]):
        conjugate = scalar(call.cx, "np.conjugate", [call.given["a"]], call.span)
        call = call._replace(given={**call.given, "a": conjugate})
    shapes = [shape_of(call.given[name]) for name in "ab"]
    if not all(shapes):
        if call.name == "np.matmul":
            raise call.error("(@) takes vectors and matrices", "multiply by a number with *")
        return scalar(call.cx, "*", [call.given["a"], call.given["b"]], call.span)
    left, right, element = _operands(call)
    if call.name == "np.vdot":
        left, right = [Elements((len(x.items),), x.items) for x in (left, right)]
    elif call.name != "np.inner":
        right = right.transposed()
    if left.shape[-1] != right.shape[-1]:
        raise call.error(f"cannot multiply the shapes {shapes[0]} and {shapes[1]}")
    items = [_dot(call, row, column) for row in left.rows() for column in right.rows()]
    return pack(call.cx, Elements(left.shape[:-1] + right.shape[:-1], items), call.span, element)


@function("np.outer", "a b")
def _outer(call: Call) -> ir.Expr:
    left, right, element = _operands(call)
    items = [_op(call, "*", x, y) for x in left.items for y in right.items]
    return pack(call.cx, Elements((len(left.items), len(right.items)), items), call.span, element)


@function("np.cross", "a b")
def _cross(call: Call) -> ir.Expr:
    left, right, element = _operands(call)
    if left.shape != right.shape or left.shape not in ((2,), (3,)):
        raise call.error(f"takes two vectors of 3, or of 2, not {left.shape} and {right.shape}")

    def minor(i: int, j: int) -> ir.Expr:
        terms = [_op(call, "*", left.at(p), right.at(q)) for p, q in ((i, j), (j, i))]
        return _op(call, "-", *terms)

    if left.shape == (2,):
        return convert(call.cx, minor(0, 1), element)
    return pack(
        call.cx, Elements((3,), [minor(1, 2), minor(2, 0), minor(0, 1)]), call.span, element
    )
