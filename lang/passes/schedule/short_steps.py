"""A time loop as one serial launch, for as long as its steps are too short to be worth launches.

The launch takes the host's variables in an array, and hands them back when the loop ends or a step
turns out long. The results are the same, since only reductions that are exact are taken in order.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

from clcuda.lang.analysis.effects import has_inner_loops
from clcuda.lang.analysis.variables import contains, variables_declared
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import TRUE, cast, element, long, op, pointer_to, ref, rewrite, zero
from clcuda.lang.ir.constants import DIVISIONS, integer
from clcuda.lang.ir.types import LONG, FixedArray
from clcuda.lang.ir.walk import walk, with_new_variables
from clcuda.lang.passes.schedule import host, strips
from clcuda.lang.passes.schedule.meetings.fallback import in_order
from clcuda.lang.passes.schedule.outline import free_variables, outline
from clcuda.lang.passes.schedule.plan import (
    Branch,
    Jump,
    Outlined,
    Parallel,
    Plan,
    Repeat,
    Serial,
    Set,
    Step,
    Steps,
    every_step,
)

MOST_PASSES = 2048  # of a parallel loop in a short step


def host_variables(plan: Plan, loop: Repeat) -> list[ir.Var] | None:
    """Those that the loop sets; None if it cannot become one launch."""
    steps = [step for step, _ in every_step(loop.body + loop.step)]
    if not all(_can_join(plan, step) for step in steps):
        return None
    return [*dict.fromkeys(step.var for step in steps if isinstance(step, Set))]


def _can_join(plan: Plan, step: Step) -> bool:
    match step:
        case Set(var, value):
            return host.is_exact(var.type) and not _may_divide_by_zero(value)
        case Branch(test):
            return not _may_divide_by_zero(test)
        case Serial(body):
            tables = [x for x in variables_declared(body) if isinstance(x.type, FixedArray)]
            return not contains(body, ir.Return) and plan.cells.isdisjoint(tables)
        case Parallel(loop):
            is_exact = isinstance(loop, ir.Pfor) or bool(
                loop.initial and strips.by_strips(plan.program, loop, fast_math=False)
            )
            is_heavy = has_inner_loops(plan.program, loop.body)
            return is_exact and not is_heavy and not _may_divide_by_zero(loop.extents)
    return isinstance(step, Jump) and step.kind != "return"


def _may_divide_by_zero(code: Any) -> bool:
    """The host has a fault of its own for that."""
    divisions = (x for x in walk(code or ()) if isinstance(x, ir.Op) and x.name in DIVISIONS)
    return any(not integer(x.args[1]) for x in divisions)


def outline_steps(plan: Plan, loop: Repeat) -> Outlined:
    """Its own parameter holds the `host_variables`, and then a zero.

    If a long step stops the launch, the passes of its longest parallel loop replace that zero.
    """
    state, longest = ir.Var("state", pointer_to(LONG)), ir.Var("longest", LONG)
    variables = host_variables(plan, loop)
    assert variables is not None
    places = [element(state, long(n)) for n in range(len(variables) + 1)]
    lowered = partial(_statements, plan, longest)
    is_long = op(">", ref(longest), MOST_PASSES)
    pause = ir.If(is_long, (ir.Assign(places[-1], ref(longest)), ir.Break()), ())
    pairs = [*zip(variables, places, strict=False)]
    body: ir.Body = (
        *(ir.Let(var, cast(var.type, place)) for var, place in pairs),
        ir.Let(longest, long(0)),
        ir.Loop(TRUE, (pause, *lowered(loop.body)), (*lowered(loop.step),)),
        *(ir.Assign(place, cast(LONG, ref(var))) for var, place in pairs),
    )
    return outline(plan._replace(recomputed={}), body, (state,))


def _statements(plan: Plan, longest: ir.Var, steps: Steps) -> Iterator[ir.Stmt]:
    for step in steps:
        match step:
            case Set(var, value) if value:
                yield ir.Assign(ref(var), value)
            case Branch(test, then, otherwise):
                arms = [tuple(_statements(plan, longest, x)) for x in (then, otherwise)]
                yield ir.If(test, arms[0], arms[1])
            case Jump(kind):
                yield ir.Break() if kind == "break" else ir.Continue()
            case Serial(body):
                yield _in_place(plan, body)
            case Parallel(loop):
                extents = [op("max", cast(LONG, extent), 0) for extent in loop.extents]
                passes = reduce(partial(op, "*"), extents)
                yield ir.Assign(ref(longest), op("max", ref(longest), passes))
                yield _in_place(plan, in_order(loop))


def _in_place(plan: Plan, body: ir.Body) -> ir.Stmt:
    """A launch's statements, after the values that it recomputes. Cells outlive it."""
    needed = [x for x in free_variables(body, plan.recomputed) if x in plan.recomputed]
    body = *(ir.Let(var, plan.recomputed[var], var.span) for var in needed), *body
    body = with_new_variables(body, variables_declared(body) - plan.cells)

    def change(node: Any) -> Any:
        if isinstance(node, ir.Let) and node.var in plan.cells:
            return ir.Assign(ref(node.var), node.value or zero(node.var.type), node.span)
        return node

    return ir.If(TRUE, rewrite(body, change), ())
