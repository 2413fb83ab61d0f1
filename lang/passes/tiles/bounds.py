"""How large the counts of a tile loop can be, and which passes can reach an argument's element."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from math import prod
from typing import Any

from clcuda.lang import limits
from clcuda.lang.analysis.alias import array_of
from clcuda.lang.analysis.ranges import Interval, result_interval
from clcuda.lang.analysis.variables import variables_assigned
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Array, Scalar, is_integer
from clcuda.lang.ir.walk import walk
from clcuda.lang.passes.tiles.accesses import key_of, loads, updates_in
from clcuda.lang.passes.tiles.nodes import Steps, Tile, TileLoop, Unsupported, Update
from clcuda.lang.passes.tiles.products import as_product

# An integer parameter's value, or an array's shape.
Arguments = Mapping[ir.Var, Any]
_MOST_FOR_ONES = 1 << 27  # elements of a tile, where each argument is as small as can be


class Bounds:
    """The range of each integer in a loop, for the launches that have these `arguments`."""

    def __init__(self, loop: TileLoop, arguments: Arguments) -> None:
        self._arguments = arguments
        self._known = {var: Interval(n, n) for var, n in arguments.items() if type(n) is int}
        self._count(loop.indices, [ir.Ref(var.type, var) for var in loop.extents])
        changing = variables_assigned(loop.body)
        for node in walk(loop.body):
            if isinstance(node, ir.Let) and node.value and node.var not in changing:
                if is_integer(node.var.type):
                    self._known[node.var] = self.of(node.value)
            elif isinstance(node, Steps):
                self._count([node.index], [node.count])
            elif isinstance(node, Update):
                self._count(node.indices, node.counts)

    def _count(self, indices: Any, counts: Any) -> None:
        for index, count in zip(indices, counts, strict=True):
            self._known[index] = Interval(0, max(self.of(count).high - 1, 0))

    def of(self, value: ir.Expr) -> Interval:
        assert isinstance(value.type, Scalar)
        found = whole = Interval(*value.type.limits)
        match value:
            case ir.Const(_, number):
                found = Interval(number, number)
            case ir.Ref(_, var):
                found = self._known.get(var, whole)
            case ir.Dimension(_, array, axis):
                shape = self._arguments.get(array_of(array))
                found = Interval(shape[axis], shape[axis]) if shape else Interval(0, limits.EXTENT)
            case ir.Cast(_, inner) if is_integer(inner.type):
                found = self.of(inner)
            case ir.Select(_, _, then, otherwise):
                found = self.of(then) | self.of(otherwise)
            case ir.Op(_, "%negate", (inner,)):
                found = result_interval("-", Interval(0, 0), self.of(inner))
            case ir.Op(_, name, (a, b)) if name not in ("shl", "shr") or isinstance(b, ir.Const):
                found = result_interval(name, self.of(a), self.of(b))
        return found if found.is_within(whole) else whole


def measured(body: ir.Body) -> list[ir.Expr]:
    """The counts whose greatest values a lowering must know."""
    found: list[ir.Expr] = []
    for node in walk(body):
        if isinstance(node, Tile):
            found += node.extents
        elif isinstance(node, Update) and as_product(node):
            found += node.counts
    return list({key_of(x): x for x in found if not isinstance(x, ir.Const)}.values())


def require_bounded(loop: TileLoop) -> None:
    ones = {
        var: (1,) * var.type.rank if isinstance(var.type, Array) else 1
        for var in loop.program.entry.params
        if isinstance(var.type, Array) or is_integer(var.type)
    }
    bounds = Bounds(loop, ones)
    sizes = [node.extents for node in walk(loop.body) if isinstance(node, Tile)]
    for extents in (*sizes, *zip(measured(loop.body), strict=True)):
        if prod(bounds.of(extent).high for extent in extents) > _MOST_FOR_ONES:
            raise Unsupported("the size of a tile depends on the contents of an array")


def capacity(count: int) -> int:
    """`count` rounded up, so that launches of nearly the same sizes share their code."""
    step = max(1 << max(count.bit_length() - 2, 0), min(16, 1 << (count - 1).bit_length()))
    return max(-(-count // step) * step, 1)


def owners(loop: TileLoop, bounds: Bounds, array: ir.Var) -> dict[int, tuple[int, int]]:
    """The loop's axes along which passes that differ share no element of `array`.

    With each comes the array's axis that it cuts into strips, and their width.
    """
    changing = variables_assigned(loop.body)
    lets = [node for node in walk(loop.body) if isinstance(node, ir.Let)]
    definitions = {let.var: let.value for let in lets if let.var not in changing}

    def strips(index: Any) -> Iterator[tuple[ir.Var, float]]:
        """Each loop index and width for which `index` lies in that index's strip of the axis."""
        match index:
            case ir.Ref(_, var) if var in loop.indices:
                yield var, 1
            case ir.Ref(_, var):
                yield from strips(definitions.get(var))
            case ir.Op(_, "*", (ir.Ref(_, var), ir.Const(_, size))) if var in loop.indices:
                yield from [(var, size)] if size > 0 else []
            case ir.Op(_, "+", (ir.Ref() as start, rest)) if not _is_sum(
                definitions.get(start.var)
            ):
                within = bounds.of(rest)
                yield from (x for x in strips(start) if within.is_within(Interval(0, x[1] - 1)))

    places = [update.place for update in updates_in(loop.body)]
    accesses: list[Any] = [x for x in (*places, *loads(loop.body)) if array_of(x) is array]
    found = [
        {(axis, *strip) for axis, index in enumerate(x.indices) for strip in strips(index)}
        for x in accesses
    ]
    common = set.intersection(*found)
    pairs = [(loop.indices.index(var), (axis, int(width))) for axis, var, width in common]
    return dict(sorted(pairs))


def _is_sum(value: ir.Expr | None) -> bool:
    return isinstance(value, ir.Ref) or (isinstance(value, ir.Op) and value.name == "+")
