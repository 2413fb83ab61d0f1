"""How the indices of a parallel loop are laid over blocks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind, cast, op, ref
from clcuda.lang.ir.counts import gap
from clcuda.lang.ir.types import LONG
from clcuda.lang.ir.walk import replace

THREADS = 256  # of a block, unless the device or the user says otherwise


class Layout(NamedTuple):
    """Blocks of `width` by `height` threads: x runs along the last axis, y along `row_axis`.

    A loop of one index has no row axis. Any further axes take one index a block.
    """

    width: int
    height: int = 1
    row_axis: int | None = None

    def block_axes(self, rank: int) -> list[int]:
        return [axis for axis in range(rank - 1) if axis != self.row_axis]


def choose_row_axis(extents: Sequence[int], height: int) -> int:
    """The second last axis, unless it would leave most of a block idle."""
    axis = len(extents) - 2
    if 2 * extents[axis] > height:
        return axis
    return max(range(axis + 1), key=lambda outer: (extents[outer], outer))


def ceiling(size: int, divisor: int) -> int:
    return -(-size // divisor)


def unravel(
    body: list[ir.Stmt], number: ir.Expr, indices: Sequence[ir.Var], extents: Sequence[ir.Var]
) -> None:
    """Declare `indices` as the digits of a long that is the same for the whole block."""
    for index, extent in reversed(list(zip(indices[1:], extents[1:], strict=True))):
        size = cast(LONG, ref(extent))
        body.append(ir.Let(index, cast(index.type, op("rem", number, size))))
        number = bind(body, "outer", op("/", number, size))
    if indices:
        body.append(ir.Let(indices[0], cast(indices[0].type, number)))


def without_wrapping(loop: ir.Pfor | ir.Preduce) -> ir.Pfor | ir.Preduce:
    """A range is empty even if it starts so far past its stop that the difference would wrap."""

    def extent(value: ir.Expr) -> ir.Expr:
        match value:
            case ir.Op(kind, "-", (stop, ir.Ref() as start)) if kind == LONG:
                return replace(gap(start, stop), span=value.span)
        return value

    return replace(loop, extents=tuple(map(extent, loop.extents)))
