"""Finds the singular vectors and eigenvectors that are stored before they are put together again.

Where values repeat, a derivative is taken at a nearby matrix. That is right for products such as
`U @ np.diag(f(s)) @ Vt`, which hardly depend on the matrix chosen. But another launch would read
the factors of the matrix itself, and part of the derivative would be lost.
"""

from __future__ import annotations

from collections.abc import Collection

from clcuda.lang.ir import nodes as ir
from clcuda.lang.passes.autodiff import dataflow, ssa
from clcuda.lang.passes.autodiff.ssa import Atom, Block


def stored_apart(body: Block, entries: Collection[ir.Var]) -> set[ir.Var]:
    """The `entries` of vectors that reach an argument without being multiplied by another."""
    multiples, sources = set[Atom](entries), dataflow.derivatives(body)
    stored: list[Atom] = []
    for step in _in_order(body):
        if isinstance(step, ssa.Chain) and step.var not in multiples:
            sources[step.var] = [x for x, factor in step.terms if factor not in multiples]
            if all(x in multiples or factor in multiples for x, factor in step.terms):
                multiples.add(step.var)
        elif isinstance(step, ssa.Branch):
            multiples.update(var for var, *arms in step.merges if multiples.issuperset(arms))
        elif isinstance(step, ssa.Store | ssa.Atomic) and ssa.is_argument(step.place.root):
            stored.append(step.place.root)
    return dataflow.reach(sources, stored, entries).intersection(entries)


def _in_order(block: Block) -> list[ssa.Step]:
    """Each branch and loop comes after the steps within it."""
    found: list[ssa.Step] = []
    for step in block:
        if isinstance(step, ssa.Branch):
            found += _in_order((*step.then, *step.otherwise))
        elif isinstance(step, ssa.Repeat):
            found += _in_order(step.body)
        found.append(step)
    return found
