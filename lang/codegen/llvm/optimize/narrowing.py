"""Computes each integer in the narrowest type that holds it, so that a vector holds more of them.

The same ranges settle some tests and checks, and spare a cast from a float its saturation.
"""

from __future__ import annotations

from typing import Any

from clcuda.lang.analysis.variables import contains, variables_addressed, variables_assigned
from clcuda.lang.codegen.llvm.analysis import value_ranges
from clcuda.lang.codegen.llvm.analysis.indices import wrapped_index
from clcuda.lang.codegen.llvm.analysis.nodes import FittingCast
from clcuda.lang.codegen.llvm.analysis.value_ranges import REALS, Range, Ranges, given, of_type
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import OPPOSITE, cast
from clcuda.lang.ir.constants import DIVISIONS, SHIFTS, integer
from clcuda.lang.ir.inlined import Repeat, Routine, Scope
from clcuda.lang.ir.types import BOOL, INT, INT16, UINT16, Scalar, is_integer
from clcuda.lang.ir.walk import map_children, replace, walk
from clcuda.lang.passes.fold import fold

_NARROWED = ("+", "-", "*", "min", "max", "abs", "logand", "logior", "xor", *DIVISIONS, *OPPOSITE)


def narrowed(routine: Routine, for_vectors: bool) -> Routine:
    if not any(map(_bounds_something, walk(routine))):
        return routine
    narrower = _Narrower(routine, (INT16, UINT16, INT) if for_vectors else (INT,))
    return replace(routine, body=narrower.body(routine.body))


def _bounds_something(node: ir.Node) -> bool:
    is_narrow = isinstance(node, ir.Index) and is_integer(node.type) and node.type.size < INT.size  # type: ignore[union-attr]
    return is_narrow or isinstance(node, ir.Assert)


class _Narrower:
    def __init__(self, routine: Routine, types: tuple[Scalar, ...]) -> None:
        self._types = types
        self._addressed = variables_addressed(routine)
        self._known: Ranges = {}

    def body(self, body: ir.Body) -> ir.Body:
        return tuple(new for node in body if (new := self._statement(node)))

    def _statement(self, node: Any) -> Any:
        match node:
            case ir.If():
                test, before = self._expression(node.test)[0], self._known
                arms, after = [], []
                for arm, holds in ((node.then, True), (node.otherwise, False)):
                    self._known = dict(given(node.test, holds, before))
                    arms.append(self.body(arm))
                    after.append(self._known)
                self._known = before
                for var in variables_assigned(node) & before.keys():
                    before[var] = after[0][var] | after[1][var]
                return ir.If(test, arms[0], arms[1], node.span)
            case Scope() | Repeat():
                assigned = variables_assigned(node) & self._known.keys()
                after_it = self._known | {var: of_type(var.type) for var in assigned}
                self._known = dict(after_it if isinstance(node, Repeat) else self._known)
                node = replace(node, body=self.body(node.body))
                self._known = after_it
                return node
            case ir.Let(var, value) | ir.Assign(ir.Ref(_, var), value) if self._is_followed(var):
                new, found = self._expression(value) if value else (None, Range(0, 0))
                self._known[var] = found
                return replace(node, value=new)
        new = map_children(node, lambda child: self._expression(child)[0])
        if isinstance(node, ir.Assert):
            self._known = given(node.test, True, self._known)
            return None if integer(new.test) else new
        return new

    def _is_followed(self, var: ir.Var) -> bool:
        is_number = is_integer(var.type) or var.type in REALS
        return is_number and var.space == "local" and var not in self._addressed

    def _expression(self, node: Any) -> tuple[Any, Range]:
        match node:
            case ir.Const():
                return node, value_ranges.of_constant(node)
            case ir.Ref(kind, var):
                return node, self._known.get(var) or of_type(kind)
            case ir.Select():
                return self._select(node)
        operands: list[Range] = []

        def visit(child: ir.Expr) -> Any:
            new, found = self._expression(child)
            operands.append(found)
            return new

        node = map_children(node, visit)
        match node:
            case ir.Cast():
                return self._cast(node, operands[0]), value_ranges.of_cast(node, operands[0])
            case ir.Op():
                found = value_ranges.of_operation(node, operands)
                return self._operation(node, operands, found), found
            case ir.Check(_, index, ir.Const(_, length)):
                is_inside = operands[0].low >= 0 and operands[0].high < length
                return index if is_inside else node, operands[0]
        return node, of_type(node.type, is_data=isinstance(node, ir.Index))

    def _select(self, node: ir.Select) -> tuple[Any, Range]:
        if index := wrapped_index(node):  # which is left as the later passes know it
            new, found = self._expression(index)
            return (new, found) if found.low >= 0 else (node, of_type(node.type, found.is_data))
        test, before, arms = self._expression(node.test)[0], self._known, []
        for arm, holds in ((node.then, True), (node.otherwise, False)):
            self._known = given(node.test, holds, before)
            arms.append(self._expression(arm))
        self._known = before
        if (known := integer(test)) is not None:
            return arms[not known]
        found = arms[0][1] | arms[1][1]
        if kind := self._narrowest(node.type, [found]):
            then, otherwise = (_as(kind, arm) for arm, _ in arms)
            return cast(node.type, ir.Select(kind, test, then, otherwise, node.span)), found
        return replace(node, test=test, then=arms[0][0], otherwise=arms[1][0]), found

    def _narrowest(self, kind: Any, values: list[Range]) -> Scalar | None:
        if not is_integer(kind) or not any(x.is_data for x in values):
            return None
        fitting = (x for x in self._types if x.size < kind.size and all(v.fits(x) for v in values))
        return next(fitting, None)

    def _cast(self, node: ir.Cast, x: Range) -> ir.Expr:
        source, to = node.value.type, node.type
        if source in REALS and is_integer(to) and value_ranges.is_whole_within(x, to):
            kind = INT if value_ranges.is_whole_within(x, INT) else to
            return cast(to, FittingCast(kind, node.value, node.span))
        if to in REALS and is_integer(source) and x.fits(INT) and x.is_data:
            return replace(node, value=_as(INT, node.value))
        return node

    def _operation(self, node: ir.Op, operands: list[Range], found: Range) -> ir.Expr:
        name, args = node.name, node.args
        if name in OPPOSITE and (is_integer(args[0].type) or args[0].type in REALS):
            sure = value_ranges.outcome(name, *operands)
            if sure is not None and not contains(node, ir.Check):
                return ir.Const(BOOL, sure)
        if name == "logand" and node.type == BOOL:
            return fold(node)
        if name in SHIFTS and 0 <= (integer(args[1]) or -1) < INT16.bits:
            operands, args = operands[:1], args[:1]
        elif name not in _NARROWED or (name in DIVISIONS and (integer(args[1]) or 0) <= 0):
            return node
        results = [] if name in OPPOSITE else [found]
        if not (kind := self._narrowest(args[0].type, operands + results)):
            return node
        narrow = (*(_as(kind, arg) for arg in args), *node.args[len(args) :])
        return cast(node.type, ir.Op(kind if results else BOOL, name, narrow, node.span))


def _as(kind: Scalar, value: ir.Expr) -> ir.Expr:
    """An integer that `kind` holds, as that type."""
    return fold(cast(kind, value))
