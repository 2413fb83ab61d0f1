"""The functions that make vectors and matrices, and those that rearrange their elements."""

from __future__ import annotations

from math import prod

from clcuda.lang.frontend.typecheck import compounds
from clcuda.lang.frontend.typecheck.conversions import literal
from clcuda.lang.frontend.typecheck.matrices.elements import (
    Elements,
    Shape,
    Values,
    element_type,
    pack,
    read_as,
    require_small,
    shape_of,
    unpack,
)
from clcuda.lang.frontend.typecheck.matrices.indexing import Positions, rearranged
from clcuda.lang.frontend.typecheck.matrices.table import Call, function, on_arrays
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import zero
from clcuda.lang.ir.constants import constant, integer
from clcuda.lang.ir.types import DOUBLE, INT, LONG, Numeric, Vector, is_integer
from clcuda.lang.limits import VECTOR_ELEMENTS

_LONGEST_AXIS = 16  # a longer one is seldom indexed by constants, so it is better in memory


def _real(call: Call) -> Numeric:
    return call.dtype() or (DOUBLE if call.cx.is_python else call.cx.real)


def _shape(call: Call, name: str) -> Shape:
    given = call.constant(name)
    shape = given if isinstance(given, tuple) else (given,)
    if not all(type(size) is int for size in shape):
        raise call.error("needs a shape of integers")
    return shape


@function("np.array np.asarray np.copy np.astype", "a dtype=")
def _array(call: Call) -> ir.Expr:
    cx, value, dtype = call.cx, call.given["a"], call.dtype()
    is_same = isinstance(value.type, Vector) and dtype in (None, value.type.element)
    if is_same and call.name == "np.asarray":
        return value
    return pack(cx, _leaves(call, value) if dtype else unpack(cx, value), call.span, dtype)


def _leaves(call: Call, value: ir.Expr) -> Values:
    """The items of nested sequences, each still in its own type."""
    if (parts := compounds.items(value)) is None:
        return unpack(call.cx, value)
    return Elements(shape_of(value), [x for part in parts for x in _leaves(call, part).items])


@function("np.zeros np.ones np.empty", "shape dtype=")
@function("np.full", "shape fill_value dtype=")
def _filled(call: Call) -> ir.Expr:
    given = call.given["shape"]
    sizes = compounds.items(given) or [given]
    known = [x.value for x in sizes if isinstance(x, ir.Const)]
    is_small = len(known) == len(sizes) <= 2 and prod(known) <= VECTOR_ELEMENTS
    if not (is_small and max(known) <= _LONGEST_AXIS) and not isinstance(given, ir.Table):
        values = [value for name, value in call.given.items() if name != "dtype"]
        keywords = {name: value for name, value in call.given.items() if name == "dtype"}
        if found := on_arrays(call.cx, call.name, values, keywords, call.span):
            return found
    element = call.dtype() if call.name == "np.full" else _real(call)
    return _fill(call, _shape(call, "shape"), element)


@function("np.zeros_like np.ones_like np.empty_like", "a dtype=")
@function("np.full_like", "a fill_value dtype=")
def _filled_like(call: Call) -> ir.Expr:
    like = unpack(call.cx, call.given["a"])
    return _fill(call, like.shape, call.dtype() or element_type(call.cx, like.items))


def _fill(call: Call, shape: Shape, element: Numeric | None) -> ir.Expr:
    require_small(shape, call.span)
    value = call.given.get("fill_value") or constant("ones" in call.name, INT, call.span)
    return pack(call.cx, read_as(call.cx, value, shape, call.span), call.span, element)


@function("np.eye", "N M= k= dtype=")
@function("np.identity", "N dtype=")
def _eye(call: Call) -> ir.Expr:
    rows, offset, element = call.integer("N"), call.integer("k", 0), _real(call)
    require_small(shape := (rows, call.integer("M", rows)), call.span)
    ones: Values = Elements.of(shape, lambda i, j: constant(j - i == offset, INT, call.span))
    return pack(call.cx, ones, call.span, element)


@function("np.arange", "start stop= step= dtype=")
def _arange(call: Call) -> ir.Expr:
    bounds = [call.given[name] for name in ("start", "stop") if name in call.given]
    if not (step := call.integer("step", 1)):
        raise call.error("needs a step that is not zero")
    known = [integer(x) for x in bounds if x not in call.cx.guesses and is_integer(x.type)]
    ends = [n for n in known if n is not None]
    start, stop = [0, 0, *ends][-2:]
    numbers = range(start, stop, step) if len(ends) == len(bounds) else range(0)
    if not numbers or numbers[VECTOR_ELEMENTS:]:
        options = {name: x for name, x in call.given.items() if name in ("step", "dtype")}
        if found := on_arrays(call.cx, call.name, bounds, options, call.span):
            return found
    require_small((len(numbers),), call.span)
    items: list[ir.Expr] = [literal(call.cx, n, call.span) for n in numbers]
    whole = LONG if call.cx.is_python else INT
    return pack(call.cx, Elements((len(items),), items), call.span, call.dtype() or whole)


@function("np.transpose", "a")
def _transpose(call: Call) -> ir.Expr:
    return rearranged(call.cx, call.given["a"], Elements.transposed, call.span)


@function("np.reshape", "a shape")
@function("np.ravel np.flatten", "a")
def _reshape(call: Call) -> ir.Expr:
    value, shape = call.given["a"], _shape(call, "shape") if "shape" in call.given else (-1,)
    count = prod(shape_of(value))
    known = prod(shape)
    if shape.count(-1) == 1 and known:
        shape = tuple([-count // known if size == -1 else size for size in shape])
    if prod(shape) != count:
        raise call.error(f"cannot give {count} elements the shape {shape}")
    if call.name == "np.flatten" or value in call.cx.unit.parts:  # of a view, NumPy may copy too
        result = pack(call.cx, Elements(shape, unpack(call.cx, value).items), call.span)
        if call.name != "np.flatten":
            call.cx.unit.views[result] = value
        return result
    return rearranged(call.cx, value, lambda at: Elements(shape, at.items), call.span)


@function("np.flip", "a axis=")
def _flip(call: Call) -> ir.Expr:
    shape = shape_of(call.given["a"])
    axes = [call.axis(len(shape))] if "axis" in call.given else range(len(shape))

    def mirrored(index: Shape) -> list[int]:
        return [shape[n] - 1 - i if n in axes else i for n, i in enumerate(index)]

    def change(at: Positions) -> Positions:
        return Elements.of(shape, lambda *index: at.at(*mirrored(index)))

    return rearranged(call.cx, call.given["a"], change, call.span)


@function("np.roll", "a shift axis=")
def _roll(call: Call) -> ir.Expr:
    values, shift = unpack(call.cx, call.given["a"]), call.integer("shift")
    source = values if "axis" in call.given else Elements((len(values.items),), values.items)
    axis = call.axis(len(source.shape), 0)

    def item(*index: int) -> ir.Expr:
        before = (index[axis] - shift) % source.shape[axis]
        return source.at(*index[:axis], before, *index[axis + 1 :])

    return pack(call.cx, Elements(values.shape, Elements.of(source.shape, item).items), call.span)


def matrix(call: Call, name: str = "a", reused: bool = False) -> Values:
    values = unpack(call.cx, call.given[name], reused)
    if len(values.shape) != 2:
        raise call.error(f"takes a matrix, not a value of shape {values.shape}")
    return values


def diagonal(values: Values, offset: int) -> list[ir.Expr]:
    rows, columns = values.shape
    return [values.at(i, i + offset) for i in range(rows) if 0 <= i + offset < columns]


@function("np.diag", "a k=")
@function("np.diagonal", "a offset=")
def _diag(call: Call) -> ir.Expr:
    offset, value = call.integer("k", call.integer("offset", 0)), call.given["a"]
    if call.name == "np.diagonal" or len(shape_of(value)) != 1:
        items = diagonal(matrix(call), offset)
        result = pack(call.cx, Elements((len(items),), items), call.span)
        call.cx.unit.views[result] = value
        return result
    items = unpack(call.cx, value).items
    size, nothing = len(items) + abs(offset), zero(items[0].type, call.span)
    require_small((size, size), call.span)
    made = Elements.of((size, size), lambda i, j: items[min(i, j)] if j - i == offset else nothing)
    return pack(call.cx, made, call.span)


@function("np.triu np.tril", "a k=")
def _triangle(call: Call) -> ir.Expr:
    values, offset, side = matrix(call), call.integer("k", 0), 1 if call.name == "np.triu" else -1

    def item(i: int, j: int) -> ir.Expr:
        return values.at(i, j) if side * (j - i - offset) >= 0 else zero(values.items[0].type)

    return pack(call.cx, Elements.of(values.shape, item), call.span)


@function("np.concatenate np.stack", "arrays axis=")
@function("np.hstack np.vstack np.column_stack", "arrays")
@function("np.append", "arr values")
def _join(call: Call) -> ir.Expr:
    name, given = call.name.removeprefix("np."), list(call.given.values())
    if not (arrays := given if name == "append" else compounds.items(given[0])):
        raise call.error("takes a tuple of vectors or matrices")
    parts = [unpack(call.cx, array) for array in arrays]
    rank = len(parts[0].shape)
    if name in ("concatenate", "stack"):
        axis = call.axis(rank + (name == "stack"), 0)
    else:
        axis = int(name == "column_stack" or (name == "hstack" and rank == 2))
    for part in parts:
        shape, count = part.shape, len(part.items)
        if name == "stack":
            part.shape = (*shape[:axis], 1, *shape[axis:])
        elif name == "append" or (name != "concatenate" and len(shape) < 2):
            part.shape = {"vstack": (1, count), "column_stack": (count, 1)}.get(name, (count,))
        require_small(part.shape, call.span)
    parts = [part.transposed() if axis else part for part in parts]
    if len({part.shape[1:] for part in parts}) > 1 or not all(part.shape for part in parts):
        raise call.error(f"cannot join the shapes {', '.join(str(shape_of(x)) for x in arrays)}")
    shape = (sum(part.shape[0] for part in parts), *parts[0].shape[1:])
    joined = Elements(shape, [item for part in parts for item in part.items])
    return pack(call.cx, joined.transposed() if axis else joined, call.span)
