"""Rules for `tiles`, which cuts a range into slices, and for the loops over those.

The loops are ordinary ones, and operations on the slices are those of views. `lang.passes.tiles`
finds them again by the names of their variables.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol
from clcuda.lang.frontend.syntax.matching import arguments
from clcuda.lang.frontend.typecheck import compounds
from clcuda.lang.frontend.typecheck.compounds import Compound, parts_of, tuple_of
from clcuda.lang.frontend.typecheck.context import Context, Evaluated, rule
from clcuda.lang.frontend.typecheck.generic.functions import call_arguments, unpacked
from clcuda.lang.frontend.typecheck.generic.generators import ITERATORS
from clcuda.lang.frontend.typecheck.generic.inlining import Consumer
from clcuda.lang.frontend.typecheck.names import LIBRARY
from clcuda.lang.frontend.typecheck.view_values import TileSlice, arithmetic
from clcuda.lang.frontend.typecheck.views.rebinding import refuse_lost_writes
from clcuda.lang.frontend.typecheck.views.subscripts import as_long
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind, count_up, long, op, ref
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.types import LONG, Scalar
from clcuda.lang.ir.walk import replace
from clcuda.lang.limits import TILE_SIZE
from clcuda.lang.source import Span


@dataclass(frozen=True)
class Tiles(Compound):
    """Its parts are the extent and the tile size of each axis in turn."""

    is_shape: bool  # whether an item is a tuple of slices, or one slice

    def __str__(self) -> str:
        return "range of tiles"


def _tiles(cx: Context, form: List, wanted: bool) -> ir.Expr:
    span, (values, keywords) = form.span, call_arguments(cx, form.items[1:])
    given = dict(zip(("shape", "size"), values, strict=False)) | dict(keywords)
    if len(given) < len(values) + len(keywords) or given.keys() - {"size"} != {"shape"}:
        raise CompileError("tiles take a length or a shape, and may take a size", span)
    shape, size = given["shape"], given.get("size", compounds.static(None, span))
    is_shape = not isinstance(shape.type, Scalar)
    extents = unpacked(cx, shape, None, span) if is_shape else [shape]
    is_one = isinstance(size.type, Scalar | compounds.Static)
    sizes = [size] * len(extents) if is_one else unpacked(cx, size, None, span)
    if len(sizes) != len(extents):
        message = f"these tiles have {len(extents)} axes, but {len(sizes)} sizes are given"
        raise CompileError(message, span)
    parts: list[ir.Expr] = []
    for extent, each in zip(extents, sizes, strict=True):
        parts.append(cx.held(as_long(cx, extent, "a length"), "length"))
        parts.append(cx.held(_size(cx, each, parts[-1], span), "size"))
    return ir.Make(Tiles(is_shape), tuple(parts), span)


def _size(cx: Context, given: ir.Expr, extent: ir.Expr, span: Span) -> ir.Expr:
    if compounds.static_value(given) is None:
        usual = ir.Function(ir.TILE_SIZE, (ir.Var("length", LONG),), LONG, (_USUAL,), span)
        return op("max", ir.Call(LONG, cx.unit.generated(usual), (extent,), span), 1)
    size, problem = as_long(cx, given, "the size of a tile"), "the size of a tile must be positive"
    if (known := integer(size)) is None:
        cx.emit(ir.Assert(op(">", size := cx.share(size), 0), problem, span))
    elif known <= 0:
        raise CompileError(problem, span)
    return arithmetic("max", size, long(1))


_USUAL = ir.Return(long(TILE_SIZE))


def _axes(tiles: ir.Expr) -> Iterator[tuple[ir.Expr, ir.Expr]]:
    return zip(parts_of(tiles)[::2], parts_of(tiles)[1::2], strict=True)


def _counts(tiles: ir.Expr) -> list[ir.Expr]:
    return [
        op("+", op("%floor-divide", op("-", op("max", extent, 0), 1), size), 1)
        for extent, size in _axes(tiles)
    ]


def _item(cx: Context, tiles: ir.Expr, numbers: Sequence[ir.Expr], span: Span) -> ir.Expr:
    slices = []
    for number, (extent, size) in zip(numbers, _axes(tiles), strict=True):
        start = bind(cx.out, ir.TILE, op("*", number, size, span=span))
        count = bind(cx.out, "count", op("max", op("min", size, op("-", extent, start)), 0))
        slices.append(ir.Make(TileSlice(), (start, count), span))
    assert isinstance(tiles.type, Tiles)
    return tuple_of(slices, span) if tiles.type.is_shape else slices[0]


@rule("%tile")
def _tile(cx: Context, form: List, wanted: bool) -> ir.Expr:
    tiles, numbers = cx.values(arguments(form, "tiles numbers", 2, 2))
    if not isinstance(tiles.type, Tiles):
        raise CompileError("only the compiler can write %tile", form.span)
    return _item(cx, tiles, parts_of(numbers), form.span)


@contextmanager
def _in_tiles(cx: Context) -> Iterator[None]:
    outer, start, cx.unit.in_tiles = cx.unit.in_tiles, len(cx.out), True
    try:
        yield
    finally:
        cx.unit.in_tiles = outer
    if not outer:
        refuse_lost_writes(cx, cx.out[start:])


def parallel(cx: Context, form: List, plain: Callable[[Context, List], None]) -> None:
    """A `pfor` that has tiles among its ranges or in its body. `plain` takes one over numbers."""
    rows, bindings, span = list[Form](), list[Form](), form.span
    for row, value in zip(form[1], cx.values([row[1] for row in form[1]]), strict=True):
        name = row[0]
        if isinstance(value.type, Tiles):
            name = Symbol(f"%number-{len(rows)}", row.span)
            item = List((Symbol("%tile", span), Evaluated(value), name), row.span)
            bindings.append(List((row[0], item), row.span))
            value = tuple_of(_counts(value), row.span)
        rows.append(List((name, Evaluated(value)), row.span))
    body = List((Symbol("let*", span), List(bindings, span), *form.items[2:]), span)
    with _in_tiles(cx):
        plain(cx, List((form[0], List(rows, span), body), span))


def _iterate(cx: Context, tiles: ir.Expr, consume: Consumer, span: Span) -> bool:
    if not isinstance(tiles.type, Tiles):
        return False
    counts = [cx.held(count, "count") for count in _counts(tiles)]

    def nest(numbers: list[ir.Expr]) -> None:
        if len(numbers) == len(counts):
            consume(cx, _item(cx, tiles, numbers, span))
            return
        counter = ir.Var("number", LONG, span=span)
        with cx.loop_block("loop", span) as body:
            nest([*numbers, ref(counter, span)])
        start, loop = count_up(counter, counts[len(numbers)], tuple(body))
        cx.out += start, replace(loop, span=span)

    with _in_tiles(cx):
        nest([])
    return True


def _attribute(cx: Context, value: ir.Expr, name: str, span: Span) -> ir.Expr | None:
    if not isinstance(value.type, TileSlice):
        return None
    start, count = parts_of(value)
    return {"start": start, "stop": op("+", start, count, span=span)}.get(name)


LIBRARY.update(tiles=_tiles, ptiles=_tiles)  # Python makes a `pfor` of a loop over the second
ITERATORS.append(_iterate)
compounds.ATTRIBUTES.append(_attribute)
