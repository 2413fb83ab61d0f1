"""Makes inner loops further axes of the parallel loop, and puts the contiguous axis last."""

from __future__ import annotations

from collections.abc import Container
from math import prod
from typing import Any

from clcuda.lang.analysis.variables import count_nodes, variables_assigned, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import cast, op, ref
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.types import LONG, FixedArray
from clcuda.lang.limits import WARP
from clcuda.lang.passes.coalesce.sectors import is_global, sectors, step_of
from clcuda.lang.passes.coalesce.space import (
    BUSY_WARPS,
    Gpu,
    accesses_in,
    axes_of,
    pass_of,
    passes_in,
    product,
    surveyed,
    with_plain_loops,
)
from clcuda.lang.passes.coalesce.updates import are_independent
from clcuda.lang.passes.loops.normal_form import declared
from clcuda.lang.passes.loops.survey import LoopFacts, Survey
from clcuda.lang.passes.parallelize.counted import Counted
from clcuda.lang.passes.schedule import host

_MOST_REPEATED = 60  # nodes that stood before an inner loop, and that each of its passes now runs


def collapsed(survey: Survey, gpu: Gpu, on_host: Container[ir.Var]) -> Survey:
    """With a thread for each pass of the inner loops, where they are all that a pass does."""
    axes, repeated, body = axes_of(survey), list[Any](), pass_of(survey)
    while body and isinstance(inner := body[-1], Counted):
        before, facts = [*repeated, *body[:-1]], survey.loops[inner.index]
        if not (
            _can_repeat(survey, before)
            and host.can_evaluate(inner.count)
            and all(var in on_host for var in variables_used(inner.count))
            and declared([inner]).issuperset(variables_assigned(inner))
            and survey.launch.prover.proves([facts.extent - 1])
            and are_independent(survey, facts)
        ):
            break
        axes, repeated, body = [*axes, facts], before, inner.body
    is_full = passes_in(axes_of(survey)) >= gpu.units * BUSY_WARPS * WARP
    if is_full and _contiguous(survey, axes).loop.index in survey.parallel:
        axes, repeated, body = axes_of(survey), [], pass_of(survey)
    last = _contiguous(survey, axes)
    loops = [axis.loop for axis in axes if axis is not last] + [last.loop]
    if [loop.index for loop in loops] == [*survey.parallel]:
        return survey
    return surveyed(survey, loops, (*repeated, *body))


def as_pfor(survey: Survey) -> ir.Pfor:
    """A last axis of a few elements is joined to the one before, so that warps are full."""
    loops = [axis.loop for axis in axes_of(survey)]
    indices, counts, body = [*survey.parallel], [loop.count for loop in loops], pass_of(survey)
    if len(loops) > 1 and (length := integer(counts[-1])) and length < WARP:
        outer, inner = indices[-2:]
        both = ir.Var(outer.name, LONG, span=outer.span)
        indices[-2:], counts[-2:] = [both], [product(counts[-2:])]
        body = (
            ir.Let(outer, cast(outer.type, op("/", ref(both), length))),
            ir.Let(inner, cast(inner.type, op("rem", ref(both), length))),
            *body,
        )
    extents: Any = with_plain_loops(counts)
    return ir.Pfor(tuple(indices), extents, with_plain_loops(body), loops[0].span)


def _can_repeat(survey: Survey, body: list[Any]) -> bool:
    for node in body:
        is_value = isinstance(node, ir.Let) and not isinstance(node.var.type, FixedArray)
        if not (is_value or isinstance(node, ir.Assert)):
            return False
    is_steady = all(x.storage not in survey.written for x in accesses_in(survey, body))
    return is_steady and count_nodes(body) <= _MOST_REPEATED


def _contiguous(survey: Survey, axes: list[LoopFacts]) -> LoopFacts:
    """The axis along which a warp touches the fewest sectors; of equals, the last."""
    accesses = [x for x in survey.accesses.values() if is_global(survey, x)]
    passes = {facts.counter: facts.passes for facts in survey.loops.values()}

    def touched(axis: LoopFacts) -> tuple[bool, float]:
        return axis.passes < 2, sum(
            sectors(WARP, step_of(survey, x, axis.counter))
            * (1 + x.writes)
            * prod(passes.get(loop, 1) for loop in x.loops)
            for x in accesses
        )

    return min(reversed(axes), key=touched)
