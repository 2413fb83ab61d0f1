"""Directions, interpolation, quaternions and rigid transforms.

`clcuda.api.geometry` has the same functions for plain Python, and says what each means.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from clcuda.lang.frontend.typecheck.conversions import literal
from clcuda.lang.frontend.typecheck.matrices.elements import held, shape_of
from clcuda.lang.frontend.typecheck.matrices.elementwise import each
from clcuda.lang.frontend.typecheck.matrices.table import Call, function
from clcuda.lang.frontend.typecheck.matrices.terms import Code, Row, Rows, transposed
from clcuda.lang.frontend.typecheck.matrices.ufuncs import do, extreme
from clcuda.lang.ir import nodes as ir

_Formula = Callable[..., Any]
# The shape of each parameter. That of `direction` is any vector's.
_SHAPES = {
    "q": (4,), "p": (4,), "v": (3,), "axis": (3,), "translation": (3,), "angle": (), "t": (),
    "rotation": (3, 3), "transform": (4, 4),
}  # fmt: skip


def _formula(name: str, parameters: str) -> Callable[[_Formula], _Formula]:
    """Enters a function from terms, rows or lists of rows to a row or a list of rows."""

    def enter(formula: _Formula) -> _Formula:
        @function(name, parameters)
        def apply(call: Call) -> ir.Expr:
            code, operands = Code.of(call), list[Any]()
            for parameter in parameters.split():
                shape = shape_of(call.given[parameter])
                if shape != (wanted := _SHAPES.get(parameter, shape[:1] or "(n,)")):
                    raise call.error(f"needs the shape {wanted} for {parameter}, not {shape}")
                terms = code.read(call.given[parameter])
                operands.append(terms.rows() if shape[1:] else terms.items if shape else terms.at())
            result = formula(code, *operands)
            return code.matrix(result) if isinstance(result[0], list) else code.vector(result)

        return formula

    return enter


@function("lerp", "a b t")
def _lerp(call: Call) -> ir.Expr:
    def between(a: ir.Expr, b: ir.Expr, t: ir.Expr) -> ir.Expr:
        t = held(call.cx, t)
        return do(call, "+", do(call, "*", do(call, "-", 1, t), a), do(call, "*", t, b))

    return each(call.cx, [call.given[name] for name in "abt"], between, call.span)


@function("smoothstep", "low high x")
def _smoothstep(call: Call) -> ir.Expr:
    def step(low: ir.Expr, high: ir.Expr, x: ir.Expr) -> ir.Expr:
        low = held(call.cx, low)
        t = do(call, "%true-divide", do(call, "-", x, low), do(call, "-", high, low))
        for name, bound in (("max", 0.0), ("min", 1.0)):
            t = extreme(call, name, t, literal(call.cx, bound, call.span))
        t = held(call.cx, t)
        return do(call, "*", do(call, "*", t, t), do(call, "-", 3, do(call, "*", 2, t)))

    return each(call.cx, [call.given[name] for name in ("low", "high", "x")], step, call.span)


@_formula("normalize", "direction")
def _normalized(code: Code, row: Row) -> Row:
    square = code.dot(row, row)
    inverse = code.let(1 / code.sqrt(code.where(code.op("=", square, 0.0), 1.0, square)))
    return [code.let(x * inverse) for x in row]


def _cross(code: Code, a: Row, b: Row) -> Row:
    return [code.let(a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2]) for i in range(3)]


@_formula("quat-from-axis-angle", "axis angle")
def _from_axis_angle(code: Code, axis: Row, angle: Any) -> Row:
    sine = code.let(code.op("sin", angle * 0.5))
    return [*[x * sine for x in _normalized(code, axis)], code.op("cos", angle * 0.5)]


@_formula("quat-multiply", "p q")
def _multiply(code: Code, p: Row, q: Row) -> Row:
    across = _cross(code, p[:3], q[:3])
    return [
        *[p[3] * q[i] + q[3] * p[i] + across[i] for i in range(3)],
        p[3] * q[3] - code.dot(p[:3], q[:3]),
    ]


@_formula("quat-inverse", "q")
def _inverse(code: Code, q: Row) -> Row:
    inverse = code.let(1 / code.dot(q, q))
    return [*[-x * inverse for x in q[:3]], q[3] * inverse]


@_formula("quat-rotate", "q v")
def _rotate(code: Code, q: Row, v: Row) -> Row:
    once = [code.let(2 * x) for x in _cross(code, q[:3], v)]
    return [x + q[3] * y + z for x, y, z in zip(v, once, _cross(code, q[:3], once), strict=True)]


@_formula("quat-to-matrix", "q")
def _to_matrix(code: Code, q: Row) -> Rows:
    x, y, z, w = q
    return [
        [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
    ]


@_formula("quat-from-matrix", "rotation")
def _from_matrix(code: Code, m: Rows) -> Row:
    """Each row of 4 q q' is a multiple of q, and the one with the largest diagonal is accurate."""
    trace = code.let(m[0][0] + m[1][1] + m[2][2])
    turn = [code.let(m[i - 1][i - 2] - m[i - 2][i - 1]) for i in range(3)]
    best = [code.let(1 + trace), *turn, code.let(1 + trace)]
    for i in range(3):
        row = [code.let(m[i][j] + m[j][i] + (1 - trace if i == j else 0)) for j in range(3)]
        best = code.exchange(row[i] > best[0], best, [row[i], *row, turn[i]])[0]
    sign = code.where(best[4] < 0, -1.0, 1.0)
    return [x * sign for x in _normalized(code, best[1:])]


@_formula("quat-slerp", "p q t")
def _slerp(code: Code, p: Row, q: Row, t: Any) -> Row:
    cosine = code.dot(p, q)
    is_near = code.let(abs(cosine) > 1 - code.epsilon ** (2 / 3))  # then the chord is the arc
    angle = code.let(code.op("acos", code.where(is_near, 0.0, abs(cosine))))
    first, second = [code.where(is_near, x, code.op("sin", x * angle)) for x in (1 - t, t)]
    second = code.where(cosine < 0, -second, second)
    between = [code.let(first * x + second * y) for x, y in zip(p, q, strict=True)]
    return list(_normalized(code, between))


def _homogeneous(rows: Rows, translation: Row) -> Rows:
    return [*[[*row, x] for row, x in zip(rows, translation, strict=True)], [0.0, 0.0, 0.0, 1.0]]


@_formula("rigid-transform", "q translation")
def _rigid(code: Code, q: Row, translation: Row) -> Rows:
    return _homogeneous(_to_matrix(code, q), translation)


@_formula("rigid-inverse", "transform")
def _rigid_inverse(code: Code, transform: Rows) -> Rows:
    *back, translation = transposed(transform[:3])
    return _homogeneous(back, [-code.dot(row, translation) for row in back])


@_formula("transform-point", "transform v")
def _point(code: Code, transform: Rows, v: Row) -> Row:
    return [code.dot(row, [*v, 1.0]) for row in transform[:3]]


@_formula("transform-vector", "transform v")
def _direction(code: Code, transform: Rows, v: Row) -> Row:
    return [code.dot(row[:3], v) for row in transform[:3]]
