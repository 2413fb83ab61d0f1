"""Facts about flattened code: which variables live in memory, and what each node costs and does."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from clcuda.lang.analysis.alias import storage_of
from clcuda.lang.analysis.variables import Code, variables_assigned, variables_declared
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.inlined import Exit, Label, Repeat, Routine, Scope
from clcuda.lang.ir.types import Array, FixedArray, Pointer
from clcuda.lang.ir.walk import children, variable_of, walk

_BLOCK_WEIGHT = 30


class Summary(NamedTuple):
    size: int
    weight: int  # the size, with much more for what makes a basic block
    touches_memory: bool  # or has another effect: either way it needs a live lane
    loops: bool
    barrier: bool
    exits: frozenset[Label]  # of constructs outside the code


def mentioned(code: Code) -> dict[ir.Var, None]:
    """The variables that `code` declares or names, in order."""
    return {node.var: None for node in walk(code) if isinstance(node, ir.Ref | ir.Let)}


def written(code: Code) -> set[ir.Var]:
    return variables_declared(code) | variables_assigned(code)


def needed_definitions(definitions: Sequence[ir.Let], code: Code) -> list[ir.Let]:
    """Those that `code` uses, directly or through later ones."""
    needed = mentioned(code)
    for definition in reversed(definitions):
        if definition.var in needed:
            needed |= mentioned(definition)
    return [definition for definition in definitions if definition.var in needed]


class Usage:
    def __init__(self, routines: list[Routine], interleaved: Container[ir.Node] = ()) -> None:
        """The `interleaved` loops are treated as if each held a barrier."""
        self.parameters = frozenset(routines[0].params)
        self.interleaved = interleaved
        self.assigned: set[ir.Var] = set()
        self.private: set[ir.Var] = set()  # locals that live in memory
        self.private_escapes = False  # whether a pointer may lead to one of them
        self.shares_memory = False
        self._summaries: dict[ir.Node, Summary] = {}
        in_place: set[ir.Node] = set()
        for node in walk(routines):
            if isinstance(node, ir.Assign) and (var := variable_of(node.place)):
                self.assigned.add(var)
            elif isinstance(node, ir.Ref):
                self.shares_memory |= node.var.space == "shared"
            elif isinstance(node, ir.Let) and isinstance(node.var.type, FixedArray):
                self.private.add(node.var)
            elif isinstance(node, ir.Op) and BUILTINS[node.name].effect == "atomic":
                in_place.update(node.args[:1])
            elif isinstance(node, ir.Address):
                var = storage_of(node.place)
                if var and var.space == "local":
                    self.private.add(var)
                    self.private_escapes |= node not in in_place
        self.callees = {routine.name: routine for routine in routines[1:]}

    def in_memory(self, var: ir.Var) -> bool:
        return var in self.private or (var.space != "local" and var not in self.parameters)

    def is_direct(self, base: ir.Expr) -> bool:
        """Whether the base of an `Index` names its array, and is not just any pointer."""
        if not isinstance(base.type, Pointer):
            return True
        return isinstance(base, ir.Ref) and base.var in self.parameters

    def is_load(self, node: ir.Node) -> bool:
        if isinstance(node, ir.Ref):
            return self.in_memory(node.var) and not isinstance(node.type, FixedArray | Array)
        return isinstance(node, ir.Index)

    def of(self, node: ir.Node) -> Summary:
        if isinstance(node, ir.Check):  # its cost is counted with the access
            return self.of(node.index)
        if node not in self._summaries:
            size, weight, touches_memory, loops, barrier, exits = self.of_body(children(node))
            effect = BUILTINS[node.name].effect if isinstance(node, ir.Op) else None
            if isinstance(node, Exit):
                exits = frozenset([node.label])
            elif isinstance(node, Scope | Repeat):
                exits -= {node.label}
            acts = effect or isinstance(node, ir.Call | ir.Print | ir.Assert)
            declares_memory = isinstance(node, ir.Let) and node.var in self.private
            self._summaries[node] = Summary(
                size + 1,
                weight + (_BLOCK_WEIGHT if acts or isinstance(node, ir.If | ir.Index) else 1),
                touches_memory or bool(acts) or declares_memory or self.is_load(node),
                loops or isinstance(node, Repeat),
                barrier or effect == "barrier" or node in self.interleaved,
                exits,
            )
        return self._summaries[node]

    def of_body(self, body: Iterable[ir.Node]) -> Summary:
        size, touches_memory, loops, barrier, exits = 0, False, False, False, frozenset[Label]()
        weight = 0
        for node in body:
            part = self.of(node)
            size += part.size
            weight += part.weight
            touches_memory |= part.touches_memory
            loops |= part.loops
            barrier |= part.barrier
            exits = exits | part.exits if part.exits else exits
        return Summary(size, weight, touches_memory, loops, barrier, exits)
