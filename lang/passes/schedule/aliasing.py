"""Finds where one pass of a parallel loop could write, through one parameter, what another pass
uses through a second, if both were given the same array."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import product
from typing import Literal, NamedTuple

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Array, Pointer, Scalar
from clcuda.lang.ir.walk import children, variable_of, walk

Use = Literal["read", "write", "address"]


class _Touch(NamedTuple):
    """Equal numbers in `indices` stand for equal values."""

    use: Use
    indices: tuple[int, ...]


class _Frame:
    """One call's variables: the number of each value, and the parameters that each may name."""

    def __init__(self, function: ir.Function) -> None:
        places = [node.place for node in walk(function) if isinstance(node, ir.Assign | ir.Address)]
        self.changing = set(map(variable_of, places))
        self.numbers: dict[ir.Var, int] = {}
        self.roots: defaultdict[ir.Var, frozenset[ir.Var]] = defaultdict(frozenset)


class _Loop:
    def __init__(self, indices: Sequence[int]) -> None:
        self.indices = indices
        self.touches: defaultdict[ir.Var, set[_Touch]] = defaultdict(set)


class Aliasing:
    """The elements that each parallel loop of a program names, by parameter of the entry."""

    def __init__(self, program: ir.Program) -> None:
        self._program = program
        self._numbers: dict[Hashable, int] = {}
        self._loops: list[_Loop] = []
        self._active: list[str] = []
        self._visited: set[Hashable] = set()
        frame = _Frame(program.entry)
        frame.roots.update({param: frozenset([param]) for param in program.entry.params})
        self._visit(program.entry.body, frame, None)

    def conflict(
        self, written: ir.Var, shape: Sequence[int], other: ir.Var, other_shape: Sequence[int]
    ) -> bool:
        """Whether the order of passes could matter when the two parameters are one array."""
        for loop in self._loops:
            for ours, theirs in product(loop.touches[written], loop.touches[other]):
                # Addresses on both sides are atomics, whose order never was promised.
                if ours.use == "read" or ours.use == theirs.use == "address":
                    continue
                here, there = _long_axes(ours, shape), _long_axes(theirs, other_shape)
                agreed = {a for a, b in zip(here, there, strict=False) if a == b}
                if here != there and not agreed.issuperset(loop.indices):
                    return True
        return False

    def _visit(self, nodes: Iterable[ir.Node], frame: _Frame, loop: _Loop | None) -> None:
        for node in nodes:
            if isinstance(node, ir.Pfor | ir.Preduce):
                inner = _Loop([self._variable(var, frame) for var in node.indices])
                self._loops.append(inner)
                value = [node.value] if isinstance(node, ir.Preduce) else []
                self._visit([*node.body, *value], frame, inner)
            elif isinstance(node, ir.Assign):
                self._touch(node.place, "write", frame, loop)
                self._visit([node.value], frame, loop)
                if isinstance(node.place, ir.Ref):
                    frame.roots[node.place.var] |= _roots(node.value, frame)
            elif isinstance(node, ir.Address):
                self._touch(node.place, "address", frame, loop)
            elif isinstance(node, ir.Index):
                self._touch(node, "read", frame, loop)
            else:
                self._visit(children(node), frame, loop)
                if isinstance(node, ir.Let) and node.value is not None:
                    self._bind(node.var, node.value, frame, frame)
                elif isinstance(node, ir.Call):
                    self._call(node, frame, loop)

    def _touch(self, place: ir.Expr, use: Use, frame: _Frame, loop: _Loop | None) -> None:
        while isinstance(place, ir.Field):
            place = place.value
        self._visit(children(place), frame, loop)
        if loop and isinstance(place, ir.Index):
            indices = tuple([self._number(index, frame) for index in place.indices])
            for root in _roots(place.base, frame):
                loop.touches[root].add(_Touch(use, indices))

    def _call(self, call: ir.Call, caller: _Frame, loop: _Loop | None) -> None:
        given = tuple([(self._number(arg, caller), _roots(arg, caller)) for arg in call.args])
        key = call.function, given, loop
        if any(roots for _, roots in given) and key not in self._visited:
            self._visited.add(key)
            if call.function in self._active:
                return
            function = self._program.functions[call.function]
            frame = _Frame(function)
            for param, arg in zip(function.params, call.args, strict=True):
                self._bind(param, arg, frame, caller)
            self._active.append(call.function)
            self._visit(function.body, frame, loop)
            self._active.pop()

    def _bind(self, var: ir.Var, value: ir.Expr, frame: _Frame, source: _Frame) -> None:
        frame.roots[var] |= _roots(value, source)
        if var not in frame.changing:
            frame.numbers[var] = self._number(value, source)

    def _variable(self, var: ir.Var, frame: _Frame) -> int:
        if var in frame.numbers:
            return frame.numbers[var]
        return self._intern(var if var.space == "global" else (var, frame))

    def _number(self, value: ir.Node, frame: _Frame) -> int:
        if isinstance(value, ir.Ref):
            return self._variable(value.var, frame)
        if isinstance(value, ir.Cast) and _is_index(value) and _is_index(value.value):
            return self._number(value.value, frame)
        label = [getattr(value, name, None) for name in ("name", "function", "axis")]
        label.append(value.value if isinstance(value, ir.Const) else None)
        parts = [self._number(child, frame) for child in children(value)]
        return self._intern((type(value).__name__, *label, *parts))

    def _intern(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))


def _is_index(value: ir.Expr) -> bool:
    return isinstance(value.type, Scalar) and value.type.is_integer and value.type.size >= 4


def _roots(value: ir.Expr, frame: _Frame) -> frozenset[ir.Var]:
    if isinstance(value.type, Pointer | Array):
        if isinstance(value, ir.Ref):
            return frame.roots[value.var]
        if isinstance(value, ir.Select):
            return _roots(value.then, frame) | _roots(value.otherwise, frame)
    return frozenset()


def _long_axes(touch: _Touch, shape: Sequence[int]) -> Sequence[int]:
    """Along an axis of one element, all indices are equal."""
    if len(shape) != len(touch.indices):
        return touch.indices
    return tuple([index for index, size in zip(touch.indices, shape, strict=True) if size > 1])
