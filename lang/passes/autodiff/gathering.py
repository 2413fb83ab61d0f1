"""The adjoint of a stencil's input, with no atomics.

Each thread repeats the reverse sweep of every neighbour that read its element, keeps only what that
neighbour would have added there, and adds the total once. Where nothing has been added yet and the
threads reach every element, they store their totals instead: the shadow is not zeroed or read.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    FALSE,
    TRUE,
    coordinate,
    long,
    op,
    ref,
    rewrite,
    select,
)
from clcuda.lang.ir.types import BOOL, INT, LONG, is_float
from clcuda.lang.ir.walk import map_children, replace, walk
from clcuda.lang.passes.autodiff import ssa
from clcuda.lang.passes.autodiff.shadows import Shadows
from clcuda.lang.passes.autodiff.signature import Role, Signature
from clcuda.lang.passes.autodiff.ssa import Block, expression
from clcuda.lang.passes.autodiff.stencils import Shift, Stencil

# Receives a load's adjoint in place of the shadow.
Sink = Callable[[ssa.Load, ir.Expr], ir.Body]
# The reverse sweep as far as it leads to some loads.
Sweep = Callable[[list[ssa.Load], Sink], ir.Body]

_OPERATIONS_AN_ATOMIC = 40


def gathered(
    stencil: Stencil, block: Block, sweep: Sweep, shadows: Shadows, names: Signature
) -> ir.Body | None:
    """None where computing again for each neighbour would cost more than the atomics."""
    is_read, totals = ir.Var("is-read", BOOL), dict[tuple[str, ...], ir.Var]()
    by_shift: defaultdict[Shift, list[ssa.Load]] = defaultdict(list)
    for load, shift in stencil.shifts:
        by_shift[shift].append(load)

    def sink(load: ssa.Load, adjoint: ir.Expr) -> ir.Body:
        total = ref(totals.setdefault(load.place.path, ir.Var("total", adjoint.type)))
        return ir.Assign(total, op("+", total, adjoint)), ir.Assign(ref(is_read), TRUE)

    def as_neighbour(body: ir.Body, shift: Shift) -> ir.Body:
        return _moved(body, [a - b for a, b in zip(stencil.origin, shift, strict=True)], names)

    sweeps = {shift: sweep(loads, sink) for shift, loads in by_shift.items()}
    at_once = sweep([load for load, _ in stencil.shifts], sink)
    saved = _OPERATIONS_AN_ATOMIC * len(by_shift)
    if not totals or sum(map(_operations, sweeps.values())) > _operations(at_once) + saved:
        return None
    first, own = stencil.shifts[0]
    start, place = located(first.place, block)
    adding, storing = list(start), list(start)
    for path, total in totals.items():
        shadow = shadows.expression(place._replace(path=path))
        adding.append(ir.Assign(shadow, op("+", shadow, ref(total)), first.place.span))
        nothing = ir.Const(total.type, 0.0)  # which turns minus zero into zero
        storing.append(ir.Assign(shadow, op("+", nothing, ref(total)), first.place.span))
    fills = is_unwritten(stencil.root, names)

    def whole(prepared: Callable[[ir.Body], ir.Body], has_element: ir.Expr) -> ir.Body:
        body: list[ir.Stmt] = [ir.Let(is_read, FALSE)]
        body += [ir.Let(total, ir.Const(total.type, -0.0)) for total in totals.values()]
        for shift, part in sweeps.items():
            body += as_neighbour(prepared(part), shift)
        store = ir.If(has_element, as_neighbour(tuple(storing), own))
        add = ir.If(ref(is_read), as_neighbour(tuple(adding), own))
        return *body, ir.If(fills, (store,), (add,))

    # Along an axis with no shift, the gathering grid is no larger than the launch's.
    shifted = [axis for axis in range(3) if any(shift[axis] for shift in by_shift)]
    is_launched = _within({axis: (long(0), op("-", _threads(axis), 1)) for axis in shifted})
    inside = whole(partial(_with_outcomes, dict(stencil.outcomes)), TRUE)
    at_edge = whole(lambda part: (ir.If(is_launched, part),), is_among("gatherers", names))
    return (ir.If(is_among("interior", names), inside, at_edge),)


def is_unwritten(root: ir.Var, names: Signature) -> ir.Expr:
    return op(">", ref(names.parameter("unwritten", root, INT)), 0)


def is_among(role: Role, names: Signature) -> ir.Expr:
    ends = [[ref(names.parameter(role, (x, end), LONG)) for end in range(2)] for x in range(3)]
    return _within(dict(enumerate(ends)))


def _operations(body: ir.Body) -> int:
    return sum(isinstance(node, ir.Op) and is_float(node.type) for node in walk(body))


def _threads(axis: int) -> ir.Expr:
    return op("*", coordinate("block-dim", axis, LONG), coordinate("grid-dim", axis, LONG))


def _within(ends: Mapping[int, Sequence[ir.Expr]]) -> ir.Expr:
    """Whether the thread lies from the first to the last along each of some axes."""
    tests: list[ir.Expr] = []
    for axis, (first, last) in ends.items():
        start = op("*", coordinate("block-dim", axis, LONG), coordinate("block-idx", axis, LONG))
        position = op("+", start, coordinate("thread-idx", axis, LONG))
        tests += [op(">=", position, first), op("<=", position, last)]
    return reduce(lambda a, b: select(a, b, FALSE), tests)


def _with_outcomes(outcomes: Mapping[ir.Var, bool], body: ir.Body) -> ir.Body:
    def settle(node: Any) -> Any:
        if isinstance(node, ir.Let) and node.var in outcomes:
            return replace(node, value=TRUE if outcomes[node.var] else FALSE)
        return node

    return rewrite(body, settle)


def _moved(body: ir.Body, distances: list[int], names: Signature) -> ir.Body:
    def move(node: Any) -> Any:
        if isinstance(node, ir.Coordinate) and node.register == "grid-dim":
            return ref(names.parameter("grid", node.axis, INT))
        if isinstance(node, ir.Coordinate) and node.register == "thread-idx":
            return op("+", node, distances[node.axis]) if distances[node.axis] else node
        return node

    return rewrite(body, move)


def located(place: ssa.Place, block: Block) -> tuple[ir.Body, ssa.Place]:
    """Code that computes the linear indices of `place` afresh, and the place at its results."""
    definitions = {s.var: s.value for s in ssa.steps(block) if isinstance(s, ssa.Define)}
    lets: dict[ir.Var, ir.Let] = {}

    def copied(value: Any) -> Any:
        if not (isinstance(value, ir.Ref) and (var := value.var) in definitions):
            return map_children(value, copied)
        if var not in lets:
            lets[var] = ir.Let(ir.Var(var.name, var.type), copied(definitions[var]))
        return ref(lets[var].var)

    own = [ir.Let(ir.Var("own", i.type), copied(expression(i))) for i in place.indices]
    return (*lets.values(), *own), place._replace(indices=tuple([let.var for let in own]))
