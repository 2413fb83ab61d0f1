"""Decides where reverse mode must test for a zero adjoint, which may not be multiplied by a NaN.

A value that an untaken branch alone would use has no adjoint, and its partial derivatives may be
anything. Testing before every product would be slow. So the values of a block that can be reached
only through one other value, their *head*, go unguarded, and the head is tested on the way out.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from math import isfinite

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import BOOL
from clcuda.lang.passes.autodiff import flat, graphs
from clcuda.lang.passes.autodiff.flat import Atom, Block


class Guards:
    """`seeded` are the values of `block` whose adjoints come from outside it."""

    def __init__(self, block: Block, seeded: Iterable[Atom], active: Collection[ir.Var]) -> None:
        chains = [step for step in block if isinstance(step, flat.Chain) and step.var in active]
        others = tuple([step for step in block if not isinstance(step, flat.Chain)])
        entered = {*seeded, *(x for uses in graphs.derivatives(others).values() for x in uses)}
        heads_above: defaultdict[ir.Var, set[ir.Var | None]] = defaultdict(set)
        self._heads: dict[ir.Var, ir.Var] = {}
        self._doubtful: set[ir.Var] = set()  # whose adjoint may be NaN where its head's is zero
        for chain in reversed(chains):
            above = heads_above[var := chain.var]
            head = above.pop() if len(above) == 1 and var not in entered else None
            self._heads[var] = head or var
            if head is None:
                self._doubtful.discard(var)
            for operand, factor in chain.terms:
                heads_above[operand].add(None if factor.type == BOOL else self._heads[var])
                if self._is_doubtful(var, factor):
                    self._doubtful.add(operand)

    def of(self, var: ir.Var, operand: ir.Var, factor: Atom) -> ir.Var | None:
        """The value whose adjoint, if zero, cancels this term of `var`; None if no test is due."""
        head = self._heads[var]
        is_within = self._heads.get(operand) is head
        return head if self._is_doubtful(var, factor) and not is_within else None

    def _is_doubtful(self, var: ir.Var, factor: Atom) -> bool:
        is_safe = factor.type == BOOL or (isinstance(factor, ir.Const) and isfinite(factor.value))
        return var in self._doubtful or not is_safe
