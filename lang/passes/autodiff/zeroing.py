"""Where each element of an input belongs to one thread, that thread can store its adjoint.

That saves the pass over memory that zeroes it. What is found here holds for one launch's sizes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import op, ref
from clcuda.lang.ir.types import is_float, promoted
from clcuda.lang.passes.autodiff import ssa
from clcuda.lang.passes.autodiff.gathering import Sink, is_among, is_unwritten, located
from clcuda.lang.passes.autodiff.indexing import Indexing
from clcuda.lang.passes.autodiff.shadows import Shadows
from clcuda.lang.passes.autodiff.signature import Signature
from clcuda.lang.passes.autodiff.ssa import Block
from clcuda.lang.passes.autodiff.stencils import Box, form_of, owners_of, shape_filled


class Cover(NamedTuple):
    """Some `threads` that have an array of `shape` between them.

    Each has the element that it would `load`, and touches no other.
    """

    load: ssa.Load
    threads: Box
    shape: tuple[int, ...]


def find(indexing: Indexing, roots: Iterable[ir.Var]) -> Iterator[Cover]:
    """Each root is the only name of an array, which is private to threads and only read."""
    for root in roots:
        accesses: list[Any] = indexing.accesses[root]
        # Outside loops, a linear index is made of coordinates and parameters alone.
        loads = [s for s, on in accesses if not any(isinstance(o, ssa.Repeat) for o, _ in on)]
        if not loads or not is_float(ssa.element_of(loads[0].place.root)):
            continue
        if (own := form_of(loads[0].place, indexing)) is None:
            continue
        guards = [on for _, on in accesses]
        owners = owners_of(own, guards, [(0, 0, 0)] * len(guards), indexing)
        if owners and (shape := shape_filled(own, owners)):
            yield Cover(loads[0], owners, shape)


class Totals:
    """A thread adds up the adjoint of its element of each covered input, and writes it once."""

    def __init__(self, loads: Iterable[ssa.Load]) -> None:
        self._totals = {x.place.root: (x, ir.Var("total", promoted(x.var.type))) for x in loads}
        self.sinks: dict[ir.Var, Sink] = dict.fromkeys(self._totals, self._add)

    def _add(self, load: ssa.Load, adjoint: ir.Expr) -> ir.Body:
        total = ref(self._totals[load.place.root][1])
        return (ir.Assign(total, op("+", total, adjoint)),)

    def around(self, sweep: ir.Body, block: Block, shadows: Shadows, names: Signature) -> ir.Body:
        """A total is stored if the launch says that its shadow is yet unwritten, or else added."""
        start, end = list[ir.Stmt](), list[ir.Stmt]()
        for load, total in self._totals.values():
            start.append(ir.Let(total, ir.Const(total.type, -0.0)))
            indices, place = located(load.place, block)
            shadow = shadows.expression(place)
            store, add = [
                ir.Assign(shadow, op("+", old, ref(total)), place.span)
                for old in (ir.Const(total.type, 0.0), shadow)
            ]
            end += [*indices, ir.If(is_unwritten(place.root, names), (store,), (add,))]
        if not end:
            return sweep
        return *start, *sweep, ir.If(is_among("zeroing-threads", names), tuple(end))
