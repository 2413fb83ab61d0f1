"""Proves, for one launch's sizes, that no two threads touch the same element of an array.

Its derivatives then need no atomics. The proof shows that an element's indices determine the
coordinates of the thread that touches it.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import reduce
from operator import or_
from typing import NamedTuple

from clcuda.lang.analysis.ranges import determined_by
from clcuda.lang.ir import nodes as ir
from clcuda.lang.passes.autodiff.indexing import POSITIONS, Access, Indexing
from clcuda.lang.passes.autodiff.ssa import Repeat, Store


class Ownership(NamedTuple):
    """Roots of which an element is touched by one thread, stored to by one, and stored to once."""

    private: frozenset[ir.Var] = frozenset()
    stored_privately: frozenset[ir.Var] = frozenset()
    stored_once: frozenset[ir.Var] = frozenset()


def find(indexing: Indexing, groups: Collection[Collection[ir.Var]]) -> Ownership:
    """Each group is the roots that name the very same array."""
    private, stored_privately, stored_once = (set[ir.Var]() for _ in range(3))
    for group in groups:
        accesses = [access for root in group for access in indexing.accesses[root]]
        stores = [access for access in accesses if isinstance(access[0], Store)]
        if _separates(indexing, accesses, passes=False):
            private.update(group)
        if _separates(indexing, stores, passes=False):
            stored_privately.update(group)
            is_alone = len({step.place.path for step, _ in stores}) == len(accesses)
            if is_alone and _separates(indexing, stores, passes=True):
                stored_once.update(group)
    return Ownership(frozenset(private), frozenset(stored_privately), frozenset(stored_once))


def _separates(indexing: Indexing, accesses: list[Access], passes: bool) -> bool:
    """Whether the element tells which thread it was, and with `passes`, at which pass."""
    if not accesses:
        return True
    first, *others = [indexing.of_place(step.place) for step, _ in accesses]
    if any(indices != first for indices in others):
        return False
    each = [indexing.intervals(guards) for _, guards in accesses]
    common = [term for term in each[0] if all(term in intervals for intervals in each)]
    hull = {term: reduce(or_, [intervals[term] for intervals in each]) for term in common}
    determined = {term for term in hull if hull[term].size <= 1}
    for index in filter(None, first):
        determined |= determined_by(index, hull)
    loops = [o.trips.var for _, guards in accesses for o, _ in guards if isinstance(o, Repeat)]
    is_shared = accesses[0][0].place.root.space == "shared"
    registers = ("thread-idx",) if is_shared else ("thread-idx", "block-idx")
    return (not passes or determined.issuperset(loops)) and all(
        position in determined or all((register, axis) in determined for register in registers)
        for axis, position in enumerate(POSITIONS)
    )
