"""Finds the sites that cannot fail: in any launch, or in one whose sizes are known."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from clcuda.lang.analysis.callgraph import spread
from clcuda.lang.analysis.inequalities import Size
from clcuda.lang.analysis.ranges import Facts, Interval, Intervals, rewrite_with_facts
from clcuda.lang.analysis.variables import variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import OPPOSITE, op
from clcuda.lang.ir.types import Array, is_integer
from clcuda.lang.ir.walk import children, variable_of, walk
from clcuda.lang.passes.guards.extents import Demand, Guard


def proved(
    functions: Iterable[ir.Function], given: Intervals, known: frozenset[int] = frozenset()
) -> frozenset[int]:
    """The sites that are safe where the terms lie as `given`, with those `known` to be."""
    outcomes: dict[int, bool] = {}

    def note(old: Any, new: Any, facts: Facts) -> Any:
        if isinstance(old, Guard | Demand) and old.site not in known:
            outcomes[old.site] = outcomes.get(old.site, True) and _holds(old, facts)
        return old

    for function in functions:
        rewrite_with_facts(function.body, note, given=given)
    return known | {site for site, holds in outcomes.items() if holds}


def _holds(node: Guard | Demand, facts: Facts) -> bool:
    if isinstance(node, Demand):
        return facts.holds(node.test)
    return facts.is_natural(node.position) and facts.holds(op("<", node.position, node.length))


def launch_intervals(
    sizes: Iterable[tuple[Size, int]], grid: Sequence[int], block: Sequence[int]
) -> Intervals:
    """What `Facts` are given for one launch."""
    found: dict[Any, Interval] = {
        var if axis is None else (var, axis): Interval(n, n) for (var, axis), n in sizes
    }
    for index, extent, shape in ("block-idx", "grid-dim", grid), ("thread-idx", "block-dim", block):
        for axis, n in enumerate(shape):
            found[index, axis], found[extent, axis] = Interval(0, n - 1), Interval(n, n)
    return found


def deciding_sizes(entry: ir.Function, known: frozenset[int]) -> list[Size] | None:
    """The sizes that may decide whether a site of `entry` is safe; None if all are `known`."""
    nodes = list(walk(entry))
    open_ = [x for x in nodes if isinstance(x, Guard | Demand) and x.site not in known]
    if not open_:
        return None
    # Each link is some variables, any of which makes some others matter.
    links: list[tuple[set[ir.Var], set[ir.Var]]] = []
    for node in nodes:
        if isinstance(node, ir.Let) and node.value:
            links.append(({node.var}, _operands(node.value)))
        elif isinstance(node, ir.Assign) and (var := variable_of(node.place)):
            links.append(({var}, _operands(node.value)))
        elif isinstance(node, ir.Op) and node.name in OPPOSITE and is_integer(node.args[0].type):
            is_of_thread = any(isinstance(part, ir.Coordinate) for part in walk(node))
            links.append((set(entry.params) if is_of_thread else _operands(node), _operands(node)))
    found = spread([*variables_used(open_), entry.params[-1]], links)
    sizes = [Size(var) for var in entry.params[:-1] if var in found and is_integer(var.type)]
    arrays = [(var, var.type) for var in entry.params if isinstance(var.type, Array)]
    return sizes + [Size(var, axis) for var, kind in arrays for axis in range(kind.rank)]


def _operands(node: Any) -> set[ir.Var]:
    """The variables that a value is worked out from. Nothing is known of what is loaded."""
    if isinstance(node, ir.Ref):
        return {node.var}
    parts = () if isinstance(node, ir.Index | ir.Call) else children(node)
    return {var for part in parts for var in _operands(part)}
