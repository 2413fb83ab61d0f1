"""Inlines a kernel and sums up how it uses each array, whatever the arguments will be."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from math import gcd
from typing import Any

from clcuda.lang.analysis.callgraph import recursive
from clcuda.lang.analysis.effects import accesses
from clcuda.lang.codegen.llvm.emit.values import leaves
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Exit, Repeat, Routine, Scope, Shape
from clcuda.lang.ir.types import Array, FixedArray, Pointer, Struct
from clcuda.lang.ir.walk import walk
from clcuda.lang.passes.inline.flatten import flatten
from clcuda.lang.passes.sanitize.accesses import Kind, Marker, Touch


@dataclass
class Use:
    """`grain` is the most bytes that one cell of shadow memory can stand for."""

    grain: int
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


def size_of(holder: ir.Var | ir.Expr) -> int:
    return getattr(holder.type, "size", 0)


def is_sized_at_launch(var: ir.Var) -> bool:
    return isinstance(var.type, FixedArray) and not var.type.shape


def split_fields(place: Any) -> tuple[Any, int]:
    """The element or variable that holds `place`, and how many bytes into it that lies."""
    offset = 0
    while isinstance(place, ir.Field):
        struct = place.value.type
        assert isinstance(struct, Struct)
        offset += struct.offsets[struct.position(place.name)]
        place = place.value
    return place, offset


def is_operation(node: ir.Node, name: str) -> bool:
    return isinstance(node, ir.Eval) and isinstance(node.value, ir.Op) and node.value.name == name


class Survey:
    """`inputs` are the inlined kernel's parameters, then the globals that live in blocks."""

    def __init__(self, program: ir.Program, block: Shape) -> None:
        code = flatten(program, block)
        marker = Marker(code.routines)
        self.program, self.block, self.uses_warps = program, block, code.uses_warps
        self.recursive = bool(recursive(program))
        self.routines: list[Routine] = marker.routines
        stored = [item.var for item in program.globals if item.var.space == "global"]
        self.inputs = (*self.routines[0].params, *stored)
        nodes = list(walk(self.routines))
        self.has_barriers = any(is_operation(node, "syncthreads") for node in nodes)
        self.syncs_warps = any(is_operation(node, "syncwarp") for node in nodes)
        touches = [node for node in nodes if isinstance(node, Touch)]
        self.indirect = {touch.kind for touch in touches if touch.var is None}
        self.uses: dict[ir.Var, Use] = {}
        for touch in touches:
            if touch.var:
                use = self._use(touch.var)
                use.kinds.add(touch.kind)
                use.grain = gcd(use.grain, split_fields(touch.place)[1], size_of(touch.place))
        if self.indirect:
            self._follow_pointers(list(marker.escaped))
        declared = [f.declarations.get("allow-races", ()) for f in program.functions.values()]
        names = {item for items in declared for item in items if isinstance(item, str)}
        for var, use in self.uses.items():
            by_name = var.name in names and var not in self.routines[0].params
            use.may_race = by_name or var in marker.allowed
        self.uncontested = _Stretches(self.routines).uncontested(self.uses)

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
            use.grain = gcd(use.grain, *(leaf.size for _, leaf in leaves(element_of(var))))


class _Stretches:
    """Parts the code into stretches such that only a barrier leads from one to another."""

    def __init__(self, routines: list[Routine]) -> None:
        self._parents: dict[object, object] = {}
        self._touches: list[tuple[Touch, object]] = []
        self._visit(routines[0].body, "start")
        for routine in routines[1:]:
            self._visit(routine.body, "called")

    def _find(self, stretch: object) -> object:
        while stretch in self._parents:
            stretch = self._parents[stretch]
        return stretch

    def _join(self, one: object, other: object) -> object:
        one, other = self._find(one), self._find(other)
        if one is not other:
            self._parents[other] = one
        return one

    def _visit(self, body: ir.Body, stretch: object) -> object:
        node: Any
        for node in body:
            if isinstance(node, Touch):
                self._touches.append((node, stretch))
            elif isinstance(node, ir.If):
                ends = (self._visit(arm, stretch) for arm in (node.then, node.otherwise))
                stretch = self._join(*ends)
            elif isinstance(node, Scope):
                stretch = self._join(node.label, self._visit(node.body, stretch))
            elif isinstance(node, Repeat):
                self._join(stretch, self._visit(node.body, stretch))
                stretch = node.label
            elif isinstance(node, Exit):
                self._join(stretch, node.label)
                stretch = object()
            elif is_operation(node, "syncthreads"):
                stretch = object()
            elif isinstance(getattr(node, "value", None), ir.Call):
                self._join(stretch, "called")
        return stretch

    def uncontested(self, uses: dict[ir.Var, Use]) -> set[Touch]:
        """The touches of shared memory that nothing in their stretch could race with."""
        groups: defaultdict[object, list[Touch]] = defaultdict(list)
        for touch, stretch in self._touches:
            if touch.var and touch.var.space == "shared" and not uses[touch.var].escapes:
                groups[touch.var, self._find(stretch)].append(touch)
        calm = (group for group in groups.values() if not can_conflict({t.kind for t in group}))
        return {touch for group in calm for touch in group}
