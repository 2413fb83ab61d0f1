"""The statements of a tile loop, between `raising` and a device's lowering.

A pass of the loop is one *thread of control*. Its body holds the nodes below, `If`, `Assert`, and
`Let` and `Assign` of scalar variables. Only an `Update` stores to an array. Every access inside an
`Update` is within bounds, provided that the `Assert`s before it hold.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, Protocol

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.nodes import Body, Expr
from clcuda.lang.ir.types import Scalar
from clcuda.lang.source import NOWHERE, Span


class Tile(ir.Node):
    """Declares an array with any contents, of which each pass has its own. `var` is an `Array`."""

    var: ir.Var
    extents: tuple[Expr, ...]
    span: Span = NOWHERE


class Update(ir.Node):
    """For all `indices` below their `counts`, in any order: runs `body`, then updates `place`.

    With no `operator` it stores `value`, and each choice of indices has its own place. Otherwise
    that built-in combines the place with `value`; an index that the place does not name is reduced.
    With `is_fresh` the place starts from the operator's identity, not from what it held. With
    `is_atomic` other passes may update the place too. There may be no indices at all.

    `body` changes only its own variables. It and `value` read no element that another choice of
    indices updates. Indices are longs. A count is a long that is not negative, and names no index.
    `value` has the place's type; or float, if an operator updates a half or a bfloat16.
    Each access to one of the tiles in `whole` names every element of it. The derivative of
    a product of two halves or bfloat16s has that as `narrow`, and its factors need no more digits.
    """

    indices: tuple[ir.Var, ...]
    counts: tuple[Expr, ...]
    body: Body
    place: Expr
    value: Expr
    operator: str = ""
    is_fresh: bool = False
    is_atomic: bool = False
    span: Span = NOWHERE
    whole: frozenset[ir.Var] = frozenset()
    narrow: Scalar | None = None


class Steps(ir.Node):
    """Runs `body` for each long `index` from 0 below `count`, in order, with no jump out."""

    index: ir.Var
    count: Expr
    body: Body
    span: Span = NOWHERE


class TileLoop(NamedTuple):
    """Runs `body` for each of the long `indices` below its extent, in any order.

    The entry of `program` gives its name and its parameters, which `extents` are among.
    `blank` pairs a parameter with an array that, if it is not zero, the launch must first clear.
    """

    program: ir.Program
    indices: tuple[ir.Var, ...]
    extents: tuple[ir.Var, ...]
    body: Body
    blank: tuple[tuple[ir.Var, ir.Var], ...] = ()


class Unsupported(Exception):
    """The loop has no such form, and runs as the plain parallel loop that it also is."""


class Product(NamedTuple):
    """An `Update` that is `place[row, column] += left[row, inner] * right[inner, column]`.

    `left` and `right` are elements of tiles or of arguments, perhaps of a narrower type than the
    sum. Any of the three may lie transposed, and may have further indices that do not vary.
    """

    row: ir.Var
    column: ir.Var
    inner: ir.Var
    left: ir.Index
    right: ir.Index


class Storage(NamedTuple):
    """How an argument lies in one launch."""

    unit_axis: int | None  # the axis along which its elements are neighbours
    is_aligned: bool  # whether its address and its other strides are multiples of 16 bytes
    name: Hashable  # the same for arguments that may overlap


class Pass(NamedTuple):
    """One pass of a tile loop, for the launches in which no count exceeds what `most` gives.

    `most` knows each extent of a `Tile` and each count of a product; for others it may give None.
    `multiple` gives a power of two, up to 16, that divides an argument's extent or an integer
    parameter. The `declarations` are the kernel's.
    """

    body: Body
    most: Callable[[Expr], int | None]
    storage: Callable[[ir.Var], Storage] = lambda var: Storage(None, False, None)
    multiple: Callable[[Expr], int] = lambda value: 1
    declarations: Mapping[str, tuple[Any, ...]] = {}


class Block(NamedTuple):
    """A pass as plain IR for one block of `threads` along x, which may run several in turn.

    It may still hold `Tile`s, which then get global memory: one of each for the whole block.
    """

    body: Body
    threads: int
    declarations: Mapping[str, tuple[Any, ...]] = {}
    shared_bytes: int = 0  # of the shared array that is sized at launch


class Axis(NamedTuple):
    """A `cu.ptiles` or `cu.tiles` axis whose tile size was left open.

    `roles` has "row", "column" or "inner" for each part that it plays in a product, and "last" if
    it runs along an array's last axis. `extent` is its length in this launch, if the host can tell.
    """

    is_parallel: bool
    roles: frozenset[str]
    extent: int | None


class Target(Protocol):
    """How a device runs tile loops: `Device.tile_target`."""

    def __hash__(self) -> int: ...

    @property
    def uses_layout(self) -> bool:
        """Whether `lower` asks for `storage` and `multiple`, which cost compiles."""

    def sizes(self, axes: tuple[Axis, ...], width: int, itemsize: int) -> list[tuple[int, ...]]:
        """Candidates for one loop's open sizes, the likely best first.

        `width` is the longest axis that the loop takes whole, as in `x[rows, :]`, or else 1.
        `itemsize` is that of the widest floats among its arguments.
        """

    def lower(self, work: Pass) -> Block: ...
