"""The typed, structured IR that every pass and back end reads.

Rules, which `clcuda.lang.analysis.verify` checks:

- Nodes are immutable and compare by identity. A subtree may stand in several places.
- Expressions have no effects, so their order does not matter. A built-in with an effect (atomic,
  warp operation, barrier), or a call of a function that has one or that writes outside its own
  locals, prints or asserts, stands only as the whole value of a `Let` or an `Eval`.
- A load can fault, so only the chosen arm of a `Select` is evaluated.
- Nothing converts by itself: operands match a signature of their built-in exactly, and both sides
  of an assignment, an argument or a return have one type. An index is int, uint, long or ulong.
- A `Var` is declared once in a function, as a parameter or by a `Let` that is in scope until its
  body ends; or else it is a global of the program.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, dataclass_transform

from clcuda.lang.ir.types import Type
from clcuda.lang.source import NOWHERE, Span

Number = bool | int | float
Space = Literal["local", "shared", "global"]
Register = Literal["thread-idx", "block-idx", "block-dim", "grid-dim"]


@dataclass_transform(eq_default=False, frozen_default=True)
class Node:
    """Each subclass is a dataclass; passes build new nodes and change none."""

    def __init_subclass__(cls) -> None:
        # Not frozen at run time: that makes construction, and this import, twice as slow.
        dataclass(eq=False, repr=False)(cls)

    def __repr__(self) -> str:
        parts = (repr(value) for name, value in vars(self).items() if name != "span")
        return f"{type(self).__name__}({', '.join(parts)})"


class Var(Node):
    """A variable. `name` is as the user wrote it and need not be unique."""

    name: str
    type: Type
    space: Space = "local"
    span: Span = NOWHERE


class Const(Node):
    """A scalar whose value its type holds exactly."""

    type: Type
    value: Number
    span: Span = NOWHERE


class Table(Node):
    """A read-only one-dimensional `FixedArray` of scalars, only ever the base of an `Index`."""

    type: Type
    values: tuple[Number, ...]
    span: Span = NOWHERE


class Ref(Node):
    type: Type
    var: Var
    span: Span = NOWHERE


class Coordinate(Node):
    """`thread-idx-x` and the like: an int. `axis` is 0 for x."""

    type: Type
    register: Register
    axis: int
    span: Span = NOWHERE


class Op(Node):
    """A row of `clcuda.lang.ir.builtins.BUILTINS`, applied."""

    type: Type
    name: str
    args: tuple[Expr, ...]
    span: Span = NOWHERE


class Cast(Node):
    """Scalar to scalar. Integers wrap; float to integer truncates and saturates, and NaN is 0."""

    type: Type
    value: Expr
    span: Span = NOWHERE


class Select(Node):
    type: Type
    test: Expr
    then: Expr
    otherwise: Expr
    span: Span = NOWHERE


class Make(Node):
    """A struct or vector from all its fields."""

    type: Type
    fields: tuple[Expr, ...]
    span: Span = NOWHERE


class Field(Node):
    """A field of a struct or vector; a place when `value` is one."""

    type: Type
    value: Expr
    name: str
    span: Span = NOWHERE


class Index(Node):
    """An element, and a place. A pointer takes one index; an array takes one an axis.

    With `in_bounds`, a pass has proved that the element exists, so it gets no `Check`. For a GPU,
    its type may then be a `Packet`, which is that element and those after it in memory.
    """

    type: Type
    base: Expr
    indices: tuple[Expr, ...]
    span: Span = NOWHERE
    in_bounds: bool = False


class Dimension(Node):
    """The extent of an `Array` along an axis: a long.

    As a `Check`'s length, it may also measure a kernel's pointer argument, or shared memory that
    is sized at launch. In guarded code, that of an entry in a list's table is the number it holds.
    """

    type: Type
    array: Expr
    axis: int
    span: Span = NOWHERE


class Stride(Node):
    """The bytes between neighbours along an axis of an `Array`: a long. Only guards use it."""

    type: Type
    array: Expr
    axis: int
    span: Span = NOWHERE


class Check(Node):
    """Stands as an index of an `Index` and gives `index`, which faults if it is out of bounds.

    The bounds are 0 and `length`, a long. With no `length` the base is a pointer, and the element
    must lie in whatever that points into. A report names `array`, and `axis` if there are several.
    """

    type: Type
    index: Expr
    length: Expr | None
    array: str
    axis: int | None
    span: Span = NOWHERE


class Address(Node):
    """A pointer to a place. Making it reads nothing and checks no bound."""

    type: Type
    place: Expr
    span: Span = NOWHERE


class Allocate(Node):
    """A new `Array` with any contents. It stands only as the whole value of a `Let`.

    The array lasts as long as that variable. Only a plan can make one, so no back end sees this.
    """

    type: Type
    extents: tuple[Expr, ...]
    span: Span = NOWHERE


class Call(Node):
    """A call of `Program.functions[function]`, which may be recursive."""

    type: Type
    function: str
    args: tuple[Expr, ...]
    span: Span = NOWHERE


class AcrossLanes(Node):
    """A scalar's values in all threads of a `ONE_GANG` block, combined by the built-in `name`."""

    type: Type
    name: str
    value: Expr
    span: Span = NOWHERE


Expr = (
    Const | Table | Ref | Coordinate | Op | Cast | Select | Make | Field | Index | Dimension
    | Stride | Check | Address | Allocate | Call | AcrossLanes
)  # fmt: skip


class Let(Node):
    """Declares a variable. With no value, a local is zeroed and shared memory is left as it is.

    A shared variable exists once a block, however often its `Let` runs.
    """

    var: Var
    value: Expr | None
    span: Span = NOWHERE


class Assign(Node):
    """`place` is a `Ref`, an `Index`, or a `Field` of a place."""

    place: Expr
    value: Expr
    span: Span = NOWHERE


class Eval(Node):
    value: Expr
    span: Span = NOWHERE


class If(Node):
    test: Expr
    then: Body
    otherwise: Body = ()
    span: Span = NOWHERE


class Loop(Node):
    """C's `for (; test; step) body`. `step` sees no variable of `body` and jumps nowhere."""

    test: Expr
    body: Body
    step: Body = ()
    span: Span = NOWHERE
    unroll: int | None = None


class Break(Node):
    span: Span = NOWHERE


class Continue(Node):
    span: Span = NOWHERE


class Return(Node):
    value: Expr | None = None
    span: Span = NOWHERE


class Print(Node):
    """C's printf. Each argument is an int, uint, long, ulong or double that suits its directive.

    A directive has flags, width and precision but no length modifier: the type says that.
    """

    format: str
    args: tuple[Expr, ...]
    span: Span = NOWHERE


class Assert(Node):
    """Stops the launch unless `test` holds. The CPU reports the `details`, up to eight longs."""

    test: Expr
    message: str
    span: Span = NOWHERE
    details: tuple[Expr, ...] = ()


class Prefetch(Node):
    """Says that a `ONE_GANG` block will soon use an element. That need not exist."""

    place: Expr
    span: Span = NOWHERE


class Pfor(Node):
    """Runs `body` for each index below its extent, in any order. `Continue` ends one pass.

    An index has its extent's type, int or long. `body` assigns no outer local and holds no
    `Return`, `Break` out, barrier, warp operation, coordinate, shared memory or parallel loop.
    """

    indices: tuple[Var, ...]
    extents: tuple[Expr, ...]
    body: Body
    span: Span = NOWHERE


class Preduce(Node):
    """Declares `var` as the reduction of `value`, which follows `body`, over a `Pfor`'s range.

    `combine` names a function of two values, whose only effect may be to assert. `initial` is the
    result of an empty range and is combined once, first; with none, an empty range gives zero.
    If it `is_ordered`, the function may not be commutative.
    """

    var: Var
    combine: str
    initial: Expr | None
    indices: tuple[Var, ...]
    extents: tuple[Expr, ...]
    body: Body
    value: Expr
    span: Span = NOWHERE
    is_ordered: bool = False


Stmt = (
    Let | Assign | Eval | If | Loop | Break | Continue | Return | Print | Assert | Prefetch
    | Pfor | Preduce
)  # fmt: skip
Body = tuple[Stmt, ...]

# Declared by a generated kernel whose atomics touch arrays that no other launch uses meanwhile.
SOLE_ATOMICS = "%sole-atomics"
# Declared by the functions that write down a failure, whose atomics order nothing else.
REPORTS = "%reports"
# Declared by a generated kernel whose block is one vector: its threads run each statement together.
ONE_GANG = "%one-gang"
# Declared by one of those whose innermost loops run over a tile, and check no index.
SHORT_LOOPS = "%short-loops"
# Declared by a generated kernel that is launched only where the host has found them true.
DISTINCT = "%distinct"  # no array that it writes overlaps another
COMPACT = "%compact"  # each array spans less than 2 GiB, and has no negative stride
STRIDES = "%strides"  # an array, an axis and the stride in bytes; and so on
# Triples of an entry: two parameters that must not overlap, and whether they may be one array.
APART = "%apart"
ELEMENT = "%element"  # names the counters of a nest of loops whose passes may run in any order
EACH = "%each"  # names those of an operation on views that stands in a loop over tiles
SUM = "%sum"  # names the float32 total of the nest after it, which may add in any order
TILE = "%tile"  # names the variable that holds the start of a tile
TILE_SIZE = "%tile-size"  # a function of an axis's length, whose result a device may choose anew
UNFUSED = "%unfused"  # declared by an entry in which each product is rounded before it is added
UNCHECKED = "unchecked"  # declared by a function whose indices a GPU is to trust


class Function(Node):
    """`declarations` maps the head of each `(declare (head item...))` to its items.

    An item is a number, a symbol's name, or the `Var` of the parameter that it names.
    """

    name: str
    params: tuple[Var, ...]
    result: Type
    body: Body
    span: Span = NOWHERE
    declarations: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)


class Global(Node):
    """A `defglobal`. Its variable's space is "shared" under `:shared`, else "global".

    `initial` is made of `Const` and `Make` alone.
    """

    var: Var
    initial: Expr
    qualifiers: frozenset[str]


class Program(Node):
    """One entry function with exactly what it reaches. `functions` holds the entry too."""

    entry: Function
    functions: Mapping[str, Function]
    globals: tuple[Global, ...] = ()
    inlined: tuple[Span, ...] = ()  # the definitions that the type checker copied into them
