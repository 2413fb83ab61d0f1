"""Elimination, and the QR, singular value and eigenvalue decompositions, as unrolled code.

Pivots and orders are chosen by selects, and the only loops are Jacobi's sweeps, so that the lanes
of a vector or a warp stay together.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from itertools import combinations
from typing import Any

from clcuda.lang.frontend.typecheck.matrices.terms import (
    Code,
    Row,
    Rows,
    Term,
    flattened,
    identity,
    transposed,
)
from clcuda.lang.ir import builder
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import INT
from clcuda.lang.ir.walk import replace

_MOST_SWEEPS = 30  # a matrix of 3 by 3 takes about four


def eliminated(code: Code, rows: Rows, is_checked: bool) -> tuple[Rows, Row, Any]:
    """Gauss's method with row pivots: the triangle, its diagonal's reciprocals, and the sign."""
    rows, size, inverses = list(rows), len(rows), list[Any]()
    sign: Any = 1.0
    for k in range(size):
        for i in range(k + 1, size):
            is_larger = code.let(code.op(">", *[code.op("abs", rows[n][k]) for n in (i, k)]))
            first, second = code.exchange(is_larger, rows[k][k:], rows[i][k:])
            rows[k], rows[i] = rows[k][:k] + first, rows[i][:k] + second
            sign = code.where(is_larger, -sign, sign)
        if is_checked:
            code.require(code.op("/=", rows[k][k], 0.0), "the matrix is singular")
        # Dividing, as multiplying by a reciprocal would not, cancels two equal rows exactly.
        pivot = rows[k][k] if is_checked else code.where(code.op("=", rows[k][k], 0), 1, rows[k][k])
        for i in range(k + 1, size):
            factor = code.let(code.op("/", rows[i][k], pivot))
            pairs = zip(rows[i][k + 1 :], rows[k][k + 1 :], strict=True)
            rows[i] = [0.0] * (k + 1) + [code.let(x - code.let(factor * y)) for x, y in pairs]
        inverses.append(code.let(code.op("/", 1.0, pivot)) if is_checked else None)
    return rows, inverses, sign


def solved(code: Code, matrix: Rows, right: Rows) -> Rows:
    size = len(matrix)
    rows, inverses, _ = eliminated(code, [x + y for x, y in zip(matrix, right, strict=True)], True)
    result: Rows = []
    for i in reversed(range(size)):
        known = list(zip(rows[i][i + 1 : size], result, strict=True))
        left = [x - sum(y * row[j] for y, row in known) for j, x in enumerate(rows[i][size:])]
        result.insert(0, [code.let(x * inverses[i]) for x in left])
    return result


def determinant(code: Code, rows: Rows) -> Any:
    """By cofactors up to three rows, and by elimination beyond."""
    if len(rows) > 3:
        rows, _, sign = eliminated(code, rows, False)
        return code.let(math.prod([row[k] for k, row in enumerate(rows)], start=sign))
    if len(rows) == 1:
        return rows[0][0]
    total: Any = 0.0
    for j, entry in enumerate(rows[0]):
        term = entry * determinant(code, [row[:j] + row[j + 1 :] for row in rows[1:]])
        total = total - term if j % 2 else total + term
    return code.let(total)


def cholesky(code: Code, rows: Rows) -> Rows:
    lower: Rows = [[0.0] * len(rows) for _ in rows]
    for j in range(len(rows)):
        square = code.let(rows[j][j] - code.dot(lower[j][:j], lower[j][:j]))
        code.require(code.op("not", square <= 0), "the matrix is not positive definite")
        lower[j][j] = code.sqrt(square)
        for i in range(j + 1, len(rows)):
            lower[i][j] = code.let(
                (rows[i][j] - code.dot(lower[i][:j], lower[j][:j])) / lower[j][j]
            )
    return lower


def _scale(code: Code, terms: Row) -> tuple[Any, Any]:
    """A factor, and its reciprocal, that keeps even fourth powers of the terms in range."""
    size = code.op("%maximum", code.largest(terms), code.tiny)
    scale = code.let(code.op("%minimum", size, 1 / code.tiny))
    return scale, code.let(1 / scale)


def _reflected(code: Code, columns: Rows) -> tuple[Rows, Rows]:
    """The rows of Q, and the columns of R, by Householder's reflections with LAPACK's signs."""
    columns, size = list(columns), len(columns[0])
    q = identity(size)
    for k in range(min(size - 1, len(columns))):
        head, *tail = columns[k][k:]
        below = code.dot(tail, tail)
        is_done, norm = code.let(below < code.tiny), code.sqrt(head * head + below)
        signed = code.let(code.op("copysign", norm, head))
        normal = [code.let(head + signed), *tail]
        inverse = code.let(1 / code.where(is_done, 1.0, signed * normal[0]))
        factor = code.where(is_done, 0.0, inverse)
        scaled = [code.let(factor * x) for x in normal]
        for lines, first in ((columns, k + 1), (q, 0)):
            for n, line in list(enumerate(lines))[first:]:
                along = code.dot(line[k:], scaled)
                pairs = zip(line[k:], normal, strict=True)
                lines[n] = line[:k] + [code.let(x - along * y) for x, y in pairs]
        columns[k] = [*columns[k][:k], code.where(is_done, head, -signed), *[0.0] * len(tail)]
    return q, columns


def qr(code: Code, rows: Rows) -> tuple[Rows, Rows]:
    """The complete decomposition."""
    scaled = [(_scale(code, column), column) for column in transposed(rows)]
    q, r = _reflected(code, [[code.let(x * by) for x in line] for (_, by), line in scaled])
    return q, transposed(
        [[x * by for x in line] for ((by, _), _), line in zip(scaled, r, strict=True)]
    )


def _rotation(code: Code, first: Term, second: Term, between: Term) -> tuple[Term, Term]:
    """The cosine and sine of the least rotation that makes a symmetric 2 by 2 matrix diagonal."""
    gap, twice = code.let(second - first), code.let(between + between)
    square = code.let(twice * twice)
    across = code.let(abs(gap) + math.sqrt(code.tiny) + code.sqrt(gap * gap + square))
    inverse = code.let(1 / code.sqrt(across * across + square))
    return code.let(across * inverse), code.let(code.op("copysign", 1.0, gap) * twice * inverse)


def _rotate(code: Code, cosine: Term, sine: Term, firsts: Row, seconds: Row) -> None:
    for x, y in zip(firsts, seconds, strict=True):
        new = code.let(cosine * x - sine * y)
        code.assign(y, sine * x + cosine * y)
        code.assign(x, new)


def _sweeps(
    code: Code,
    size: int,
    is_coupled: Callable[[int, int], Term],
    rotate: Callable[[int, int], None],
) -> None:
    """Rotates each pair of axes in turn, for as long as any pair is coupled."""
    if not (pairs := list(combinations(range(size), 2))):
        return
    with code.cx.block(code.span) as body:
        is_going = reduce(operator.or_, [is_coupled(*pair) for pair in pairs])
        code.cx.emit(ir.If(code.op("not", is_going).value, (ir.Break(),), (), code.span))
        for pair in pairs:
            rotate(*pair)
    start, loop = builder.count_up(ir.Var("sweep", INT), ir.Const(INT, _MOST_SWEEPS), tuple(body))
    code.cx.out += start, replace(loop, span=code.span, unroll=1)


def _sorted(code: Code, lines: Rows, sign: str) -> Rows:
    """In the order of their first terms, each of which is `sign` the next, or equal to it."""
    lines = list(lines)
    for turn in range(len(lines)):
        for i in range(turn % 2, len(lines) - 1, 2):
            is_wrong = code.op(sign, lines[i + 1][0], lines[i][0])
            lines[i], lines[i + 1] = code.exchange(is_wrong, lines[i], lines[i + 1])
    return lines


def svd(code: Code, rows: Rows) -> tuple[Rows, Row, Rows]:
    """U, the singular values and V's transpose, for a matrix that is not wide.

    Rotations from the right make the columns orthogonal, so the condition number is never squared.
    U then comes from their QR decomposition, and so is orthogonal even if some of them vanish.
    """
    (scale, inverse), height, width = _scale(code, flattened(rows)), len(rows), len(rows[0])
    columns = [[code.variable(x * inverse) for x in column] for column in transposed(rows)]
    vt = [[*map(code.variable, row)] for row in identity(width)]

    def products(p: int, q: int) -> Row:
        return [code.dot(columns[i], columns[j]) for i, j in ((p, p), (q, q), (p, q))]

    def is_coupled(p: int, q: int) -> Term:
        first, second, between = products(p, q)
        size = code.op("max", code.op("max", first, second), code.epsilon**2)
        return code.op(">", abs(between), size * (code.epsilon * math.sqrt(height)))

    def rotate(p: int, q: int) -> None:
        _rotate(code, *_rotation(code, *products(p, q)), columns[p] + vt[p], columns[q] + vt[q])

    _sweeps(code, width, is_coupled, rotate)
    lines = _sorted(code, [[code.dot(x, x), *x, *y] for x, y in zip(columns, vt, strict=True)], ">")
    u, r = _reflected(code, [line[1 : height + 1] for line in lines])
    values: Row = []
    for k in range(width):
        sign, value = code.let(code.op("copysign", 1.0, r[k][k])), abs(r[k][k]) * scale
        values.append(code.let(code.op("%minimum", value, values[-1]) if values else value))
        for row in u:
            row[k] = code.let(row[k] * sign)
    return u, values, [line[height + 1 :] for line in lines]


def eigh(code: Code, rows: Rows) -> tuple[Row, Rows]:
    """The eigenvalues of a symmetric matrix in ascending order, and the vectors as columns."""
    size = len(rows)
    lower = [row[: i + 1] for i, row in enumerate(rows)]
    scale, inverse = _scale(code, flattened(lower))
    lower = [[code.variable(x * inverse) for x in row] for row in lower]
    a = [[lower[max(i, j)][min(i, j)] for j in range(size)] for i in range(size)]
    vectors = [[*map(code.variable, row)] for row in identity(size)]

    def is_coupled(p: int, q: int) -> Term:
        beside = code.op("max", code.op("max", abs(a[p][p]), abs(a[q][q])), code.epsilon)
        return code.op(">", abs(a[p][q]), beside * (code.epsilon / 2))

    def rotate(p: int, q: int) -> None:
        cosine, sine = _rotation(code, a[p][p], a[q][q], a[p][q])
        shift, others = (
            code.let(sine / cosine * a[p][q]),
            [n for n in range(size) if n not in (p, q)],
        )
        code.assign(a[p][p], a[p][p] - shift)
        code.assign(a[q][q], a[q][q] + shift)
        code.assign(a[p][q], 0.0)
        _rotate(code, cosine, sine, *[[a[k][n] for n in others] + vectors[k] for k in (p, q)])

    _sweeps(code, size, is_coupled, rotate)
    lines = _sorted(code, [[a[k][k], *vectors[k]] for k in range(size)], "<")
    return [line[0] * scale for line in lines], transposed([line[1:] for line in lines])
