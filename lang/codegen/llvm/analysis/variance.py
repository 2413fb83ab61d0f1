"""Finds how each variable and each jump of a routine differs between threads."""

from __future__ import annotations

from typing import Any

from clcuda.lang.codegen.llvm.analysis import lattice
from clcuda.lang.codegen.llvm.analysis.lattice import LOADED, UNIFORM, VARYING, Level, Variance
from clcuda.lang.codegen.llvm.analysis.usage import Usage, root_of
from clcuda.lang.codegen.llvm.target import Layout
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.inlined import Exit, IndexCast, Label, Repeat, Routine, Scope
from clcuda.lang.ir.walk import children, variable_of, walk
from clcuda.lang.passes.fold import integer


class _Nest:
    """A body: the routine's, an arm of an `If`, or that of a `Scope` or `Repeat`."""

    def __init__(self, parent: _Nest | None, owner: ir.Node | None) -> None:
        self.parent: _Nest = parent or self
        self.owner = owner
        self.depth: int = parent.depth + 1 if parent else 0

    def common(self, other: _Nest) -> _Nest:
        while self is not other:
            self, other = (self.parent, other) if self.depth > other.depth else (self, other.parent)
        return self


class Variances:
    def __init__(self, routine: Routine, usage: Usage, layout: Layout) -> None:
        self._usage = usage
        self._layout = layout
        self.variables: dict[ir.Var, Variance] = {
            param: UNIFORM if param in usage.parameters else LOADED for param in routine.params
        }
        self.labels: dict[Label, Level] = {}
        self.blended: set[ir.Node] = set()  # assignments that must spare the inactive lanes
        self._memo: dict[ir.Node, Variance] = {}
        self._steps: list[tuple[Any, _Nest]] = []
        self._declared: dict[ir.Var, _Nest] = {}
        self._used_in: dict[ir.Var, _Nest] = {}
        self._collect(routine.body, _Nest(None, None))
        homes = {var: self._home(var) for var in self._used_in if var in self._declared}
        while self._advance(homes):
            self._memo.clear()

    def _collect(self, body: ir.Body, nest: _Nest) -> None:
        node: Any
        for node in body:
            if isinstance(node, Scope | Repeat):
                self.labels[node.label] = Level.BLOCK
                self._collect(node.body, _Nest(nest, node))
                continue
            for part in walk(node.test if isinstance(node, ir.If) else node):
                if isinstance(part, ir.Ref):
                    self._used_in[part.var] = self._used_in.get(part.var, nest).common(nest)
            if isinstance(node, ir.If):
                self._collect(node.then, _Nest(nest, node))
                self._collect(node.otherwise, _Nest(nest, node))
            elif isinstance(node, ir.Let | ir.Assign | Exit):
                self._steps.append((node, nest))
                if isinstance(node, ir.Let):
                    self._declared[node.var] = nest

    def _home(self, var: ir.Var) -> _Nest:
        """The innermost body whose lanes, once they have left it, never read `var` again.

        So the counter of a loop stays uniform although its lanes leave at different times.
        """
        home = nest = self._used_in[var]
        while nest.depth > self._declared[var].depth:
            if isinstance(nest.owner, Repeat):
                home = nest
            nest = nest.parent
        return home

    def _level(self, nest: _Nest) -> Level:
        owner: Any = nest.owner
        level = self.of(owner.test).level if isinstance(owner, ir.If) else self.labels[owner.label]
        return Level.LANE if level == Level.ROW else level

    def _advance(self, homes: dict[ir.Var, _Nest]) -> bool:
        changed = False
        for node, nest in self._steps:
            control = Level.BLOCK
            if isinstance(node, Exit):
                while getattr(nest.owner, "label", None) is not node.label:
                    control, nest = max(control, self._level(nest)), nest.parent
                changed |= control > self.labels[node.label]
                self.labels[node.label] = max(control, self.labels[node.label])
                continue
            var = node.var if isinstance(node, ir.Let) else variable_of(node.place)
            if var is None or self._usage.in_memory(var):
                continue
            value = self.of(node.value) if node.value else lattice.of_constant(0)
            if isinstance(node, ir.Assign):
                while nest.depth > homes[var].depth:
                    control, nest = max(control, self._level(nest)), nest.parent
                if control == Level.LANE:
                    self.blended.add(node)
                if isinstance(node.place, ir.Field):
                    value = lattice.of_any([value])
            old = self.variables.get(var)
            new = self.variables[var] = value.at_least(control).join(old or value)
            changed |= old is not None and new != old
        return changed

    def of(self, node: ir.Node) -> Variance:
        if node not in self._memo:
            found = self._derive(node)
            if found.level == Level.ROW and not found.stride and self._layout.segments == 1:
                found = found._replace(level=Level.GANG)
            self._memo[node] = found
        return self._memo[node]

    def _derive(self, node: ir.Node) -> Variance:
        usage, layout = self._usage, self._layout
        match node:
            case ir.Const():
                return UNIFORM if (value := integer(node)) is None else lattice.of_constant(value)
            case ir.Ref(_, var):
                return LOADED if var in usage.private else self.variables.get(var, UNIFORM)
            case ir.Coordinate(_, "thread-idx", axis):
                if layout.linear:
                    return VARYING
                return self._counting() if axis == 0 else Variance(Level.ROW, natural=True)
            case ir.Coordinate() | ir.Dimension():
                return Variance(Level.BLOCK, natural=True)
            case ir.Cast(_, value):
                return lattice.of_cast(node, self.of(value), layout.length)
            case IndexCast(_, value):
                return self.of(value)
            case ir.Select(_, test, then, otherwise):
                level = self.of(test).level
                if level == Level.ROW and usage.of_body((then, otherwise)).touches_memory:
                    level = Level.LANE
                return self.of(then).join(self.of(otherwise)).at_least(level)
            case ir.Call():
                return LOADED
            case ir.Op():
                return self._of_operation(node)
            case ir.Address():
                return self._of_address(root_of(node.place))
            case ir.Index(_, base) if not usage.is_direct(base):
                if usage.private_escapes or self.of(base).level > Level.GANG:
                    return LOADED
        found = lattice.of_any([self.of(child) for child in children(node)])
        return LOADED if isinstance(node, ir.Index) and found.level == Level.LANE else found

    def _of_address(self, place: ir.Node) -> Variance:
        """A pointer to private memory is the same in each lane, as the lanes are interleaved."""
        if not isinstance(place, ir.Index):
            return UNIFORM
        parts = place.indices if self._usage.is_direct(place.base) else children(place)
        found = lattice.of_any([self.of(part) for part in parts])
        return found if found.level <= Level.GANG else VARYING

    def _counting(self) -> Variance:
        length = self._layout.length
        return Variance(Level.ROW, int(length > 1), length, natural=True)

    def _of_operation(self, node: ir.Op) -> Variance:
        row = BUILTINS[node.name]
        if node.name == "lane-id":
            return self._counting()
        broadcast = node.name == "shfl" and self.of(node.args[1]).level <= Level.GANG
        if broadcast or row.cpu == "native:vote":
            return Variance(Level.GANG)
        if row.effect:
            return LOADED
        return lattice.of_operation(node, [self.of(a) for a in node.args], self._layout.length)
