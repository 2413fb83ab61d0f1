"""Decides where reverse mode must test for a zero adjoint, which may not be multiplied by a NaN.

A value that an untaken branch alone would use has no adjoint, and its partial derivatives may be
anything. Testing before every product would be slow. So the values of a block that can be reached
only through one other value, their *dominator*, go untested, and the dominator's adjoint is tested
where a term leaves that group. A factor that may be infinite where a function saturates is tested
by itself as well.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from math import isfinite

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import BOOL
from clcuda.lang.passes.autodiff import dataflow, ssa
from clcuda.lang.passes.autodiff.ssa import Atom, Block


class ZeroTests:
    """`seeded` are the values of `block` whose adjoints come from outside it."""

    def __init__(self, block: Block, seeded: Iterable[Atom], active: Collection[ir.Var]) -> None:
        chains = [step for step in block if isinstance(step, ssa.Chain) and step.var in active]
        others = tuple([step for step in block if not isinstance(step, ssa.Chain)])
        entered = {*seeded, *(x for uses in dataflow.derivatives(others).values() for x in uses)}
        above_each: defaultdict[ir.Var, set[ir.Var | None]] = defaultdict(set)
        self._dominators: dict[ir.Var, ir.Var] = {}
        self._unsafe: set[ir.Var] = set()  # whose adjoint may be NaN where its dominator's is zero
        for chain in reversed(chains):
            above = above_each[var := chain.var]
            dominator = above.pop() if len(above) == 1 and var not in entered else None
            self._dominators[var] = dominator or var
            if dominator is None:
                self._unsafe.discard(var)
            for operand, factor in chain.terms:
                above_each[operand].add(None if factor.type == BOOL else self._dominators[var])
                if self._is_unsafe(var, factor):
                    self._unsafe.add(operand)

    def of(self, chain: ssa.Chain, operand: ir.Var, factor: Atom) -> list[ir.Var]:
        """The values whose adjoints, if zero, cancel this term of `chain`."""
        dominator = self._dominators[var := chain.var]
        is_within = self._dominators.get(operand) is dominator
        tested = [dominator] if self._is_unsafe(var, factor) and not is_within else []
        return [var, *tested] if factor in chain.extreme and var not in tested else tested

    def _is_unsafe(self, var: ir.Var, factor: Atom) -> bool:
        is_safe = factor.type == BOOL or (isinstance(factor, ir.Const) and isfinite(factor.value))
        return var in self._unsafe or not is_safe
