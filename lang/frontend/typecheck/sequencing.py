"""Collects a function's statements, and keeps evaluation in left-to-right order.

An IR expression has no effects and is evaluated where it is finally used. So when a later operand
emits an effect, each earlier operand that the effect could change is saved, back where it stood.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from clcuda.lang import limits
from clcuda.lang.analysis.alias import root_of
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.typecheck.compounds import is_compound, is_fixed, map_parts, parts_of
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind
from clcuda.lang.ir.types import VOID, Array, FixedArray
from clcuda.lang.ir.walk import children, replace, variable_of
from clcuda.lang.source import Span


class Mark(NamedTuple):
    """A moment in the current block."""

    position: int
    clock: int


class Sequencer:
    def __init__(self) -> None:
        self.out: list[ir.Stmt] = []
        self.addressed: set[str] = set()  # names of the variables that may have a pointer to them
        self.bound: dict[ir.Var, ir.Expr] = {}  # variables that only name a compound or a place
        self._clock = 0
        self.memory_changed = 0
        self._assigned: dict[ir.Var, int] = {}
        self._depths: dict[ir.Node, int] = {}
        self._temporaries: set[ir.Var] = set()
        self._nesting = 0

    def emit(self, statement: ir.Stmt) -> None:
        self.out.append(statement)

    @contextmanager
    def block(self, span: Span) -> Iterator[list[ir.Stmt]]:
        """Gathers what is emitted inside it."""
        if self._nesting >= limits.BLOCK_NESTING:
            limit = limits.BLOCK_NESTING
            raise CompileError(f"branches and loops nest deeper than the limit of {limit}", span)
        outer, self.out = self.out, []
        self._nesting += 1
        try:
            yield self.out
        finally:
            self._nesting -= 1
            self.out = outer

    def declare(self, name: str, value: ir.Expr, span: Span) -> ir.Var:
        """A new variable that holds `value`."""
        var = ir.Var(name, value.type, "local", span)
        if is_compound(value):
            self.bound[var] = self.held(value, name)
            return var
        last = self.out[-1] if self.out else None
        is_temporary = isinstance(value, ir.Ref) and value.var in self._temporaries
        if is_temporary and isinstance(last, ir.Let) and last.var is variable_of(value):
            self.out[-1] = ir.Let(var, last.value, span)
        else:
            self.emit(ir.Let(var, value, span))
        return var

    def temporary(self, value: ir.Expr, name: str = "value") -> ir.Ref:
        made: Any = self.held(value, name) if is_compound(value) else bind(self.out, name, value)
        return made  # type: ignore[no-any-return]

    def held(self, value: ir.Expr, name: str = "value") -> ir.Expr:
        """`value` as it is now, whatever is assigned later."""
        if is_fixed(value):
            return value
        if is_compound(value):
            return map_parts(value, lambda part: self.held(part, name))
        return self.temporary(value, name)

    def share(self, value: ir.Expr) -> ir.Expr:
        """`value` in a form that is cheap to use twice."""
        if is_compound(value):
            return value if is_fixed(value) else map_parts(value, self.share)
        return self.temporary(value) if children(value) else value

    def share_place(self, place: ir.Expr) -> ir.Expr:
        if isinstance(place, ir.Field):
            return replace(place, value=self.share_place(place.value))
        if isinstance(place, ir.Index):
            indices = [self.share(i) if self._depth(i) > 3 else i for i in place.indices]
            return replace(place, indices=tuple(indices))
        return place

    def shallow(self, value: ir.Expr) -> ir.Expr:
        """`value`, through a temporary if it has grown too deep for the back ends."""
        return self.temporary(value) if self._depth(value) > limits.EXPRESSION_DEPTH else value

    def _depth(self, node: ir.Node) -> int:
        if node not in self._depths:
            self._depths[node] = 1 + max([self._depth(c) for c in children(node)], default=0)
        return self._depths[node]

    def assign(self, place: ir.Expr, value: ir.Expr, span: Span) -> None:
        var = variable_of(place)
        if var is None or self._in_memory(var):
            self.touch_memory()
        else:
            self._clock += 1
            self._assigned[var] = self._clock
        self.emit(ir.Assign(place, value, span))

    def touch(self, variables: Iterable[ir.Var]) -> None:
        """Notes code that was checked apart, and that assigns `variables`."""
        self.touch_memory()
        self._assigned.update(dict.fromkeys(variables, self._clock))

    def touch_memory(self) -> None:
        self._clock += 1
        self.memory_changed = self._clock

    def effect(self, value: ir.Expr, wanted: bool) -> ir.Expr | None:
        """Emits an operation that has an effect, and gives its result if that is wanted."""
        self.touch_memory()
        if not wanted or value.type == VOID:
            self.emit(ir.Eval(value, value.span))
            return None
        result = self.temporary(value, "result")
        self._temporaries.add(result.var)
        return result

    def mark(self) -> Mark:
        return Mark(len(self.out), self._clock)

    def keep(self, value: ir.Expr, mark: Mark) -> ir.Expr:
        """What `value` was at `mark`. Keep several values from the last to the first."""
        if mark.clock == self._clock or not self._changed(value, mark.clock):
            return value
        if is_compound(value):
            kept = [self.keep(part, mark) for part in parts_of(value)[::-1] if not is_fixed(value)]
            return replace(value, fields=tuple(kept[::-1])) if kept else value
        if isinstance(value, ir.Select) and type(value.then) is type(value.otherwise) is ir.Const:
            return replace(value, test=self.keep(value.test, mark))  # literals stay adaptable
        name = f"old-{value.var.name}" if isinstance(value, ir.Ref) else "operand"
        var = ir.Var(name, value.type, "local", value.span)
        self.out.insert(mark.position, ir.Let(var, value, value.span))
        return ir.Ref(value.type, var, value.span)

    def keep_place(self, place: ir.Expr, mark: Mark) -> ir.Expr:
        """The place that `place` was at `mark`."""
        if isinstance(place, ir.Field):
            return replace(place, value=self.keep_place(place.value, mark))
        if isinstance(place, ir.Index):
            indices = [self.keep(index, mark) for index in place.indices[::-1]]
            return replace(place, base=self.keep(place.base, mark), indices=tuple(indices[::-1]))
        return place

    def _in_memory(self, var: ir.Var) -> bool:
        return var.space != "local" or var.name in self.addressed

    def _changed(self, node: ir.Node, since: int) -> bool:
        memory = self.memory_changed > since
        if isinstance(node, ir.Ref):
            if isinstance(node.type, Array | FixedArray):
                return False
            return memory if self._in_memory(node.var) else self._assigned.get(node.var, 0) > since
        if isinstance(node, ir.Address):
            node = root_of(node.place)
        elif memory and isinstance(node, ir.Index | ir.Call):
            return True
        return any([self._changed(child, since) for child in children(node)])
