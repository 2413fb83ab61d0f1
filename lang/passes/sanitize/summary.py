"""Inlines a kernel and sums up how it uses each array, whatever the arguments will be."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from math import gcd
from typing import Any

from clcuda.lang.analysis.alias import declared_racing
from clcuda.lang.analysis.callgraph import recursive
from clcuda.lang.analysis.effects import accesses
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Exit, Repeat, Routine, Scope, Shape
from clcuda.lang.ir.layout import leaves, size_of, split_fields
from clcuda.lang.ir.types import Array, FixedArray, Pointer
from clcuda.lang.ir.walk import walk
from clcuda.lang.passes.inline.flatten import flatten
from clcuda.lang.passes.sanitize.accesses import Access, AccessMarker, Kind


@dataclass
class Use:
    """`cell_size` is the most bytes that one cell of shadow memory can stand for."""

    cell_size: int
    kinds: set[Kind] = field(default_factory=set)
    may_race: bool = False  # by declaration
    escapes: bool = False


def can_conflict(kinds: set[Kind] | frozenset[Kind]) -> bool:
    return any(one.races_with(other) for one in kinds for other in kinds)


def element_of(var: ir.Var) -> Any:
    """What an array, or each array of a list, is made of; a lone variable's own type."""
    type_: Any = var.type
    if isinstance(type_, FixedArray | Array):
        return type_.element
    while isinstance(type_, Pointer) and var.space == "global":
        type_ = type_.element
    return type_


def is_sized_at_launch(var: ir.Var) -> bool:
    return isinstance(var.type, FixedArray) and not var.type.shape


def is_operation(node: ir.Node, name: str) -> bool:
    return isinstance(node, ir.Eval) and isinstance(node.value, ir.Op) and node.value.name == name


class Summary:
    """`inputs` are the inlined kernel's parameters, then the globals that live in blocks."""

    def __init__(self, program: ir.Program, block: Shape) -> None:
        code = flatten(program, block, expands_powers=False)  # a fault is the power's own
        marker = AccessMarker(code.routines)
        self.program, self.block, self.uses_warps = program, block, code.uses_warps
        self.recursive = bool(recursive(program))
        self.routines: list[Routine] = marker.routines
        stored = [item.var for item in program.globals if item.var.space == "global"]
        self.inputs = (*self.routines[0].params, *stored)
        nodes = list(walk(self.routines))
        self.has_barriers = any(is_operation(node, "syncthreads") for node in nodes)
        self.syncs_warps = any(is_operation(node, "syncwarp") for node in nodes)
        accesses = [node for node in nodes if isinstance(node, Access)]
        self.indirect = {access.kind for access in accesses if access.var is None}
        self.uses: dict[ir.Var, Use] = {}
        for access in accesses:
            if access.var:
                use = self._use(access.var)
                use.kinds.add(access.kind)
                use.cell_size = gcd(
                    use.cell_size, split_fields(access.place)[1], size_of(access.place.type)
                )
        if self.indirect:
            self._follow_pointers(list(marker.escaped))
        names = declared_racing(program)
        for var, use in self.uses.items():
            by_name = var.name in names and var not in self.routines[0].params
            use.may_race = by_name or var in marker.allowed
        self.race_free = _BarrierIntervals(self.routines).race_free(self.uses)

    def _use(self, var: ir.Var) -> Use:
        return self.uses.setdefault(var, Use(element_of(var).size))

    def _follow_pointers(self, escaped: list[ir.Var]) -> None:
        read, written = accesses(self.program)
        declared = dict(zip(self.routines[0].params, self.program.entry.params, strict=True))
        for var in escaped:
            use, original = self._use(var), declared.get(var, var)
            for kind in self.indirect:
                if var.space == "shared" or original in (read if kind.only_reads else written):
                    use.kinds.add(kind)
            use.escapes = True
            use.cell_size = gcd(use.cell_size, *(leaf.size for _, leaf in leaves(element_of(var))))


class _BarrierIntervals:
    """Parts the code into intervals such that only a barrier leads from one to another."""

    def __init__(self, routines: list[Routine]) -> None:
        self._parents: dict[object, object] = {}
        self._accesses: list[tuple[Access, object]] = []
        self._visit(routines[0].body, "start")
        for routine in routines[1:]:
            self._visit(routine.body, "called")

    def _find(self, interval: object) -> object:
        while interval in self._parents:
            interval = self._parents[interval]
        return interval

    def _join(self, one: object, other: object) -> object:
        one, other = self._find(one), self._find(other)
        if one is not other:
            self._parents[other] = one
        return one

    def _visit(self, body: ir.Body, interval: object) -> object:
        node: Any
        for node in body:
            if isinstance(node, Access):
                self._accesses.append((node, interval))
            elif isinstance(node, ir.If):
                ends = (self._visit(arm, interval) for arm in (node.then, node.otherwise))
                interval = self._join(*ends)
            elif isinstance(node, Scope):
                interval = self._join(node.label, self._visit(node.body, interval))
            elif isinstance(node, Repeat):
                self._join(interval, self._visit(node.body, interval))
                interval = node.label
            elif isinstance(node, Exit):
                self._join(interval, node.label)
                interval = object()
            elif is_operation(node, "syncthreads"):
                interval = object()
            elif isinstance(getattr(node, "value", None), ir.Call):
                self._join(interval, "called")
        return interval

    def race_free(self, uses: dict[ir.Var, Use]) -> set[Access]:
        """The accesses of shared memory that nothing in their interval could race with."""
        groups: defaultdict[object, list[Access]] = defaultdict(list)
        for access, interval in self._accesses:
            if access.var and access.var.space == "shared" and not uses[access.var].escapes:
                groups[access.var, self._find(interval)].append(access)
        safe = (group for group in groups.values() if not can_conflict({t.kind for t in group}))
        return {access for group in safe for access in group}
