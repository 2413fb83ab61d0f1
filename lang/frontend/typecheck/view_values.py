"""The two kinds of array that only the type checker knows: views, and element-wise expressions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.typecheck.compounds import Compound, parts_of
from clcuda.lang.frontend.typecheck.context import MustStore
from clcuda.lang.ir import builder
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import long, op
from clcuda.lang.ir.constants import evaluate, integer
from clcuda.lang.ir.types import LONG, Array, FixedArray, Type
from clcuda.lang.ir.walk import is_same
from clcuda.lang.source import Span


@dataclass(frozen=True)
class View(Compound):
    """Its parts are an array, a start along each axis of that, and then steps and counts.

    `axes` has the array's axis for each of the view's, or None for a new one. `lengths` has the
    counts that the source spells out, which the end of the array may yet cut short.
    """

    element: Any
    axes: tuple[int | None, ...]
    stretching: tuple[bool, ...]  # the axes of length one, which broadcast
    lengths: tuple[int | None, ...] = field(compare=False)
    is_whole: bool = field(compare=False)  # no variable chose it, so it is likely to be large
    part: str = ""  # "real" or "imag", if it shows only that of each complex element

    @property
    def rank(self) -> int:
        return len(self.axes)

    def __str__(self) -> str:
        return f"view of {self.element} with {self.rank} ax{'i' if self.rank == 1 else 'e'}s"


@dataclass(frozen=True)
class Elementwise(Compound):
    """`operation` on each element of its parts, worked out where that element is needed.

    That is right only while memory is as it was at `clock`, so a use elsewhere has the checker
    start again and store the expression where it stands, which is at `origin`.
    """

    element: Any
    rank: int
    origin: Span
    clock: int
    loops: int  # how many stand round it
    operation: Any = field(compare=False)  # of a context and the operands' elements

    def __str__(self) -> str:
        return f"array expression of {self.element}"


@dataclass(frozen=True)
class Slice(Compound):
    """Its parts are the start, the stop and the step, each a long or None."""

    def __str__(self) -> str:
        return "slice"


@dataclass(frozen=True)
class TileSlice(Slice):
    """An item of `tiles`. Its parts are its start and its length, which never change."""

    is_mutable = True  # so that every holder shares those, and later passes see one axis


ELLIPSIS = "..."  # as a static value among indices


class Axis(NamedTuple):
    """One axis of a view: `count` elements, `step` apart along the array's axis `source`."""

    source: int | None
    step: ir.Expr
    count: ir.Expr  # type: ignore[assignment]
    length: int | None


NEW_AXIS = Axis(None, long(0), long(1), 1)


class Window(NamedTuple):
    """A view, taken apart. It lies within its array, unless it is empty."""

    array: ir.Expr
    starts: Sequence[ir.Expr]
    axes: Sequence[Axis]
    is_whole: bool = True
    part: str = ""

    def value(self, span: Span) -> ir.Expr:
        sources, steps, counts, lengths = zip(*self.axes, strict=True)
        stretching = tuple([length == 1 for length in lengths])
        whole: Any = element_of(self.array)
        element = whole.part if self.part else whole
        kind = View(element, sources, stretching, lengths, self.is_whole, self.part)
        return ir.Make(kind, (self.array, *self.starts, *steps, *counts), span)

    def at(self, indices: Sequence[ir.Expr], span: Span) -> ir.Expr:
        """The element at indices that are known to be within the view."""
        found = list(self.starts)
        for axis, index in zip(self.axes, indices, strict=True):
            if axis.source is not None:
                found[axis.source] = plus(found[axis.source], times(axis.step, index))
        element = ir.Index(element_of(self.array), self.array, tuple(found), span, in_bounds=True)
        return builder.field(element, self.part, span) if self.part else element


def is_array(value: object) -> bool:
    return isinstance(getattr(value, "type", None), Array | FixedArray | View | Elementwise)


def is_view(value: ir.Expr) -> bool:
    """Whether `value` is an array that the IR knows nothing of."""
    return isinstance(value.type, View | Elementwise)


def element_of(array: ir.Expr) -> Type:
    assert isinstance(array.type, Array | FixedArray | View | Elementwise)
    return array.type.element


def rank_of(value: ir.Expr) -> int:
    kind = value.type
    return kind.rank if isinstance(kind, Array | FixedArray | View | Elementwise) else 0


def window_of(value: ir.Expr) -> Window:
    """Any array as a view."""
    kind = value.type
    if isinstance(kind, Elementwise):
        raise MustStore(kind.origin)
    if isinstance(kind, View):
        array, *rest = parts_of(value)
        starts, steps = rest[: -2 * kind.rank], rest[-2 * kind.rank : -kind.rank]
        axes = map(Axis, kind.axes, steps, rest[-kind.rank :], kind.lengths)
        return Window(array, starts, list(axes), kind.is_whole, kind.part)
    if isinstance(kind, Array):
        counts: list[ir.Expr] = [ir.Dimension(LONG, value, n, value.span) for n in range(kind.rank)]
    elif isinstance(kind, FixedArray) and kind.shape:
        counts = [long(extent) for extent in kind.shape]
    else:
        raise CompileError(f"a {kind} does not know its length", value.span)
    return whole(value, counts)


def whole(array: ir.Expr, counts: Sequence[ir.Expr]) -> Window:
    axes = [Axis(n, long(1), count, integer(count)) for n, count in enumerate(counts)]
    return Window(array, [long(0)] * len(axes), axes)


def windows_in(value: ir.Expr) -> Iterator[Window]:
    """The views that an array reads."""
    if isinstance(value.type, Elementwise):
        for part in parts_of(value):
            yield from windows_in(part)
    elif is_array(value):
        yield window_of(value)


def deciding_axes(value: ir.Expr) -> list[tuple[Window, Axis]]:
    """For each axis of an array, a view in it that is as long along that axis, and its own axis."""
    windows, found = list(windows_in(value)), []
    for axis in range(-rank_of(value), 0):
        lined_up = [(each, each.axes[axis]) for each in windows if len(each.axes) >= -axis]
        found.append(next((pair for pair in lined_up if pair[1].length != 1), lined_up[0]))
    return found


def axes_of(value: ir.Expr) -> list[Axis]:
    return [axis for _, axis in deciding_axes(value)]


def shape_of(value: ir.Expr) -> list[ir.Expr]:
    return [axis.count for axis in axes_of(value)]


def distance(start: ir.Expr, stop: ir.Expr) -> int | None:
    """The distance up from `i` to `i + 3`, or from `3 * i` to `3 * (i + 1)`."""
    (base, scale, low), (other, factor, high) = _linear(start), _linear(stop)
    return high - low if high >= low and scale == factor and is_same(base, other) else None


def _linear(value: ir.Expr) -> tuple[ir.Expr, int, int]:
    """An expression, a factor and an offset that make up `value`."""
    match value:
        case ir.Op(_, "+" | "-" as name, (inner, ir.Const(_, amount))):
            base, scale, offset = _linear(inner)
            return base, scale, offset + (int(amount) if name == "+" else -int(amount))
        case ir.Op(_, "*", (inner, ir.Const(_, factor)) | (ir.Const(_, factor), inner)):
            base, scale, offset = _linear(inner)
            return base, scale * int(factor), offset * int(factor)
    return value, 1, 0


def arithmetic(name: str, left: ir.Expr, right: ir.Expr) -> ir.Expr:
    """An operation on two longs, folded if both are constants."""
    a, b = integer(left), integer(right)
    exact = None if a is None or b is None else evaluate(name, (a, b))
    return op(name, left, right) if exact is None else long(LONG.wrap(int(exact)))


def plus(left: ir.Expr, right: ir.Expr) -> ir.Expr:
    if 0 in (integer(left), integer(right)):
        return right if integer(left) == 0 else left
    return arithmetic("+", left, right)


def minus(left: ir.Expr, right: ir.Expr) -> ir.Expr:
    if isinstance(left, ir.Op) and left.name == "+" and is_same(left.args[0], right):
        return left.args[1]
    return left if integer(right) == 0 else arithmetic("-", left, right)


def times(left: ir.Expr, right: ir.Expr) -> ir.Expr:
    if 0 in (integer(left), integer(right)):
        return long(0)
    if 1 in (integer(left), integer(right)):
        return right if integer(left) == 1 else left
    return arithmetic("*", left, right)
