"""Sums, extremes and the like of a vector or a matrix, whole or along one axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate

from clcuda.lang.frontend.typecheck.conversions import convert
from clcuda.lang.frontend.typecheck.matrices.elements import Elements, held, pack, shape_of, unpack
from clcuda.lang.frontend.typecheck.matrices.elementwise import each
from clcuda.lang.frontend.typecheck.matrices.shapes import diagonal, matrix
from clcuda.lang.frontend.typecheck.matrices.table import Call, function, is_whole, scalar
from clcuda.lang.frontend.typecheck.matrices.ufuncs import do, extreme, is_close, truth
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import FALSE, all_of, any_of, long, select
from clcuda.lang.ir.types import DOUBLE, LONG, ULONG, Numeric, is_float

Line = list[ir.Expr]
_Reducer = Callable[[Call, Line], ir.Expr]


def reduced(call: Call, combine: _Reducer) -> ir.Expr:
    values = unpack(call.cx, call.given["a"])
    rank = len(values.shape)
    axes = [call.axis(rank)] if "axis" in call.given else range(rank)
    if len(axes) == rank:
        lines = [values.items]
    else:
        lines = (values if axes[0] else values.transposed()).rows()
    kept = [1 if n in axes else size for n, size in enumerate(values.shape)]
    shape = [size for n, size in enumerate(kept) if n not in axes or call.constant("keepdims")]
    return pack(call.cx, Elements(tuple(shape), [combine(call, x) for x in lines]), call.span)


def reduction(names: str, parameters: str = "") -> Callable[[_Reducer], _Reducer]:
    def enter(combine: _Reducer) -> _Reducer:
        function(names, f"a axis= * {parameters} keepdims=")(partial(reduced, combine=combine))
        return combine

    return enter


def fold(call: Call, name: str, line: Sequence[ir.Expr]) -> ir.Expr:
    return reduce(partial(do, call, name), line)


def _accumulators(call: Call, line: Line) -> Line:
    """As in NumPy, integers are added and multiplied in 64 bits."""
    own = line[0].type
    assert isinstance(own, Numeric)
    type_ = call.dtype() or {"bool": LONG, "signed": LONG, "unsigned": ULONG}.get(own.kind, own)
    return [convert(call.cx, item, type_) for item in line]


def as_floats(call: Call, line: Line) -> Line:
    real = DOUBLE if call.cx.is_python else call.cx.real
    return [convert(call.cx, x, call.dtype() or (real if is_whole(x) else x.type)) for x in line]


@reduction("np.sum np.prod", "dtype=")
def _sum(call: Call, line: Line) -> ir.Expr:
    line = _accumulators(call, line)
    return convert(call.cx, fold(call, "*" if call.name == "np.prod" else "+", line), line[0].type)


@reduction("np.mean", "dtype=")
def _mean(call: Call, line: Line) -> ir.Expr:
    line = as_floats(call, line)
    return convert(call.cx, do(call, "/", fold(call, "+", line), len(line)), line[0].type)


@reduction("np.var np.std", "ddof=")
def _variance(call: Call, line: Line) -> ir.Expr:
    line = [held(call.cx, item) for item in as_floats(call, line)]
    mean = held(call.cx, _mean(call, line))
    squares = [do(call, "*", *[held(call.cx, do(call, "-", x, mean))] * 2) for x in line]
    variance = do(call, "/", fold(call, "+", squares), max(len(line) - call.integer("ddof", 0), 0))
    return do(call, "sqrt", variance) if call.name == "np.std" else variance


@reduction("np.min np.max np.amin np.amax")
def _extreme(call: Call, line: Line) -> ir.Expr:
    return reduce(partial(extreme, call, call.name[-3:]), line)


@reduction("np.any np.all")
def _logical(call: Call, line: Line) -> ir.Expr:
    return fold(
        call, "logior" if call.name == "np.any" else "logand", [truth(call, x) for x in line]
    )


@reduction("np.count_nonzero")
def _count(call: Call, line: Line) -> ir.Expr:
    return _sum(call, [truth(call, item) for item in line])


def _precedes(call: Call, sign: str, x: ir.Expr, y: ir.Expr) -> ir.Expr:
    """`x` is greater or less than `y`, as `sign` says; or else it alone is a NaN."""
    if not is_float(x.type):
        return do(call, sign, *_accumulators(call, [x, y]))
    is_nan = all_of(do(call, "/=", x, x), do(call, "=", y, y))
    return any_of(do(call, sign, x, y), is_nan)


@reduction("np.argmin np.argmax")
def _position(call: Call, line: Line) -> ir.Expr:
    cx = call.cx
    best, *rest = [held(cx, item) for item in line]
    position: ir.Expr = long(0)
    for n, item in enumerate(rest, 1):
        wins = held(cx, _precedes(call, "<" if call.name == "np.argmin" else ">", item, best))
        best, position = (
            held(cx, select(wins, item, best)),
            held(cx, select(wins, long(n), position)),
        )
    return position


def _along(call: Call, default: int | None, change: Callable[[Line], Line]) -> ir.Expr:
    """Each line along an axis, replaced by one as long. With no axis, all the elements are one."""
    values = unpack(call.cx, call.given["a"], reused=True)
    if default is None and "axis" not in call.given:
        values = Elements((len(values.items),), values.items)
    is_last = call.axis(len(values.shape), -1) == len(values.shape) - 1
    values = values if is_last else values.transposed()
    values.items = [item for line in values.rows() for item in change(line)]
    return pack(call.cx, values if is_last else values.transposed(), call.span)


@function("np.cumsum np.cumprod", "a axis= dtype=")
def _running(call: Call) -> ir.Expr:
    def step(total: ir.Expr, item: ir.Expr) -> ir.Expr:
        result = do(call, "+" if call.name == "np.cumsum" else "*", total, item)
        return held(call.cx, convert(call.cx, result, total.type))

    return _along(call, None, lambda line: list(accumulate(_accumulators(call, line), step)))


@function("np.sort np.argsort", "a axis=")
def _sort(call: Call) -> ir.Expr:
    def ordered(line: Line) -> Line:
        """By exchanges of neighbours, which are stable. NaNs go last."""
        order: Line = [long(n) for n in range(len(line))]
        for turn in range(len(line)):
            for i in range(turn % 2, len(line) - 1, 2):
                swaps = held(call.cx, _precedes(call, ">", line[i], line[i + 1]))
                for items in (line, order) if call.name == "np.argsort" else (line,):
                    x, y = items[i : i + 2]
                    pair = select(swaps, y, x), select(swaps, x, y)
                    items[i : i + 2] = [held(call.cx, item) for item in pair]
        return order if call.name == "np.argsort" else line

    return _along(call, -1, ordered)


@function("np.trace", "a offset=")
def _trace(call: Call) -> ir.Expr:
    values = matrix(call)
    line = diagonal(values, call.integer("offset", 0))
    return _sum(call, line or [convert(call.cx, FALSE, values.items[0].type)])


@function("np.allclose", "a b rtol= atol=")
@function("np.array_equal", "a b")
def _same(call: Call) -> ir.Expr:
    pair = call.given["a"], call.given["b"]
    if call.name == "np.array_equal" and shape_of(pair[0]) != shape_of(pair[1]):
        return FALSE
    test = partial(is_close, call) if call.name == "np.allclose" else partial(do, call, "=")
    return scalar(call.cx, "np.all", [each(call.cx, pair, test, call.span)], call.span)
