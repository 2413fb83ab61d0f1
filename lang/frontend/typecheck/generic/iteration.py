"""What `for-each` makes of `zip`, `enumerate`, `reversed`, ranges and `np.ndindex`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import List, head_of
from clcuda.lang.frontend.typecheck import compounds
from clcuda.lang.frontend.typecheck.compounds import Compound, parts_of, tuple_of
from clcuda.lang.frontend.typecheck.context import Context, a
from clcuda.lang.frontend.typecheck.generic.functions import call_arguments, unpacked
from clcuda.lang.frontend.typecheck.generic.generators import ITERATORS, fixed_items, iterate
from clcuda.lang.frontend.typecheck.generic.inlining import Consumer
from clcuda.lang.frontend.typecheck.matrices.table import scalar
from clcuda.lang.frontend.typecheck.view_values import (
    arithmetic,
    is_array,
    minus,
    plus,
    shape_of,
    times,
    window_of,
)
from clcuda.lang.frontend.typecheck.views.subscripts import as_long
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import count_up, long, op, ref
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.counts import passes
from clcuda.lang.ir.types import LONG, Vector, is_integer
from clcuda.lang.ir.walk import replace
from clcuda.lang.source import Span

# The least and the most operands of each.
_OPERANDS = {"zip": (1, 64), "enumerate": (1, 2), "reversed": (1, 1), "%range": (3, 3)}


@dataclass(frozen=True)
class Iterable(Compound):
    """A call of one of Python's functions that a loop can run over. Its parts are the arguments."""

    name: str
    is_strict: bool = False

    def __str__(self) -> str:
        return f"{self.name.lstrip('%')} object"


class _Indexed(NamedTuple):
    """`at` gives an item by its position, which must be a constant if `unrolled` is a number."""

    count: ir.Expr  # type: ignore[assignment]
    at: Callable[[ir.Expr], ir.Expr]
    unrolled: int | None = None


def iterable(cx: Context, form: List) -> ir.Expr:
    name, (values, keywords) = head_of(form), call_arguments(cx, form.items[1:])
    options, (least, most) = dict(keywords), _OPERANDS.get(name, (1, 64))
    values += [options.pop("start")] if name == "enumerate" and "start" in options else []
    strict = options.pop("strict", None) if name == "zip" else None
    if options or not least <= len(values) <= most or not isinstance(strict, ir.Const | None):
        raise CompileError(f"{name} cannot take these arguments in a kernel", form.span)
    if name == "np.ndindex" and len(values) == 1 and not is_integer(values[0].type):
        values = unpacked(cx, values[0], None, form.span)
    return ir.Make(Iterable(name, bool(strict and strict.value)), tuple(values), form.span)


def _iterate(cx: Context, value: ir.Expr, consume: Consumer, span: Span) -> bool:
    if not isinstance(kind := value.type, Iterable):
        return False
    first, *rest = parts = parts_of(value)
    if kind.name == "np.ndindex":
        _nest(cx, [cx.held(as_long(cx, x, "a size")) for x in parts], [], consume, span)
    elif kind.name == "enumerate" and not _is_indexed(first):
        counter = cx.temporary(minus(_start(cx, rest), long(1)), "position")

        def counted(inner: Context, item: ir.Expr) -> None:
            inner.assign(counter, op("+", counter, 1), span)
            consume(inner, tuple_of([counter, item], span))

        iterate(cx, first, counted, span)
    elif (found := _indexed(cx, value, span)).unrolled is None:
        _count(cx, cx.held(found.count), lambda position: consume(cx, found.at(position)), span)
    else:
        for position in map(long, range(found.unrolled)):
            with cx.block(span) as body:
                consume(cx, found.at(position))
            is_sure = isinstance(found.count, ir.Const)
            cx.out += body if is_sure else [ir.If(op("<", position, found.count), tuple(body))]
    return True


ITERATORS.append(_iterate)


def _count(cx: Context, count: ir.Expr, body: Callable[[ir.Expr], None], span: Span) -> None:
    counter = ir.Var("position", LONG, span=span)
    with cx.loop_block("loop", span) as statements:
        body(ref(counter, span))
    start, loop = count_up(counter, count, tuple(statements))
    cx.out += start, replace(loop, span=span)


def _nest(
    cx: Context, shape: Sequence[ir.Expr], outer: list[ir.Expr], consume: Consumer, span: Span
) -> None:
    if len(outer) == len(shape):
        consume(cx, tuple_of(outer, span))
    else:
        _count(cx, shape[len(outer)], lambda i: _nest(cx, shape, [*outer, i], consume, span), span)


def _start(cx: Context, given: Sequence[ir.Expr]) -> ir.Expr:
    return cx.held(as_long(cx, given[0], "the start")) if given else long(0)


def _is_indexed(value: ir.Expr) -> bool:
    if isinstance(kind := value.type, Iterable):
        is_nested = kind.name == "enumerate" and not _is_indexed(parts_of(value)[0])
        return kind.name != "np.ndindex" and not is_nested
    return is_array(value) or isinstance(kind, Vector | compounds.Tuple)


def _indexed(cx: Context, value: ir.Expr, span: Span) -> _Indexed:
    if not _is_indexed(value):
        hint = "they take arrays, ranges, tuples and vectors"
        raise CompileError(f"zip and reversed cannot take {a(value.type)}", value.span, hint)
    if is_array(value):
        window_of(array := cx.held(value))  # an element-wise expression has to be stored
        return _Indexed(shape_of(array)[0], lambda at: scalar(cx, "aref", [array, at], span))
    if not isinstance(kind := value.type, Iterable):
        items = fixed_items(cx, value, span)
        return _Indexed(long(len(items)), lambda at: items[integer(at) or 0], len(items))
    if kind.name == "%range":
        return _range(cx, span, *[cx.held(as_long(cx, x, "a bound")) for x in parts_of(value)])
    if kind.name == "zip":
        return _zipped(cx, [_indexed(cx, x, span) for x in parts_of(value)], kind.is_strict, span)
    inner = _indexed(cx, parts_of(value)[0], span)
    if kind.name == "enumerate":
        start = _start(cx, parts_of(value)[1:])
        return inner._replace(at=lambda at: tuple_of([plus(start, at), inner.at(at)], span))
    if getattr(parts_of(value)[0].type, "name", "") in ("zip", "enumerate", "reversed"):
        raise CompileError(f"{a(parts_of(value)[0].type)} is not reversible", span)
    return inner._replace(at=lambda at: inner.at(minus(minus(inner.count, long(1)), at)))


def _range(cx: Context, span: Span, start: ir.Expr, stop: ir.Expr, step: ir.Expr) -> _Indexed:
    count = cx.held(passes(start, stop, step), "count")
    if abs(integer(step) or 1) <= 2:
        message = "a range has 2**63 passes or more; bring its ends closer"
        cx.emit(ir.Assert(op(">=", count, 0), message, span))
    return _Indexed(count, lambda at: plus(start, times(step, at)))


def _zipped(cx: Context, each: Sequence[_Indexed], is_strict: bool, span: Span) -> _Indexed:
    for other in each[1:] if is_strict else ():
        same = op("=", other.count, each[0].count)
        cx.emit(ir.Assert(same, "the arguments of zip differ in length", span))
    counts = [one.count for one in (each[:1] if is_strict else each)]
    count = cx.held(reduce(lambda x, y: arithmetic("min", x, y), counts), "count")
    lengths = [one.unrolled for one in each if one.unrolled is not None]
    lengths += [int(count.value)] if lengths and isinstance(count, ir.Const) else []
    return _Indexed(
        count, lambda at: tuple_of([one.at(at) for one in each], span), min(lengths, default=None)
    )
