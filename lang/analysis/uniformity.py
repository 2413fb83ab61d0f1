"""How each value, branch and loop differs between the threads of a block.

A value varies if it is made from one that does, or if it is assigned under a branch or in a loop
that the threads take differently. Both plain and inlined code can be analysed.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from clcuda.lang import limits
from clcuda.lang.analysis import variance
from clcuda.lang.analysis.variance import LOADED, UNIFORM, VARYING, Level, Variance
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.inlined import Exit, IndexCast, Label, Repeat, Routine, Scope
from clcuda.lang.ir.walk import children, variable_of, walk

_VOTES = ("ballot", "warp-any", "warp-all")

Target = Label | ir.Loop  # what a jump leaves


class _Nest:
    """A body: a function's, an arm of an `If`, or that of a `Loop`, `Scope` or `Repeat`."""

    def __init__(self, parent: _Nest | None = None, owner: Any = None) -> None:
        self.parent: _Nest = parent or self
        self.owner = owner
        self.target: Any = owner if isinstance(owner, ir.Loop) else getattr(owner, "label", None)
        self.depth: int = parent.depth + 1 if parent else 0

    def common(self, other: _Nest) -> _Nest:
        while self is not other:
            self, other = (self.parent, other) if self.depth > other.depth else (self, other.parent)
        return self

    def loops(self) -> list[ir.Loop]:
        """The loops around this body, innermost first."""
        own = [self.owner] if isinstance(self.owner, ir.Loop) else []
        return own + self.parent.loops() if self.depth else []


class Uniformity:
    """Assumes the least: whatever comes from memory, a call or a thread's index may differ.

    A subclass that knows more of its device overrides `derive` and the other hooks. Calls of
    `functions` are followed into their parameters. `given` describes the entry's parameters, where
    they are not uniform.
    """

    length = 1  # how many neighbouring lanes a stride counts along
    # Whether lanes that have left a loop take no further part in it, so that its counter, if they
    # never read it again, stays uniform although they leave at different times.
    masks_loops = False

    def __init__(
        self,
        entry: ir.Function | Routine,
        functions: Mapping[str, ir.Function] | None = None,
        given: Mapping[ir.Var, Variance] | None = None,
    ) -> None:
        self.variables = dict(given or {})
        self.labels: dict[Target, Level] = {}  # how differently the threads leave each
        self.blended: set[ir.Node] = set()  # assignments that must spare the inactive lanes
        self._functions = functions or {}
        self._memo: dict[ir.Node, Variance] = {}
        self._steps: list[tuple[Any, _Nest]] = []
        self._addressed: set[ir.Var | None] = set()
        self._declared: dict[ir.Var, _Nest] = {}
        self._used_in: dict[ir.Var, _Nest] = {}
        for function in {entry: None} | dict.fromkeys(self._functions.values()):
            self._collect(function.body, _Nest(), is_entry=function is entry)
        self._homes = {var: self._home(var) for var in self._declared}
        while sum([self._advance(node, nest) for node, nest in self._steps]):
            self._memo.clear()

    def of(self, node: ir.Node) -> Variance:
        if node not in self._memo:
            self._memo[node] = self.derive(node)
        return self._memo[node]

    def varies(self, node: ir.Node) -> bool:
        """Whether a value may differ between lanes that run together."""
        return self.of(node).level > Level.GANG

    def is_divergent(self, loop: Target) -> bool:
        """Whether lanes that enter a loop together may part within it."""
        return self.labels[loop] > Level.GANG

    def in_memory(self, var: ir.Var) -> bool:
        """Whether a variable may change other than by its assignments."""
        return var.space != "local" or var in self._addressed

    def derive(self, node: ir.Node) -> Variance:
        """The variance of an expression, from that of its operands."""
        match node:
            case ir.Const():
                return UNIFORM if (value := integer(node)) is None else variance.of_constant(value)
            case ir.Ref(_, var):
                return LOADED if self.in_memory(var) else self.variables.get(var, UNIFORM)
            case ir.Coordinate(_, "thread-idx") | ir.Op(_, "lane-id"):
                return VARYING
            case ir.Coordinate(_, "block-dim"):
                return Variance(Level.BLOCK, most=limits.BLOCK_THREADS)
            case ir.Coordinate(_, _, axis):  # the CPU compiles anew for a larger grid
                return Variance(Level.BLOCK, most=min(limits.GRID[axis], limits.USUAL_BLOCKS - 1))
            case ir.Dimension(_, array):
                return self.of(array)._replace(most=limits.EXTENT)
            case ir.Cast(_, value):
                return variance.of_cast(node, self.of(value), self.length)
            case IndexCast(_, value) | ir.Check(_, value):
                return self.of(value)
            case ir.Select(_, test, then, otherwise):
                return self.of(then).join(self.of(otherwise)).at_least(self.of(test).level)
            case ir.Index() | ir.Address() | ir.Call():
                return LOADED
            case ir.Op(_, name) if BUILTINS[name].effect:
                return Variance(Level.GANG) if name in _VOTES else LOADED
            case ir.Op(_, _, args):
                return variance.of_operation(node, [self.of(arg) for arg in args], self.length)
        return variance.of_any([self.of(child) for child in children(node)])

    def _collect(self, body: ir.Body, nest: _Nest, is_entry: bool) -> None:
        """Lists what can make a variable or a loop vary, with the body that it stands in."""
        node: Any
        for node in body:
            assert not isinstance(node, ir.Pfor | ir.Preduce), "parallel loops are lowered first"
            if isinstance(node, Scope | Repeat | ir.Loop):
                inner = _Nest(nest, node)
                self.labels[inner.target] = Level.BLOCK
                if isinstance(node, ir.Loop):
                    leave = ir.If(node.test, (), (ir.Break(),))
                    self._collect((leave, *node.body, *node.step), inner, is_entry)
                else:
                    self._collect(node.body, inner, is_entry)
                continue
            self._note_uses(node.test if isinstance(node, ir.If) else node, nest)
            match node:
                case ir.If():
                    self._collect(node.then, _Nest(nest, node), is_entry)
                    self._collect(node.otherwise, _Nest(nest, node), is_entry)
                case ir.Let() | ir.Assign():
                    self._steps.append((node, nest))
                    if isinstance(node, ir.Let):
                        self._declared[node.var] = nest
                case Exit():
                    self._steps.append((node.label, nest))
                case ir.Break() | ir.Continue():
                    self._steps.append((nest.loops()[0], nest))
                case ir.Return() if not is_entry:  # a thread that has finished is not waited for
                    self._steps += [(loop, nest) for loop in nest.loops()]

    def _note_uses(self, root: ir.Node, nest: _Nest) -> None:
        for node in walk(root):
            if isinstance(node, ir.Ref) and self.masks_loops:
                self._used_in[node.var] = self._used_in.get(node.var, nest).common(nest)
            elif isinstance(node, ir.Address):
                self._addressed.add(variable_of(node.place))
            elif isinstance(node, ir.Call) and node.function in self._functions:
                self._steps.append((node, nest))

    def _home(self, var: ir.Var) -> int:
        """The depth of the innermost body whose lanes, once they have left it, never read `var`."""
        declared = self._declared[var]
        home = nest = self._used_in.get(var, declared)
        while nest.depth > declared.depth:
            if isinstance(nest.owner, Repeat | ir.Loop):
                home = nest
            nest = nest.parent
        return home.depth

    def _control(self, nest: _Nest) -> Level:
        """How differently the threads enter and leave one body."""
        level = self.labels[nest.target] if nest.target else self.of(nest.owner.test).level
        return Level.LANE if level == Level.ROW else level

    def _advance(self, node: Any, nest: _Nest) -> bool:
        """Takes one step into account, and says whether that changed what was known."""
        control = Level.BLOCK
        if isinstance(node, Target):
            while nest.target is not node:
                control, nest = max(control, self._control(nest)), nest.parent
            before, self.labels[node] = self.labels[node], max(control, self.labels[node])
            return control > before
        if isinstance(node, ir.Call):
            pairs = zip(self._functions[node.function].params, node.args, strict=True)
            return any([self._join(param, self.of(arg), UNIFORM) for param, arg in pairs])
        var = node.var if isinstance(node, ir.Let) else variable_of(node.place)
        if var is None or self.in_memory(var):
            return False
        value = self.of(node.value) if node.value else variance.of_constant(0)
        if isinstance(node, ir.Let):
            return self._join(var, value, value)
        while nest.depth > self._homes.get(var, 0):
            control, nest = max(control, self._control(nest)), nest.parent
        if control == Level.LANE:
            self.blended.add(node)
        if isinstance(node.place, ir.Field):
            value = variance.of_any([value])
        return self._join(var, value.at_least(control), UNIFORM)

    def _join(self, var: ir.Var, value: Variance, at_first: Variance) -> bool:
        old = self.variables.get(var, at_first)
        new = self.variables[var] = value.join(old)
        return new != old
