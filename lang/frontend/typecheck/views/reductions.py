"""Sums, extremes, products and norms of views and of element-wise expressions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import inf, prod
from typing import NamedTuple

from clcuda.lang.frontend.typecheck.context import Context, a
from clcuda.lang.frontend.typecheck.conversions import convert
from clcuda.lang.frontend.typecheck.matrices.elements import promoted_together
from clcuda.lang.frontend.typecheck.matrices.table import Call
from clcuda.lang.frontend.typecheck.operations import apply
from clcuda.lang.frontend.typecheck.view_values import (
    Axis,
    Elementwise,
    axes_of,
    element_of,
    plus,
    rank_of,
    shape_of,
    times,
)
from clcuda.lang.frontend.typecheck.views.traversal import (
    Indices,
    allocate,
    copy_of,
    element_at,
    fill,
    for_each_index,
    generate,
    limits_of,
    may_spread,
    ready,
    require_length,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    all_of,
    any_of,
    count_up,
    field,
    identity,
    long,
    op,
    reducer,
    ref,
    select,
)
from clcuda.lang.ir.types import (
    BOOL,
    COMPLEX64,
    DOUBLE,
    FLOAT,
    LONG,
    ULONG,
    Complex,
    Scalar,
    Type,
    is_float,
    promoted,
)
from clcuda.lang.limits import SHORT_SUM
from clcuda.lang.source import Span

Change = Callable[[ir.Expr], ir.Expr]


def _applied(cx: Context, name: str, x: ir.Expr, y: ir.Expr, span: Span) -> ir.Expr:
    """A built-in on two numbers of one type, which may be complex."""
    if isinstance(x.type, Complex):
        return apply(cx, name, [x, y], span)
    return op(name, x, y, span=span)


class Line(NamedTuple):
    """The elements that make one result: `at` gives each, for the indices below `shape`."""

    call: Call
    element: Scalar
    axes: Sequence[Axis]
    at: Callable[[Indices], ir.Expr]
    spread: bool

    @property
    def shape(self) -> Indices:
        return [axis.count for axis in self.axes]

    @property
    def count(self) -> ir.Expr:  # type: ignore[override]
        return reduce(times, self.shape)

    def fold(self, name: str, type_: Type, change: Change = lambda item: item) -> ir.Expr:
        """The built-in `name` over the elements, each as a `type_` and then changed."""
        return self.fold_at(
            name, type_, lambda at: change(convert(self.call.cx, self.at(at), type_))
        )

    def fold_at(self, name: str, type_: Type, term: Callable[[Indices], ir.Expr]) -> ir.Expr:
        cx, span = self.call.cx, self.call.span
        is_long = prod(inf if x.length is None else x.length for x in self.axes) > SHORT_SUM
        drifts = name == "+" and type_ in (FLOAT, COMPLEX64) and is_long
        total = cx.temporary(identity(name, type_, span), ir.SUM if drifts else "total")

        def step(indices: Indices) -> None:
            value = _applied(cx, reducer(name, type_), total, term(indices), span)
            cx.emit(ir.Assign(total, value, span))

        for_each_index(cx, self.shape, step, self.spread, span)
        return total

    def require_elements(self) -> None:
        message = f"{self.call.name} is taken over an array that is empty"
        self.call.cx.emit(ir.Assert(op(">", self.count, 0), message, self.call.span))

    @property
    def real(self) -> Scalar:
        """The type of a mean."""
        whole = DOUBLE if self.call.cx.is_python else self.call.cx.real
        return _dtype(self.call) or (self.element if is_float(self.element) else whole)


def _dtype(call: Call) -> Scalar | None:
    if isinstance(type_ := call.dtype(), Complex):
        raise call.error("of real numbers cannot take a complex dtype")
    return type_


def _widened(own: Scalar) -> Scalar:
    """The type of a sum."""
    return own if is_float(own) else ULONG if own.kind == "unsigned" else LONG


def _total(name: str, line: Line) -> ir.Expr:
    type_ = _dtype(line.call) or _widened(line.element)
    return convert(line.call.cx, line.fold(name, promoted(type_)), type_)


def _average(line: Line) -> ir.Expr:
    wide = promoted(line.real)
    count = convert(line.call.cx, line.count, wide)
    return op("/", line.fold("+", wide), count, span=line.call.span)


def _variance(line: Line) -> ir.Expr:
    cx, span = line.call.cx, line.call.span
    mean = cx.temporary(_average(line), "mean")

    def square(item: ir.Expr) -> ir.Expr:
        return op("*", *[cx.share(op("-", item, mean, span=span))] * 2, span=span)

    freedom = op("max", op("-", line.count, line.call.integer("ddof", 0)), 0)
    found = op("/", line.fold("+", mean.type, square), convert(cx, freedom, mean.type), span=span)
    return convert(
        cx, op("sqrt", found, span=span) if "std" in line.call.name else found, line.real
    )


def _comparable(type_: Scalar) -> Type:
    return LONG if type_ == BOOL else promoted(type_)


def _extreme(name: str, line: Line) -> ir.Expr:
    line.require_elements()
    return convert(line.call.cx, line.fold(name, _comparable(line.element)), line.element)


def _position(name: str, line: Line) -> ir.Expr:
    """That of the first NaN, or else of the first extreme."""
    cx, span, type_ = line.call.cx, line.call.span, _comparable(line.element)
    line.require_elements()

    def flat(indices: Indices) -> ir.Expr:
        position: ir.Expr = long(0)
        for index, count in zip(indices, line.shape, strict=True):
            position = plus(times(position, count), index)
        return position

    def item_at(indices: Indices) -> ir.Expr:
        return cx.share(convert(cx, line.at(indices), type_))

    if line.spread:  # two reductions, since the order of their passes must not matter
        extreme = line.fold(name, type_)

        def candidate(indices: Indices) -> ir.Expr:
            item = item_at(indices)
            is_it = any_of(op("=", item, extreme), op("/=", item, item))
            return select(is_it, flat(indices), op("-", line.count, 1), span)

        return line.fold_at("min", LONG, candidate)
    best, found = cx.temporary(identity(name, type_, span), "best"), cx.temporary(long(0), "at")

    def step(indices: Indices) -> None:
        item = item_at(indices)
        wins = op("<" if name == "min" else ">", item, best, span=span)
        if is_float(type_):
            wins = any_of(wins, all_of(op("/=", item, item), op("=", best, best)))
        taken = ir.Assign(best, item, span), ir.Assign(found, flat(indices), span)
        cx.emit(ir.If(wins, taken, (), span))

    for_each_index(cx, line.shape, step, False, span)
    return found


def _count(line: Line) -> ir.Expr:
    cx = line.call.cx
    return line.fold_at("+", LONG, lambda at: convert(cx, convert(cx, line.at(at), BOOL), LONG))


def _norm(line: Line) -> ir.Expr:
    call, wide = line.call, promoted(line.real)
    cx, span, order = call.cx, call.span, call.constant("ord")
    if order not in ((None, 1, 2, inf) if len(line.shape) == 1 else (None, "fro")):
        raise call.error(f"cannot take ord={order!r} here")
    if order in (1, inf):
        found = line.fold("+" if order == 1 else "max", wide, partial(op, "abs", span=span))
        found = found if order == 1 else op("%maximum", found, ir.Const(wide, 0.0), span=span)
    else:
        squares = line.fold("+", wide, lambda x: op("*", *[cx.share(x)] * 2, span=span))
        found = op("sqrt", squares, span=span)
    return convert(cx, found, line.real)


REDUCTIONS: dict[str, Callable[[Line], ir.Expr]] = {
    "np.sum": partial(_total, "+"),
    "np.prod": partial(_total, "*"),
    "np.mean": lambda line: convert(line.call.cx, _average(line), line.real),
    **dict.fromkeys(("np.var", "np.std"), _variance),
    **{f"np.{x}{name}": partial(_extreme, name) for name in ("min", "max") for x in ("", "a")},
    **{f"np.arg{name}": partial(_position, name) for name in ("min", "max")},
    "np.any": lambda line: line.fold("logior", BOOL),
    "np.all": lambda line: line.fold("logand", BOOL),
    "np.count_nonzero": _count,
    "np.linalg.norm": _norm,
}


def _by_parts(combine: Callable[[Line], ir.Expr], type_: Complex, line: Line) -> ir.Expr:
    """A sum or a mean of complex numbers."""
    if "dtype" in line.call.given:
        raise line.call.error("takes no dtype for complex numbers")

    def part(name: str) -> ir.Expr:
        return combine(line._replace(at=lambda indices: field(line.at(indices), name)))

    return ir.Make(type_, tuple([part(name) for name, _ in type_.fields]), line.call.span)


def _scalar_element(call: Call, array: ir.Expr) -> Scalar:
    if not isinstance(element := element_of(array), Scalar):
        raise call.error(
            f"takes an array of real numbers, not {a(array.type)}", "write a loop instead"
        )
    return element


def reduction(call: Call, array: ir.Expr) -> ir.Expr:
    """Over all the elements, or over some axes, which gives a new array."""
    cx, span, rank = call.cx, call.span, rank_of(array)
    combine = REDUCTIONS[call.name]
    if isinstance(whole := element_of(array), Complex) and call.name in ("np.sum", "np.mean"):
        combine, element = partial(_by_parts, combine, whole), whole.part
    else:
        element = _scalar_element(call, array)
    given = call.constant("axis", tuple(range(rank)))
    listed = given if isinstance(given, tuple) else (given,)
    along = sorted({n % rank for n in listed if type(n) is int and -rank <= n < rank})
    if not listed or len(along) < len(listed):
        raise call.error(f"cannot take axis={given!r} of {a(array.type)}")
    array = ready(cx, array)
    kept = [n for n in range(rank) if n not in along]
    axes = [n if n in kept else None for n in range(rank)] if call.constant("keepdims") else kept

    def result_at(outer: Indices, spread: bool = False) -> ir.Expr:
        def at(inner: Indices) -> ir.Expr:
            known = dict(zip([*axes, *along], [*outer, *inner], strict=True))
            return element_at(cx, array, [known[n] for n in range(rank)], span)

        return combine(Line(call, element, [axes_of(array)[n] for n in along], at, spread))

    if not axes:
        return result_at((), may_spread(cx, array))
    with cx.block(span):
        type_ = result_at([long(0)] * len(axes)).type
    return generate(cx, array, axes, type_, result_at, span)


def running(call: Call, array: ir.Expr) -> ir.Expr:
    """`np.cumsum` and `np.cumprod`: a serial loop along the axis, which carries the totals."""
    cx, span, rank = call.cx, call.span, rank_of(array)
    if rank > 1 and "axis" not in call.given:
        raise call.error("needs an axis for a view that has several")
    axis, array = call.axis(rank, 0), ready(cx, array)
    name, type_ = "+" if call.name == "np.cumsum" else "*", _total_type(call, array)
    others = [None if n == axis else n for n in range(rank)]
    start = identity(name, wide := promoted(type_), span)
    totals = generate(cx, array, others, wide, lambda _: start, span)
    result = generate(cx, array, range(rank), type_, None, span)
    position = ir.Var("position", LONG, span=span)

    def along(at: Indices) -> Indices:
        return [*at[:axis], ref(position, span), *at[axis + 1 :]]

    def total(at: Indices) -> ir.Expr:
        item = convert(cx, element_at(cx, array, along(at), span), wide)
        return op(name, element_at(cx, totals, at, span), item, span=span)

    def store(at: Indices) -> None:
        value = convert(cx, element_at(cx, totals, at, span), type_)
        cx.emit(ir.Assign(element_at(cx, result, along(at), span), value, span))

    with cx.block(span) as step:
        fill(cx, totals, total, False, span)
        for_each_index(cx, shape_of(totals), store, False, span)
    cx.out += count_up(position, shape_of(array)[axis], tuple(step))
    return result


def _total_type(call: Call, array: ir.Expr) -> Scalar:
    return _dtype(call) or _widened(_scalar_element(call, array))


def product(call: Call, left: ir.Expr, right: ir.Expr) -> ir.Expr:
    """`@` and `np.dot`, of arrays of one or two axes."""
    cx, span, ranks = call.cx, call.span, (rank_of(left), rank_of(right))
    if not {*ranks} <= ({1, 2} if call.name in ("np.matmul", "np.dot") else {1}):
        raise call.error(f"cannot take {a(left.type)} and {a(right.type)} in a kernel")
    type_ = promoted_together(
        own if isinstance(own := element_of(x), Complex) else _scalar_element(call, x)
        for x in (left, right)
    )
    wide, spread = promoted(type_), may_spread(cx, left, right)
    type_ = (type_.widens_to or type_) if cx.unit.in_tiles and is_float(type_) else type_
    left, right = _reused(cx, left, ranks[1] == 2), _reused(cx, right, ranks[0] == 2)
    require_length(cx, shape_of(left)[-1], shape_of(right)[0], span)

    def result_at(outer: Indices, spread: bool = False) -> ir.Expr:
        def term(inner: Indices) -> ir.Expr:
            x = element_at(cx, left, [*outer[: ranks[0] - 1], *inner], span)
            y = element_at(cx, right, [*inner, *outer[ranks[0] - 1 :]], span)
            name = "logand" if type_ == BOOL else "*"
            return _applied(cx, name, convert(cx, x, wide), convert(cx, y, wide), span)

        line = Line(
            call,
            type_.part if isinstance(type_, Complex) else type_,
            axes_of(left)[-1:],
            term,
            spread,
        )
        return convert(cx, line.fold("logior" if type_ == BOOL else "+", wide), type_)

    if ranks == (1, 1):
        return result_at((), spread)
    counts, most = ([*each(left)[:-1], *each(right)[1:]] for each in (shape_of, limits_of))
    result = allocate(cx, type_, counts, most, span)
    fill(cx, result, result_at, spread, span)
    return result


def _reused(cx: Context, array: ir.Expr, is_read_again: bool) -> ir.Expr:
    is_costly = is_read_again and isinstance(array.type, Elementwise)
    return copy_of(cx, array, array.span) if is_costly else ready(cx, array)
