"""Which memory a place lies in: as far as its spelling shows, and through pointers and calls."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from typing import Any, NamedTuple

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import Array, FixedArray, Pointer
from clcuda.lang.ir.walk import children


def root_of(place: ir.Node) -> ir.Node:
    """The variable or element that a place is, or is a field of."""
    while isinstance(place, ir.Field):
        place = place.value
    return place


def array_of(place: ir.Node) -> Any:
    """The variable that a place is, or is spelt as an element of; else None."""
    base = place.base if isinstance(place, ir.Index) else place
    return base.var if isinstance(base, ir.Ref) else None


def storage_of(place: ir.Node) -> ir.Var | None:
    """The variable whose own storage holds `place`; None behind a pointer or an array argument."""
    place = root_of(place)
    if isinstance(place, ir.Index) and isinstance(place.base.type, FixedArray):
        place = place.base
    return place.var if isinstance(place, ir.Ref) else None


class Memory(NamedTuple):
    """A variable's own storage or, if `is_argument`, the array that an entry's parameter names."""

    var: ir.Var
    is_argument: bool = False
    context: Context = ()


Memories = frozenset[Memory]
# Tells the calls of one function apart: the arguments' memory that each parameter may lead to.
Context = tuple[Memories, ...]


class PointsTo:
    """Which memory each pointer of a program may lead to, whatever the order of statements.

    Different parameters of the entry count as different memory. A function is analysed apart in
    each context, so that a helper called on an input and on an output does not make both look
    written. The entry's context is the empty one.
    """

    def __init__(self, program: ir.Program) -> None:
        self.read: set[Memory] = set()
        self.written: set[Memory] = set()
        # For each variable or element that is loaded or assigned, its memory in any context.
        self.places: defaultdict[ir.Node, set[Memory]] = defaultdict(set)
        self.updated: defaultdict[ir.Op, set[Memory]] = defaultdict(set)  # the same for atomics
        self._program = program
        self._targets: defaultdict[object, set[Memory]] = defaultdict(set)
        for param in program.entry.params:
            if isinstance(param.type, Pointer | Array):
                # What a pointer to pointers leads to counts as its own.
                memory = Memory(param, True)
                self._targets[Memory(param)], self._targets[memory] = {memory}, {memory}
        size = -1
        while size != (size := sum(map(len, self._targets.values()))):
            self._visited: set[tuple[str, Context]] = set()
            self._pending: list[tuple[ir.Function, Context]] = [(program.entry, ())]
            while self._pending:
                self._visit(*self._pending.pop())

    def storage(self, place: ir.Node, context: Context = ()) -> Memories:
        """The memory that `place` may lie in."""
        place = root_of(place)
        if isinstance(place, ir.Ref):
            return frozenset([_variable(place.var, context)])
        return self.pointees(place.base, context) if isinstance(place, ir.Index) else frozenset()

    def pointees(self, value: ir.Expr, context: Context = ()) -> Memories:
        """The memory that a pointer or an array may lead to; none for any other value."""
        if isinstance(value.type, FixedArray):
            return self.storage(value, context)
        if not isinstance(value.type, Pointer | Array):
            return frozenset()
        if isinstance(value, ir.Address):
            return self.storage(value.place, context)
        if isinstance(value, ir.Select):
            return self.pointees(value.then, context) | self.pointees(value.otherwise, context)
        if isinstance(value, ir.Call):
            inner = self.enter(value.function, value.args, context)
            return frozenset(self._targets[value.function, inner])
        return frozenset(x for held in self.storage(value, context) for x in self._targets[held])

    def targets_of(self, variables: Container[object]) -> set[Memory]:
        """The memory that some pointer or array variables may lead to, in any context."""
        held = (x for x in self._targets if isinstance(x, Memory) and x.var in variables)
        return {target for holder in held for target in self._targets[holder]}

    def enter(self, key: str, args: tuple[ir.Expr, ...], context: Context) -> Context:
        """The context of a function that is called with `args` from `context`."""
        callee, given = self._program.functions[key], [self.pointees(x, context) for x in args]
        # Only arguments' memory tells contexts apart, which keeps their number finite.
        inner = tuple([frozenset(x for x in memories if x.is_argument) for memories in given])
        for param, memories in zip(callee.params, given, strict=False):
            self._targets[_variable(param, inner)] |= memories
        if (key, inner) not in self._visited:
            self._visited.add((key, inner))
            self._pending.append((callee, inner))
        return inner

    def _visit(self, function: ir.Function, context: Context) -> None:
        pending: list[ir.Node] = [*function.body[::-1]]
        while pending:
            pending += list(self._step(pending.pop(), function, context))[::-1]

    def _step(self, node: ir.Node, function: ir.Function, context: Context) -> Iterator[ir.Node]:
        """Records what `node` itself does, and gives the nodes under it that are evaluated."""
        if isinstance(node, ir.Assign | ir.Address):
            if isinstance(node, ir.Assign):
                memories = self.storage(node.place, context)
                self.written |= memories
                self.places[root_of(node.place)] |= memories
                for memory in memories:
                    self._targets[memory] |= self.pointees(node.value, context)
                yield node.value
            yield from children(root_of(node.place))
            return
        if isinstance(node, ir.Ref | ir.Index):
            self.places[node] |= (memories := self.storage(node, context))
            self.read |= memories
        elif isinstance(node, ir.Let) and isinstance(node.value, ir.Allocate):
            self._targets[_variable(node.var, context)] |= {_variable(node.var, context)}
        elif isinstance(node, ir.Let) and node.value is not None:
            self._targets[_variable(node.var, context)] |= self.pointees(node.value, context)
        elif isinstance(node, ir.Return) and node.value is not None:
            self._targets[function.name, context] |= self.pointees(node.value, context)
        elif isinstance(node, ir.Op) and node.args and BUILTINS[node.name].effect == "atomic":
            memories = self.pointees(node.args[0], context)
            self.updated[node] |= memories
            self.read |= memories
            if node.name != "atomic-load":
                self.written |= memories
        elif isinstance(node, ir.Op) and node.name == "%copy-async":
            self.written |= self.pointees(node.args[0], context)
            self.read |= self.pointees(node.args[1], context)
        elif isinstance(node, ir.Call):
            self.enter(node.function, node.args, context)
        elif isinstance(node, ir.Preduce):
            self.enter(node.combine, (), context)
        yield from children(node)


def racing_memory(
    program: ir.Program, points_to: PointsTo | None = None
) -> Callable[[Memory], bool]:
    """Tells whether some memory may be an `allow-races` array."""
    declared = declared_racing(program)
    racing = (points_to or PointsTo(program)).targets_of(declared) if declared else set()

    def races(memory: Memory) -> bool:  # globals and shared arrays are declared by name
        by_name = not memory.is_argument and memory.var.space != "local"
        return memory in racing or (by_name and memory.var.name in declared)

    return races


def racing_places(program: ir.Program) -> set[ir.Node]:
    """The variables and elements, loaded or assigned, that may be in an `allow-races` array."""
    if not declared_racing(program):
        return set()
    races = racing_memory(program, points_to := PointsTo(program))
    return {place for place, memories in points_to.places.items() if any(map(races, memories))}


def declared_racing(program: ir.Program) -> set[object]:
    """The parameters, and the names of globals and shared arrays, under any `allow-races`."""
    functions = program.functions.values()
    return {item for f in functions for item in f.declarations.get("allow-races", ())}


def _variable(var: ir.Var, context: Context) -> Memory:
    return Memory(var, False, context if var.space == "local" else ())
