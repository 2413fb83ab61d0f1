"""What functions do besides giving a value, and which arguments a program reads and writes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import Array, FixedArray, Pointer
from clcuda.lang.ir.walk import children, walk

# The traits that make a call more than an expression. The others are "coordinate" and "shared".
EFFECTS = frozenset({"write", "atomic", "warp", "barrier", "print", "assert", "parallel"})

Traits = dict[str, ir.Expr | ir.Stmt]  # each with a node that shows it
_STATEMENTS = {ir.Print: "print", ir.Assert: "assert", ir.Pfor: "parallel", ir.Preduce: "parallel"}


def own_traits(function: ir.Function) -> Traits:
    """The traits of a function's own statements, leaving out those of its callees."""
    found: Traits = {}
    trait: str | None
    for node in walk(function):
        if isinstance(node, ir.Op):
            trait = "coordinate" if node.name == "lane-id" else BUILTINS[node.name].effect
        elif isinstance(node, ir.Ref | ir.Let):
            trait = "shared" if node.var.space == "shared" else None
        elif isinstance(node, ir.Assign):
            var = storage_of(node.place)
            trait = "write" if var is None or var.space != "local" else None
        else:
            trait = "coordinate" if isinstance(node, ir.Coordinate) else _STATEMENTS.get(type(node))
        if trait is not None:
            found.setdefault(trait, node)  # type: ignore[arg-type]
    return found


def storage_of(place: ir.Expr) -> ir.Var | None:
    """The variable whose own storage holds `place`; None behind a pointer or an array argument."""
    place = _whole(place)
    if isinstance(place, ir.Index) and isinstance(place.base.type, FixedArray):
        place = place.base
    return place.var if isinstance(place, ir.Ref) else None


def _whole(place: ir.Expr) -> ir.Expr:
    while isinstance(place, ir.Field):
        place = place.value
    return place


def callees(function: ir.Function) -> list[str]:
    nodes = [node for node in walk(function) if isinstance(node, ir.Call | ir.Preduce)]
    return list(dict.fromkeys(n.function if isinstance(n, ir.Call) else n.combine for n in nodes))


def reachable(program: ir.Program, function: ir.Function) -> set[str]:
    """The keys of all that `function` calls, directly or not: its own too, if it is recursive."""
    reached, pending = set(), callees(function)
    while pending:
        if (key := pending.pop()) not in reached:
            reached.add(key)
            pending += callees(program.functions[key])
    return reached


def traits(program: ir.Program) -> dict[str, Traits]:
    """The traits of each function, with those of everything that it calls."""
    found = {key: own_traits(function) for key, function in program.functions.items()}
    calls = [(key, other) for key, f in program.functions.items() for other in callees(f)]
    while stale := [(key, other) for key, other in calls if found[other].keys() - found[key]]:
        for key, other in stale:
            found[key] = found[other] | found[key]
    return found


class Accesses(NamedTuple):
    read: frozenset[ir.Var]
    written: frozenset[ir.Var]


def accesses(program: ir.Program) -> Accesses:
    """The entry's pointer and array parameters, and the globals, that may be read and written."""
    analysis = _PointsTo(program)
    size = -1
    while size != analysis.size():
        size = analysis.size()
        analysis.visit(program.entry, ())
    visible = {*analysis.roots, *(item.var for item in program.globals)}
    read, written = [
        frozenset(
            x.var for x in objects if x.var in visible and x.outside == (x.var in analysis.roots)
        )
        for objects in (analysis.read, analysis.written)
    ]
    return Accesses(read, written)


class _Object(NamedTuple):
    """A variable's own storage or, if `outside`, the memory that an argument brings."""

    var: ir.Var
    outside: bool = False
    context: tuple[frozenset[_Object], ...] = ()


_Objects = frozenset[_Object]
_Context = tuple[_Objects, ...]


class _PointsTo:
    """Which objects each object may point at, whatever the order of statements.

    A function is analysed apart for each set of arguments that reach it, so that a helper called
    on an input and on an output does not make both look written.
    """

    def __init__(self, program: ir.Program) -> None:
        self.program = program
        self.roots = [p for p in program.entry.params if isinstance(p.type, Pointer | Array)]
        self.targets: defaultdict[object, set[_Object]] = defaultdict(set)
        self.read: set[_Object] = set()
        self.written: set[_Object] = set()
        self._visited: set[tuple[str, _Context]] = set()
        self._pending: list[tuple[ir.Function, _Context]] = []
        for root in self.roots:
            memory = _Object(root, True)
            self.targets[_Object(root)].add(memory)
            self.targets[memory].add(
                memory
            )  # what a pointer to pointers leads to counts as its own

    def size(self) -> int:
        return sum(map(len, self.targets.values()))

    def visit(self, entry: ir.Function, context: _Context) -> None:
        self._visited, self._pending = set(), [(entry, context)]
        while self._pending:
            function, context = self._pending.pop()
            pending: list[ir.Node] = [*function.body[::-1]]
            while pending:
                pending += list(self._step(pending.pop(), function, context))[::-1]

    def _step(self, node: ir.Node, function: ir.Function, context: _Context) -> Iterator[ir.Node]:
        """Records what `node` itself does, and gives the nodes under it that are evaluated."""
        if isinstance(node, ir.Assign | ir.Address):
            if isinstance(node, ir.Assign):
                objects = self._storage(node.place, context)
                self.written |= objects
                for target in objects:
                    self.targets[target] |= self._pointees(node.value, context)
                yield node.value
            yield from children(_whole(node.place))
            return
        if isinstance(node, ir.Ref | ir.Index):
            self.read |= self._storage(node, context)
        elif isinstance(node, ir.Let) and node.value is not None:
            self.targets[_variable(node.var, context)] |= self._pointees(node.value, context)
        elif isinstance(node, ir.Return) and node.value is not None:
            self.targets[function.name, context] |= self._pointees(node.value, context)
        elif isinstance(node, ir.Op) and node.args and BUILTINS[node.name].effect == "atomic":
            objects = self._pointees(node.args[0], context)
            self.read |= objects
            self.written |= objects
        elif isinstance(node, ir.Call):
            self._enter(node.function, node.args, context)
        elif isinstance(node, ir.Preduce):
            self._enter(node.combine, (), context)
        yield from children(node)

    def _enter(self, key: str, args: tuple[ir.Expr, ...], context: _Context) -> _Context:
        callee, given = self.program.functions[key], [self._pointees(x, context) for x in args]
        # Only arguments' memory tells contexts apart, which keeps their number finite.
        inner = tuple([frozenset(x for x in objects if x.outside) for objects in given])
        for param, objects in zip(callee.params, given, strict=False):
            self.targets[_variable(param, inner)] |= objects
        if (key, inner) not in self._visited:
            self._visited.add((key, inner))
            self._pending.append((callee, inner))
        return inner

    def _storage(self, place: ir.Expr, context: _Context) -> _Objects:
        place = _whole(place)
        if isinstance(place, ir.Ref):
            return frozenset([_variable(place.var, context)])
        return self._pointees(place.base, context) if isinstance(place, ir.Index) else frozenset()

    def _pointees(self, value: ir.Expr, context: _Context) -> _Objects:
        if isinstance(value.type, FixedArray):
            return self._storage(value, context)
        if not isinstance(value.type, Pointer | Array):
            return frozenset()
        if isinstance(value, ir.Address):
            return self._storage(value.place, context)
        if isinstance(value, ir.Select):
            return self._pointees(value.then, context) | self._pointees(value.otherwise, context)
        if isinstance(value, ir.Call):
            inner = self._enter(value.function, value.args, context)
            return frozenset(self.targets[value.function, inner])
        return frozenset(x for held in self._storage(value, context) for x in self.targets[held])


def _variable(var: ir.Var, context: _Context) -> _Object:
    return _Object(var, False, context if var.space == "local" else ())
