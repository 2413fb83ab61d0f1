"""The functions of `np.linalg`, and the polar decomposition."""

from __future__ import annotations

import math
from functools import partial, reduce
from typing import Any

from clcuda.lang.frontend.typecheck.compounds import tuple_of
from clcuda.lang.frontend.typecheck.conversions import convert
from clcuda.lang.frontend.typecheck.matrices import decompositions, factorisations
from clcuda.lang.frontend.typecheck.matrices.elements import Elements, held, pack, shape_of, unpack
from clcuda.lang.frontend.typecheck.matrices.reductions import Line, as_floats, fold, reduced
from clcuda.lang.frontend.typecheck.matrices.table import Call, function, holds_complex, scalar
from clcuda.lang.frontend.typecheck.matrices.terms import Code, Rows, identity, transposed
from clcuda.lang.frontend.typecheck.matrices.ufuncs import do, extreme, truth
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import fields
from clcuda.lang.ir.constants import constant
from clcuda.lang.ir.types import INT


def _matrix(call: Call, is_square: bool = True) -> tuple[Code, Rows]:
    code, shape = Code.of(call), shape_of(call.given["a"])
    if len(shape) != 2 or (is_square and shape[0] != shape[1]):
        raise call.error(f"takes a {'square ' * is_square}matrix, not a value of shape {shape}")
    return code, code.read(call.given["a"]).rows()


def _symmetric(rows: Rows, from_upper: bool) -> Rows:
    rows = transposed(rows) if from_upper else rows
    return [[rows[max(i, j)][min(i, j)] for j in range(len(rows))] for i in range(len(rows))]


def _choice(call: Call, name: str, *choices: str) -> Any:
    if (chosen := call.constant(name, choices[0])) not in choices:
        raise call.error(f"takes {' or '.join(map(repr, choices))} for {name}, not {chosen!r}")
    return chosen


@function("np.linalg.det", "a")
def _det(call: Call) -> ir.Expr:
    code, rows = _matrix(call)
    if len(rows) > 3:
        return code.pack((), decompositions.DETERMINANT(code, rows)[0][0])
    return code.pack((), [factorisations.determinant(code, rows)])


@function("np.linalg.inv", "a")
def _inv(call: Call) -> ir.Expr:
    code, rows = _matrix(call)
    return code.matrix(factorisations.solved(code, rows, identity(len(rows))))


@function("np.linalg.solve", "a b")
def _solve(call: Call) -> ir.Expr:
    code, rows = _matrix(call)
    right = code.read(call.given["b"])
    if right.shape[:1] != (len(rows),):
        raise call.error(f"needs {len(rows)} rows on the right, not the shape {right.shape}")
    columns = Elements((len(rows), len(right.items) // len(rows)), right.items)
    solution = factorisations.solved(code, rows, columns.rows())
    return code.pack(right.shape, [term for row in solution for term in row])


@function("np.linalg.cholesky", "a * upper=")
def _cholesky(call: Call) -> ir.Expr:
    (code, rows), is_upper = _matrix(call), call.constant("upper", False)
    lower = factorisations.cholesky(code, _symmetric(rows, is_upper))
    return code.matrix(transposed(lower) if is_upper else lower)


@function("np.linalg.qr", "a mode=")
def _qr(call: Call) -> ir.Expr:
    (code, rows), mode = _matrix(call, False), _choice(call, "mode", "reduced", "complete", "r")
    (q, r), count = decompositions.QR(code, rows), None if mode == "complete" else len(rows[0])
    triangle = code.matrix([[0.0] * min(i, len(x)) + x[i:] for i, x in enumerate(r[:count])])
    if mode == "r":
        return triangle
    return tuple_of([code.matrix([row[:count] for row in q]), triangle], call.span, names="Q R")


@function("np.linalg.eigh np.linalg.eigvalsh", "a UPLO=")
def _eigh(call: Call) -> ir.Expr:
    code, rows = _matrix(call)
    rows = _symmetric(rows, _choice(call, "UPLO", "L", "U") == "U")
    if call.name == "np.linalg.eigvalsh":
        return code.vector(decompositions.EIGENVALUES(code, rows)[0][0])
    (values,), vectors = decompositions.EIGH(code, rows)
    results = code.vector(values), code.matrix(vectors)
    return tuple_of(results, call.span, names="eigenvalues eigenvectors")


@function("np.linalg.svd", "a full_matrices= compute_uv=")
@function("np.linalg.svdvals", "a")
def _svd(call: Call) -> ir.Expr:
    code, rows = _matrix(call, False)
    is_wide = len(rows) < len(rows[0])
    rows = transposed(rows) if is_wide else rows
    if not call.constant("compute_uv", call.name == "np.linalg.svd"):
        return code.vector(decompositions.SINGULAR_VALUES(code, rows)[1][0])
    u, (values,), vt = decompositions.SVD(code, rows)
    if not call.constant("full_matrices", True):
        u = [row[: len(values)] for row in u]
    u, vt = (transposed(vt), transposed(u)) if is_wide else (u, vt)
    return tuple_of(
        [code.matrix(u), code.vector(values), code.matrix(vt)], call.span, names="U S Vh"
    )


@function("polar", "a rotation=")
def _polar(call: Call) -> ir.Expr:
    (code, rows), is_rotation = _matrix(call), call.constant("rotation", False)
    turn = (decompositions.POLAR_ROTATION if is_rotation else decompositions.POLAR)(code, rows)[0]
    stretch = _symmetric(code.product(transposed(turn), rows), False)
    return tuple_of([code.matrix(turn), code.matrix(stretch)], call.span)


@function("np.linalg.matrix_power", "a n")
def _matrix_power(call: Call) -> ir.Expr:
    cx, power, span = call.cx, call.integer("n"), call.span
    size = len(_matrix(call)[1])
    base = _inv(call) if power < 0 else pack(cx, unpack(cx, call.given["a"]), span)
    if power == 1:
        cx.unit.views[base] = call.given["a"]  # NumPy gives the matrix itself
        return base
    element = base.type.element  # type: ignore[union-attr]
    if not power:
        return pack(
            cx, Elements.of((size, size), lambda i, j: constant(i == j, element, span)), span
        )
    result = base = cx.share(base)
    for bit in bin(abs(power))[3:]:
        result = cx.share(result)
        result = scalar(cx, "np.matmul", [result, result], span)
        result = scalar(cx, "np.matmul", [result, base], span) if bit == "1" else result
    return result


def _vector_norm(order: Any, call: Call, line: Line) -> ir.Expr:
    if holds_complex(line[0]) and order == 2:
        line = [part for item in line for part in fields(call.cx.share(item), call.span)]
    elif holds_complex(line[0]):
        line = [do(call, "abs", item) for item in line]
    line = as_floats(call, line)
    if order == 2:
        squares = [do(call, "*", *[held(call.cx, item)] * 2) for item in line]
        return do(call, "sqrt", fold(call, "+", squares))
    sizes = [do(call, "abs", item) for item in line]
    if math.isinf(order):
        return reduce(partial(extreme, call, "max" if order > 0 else "min"), sizes)
    if order == 0:
        return fold(call, "+", [convert(call.cx, truth(call, x), x.type) for x in sizes])
    if order == 1:
        return fold(call, "+", sizes)
    return do(call, "expt", fold(call, "+", [do(call, "expt", x, order) for x in sizes]), 1 / order)


@function("np.linalg.norm", "a ord= axis= keepdims=")
def _norm(call: Call) -> ir.Expr:
    cx, order, span, value = call.cx, call.constant("ord"), call.span, call.given["a"]
    is_matrix = len(shape_of(value)) == 2 and "axis" not in call.given
    if order is None or (is_matrix and order == "fro"):
        return reduced(call, partial(_vector_norm, 2))
    if not is_matrix and isinstance(order, int | float):
        return reduced(call, partial(_vector_norm, order))
    if not is_matrix or order not in (1, -1, 2, -2, math.inf, -math.inf, "nuc"):
        raise call.error(f"has no order {order!r} for this shape")
    if order in (2, -2, "nuc"):
        sizes = scalar(cx, "np.linalg.svdvals", [value], span)
    else:
        axis = {"a": value, "axis": constant(int(math.isinf(order)), INT, span)}
        sizes = reduced(call._replace(given=axis), partial(_vector_norm, 1))
    name = "np.sum" if order == "nuc" else "np.max" if order > 0 else "np.min"
    norm = scalar(cx, name, [sizes], span)
    return pack(cx, Elements((1, 1), [norm]), span) if call.constant("keepdims") else norm
