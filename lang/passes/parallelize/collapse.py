"""Collapses perfectly nested, independent loops into one `Pfor`."""

from __future__ import annotations

from collections.abc import Sequence

from clcuda.lang.analysis.affine import Linearizer
from clcuda.lang.analysis.variables import variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import cast, op, ref, substitute, substituted, zero
from clcuda.lang.ir.walk import replace
from clcuda.lang.passes.parallelize.accesses import Access
from clcuda.lang.passes.parallelize.counted import Counted


def can_collapse(nest: Sequence[Counted], loop: Counted) -> bool:
    """Whether the loop's count is greatest at a corner of the nest's range."""
    count = loop.count
    if isinstance(count, ir.Op) and count.name == "%floor-divide":
        count = count.args[0]
    indices = {outer.index for outer in nest}
    terms = [unknown.value for unknown in Linearizer().form(count).terms]
    return all(
        isinstance(term, ir.Ref) or indices.isdisjoint(variables_used(term)) for term in terms
    )


def parallel_loop(nest: Sequence[Counted], body: ir.Body, accesses: Sequence[Access]) -> ir.Pfor:
    """A triangular range runs as the box around it, under a test."""
    extents: dict[ir.Var, ir.Expr] = {}
    for loop in nest:
        extent = loop.count
        for index in [var for var in variables_used(extent) if var in extents]:
            ends = zero(index.type), op("-", extents[index], 1)
            extent = op("max", *[substitute(extent, {index: end}) for end in ends])
        extents[loop.index] = extent
    for loop in nest[::-1]:
        if extents[loop.index] is not loop.count:
            inside = op("<", ref(loop.index), cast(loop.index.type, loop.count))
            body = (ir.If(inside, body, (), loop.span),)
    last = min(reversed(extents), key=lambda index: _stride_cost(index, accesses))
    order = [*(index for index in extents if index is not last), last]
    fresh = {index: replace(index) for index in order}
    body = substituted(body, {old: ref(new) for old, new in fresh.items()})
    return ir.Pfor(tuple(fresh.values()), tuple([extents[x] for x in order]), body, nest[0].span)


def _stride_cost(index: ir.Var, accesses: Sequence[Access]) -> int:
    """How much the accesses lose if neighbouring threads take neighbouring values of `index`."""
    return sum(
        (1 + access.writes) * 8 ** sum(isinstance(guard, Counted) for guard in access.guards)
        for access in accesses
        if index in variables_used(access.indices[:-1])
    )
