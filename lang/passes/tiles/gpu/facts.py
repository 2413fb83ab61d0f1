"""What is known of a pass's integers and arrays: sizes, multiples, and how subscripts move."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from math import gcd
from typing import Any, NamedTuple

from clcuda.lang.analysis.affine import slope
from clcuda.lang.analysis.variables import (
    contains,
    variables_changed,
    variables_declared,
    variables_used,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import long, substitute
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.types import BOOL, is_integer, power_above
from clcuda.lang.ir.walk import children, labels, variable_of, walk
from clcuda.lang.passes.tiles.accesses import updates_in
from clcuda.lang.passes.tiles.nodes import Pass, Storage, Tile, Update

_MOST_MULTIPLE = 1 << 16  # stands for that of zero


class Subscript(NamedTuple):
    """`start + step * index`, for the update's index number `axis`; or with None, just `start`."""

    axis: int | None
    step: int
    start: ir.Expr
    is_index: bool  # whether it is that index and no more


def subscripts(access: ir.Node, update: Update) -> list[Subscript] | None:
    """None unless each follows at most one of the update's indices, and no two the same."""
    if not (isinstance(access, ir.Index) and isinstance(access.base, ir.Ref)):
        return None
    if not variables_declared(update.body).isdisjoint(variables_used(access)):
        return None
    found: list[Subscript] = []
    for value in access.indices:
        named = [var for var in variables_used(value) if var in update.indices]
        if not named:
            found.append(Subscript(None, 0, value, False))
            continue
        axis, step = update.indices.index(named[0]), step_of(value, named[0])
        if len(named) > 1 or not step or axis in [x.axis for x in found]:
            return None
        start = substitute(value, {named[0]: long(0)})
        found.append(Subscript(axis, step, start, isinstance(value, ir.Ref)))
    return found


def step_of(value: ir.Expr, index: ir.Var) -> int | None:
    """How far an integer moves with each step of `index`, if that is a constant."""
    if index not in variables_used(value):
        return 0
    if not isinstance(value, ir.Op):
        return 1 if isinstance(value, ir.Ref) else None
    steps: list[Any] = [step_of(arg, index) for arg in value.args]
    return None if None in steps else slope(value, steps)


def elements(root: ir.Node | Iterable[ir.Node]) -> Iterator[tuple[ir.Var, ir.Index]]:
    """Each element under `root` of an array that is named there, with that array."""
    for node in walk(root):
        if isinstance(node, ir.Index) and isinstance(node.base, ir.Ref):
            yield node.base.var, node


def certain(update: Update) -> Iterator[ir.Index]:
    """The elements that it reads whatever any test says, by subscripts that read nothing."""
    pending: list[Any] = [update.value, *update.body[::-1]]
    while pending and not contains(node := pending.pop(), ir.Assert):
        if isinstance(node, ir.Index) and not contains(node.indices, (ir.Index, ir.Call)):
            yield from [node] if isinstance(node.base, ir.Ref) else []
        elif isinstance(node, ir.Select | ir.If):
            pending.append(node.test)
        elif not isinstance(node, ir.Loop):
            pending += children(node)[::-1]


def owner_of(element: Any) -> ir.Var:
    return element.base.var  # type: ignore[no-any-return]


class Facts:
    def __init__(self, work: Pass) -> None:
        self._work, nodes = work, list(walk(work.body))
        self.changed = variables_changed(work.body)
        self.tiles = {node.var: node.extents for node in nodes if isinstance(node, Tile)}
        self.definitions: dict[ir.Var, ir.Expr] = {}
        self.most: dict[ir.Var, int] = {}  # of the counts that this lowering makes
        self._keys: dict[ir.Node, int] = {}
        self._numbers: dict[Hashable, int] = {}
        self._multiples: dict[ir.Var, int] = {}
        for node in nodes:
            if isinstance(node, ir.Let):
                self.learn(node)

    def learn(self, let: ir.Let) -> None:
        is_exact = is_integer(let.var.type) or let.var.type == BOOL
        if is_exact and let.value and let.var not in self.changed and self.is_steady(let.value):
            self.definitions[let.var] = let.value

    def is_steady(self, value: ir.Expr) -> bool:
        """Whether `value` is the same wherever its variables are in scope, and cannot fail."""
        return not any(
            isinstance(node, ir.Index | ir.Call) or variable_of(node) in self.changed
            for node in walk(value)
        )

    def key(self, value: Any) -> int:
        """A number that is the same only for steady expressions that are equal."""
        if value not in self._keys:
            if isinstance(value, ir.Ref) and value.var in self.definitions:
                self._keys[value] = self.key(self.definitions[value.var])
            else:
                spelt = *labels(value), *map(self.key, children(value))
                self._keys[value] = self._numbers.setdefault(spelt, len(self._numbers))
        return self._keys[value]

    def is_same(self, a: ir.Expr, b: ir.Expr) -> bool:
        return self.key(a) == self.key(b) and self.is_steady(a) and self.is_steady(b)

    def capacity(self, count: ir.Expr) -> int | None:
        """A power of two that a count never exceeds."""
        if isinstance(count, ir.Ref) and count.var in self.most:
            return self.most[count.var]
        most = self._work.most(count) if (known := integer(count)) is None else known
        return None if most is None else power_above(most)

    def shape(self, tile: ir.Var) -> tuple[int, ...]:
        return tuple(self.capacity(extent) or 0 for extent in self.tiles[tile])

    def multiple(self, value: ir.Expr) -> int:
        """A power of two that divides an integer."""
        match value:
            case ir.Const(_, known):
                return gcd(int(known), _MOST_MULTIPLE)
            case ir.Ref(_, var) if var in self.definitions:
                if var not in self._multiples:
                    self._multiples[var] = self.multiple(self.definitions[var])
                return self._multiples[var]
            case ir.Op(_, "+" | "-" | "min" | "max" | "%negate", args):
                return min(map(self.multiple, args))
            case ir.Op(_, "*", (a, b)):
                return min(self.multiple(a) * self.multiple(b), _MOST_MULTIPLE)
            case ir.Select(_, _, a, b):
                return min(self.multiple(a), self.multiple(b))
            case ir.Cast(_, inner) if is_integer(inner.type):
                return self.multiple(inner)
        return self._work.multiple(value)

    def storage(self, array: ir.Var) -> Storage:
        """How an array lies. A tile's is that which it has if it stays in global memory."""
        if array in self.tiles:
            return Storage(len(self.tiles[array]) - 1, False, array)
        found = self._work.storage(array)
        return found._replace(name=(found.name,))

    def memories(self, root: ir.Node | Iterable[ir.Node]) -> set[Hashable]:
        """The names of the memory whose elements some code names."""
        return {self.storage(var).name for var, _ in elements(root)}

    def written(self, root: ir.Node) -> set[Hashable]:
        return {self.storage(owner_of(update.place)).name for update in updates_in(root)}

    def unit_subscript(self, access: ir.Expr, update: Update) -> Subscript | None:
        """The subscript by which an index of the update steps from each element to the next."""
        found = subscripts(access, update)
        axis = self.storage(owner_of(access)).unit_axis if found else None
        return found[axis] if found and axis is not None and found[axis].step == 1 else None

    def unit_axis(self, access: ir.Expr, update: Update) -> int | None:
        return found.axis if (found := self.unit_subscript(access, update)) else None

    def covers(self, access: ir.Node, update: Update) -> bool:
        """Whether the update's indices reach the whole of a tile by this element."""
        found = subscripts(access, update)
        if found is None or (var := owner_of(access)) not in self.tiles:
            return False
        return all(
            integer(extent) == 1
            if x.axis is None
            else x.is_index and (var in update.whole or self.is_same(update.counts[x.axis], extent))
            for x, extent in zip(found, self.tiles[var], strict=True)
        )
