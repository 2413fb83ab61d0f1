"""What a piece of code reads and writes, and under which loops and tests."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from clcuda.lang.analysis.alias import PointsTo, root_of
from clcuda.lang.analysis.callgraph import reachable
from clcuda.lang.analysis.effects import is_atomic, traits
from clcuda.lang.analysis.variables import (
    variables_changed,
    variables_used,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import VOID, Array, Pointer
from clcuda.lang.ir.walk import children
from clcuda.lang.passes.parallelize.counted import Counted
from clcuda.lang.source import Span

Guard = Counted | tuple[ir.Expr, bool]  # a loop, or a test and whether it holds
_OUTPUT = ir.Var("the output", VOID)


class Access(NamedTuple):
    """With no `storage` it may be to anything; with no `indices`, to any part of it."""

    storage: ir.Var | None
    indices: tuple[ir.Expr, ...]
    writes: bool
    guards: tuple[Guard, ...]
    node: ir.Expr | ir.Stmt

    @property
    def span(self) -> Span:
        return self.node.span

    def may_meet(self, other: Access) -> bool:
        if None in (self.storage, other.storage):
            return self.writes or other.writes
        return self.storage is other.storage and (self.writes or other.writes)

    def __str__(self) -> str:
        span = self.span
        text = " ".join(span.source.text[span.start : span.end].split())
        if not text or len(text) > 60 or span.expansion or isinstance(self.node, ir.Ref):
            text = self.storage.name if self.storage else "memory"
        return f"the {'write' if self.writes else 'read'} of {text} at {span.line}:{span.column}"


class Accesses:
    def __init__(self, program: ir.Program) -> None:
        entry = program.entry
        self._program = program
        self._points_to = PointsTo(program)
        self._traits = traits(program)
        self.changing = variables_changed(entry)
        self._arguments = {var for var in entry.params if var not in self.changing}

    def of(self, nodes: Iterable[ir.Node], guards: tuple[Guard, ...] = ()) -> list[Access]:
        return [access for node in nodes for access in self._visit(node, guards)]

    def is_invariant(self, value: ir.Expr, body: ir.Body) -> bool:
        """Whether running `body` cannot change `value`."""
        writes = [access for access in self.of(body) if access.writes]
        return not any(read.may_meet(write) for read in self.of([value]) for write in writes)

    def _visit(self, node: ir.Node, guards: tuple[Guard, ...]) -> Iterator[Access]:
        match node:
            case Counted():
                yield from self.of(node.body, (*guards, node))
            case ir.If() | ir.Select():
                yield from self._visit(node.test, guards)
                for arm, holds in ((node.then, True), (node.otherwise, False)):
                    nodes = arm if isinstance(arm, tuple) else (arm,)
                    yield from self.of(nodes, (*guards, (node.test, holds)))
            case ir.Assign():
                yield from self._place(node.place, True, guards)
                yield from self._visit(node.value, guards)
            case ir.Ref() | ir.Index():
                yield from self._place(node, False, guards)
            case ir.Address():
                yield from self._place(node.place, True, guards)
            case _:
                yield from self._own(node, guards)
                yield from self.of(children(node), guards)

    def _own(self, node: ir.Node, guards: tuple[Guard, ...]) -> Iterator[Access]:
        match node:
            case ir.Print():
                yield Access(_OUTPUT, (), True, guards, node)
            case ir.Op(args=(target, *_)) if is_atomic(node):
                if not isinstance(target, ir.Address):
                    yield Access(self._storage(target), (), True, guards, node)
            case ir.Call():
                found = self._traits[node.function]
                writes = "write" in found or "atomic" in found
                if "print" in found:
                    yield Access(_OUTPUT, (), True, guards, node)
                for arg in node.args:
                    if isinstance(arg.type, Pointer | Array):
                        is_deep = isinstance(arg.type.element, Pointer)
                        storage = None if is_deep else self._storage(arg)
                        yield Access(storage, (), writes, guards, node)
                functions = self._program.functions
                for key in {node.function} | reachable(self._program, functions[node.function]):
                    for var in variables_used(functions[key]):
                        if var.space != "local":
                            yield Access(var, (), writes, guards, node)

    def _place(self, place: ir.Node, writes: bool, guards: tuple[Guard, ...]) -> Iterator[Access]:
        match place := root_of(place):
            case ir.Ref(_, var):
                if var in self.changing or var.space != "local":
                    yield Access(var, (), writes, guards, place)
            case ir.Index(_, base, indices):
                yield from self.of(children(place), guards)
                if not isinstance(base, ir.Table):
                    is_whole = isinstance(base, ir.Ref) and base.var in self._arguments
                    known = indices if is_whole else ()
                    yield Access(self._storage(base), known, writes, guards, place)
            case _:  # a field of a value that is no place
                yield from self._visit(place, guards)

    def _storage(self, pointer: ir.Expr) -> ir.Var | None:
        found = {memory.var for memory in self._points_to.pointees(pointer)}
        return found.pop() if len(found) == 1 else None
