"""The decompositions as functions of the IR, each with a derivative of its own.

Differentiating the iterations would give nothing where none runs, as at the identity.

Where two singular values or eigenvalues are equal, their vectors have no derivative, although a
smooth function such as `U @ np.diag(f(s)) @ Vt` does. It holds the quotient of `f(a) - f(b)` by
`a - b`. So derivatives are taken at a nearby matrix, whose values differ by about the square root
of the precision. That is also their relative error there. Vectors that are stored for another
launch cannot be treated so, and their derivative fails where their values repeat.

A second derivative is the derivative of a rule, so it needs the derivatives of all the factors that
the rule uses. Where a decomposition gives those none, its `smooth_tangents` find them again by one
that does. The vectors' own rule divides by the gap, which is too much for a nearby matrix to mend.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from clcuda.lang.frontend.syntax.prelude import PRELUDE
from clcuda.lang.frontend.typecheck.context import Context
from clcuda.lang.frontend.typecheck.matrices import factorisations
from clcuda.lang.frontend.typecheck.matrices.terms import (
    Code,
    Row,
    Rows,
    Term,
    flattened,
    transposed,
)
from clcuda.lang.ir import builder
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Vector, vector
from clcuda.lang.ir.walk import replace

Factors = Sequence[Rows]  # a vector among them is a matrix of one row
_STORED_APART = (
    "these vectors have no derivative where their values repeat, if they are stored or the "
    "derivative is a second one; use the values alone or cu.polar, or for a first derivative "
    "multiply the factors together again in the loop that finds them"
)


class Decomposition(NamedTuple):
    name: str
    factors: Callable[[Code, Rows], Factors]
    tangents: Callable[[Code, Rows, Factors, Rows], Factors]  # of the matrix, factors and tangent
    nearby: Callable[[Code, Factors], Factors] = lambda code, factors: factors
    repeated: Callable[[Code, Factors], Factors] | None = None  # marks the vectors of equal values
    smooth_tangents: Callable[[Code, Rows, Factors, Rows], Factors] | None = None

    def __call__(self, outer: Code, matrix: Rows) -> Factors:
        """Calls the function for this shape and precision."""
        unit, real, span = outer.cx.unit, outer.real, outer.span
        given = outer.matrix(matrix)
        name, shape = f"{self.name}-{given.type}", [(len(matrix), len(matrix[0]))]

        def define(
            suffix: str, body: Callable[..., Factors], *layouts: Any, **declared: Any
        ) -> Any:
            code = Code(Context(unit, PRELUDE, real), real, span)
            types = [given.type if x is shape else _type_of(code, x) for x in layouts]
            params = tuple([ir.Var("given", type_, "local", span) for type_ in types])
            pairs = zip(params, layouts, strict=True)
            found = body(code, *[_split(code, builder.ref(var), x) for var, x in pairs])
            layout = [(len(rows), len(rows[0])) for rows in found]
            terms = [code.expression(term) for rows in found for term in flattened(rows)]
            code.cx.emit(ir.Return(ir.Make(_type_of(code, layout), tuple(terms), span), span))
            result = _type_of(code, layout)
            return ir.Function(name + suffix, params, result, tuple(code.cx.out), span), layout

        function, layout = define("", lambda code, a: self.factors(code, *a), shape)

        def rule(suffix: str, tangents: Callable[..., Factors]) -> Any:
            return define(
                suffix, lambda code, a, f, da: tangents(code, a[0], f, da[0]), shape, layout, shape
            )[0]

        tangent = rule("-tangent", self.tangents)
        smooth = rule("-smooth-tangent", self.smooth_tangents) if self.smooth_tangents else tangent
        rules = [tangent, smooth, define("-nearby", self.nearby, layout)[0]]
        if self.repeated is not None:
            rules += define("-repeated", self.repeated, layout)[0], _require_distinct(name, outer)
        key = unit.generated(
            replace(function, declarations={"derivative": tuple(map(unit.generated, rules))})
        )
        result = outer.cx.temporary(ir.Call(function.result, key, (given,), span), self.name)
        return _split(outer, result, layout)


def _require_distinct(name: str, code: Code) -> ir.Function:
    mark, span = ir.Var("mark", code.real, "local", code.span), code.span
    check = ir.Assert(
        builder.op("=", builder.ref(mark), builder.zero(code.real)), _STORED_APART, span
    )
    body = check, ir.Return(ir.Const(code.real, 1.0), span)
    return ir.Function(f"{name}-distinct", (mark,), code.real, body, span)


def _type_of(code: Code, layout: Sequence[tuple[int, int]]) -> Vector:
    return vector(code.real, sum(map(math.prod, layout)))


def _split(code: Code, value: ir.Expr, layout: Sequence[tuple[int, int]]) -> Factors:
    terms = (Term(code, field) for field in builder.fields(value, code.span))
    return [[[next(terms) for _ in range(n)] for _ in range(m)] for m, n in layout]


def _skew(code: Code, size: int, lower: Callable[[int, int], Any]) -> Rows:
    """The antisymmetric matrix with these entries below its diagonal."""
    rows: Rows = [[0.0] * size for _ in range(size)]
    for i in range(size):
        for j in range(i):
            rows[i][j] = code.let(lower(i, j))
            rows[j][i] = code.let(-rows[i][j])
    return rows


def _zeros(rows: Rows) -> Rows:
    return [[0.0] * len(row) for row in rows]


def _apart(code: Code, ascending: Row) -> Row:
    """The values, with each raised until it differs enough from the one before."""
    scale, result = code.largest(ascending), [ascending[0]]
    scale = code.where(scale < math.sqrt(code.tiny), 1.0, scale)
    for before, value in pairwise(ascending):
        size = code.largest([before, value])
        size = code.where(size > scale * (16 * code.epsilon), size, scale)  # else it may be zero
        least = result[-1] + size * (math.sqrt(code.epsilon) / 2)
        result.append(code.let(code.op("%maximum", value, least)))
    return result


def _repeating(code: Code, ascending: Row) -> Row:
    """For each value, how many of its neighbours are too near."""
    moved = [new > old for new, old in zip(_apart(code, ascending)[1:], ascending[1:], strict=True)]
    marks = [0.0, *[code.where(test, 1.0, 0.0) for test in moved], 0.0]
    return [code.let(own + following) for own, following in pairwise(marks)]


def _projected(code: Code, u: Rows, change: Rows, vt: Rows) -> Rows:
    return code.product(code.product(transposed(u), change), transposed(vt))


def _svd(code: Code, matrix: Rows) -> Factors:
    u, values, vt = factorisations.svd(code, matrix)
    return u, [values], vt


def _svd_tangents(code: Code, matrix: Rows, factors: Factors, change: Rows) -> Factors:
    u, (s,), vt = factors
    p, width = _projected(code, u, change, vt), len(s)
    # Both sets of vectors turn together by the first, and against each other by the second.
    common = _skew(
        code, width, lambda i, j: (p[i][j] + p[j][i]) * code.reciprocal(2 * (s[j] - s[i]))
    )
    opposed = _opposed(code, p, s)

    def of_u(i: int, j: int) -> Any:
        if i < width:
            return common[i][j] + opposed[i][j]
        return p[i][j] * code.reciprocal(s[j]) if j < width else 0.0

    of_vt = _skew(code, width, lambda i, j: opposed[i][j] - common[i][j])
    du = code.product(u, _skew(code, len(u), of_u))
    return du, [[p[k][k] for k in range(width)]], code.product(of_vt, vt)


def _opposed(code: Code, p: Rows, s: Row) -> Rows:
    return _skew(
        code, len(s), lambda i, j: (p[i][j] - p[j][i]) * code.reciprocal(2 * (s[i] + s[j]))
    )


def _svd_nearby(code: Code, factors: Factors) -> Factors:
    u, (values,), vt = factors
    floor = [0.0] * (len(u) > len(vt))  # U's further columns have the singular value zero
    return u, [_apart(code, floor + values[::-1])[::-1][: len(values)]], vt


def _svd_repeated(code: Code, factors: Factors) -> Factors:
    u, (values,), vt = factors
    further = [0.0] * (len(u) - len(vt))
    marks = _repeating(code, further[:1] + values[::-1])[::-1][: len(values)]
    return [marks + further for _ in u], _zeros([values]), [[x] * len(vt) for x in marks]


def _value_tangents(code: Code, matrix: Rows, factors: Factors, change: Rows) -> Factors:
    u, (s,), vt = factors
    p = _projected(code, u, change, vt)
    return _zeros(u), [[p[k][k] for k in range(len(s))]], _zeros(vt)


def _polar(code: Code, matrix: Rows, is_rotation: bool = False, svd: Any = _svd) -> Factors:
    u, (s,), vt = svd(code, matrix)
    if is_rotation:
        sign = code.let(code.op("copysign", 1.0, _handedness(code, u, vt)))
        u, s = [[*row[:-1], code.let(row[-1] * sign)] for row in u], [*s[:-1], s[-1] * sign]
    return code.product(u, vt), u, [s], vt


def _handedness(code: Code, u: Rows, vt: Rows) -> Any:
    return code.let(factorisations.determinant(code, u) * factorisations.determinant(code, vt))


def _polar_tangents(code: Code, matrix: Rows, factors: Factors, change: Rows) -> Factors:
    _, u, (s,), vt = factors
    turn = [[2 * x for x in row] for row in _opposed(code, _projected(code, u, change, vt), s)]
    return code.product(code.product(u, turn), vt), _zeros(u), _zeros([s]), _zeros(vt)


def _eigh(code: Code, matrix: Rows) -> Factors:
    values, vectors = factorisations.eigh(code, matrix)
    return [values], vectors


def _eigh_tangents(code: Code, matrix: Rows, factors: Factors, change: Rows) -> Factors:
    (w,), v = factors
    p = _projected(code, v, change, transposed(v))
    turn = _skew(code, len(w), lambda i, j: p[i][j] * code.reciprocal(w[j] - w[i]))
    return [[p[k][k] for k in range(len(w))]], code.product(v, turn)


def _eigh_nearby(code: Code, factors: Factors) -> Factors:
    return [_apart(code, factors[0][0])], factors[1]


def _eigh_repeated(code: Code, factors: Factors) -> Factors:
    (values,), vectors = factors
    return _zeros([values]), [_repeating(code, values)] * len(vectors)


def _qr_tangents(code: Code, matrix: Rows, factors: Factors, change: Rows) -> Factors:
    q, r = factors
    moved, count = code.product(transposed(q), change), min(len(q) - 1, len(r[0]))
    inverses, solved = [code.reciprocal(r[j][j]) for j in range(count)], list[Row]()
    for row in moved:  # each times the inverse of the triangle
        solved.append([])
        for j in range(count):
            known = code.dot(solved[-1], [r[k][j] for k in range(j)])
            solved[-1].append(code.let((row[j] - known) * inverses[j]))
    turn = _skew(code, len(q), lambda i, j: solved[i][j] if j < count else 0.0)
    back = code.product(turn, r)
    dr = [
        [moved[i][j] - x if j >= i else 0.0 for j, x in enumerate(row)]
        for i, row in enumerate(back)
    ]
    return code.product(q, turn), dr


def _determinant_tangent(
    code: Code, matrix: Rows, factors: Factors, change: Rows, svd: Any = _svd
) -> Factors:
    """Through the singular values, since a singular matrix has cofactors but no inverse."""
    u, (s,), vt = svd(code, matrix)
    p, others = (
        _projected(code, u, change, vt),
        [math.prod(s[:k] + s[k + 1 :]) for k in range(len(s))],
    )
    return [[[_handedness(code, u, vt) * code.dot(others, [p[k][k] for k in range(len(s))])]]]


def _partial(
    name: str, factors: Callable[..., Factors], tangents: Any, whole: Any, **others: Any
) -> Decomposition:
    """One that gives some factors no derivative. `whole` finds the same factors with theirs."""

    def smooth(code: Code, matrix: Rows, _: Factors, change: Rows) -> Any:
        return tangents(code, matrix, whole(code, matrix), change)

    return Decomposition(name, factors, tangents, smooth_tangents=smooth, **others)


_rotation = partial(_polar, is_rotation=True)
SVD = Decomposition("svd", _svd, _svd_tangents, _svd_nearby, _svd_repeated)
SINGULAR_VALUES = _partial("svdvals", _svd, _value_tangents, SVD, nearby=_svd_nearby)
POLAR = _partial("polar", _polar, _polar_tangents, partial(_polar, svd=SVD))
POLAR_ROTATION = _partial("rotation", _rotation, _polar_tangents, partial(_rotation, svd=SVD))
EIGH = Decomposition("eigh", _eigh, _eigh_tangents, _eigh_nearby, _eigh_repeated)
EIGENVALUES = _partial("eigvalsh", _eigh, _eigh_tangents, EIGH, nearby=_eigh_nearby)
QR = Decomposition("qr", factorisations.qr, _qr_tangents)
DETERMINANT = Decomposition(
    "det",
    lambda code, a: [[[factorisations.determinant(code, a)]]],
    _determinant_tangent,
    smooth_tangents=partial(_determinant_tangent, svd=SVD),
)
