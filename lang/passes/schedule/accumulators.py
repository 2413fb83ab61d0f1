"""Rewrites of parallel sums that spare launches, in a kernel and in its derivative."""

from __future__ import annotations

from collections.abc import Mapping

from clcuda.lang.analysis.variables import count_writes, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import address, bind, element, long, op, pointer_to, ref, substituted
from clcuda.lang.ir.types import DOUBLE, FLOAT
from clcuda.lang.ir.walk import replace
from clcuda.lang.passes.schedule.plan import Plan


def is_sum(program: ir.Program, loop: ir.Preduce) -> bool:
    function = program.functions[loop.combine]
    match function.body:
        case (ir.Return(value=ir.Op(name="+", args=(ir.Ref(var=a), ir.Ref(var=b)))),):
            return {a, b} == {*function.params} and "derivative" not in function.declarations
    return False


def without_accumulators(program: ir.Program) -> ir.Program:
    """Drops each variable that starts at zero and only receives a parallel sum."""
    body = program.entry.body
    body = _without(program, body, count_writes(body))
    return replace(program, entry=replace(program.entry, body=body))


def _without(program: ir.Program, body: ir.Body, writes: Mapping[ir.Var, int]) -> ir.Body:
    out: list[ir.Stmt] = []
    for at, statement in enumerate(body):
        match statement:
            case ir.If(then=then, otherwise=otherwise):
                arms = _without(program, then, writes), _without(program, otherwise, writes)
                statement = replace(statement, then=arms[0], otherwise=arms[1])
            case ir.Loop():
                statement = replace(statement, body=_without(program, statement.body, writes))
            case ir.Assign(ir.Ref(var=var), ir.Op(name="+", args=(ir.Ref() as a, ir.Ref() as b))):
                loop = out[-1] if out else None
                if (
                    isinstance(loop, ir.Preduce)
                    and (a.var, b.var) == (var, loop.var)
                    and (writes[var], writes.get(loop.var, 0)) == (1, 0)
                    and _is_zero(loop.initial)  # so the sum is never minus zero
                    and is_sum(program, loop)
                    and (start := _start_of(var, out))
                ):
                    rest = substituted(body[at + 1 :], {var: ref(loop.var)})
                    return *[x for x in out if x is not start], *_without(program, rest, writes)
        out.append(statement)
    return tuple(out)


def _start_of(var: ir.Var, body: list[ir.Stmt]) -> ir.Let | None:
    """The statement that declares `var` as zero, if no other mentions it."""
    lets = (x for x in body if isinstance(x, ir.Let) and x.var is var and _is_zero(x.value))
    return None if var in variables_used(body) else next(lets, None)


def _is_zero(value: ir.Expr | None) -> bool:
    return isinstance(value, ir.Const) and str(value.value) in ("0", "0.0")


def as_atomics(plan: Plan, loop: ir.Preduce) -> tuple[ir.Pfor, ir.Var] | None:
    """A loop that adds each term of a sum of floats to one element, and the name of its array.

    It has the sum's derivative, since it leaves out nothing but a constant.
    """
    initial, type_ = loop.initial, loop.var.type
    while isinstance(initial, ir.Ref) and initial.var in plan.recomputed:
        initial = plan.recomputed[initial.var]
    if not isinstance(initial, ir.Const | None) or type_ not in (FLOAT, DOUBLE):
        return None
    if not is_sum(plan.program, loop):
        return None
    body, total = list(loop.body), ir.Var("sum", pointer_to(type_))
    term = bind(body, "term", loop.value)
    body.append(ir.Eval(op("atomic-add", address(element(total, long(0))), term), loop.span))
    return ir.Pfor(loop.indices, loop.extents, tuple(body), loop.span), total
