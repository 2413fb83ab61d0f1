"""Forward mode: beside each active value, its tangent."""

from __future__ import annotations

from functools import reduce
from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import all_of, any_of, cast, negation, op, select
from clcuda.lang.ir.types import is_float, promoted
from clcuda.lang.passes.autodiff import dataflow, ssa
from clcuda.lang.passes.autodiff.from_ssa import write
from clcuda.lang.passes.autodiff.rules import product
from clcuda.lang.passes.autodiff.shadows import Shadows
from clcuda.lang.passes.autodiff.ssa import Atom, Block, Step, expression


def forward(block: Block, active: frozenset[ir.Var], shadows: Shadows) -> ir.Body:
    """Code that carries tangents through the shadows, and writes nothing else."""
    both = with_tangents(block, active, shadows, is_final=True)
    return write(both, shadows.of_root.values(), (ssa.Sync,))


def with_tangents(
    block: Block, active: frozenset[ir.Var], shadows: Shadows, is_final: bool
) -> Block:
    """Unless they are final, the tangents will be differentiated in turn."""
    return _Forward(active, shadows, is_final).block(block)


class _Forward:
    def __init__(self, active: frozenset[ir.Var], shadows: Shadows, is_final: bool) -> None:
        self._term = _term if is_final else _smooth_term
        self._active = active
        self._shadows = shadows
        self._tangents: dict[Atom, ir.Var] = {}
        self._is_final = is_final
        self._lengths: dict[Atom, str] = {}  # the results of `abs` and `hypot`

    def block(self, block: Block) -> Block:
        out: list[Step] = []
        for step in block:
            if isinstance(step, ssa.Branch | ssa.Repeat):
                out.append(self._control(step))
            elif self._has_kink(step) and (tangent := self._simple(step)):
                out += self._one_sided(step, tangent)
            else:
                out.append(step)
                if dataflow.is_active(step, self._active) and (tangent := self._simple(step)):
                    out.append(tangent)
        return tuple(out)

    def _has_kink(self, step: Step) -> bool:
        """Whether it gives a length, whose tangent will be differentiated in turn."""
        match step:
            case ssa.Define(var, ir.Op(_, "abs" | "hypot" as name)) if not self._is_final:
                self._lengths[var] = name
            case ssa.Chain(_, value, _, _, None) if value in self._lengths:
                return dataflow.is_active(step, self._active)
        return False

    def _one_sided(self, chain: Any, usual: Any) -> list[Step]:
        """At zero, a length stands for its operands' component along the way that they move.

        A slope of zero would make `abs(x) ** 2` flat. With this one, a smooth function of a length
        has its true second derivative.
        """
        out: list[Step] = []
        wide, length = promoted(chain.var.type), expression(chain.value)
        moving = [x for x, _ in chain.terms if x in self._active]
        places = [cast(wide, expression(x)) for x in moving]
        moves = [cast(wide, expression(self._of(x))) for x in moving]
        is_kink, speed, along = op("=", cast(wide, length), 0), moves[0], places[0]
        if self._lengths[chain.value] == "hypot":
            speed = op("hypot", moves[0], moves[1] if moves[1:] else ir.Const(wide, 0.0))
            is_kink = all_of(is_kink, any_of(*[op("/=", move, 0) for move in moves]))
            parts = [op("*", x, op("/", dx, speed)) for x, dx in zip(places, moves, strict=True)]
            along = reduce(lambda a, b: op("+", a, b), parts)
        is_kink = expression(ssa.define(out, is_kink))
        along = cast(length.type, op("+", along, ir.Const(wide, 0.0)))  # so that it is never -0.0
        out.append(ssa.Define(chain.var, select(is_kink, along, length)))
        return [*out, ssa.Define(usual.var, select(is_kink, speed, usual.value))]

    def _var(self, var: ir.Var) -> ir.Var:
        tangent = ir.Var(f"d-{var.name}", promoted(var.type), span=var.span)
        return self._tangents.setdefault(var, tangent)

    def _of(self, atom: Atom) -> Atom:
        if isinstance(atom, ir.Var) and atom in self._active:
            return self._var(atom)
        return ir.Const(promoted(atom.type), 0.0)

    def _simple(self, step: Step) -> Step | None:
        shadows = self._shadows
        match step:
            case ssa.Chain(var, _, terms, extreme):
                wide = promoted(var.type)
                parts = [
                    self._term(cast(wide, expression(self._of(x))), factor, x in extreme)
                    for x, factor in terms
                    if x in self._active
                ]
                return ssa.Define(self._var(var), reduce(lambda a, b: op("+", a, b), parts))
            case ssa.Shuffle(var, name, value, amount):
                return ssa.Shuffle(self._var(var), name, self._of(value), amount)
            case ssa.Load(var, place):
                return ssa.Load(self._var(var), shadows.place(place))
            case ssa.Store(place, value):
                return ssa.Store(shadows.place(place), self._of(value))
            case ssa.Atomic(var, name, place, (value,)) if value in self._active:
                return ssa.Atomic(self._var(var), name, shadows.place(place), (self._of(value),))
            case ssa.Clear(root):
                return ssa.Clear(shadows.root(root))
        return None

    def _control(self, step: ssa.Branch | ssa.Repeat) -> Step:
        if isinstance(step, ssa.Branch):
            merges = [
                ssa.Merge(self._var(var), self._of(then), self._of(otherwise))
                for var, then, otherwise in step.merges
                if var in self._active
            ]
            arms = self.block(step.then), self.block(step.otherwise)
            return ssa.Branch(step.test, *arms, (*step.merges, *merges))
        carried = [
            ssa.Carried(self._var(var), self._of(initial), self._of(following), self._var(result))
            for var, initial, following, result in step.carried
            if var in self._active
        ]
        return ssa.Repeat((*step.carried, *carried), self.block(step.body), step.span)


def _term(tangent: ir.Expr, factor: Atom, may_overflow: bool) -> ir.Expr:
    """A value that does not move contributes nothing, even where its slope is infinite. Nor does
    one that has overflowed, where its slope is zero."""
    nothing, slope = ir.Const(tangent.type, 0.0), cast(promoted(factor.type), expression(factor))
    term = product(tangent, slope)
    if may_overflow and is_float(slope.type):
        term = select(op("=", slope, ir.Const(slope.type, 0.0)), nothing, term)
    return select(op("=", tangent, nothing), nothing, term)


def _smooth_term(tangent: ir.Expr, factor: Atom, may_overflow: bool) -> ir.Expr:
    """A zero tangent or slope may still have a derivative, so only saturation is tested."""
    slope = cast(promoted(factor.type), expression(factor))
    if not (may_overflow and is_float(slope.type)):
        return product(tangent, slope)
    is_flat = all_of(op("=", slope, ir.Const(slope.type, 0.0)), negation(op("isfinite", tangent)))
    return select(is_flat, ir.Const(tangent.type, 0.0), product(tangent, slope))
