"""How long one pass of a loop has to wait for the pass before it."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf
from typing import Any

from clcuda.lang.analysis.alias import root_of
from clcuda.lang.analysis.variables import contains, variables_assigned
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.walk import children, variable_of, walk
from clcuda.lang.passes.loops import timings
from clcuda.lang.passes.loops.normal_form import declared
from clcuda.lang.passes.loops.survey import Access, LoopFacts, Survey
from clcuda.lang.passes.parallelize.counted import Counted


def recurrence(survey: Survey, loop: Counted | ir.Loop) -> tuple[set[ir.Var], float]:
    """The variables that an innermost loop carries, and the longest chain from pass to pass."""
    carried = variables_assigned(loop) - declared([loop])
    if any(x.extent.value is None for x in _inner(survey, loop)) or contains(loop.body, ir.Loop):
        return carried, 0
    accesses = [survey.accesses[x] for x in walk(loop) if isinstance(x, ir.Index)]
    writes = [x for x in accesses if x.writes]
    # These may load what the pass before has stored.
    fed = {
        x.node: x.storage
        for x in accesses
        if any(x.storage is y.storage and _is_behind(x, y) for y in writes) and not x.writes
    }
    ready: dict[Any, float] = dict.fromkeys(carried, 0)

    def time(node: Any) -> float:
        if isinstance(node, ir.Ref):
            return ready.get(node.var, -inf)
        start = max(map(time, children(node)), default=-inf)
        return (max(start, 0) if node in fed else start) + timings.latency(node)

    def follow(body: ir.Body, decided: float) -> None:
        for node in body:
            if isinstance(node, ir.Let) and node.value:
                ready[node.var] = time(node.value)
            elif isinstance(node, ir.Assign):
                stored = survey.accesses.get(root_of(node.place))  # type: ignore[call-overload]
                place = stored.storage if stored else variable_of(node.place)
                ready[place] = max(time(node.value), decided, ready.get(place, -inf))
            elif isinstance(node, ir.If):
                is_choice = not contains(node.then + node.otherwise, (ir.Index, ir.Break))
                follow(node.then + node.otherwise, time(node.test) + 1 if is_choice else -inf)
            elif isinstance(node, Counted):
                follow(node.body, decided)

    follow(loop.body, -inf)
    return carried, max([0, *(ready.get(place, 0) for place in (*carried, *fed.values()))])


def _is_behind(load: Access, store: Access) -> bool:
    gaps = [y - x for x, y in zip(load.indices, store.indices, strict=True)]
    if any(gap.terms for gap in gaps):
        return False
    weights = (n for index in store.indices for term, n in index.terms.items() if term[0].loops)
    return sum(gap.constant for gap in gaps) * [1, *weights][-1] > 0


def _inner(survey: Survey, loop: Counted | ir.Loop) -> Iterator[LoopFacts]:
    return (survey.loops[x.index] for x in walk(loop.body) if isinstance(x, Counted))
