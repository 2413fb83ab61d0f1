"""Where each element of an input belongs to one thread, that thread can zero its adjoint.

That saves the host a pass over memory. What is found here holds for one launch's sizes.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import is_float, promoted
from clcuda.lang.passes.autodiff import ssa
from clcuda.lang.passes.autodiff.gathering import is_among, is_unwritten, located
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


def find(indexing: Indexing, groups: Iterable[Collection[ir.Var]]) -> Iterator[Cover]:
    """Each group is the roots that name one array, which is private to threads and only read."""
    for group in groups:
        accesses: list[Any] = [access for root in group for access in indexing.accesses[root]]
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


def stores(loads: Iterable[ssa.Load], block: Block, shadows: Shadows, names: Signature) -> ir.Body:
    """Zeroes the thread's element of each shadow that the launch says is yet unwritten."""
    body: list[ir.Stmt] = []
    for load in loads:
        start, place = located(load.place, block)
        nothing = ir.Const(promoted(load.var.type), 0.0)
        store = ir.Assign(shadows.expression(place), nothing, place.span)
        body.append(ir.If(is_unwritten(place.root, names), (*start, store)))
    return (ir.If(is_among("zeroing-threads", names), tuple(body)),) if body else ()
