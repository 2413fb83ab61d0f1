"""Finds the integers that a loop steps evenly, whose value at any pass needs no record."""

from __future__ import annotations

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import op
from clcuda.lang.ir.types import Scalar, is_float
from clcuda.lang.ir.walk import children, replace
from clcuda.lang.passes.autodiff import ssa
from clcuda.lang.passes.autodiff.ssa import Atom, Repeat, expression

_SAFE = ("+", "-", "*")


class Induction:
    def __init__(self, loop: Repeat) -> None:
        steps = list(ssa.steps(loop.body))
        self._definitions = {s.var: s.value for s in steps if isinstance(s, ssa.Define)}
        self._inside = {var for step in steps for var in ssa.defined(step)}
        self._inside.update(carried.var for carried in loop.carried)
        self._if_going_on = _values_if_going_on(loop)
        self.test = self.following(loop.go)
        self.steps: dict[ir.Var, ir.Expr] = {}
        for carried in loop.carried:
            type_ = carried.var.type
            if isinstance(type_, Scalar) and type_.is_integer:
                step = self._distance(expression(self.following(carried)), carried.var)
                if step is not None:
                    self.steps[carried.var] = step

    def following(self, carried: ssa.Carried) -> Atom:
        """The value for the next pass, given that there is one."""
        return self._if_going_on.get(carried.next, carried.next)

    def _distance(self, value: ir.Expr, var: ir.Var) -> ir.Expr | None:
        """`value` less `var`, if that is the same at every pass."""
        if isinstance(value, ir.Ref):
            if value.var is var:
                return ir.Const(var.type, 0)
            value = self._definitions.get(value.var, value)
        if isinstance(value, ir.Op) and value.name in ("+", "-"):
            for moving, fixed in (value.args, value.args[::-1])[: 1 + (value.name == "+")]:
                if (step := self._invariant(fixed)) and (rest := self._distance(moving, var)):
                    return op(value.name, rest, step)
        return None

    def _invariant(self, value: ir.Expr, depth: int = 6) -> ir.Expr | None:
        """`value` in terms of what is known outside the loop."""
        if isinstance(value, ir.Ref) and value.var in self._inside:
            found = self._definitions.get(value.var)
            return self._invariant(found, depth - 1) if found and depth else None
        if isinstance(value, ir.Ref | ir.Const | ir.Coordinate):
            return value
        if isinstance(value, ir.Cast) and not is_float(value.value.type):
            inner = self._invariant(value.value, depth)
            return inner and replace(value, value=inner)
        if isinstance(value, ir.Op) and value.name in _SAFE:
            args = tuple([self._invariant(arg, depth) for arg in children(value)])  # type: ignore[arg-type]
            return replace(value, args=args) if all(args) else None
        return None


def _values_if_going_on(loop: Repeat) -> dict[Atom, Atom]:
    """The joins of the branch that ends the loop early, as they are when it does not."""
    for step in loop.body:
        for merge in step.merges if isinstance(step, ssa.Branch) else ():
            if merge.var is loop.go.next and isinstance(merge.then, ir.Const):
                assert isinstance(step, ssa.Branch)
                return {} if merge.then.value else {m.var: m.otherwise for m in step.merges}
    return {}
