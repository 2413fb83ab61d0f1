"""Makes one `Pfor` of a nest of perfectly nested, independent loops."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from clcuda.lang.analysis.variables import variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import cast, op, ref, substitute, zero
from clcuda.lang.ir.types import LONG
from clcuda.lang.ir.walk import replace
from clcuda.lang.passes.parallelize.accesses import Access
from clcuda.lang.passes.parallelize.counted import Counted, substituted


def can_collapse(nest: Sequence[Counted], loop: Counted) -> bool:
    """Whether the loop's count is greatest at a corner of the nest's range."""
    count = loop.count
    if isinstance(count, ir.Op) and count.name == "%floor-divide":
        count = count.args[0]
    return _is_linear(count, {outer.index for outer in nest})


def _is_linear(value: ir.Expr, indices: Collection[ir.Var]) -> bool:
    if isinstance(value, ir.Ref) or variables_used(value).keys().isdisjoint(indices):
        return True
    if isinstance(value, ir.Cast):
        return value.type == LONG and _is_linear(value.value, indices)
    if not isinstance(value, ir.Op):
        return False
    scales = value.name == "*" and any(isinstance(arg, ir.Const) for arg in value.args)
    adds = value.name in ("+", "-", "%negate")
    return (scales or adds) and all(_is_linear(arg, indices) for arg in value.args)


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
