"""Wraps the statements of one launch as a program whose parameters are the variables they use."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from clcuda.lang.analysis.callgraph import callees
from clcuda.lang.analysis.variables import variables_assigned, variables_declared, variables_used
from clcuda.lang.analysis.verify import checked
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    element,
    long,
    pointer_to,
    ref,
    rewrite,
    zero,
    zero_fill,
)
from clcuda.lang.ir.types import LONG, VOID, Array, FixedArray, Pointer
from clcuda.lang.ir.walk import replace
from clcuda.lang.passes.schedule.plan import Outlined, Plan


def free_variables(body: ir.Body, recomputed: Mapping[ir.Var, ir.Expr]) -> list[ir.Var]:
    """The locals that `body` needs from outside, each after those that it is recomputed from."""
    declared = variables_declared(body)
    found: dict[ir.Var, None] = {}

    def need(var: ir.Var) -> None:
        if var not in found and var not in declared and var.space != "global":
            for source in variables_used(recomputed.get(var, ())):
                need(source)
            found[var] = None

    for var in variables_used(body):
        need(var)
    return list(found)


def outline(
    plan: Plan, body: ir.Body, own: Sequence[ir.Var] = (), facts: Mapping[str, Any] | None = None
) -> Outlined:
    """The program that runs `body`. The step supplies `own` parameters, and declares `facts`."""
    shared = {item.var for item in plan.program.globals}
    free = [v for v in free_variables(body, plan.recomputed) if v not in own and v not in shared]
    declared = [s.var for s in body if isinstance(s, ir.Let) and s.var in plan.cells]
    captures = [var for var in free if var not in plan.recomputed] + declared
    cells = {var: _cell(var) for var in captures if var in plan.cells}
    copied = {
        var: element(cell, long(0)) for var, cell in cells.items() if var not in plan.in_place
    }
    loads = [
        ir.Let(var, copied.get(var) or plan.recomputed[var], var.span)
        for var in free
        if var in copied or var in plan.recomputed
    ]
    changed = variables_assigned(body).union(declared)
    stores = [ir.Assign(place, ref(var)) for var, place in copied.items() if var in changed]

    def use_cell(node: ir.Node) -> Any:
        if not isinstance(node, ir.Ref | ir.Let) or node.var not in cells or node.var in copied:
            return node
        cell = cells[node.var]
        if isinstance(node.var.type, FixedArray):
            return (
                ref(cell)
                if isinstance(node, ir.Ref)
                else zero_fill(cell, node.var.type.shape, LONG)
            )
        place = replace(element(cell, long(0)), span=node.span)
        if isinstance(node, ir.Ref):
            return place
        return ir.Assign(place, node.value or zero(node.var.type), node.span)

    params = (*(cells.get(var, var) for var in captures), *own)
    whole = rewrite((*loads, *body, *stores), use_cell)
    declarations = {**_declarations(plan, captures), **(facts or {})}
    entry = replace(plan.program.entry, params=params, result=VOID, body=whole)
    program = program_of(replace(entry, declarations=declarations), plan.program)
    return Outlined(checked(program, "outlining"), tuple(captures))


def program_of(entry: ir.Function, source: ir.Program) -> ir.Program:
    """`entry`, with those functions and globals of `source` that it reaches."""
    # The entry takes the kernel's name, which errors show; the kernel may also be called.
    taken = entry.name + "%called"
    while taken in source.functions:
        taken += "%"

    def redirect(node: ir.Node) -> ir.Node:
        if isinstance(node, ir.Call) and node.function == entry.name:
            return replace(node, function=taken)
        if isinstance(node, ir.Preduce) and node.combine == entry.name:
            return replace(node, combine=taken)
        return node

    functions: dict[str, ir.Function] = {}
    used: dict[ir.Var, None] = {}
    pending = [(entry.name, entry)]
    while pending:
        name, function = pending.pop()
        if name in functions:
            continue
        used.update(variables_used(function.body))
        called = [*callees(function), *function.declarations.get("derivative", ())]
        if entry.name in called:
            function = replace(function, body=rewrite(function.body, redirect))
        functions[name] = replace(function, name=name) if name == taken else function
        pending += [(taken if n == entry.name else n, source.functions[n]) for n in called]
    reached = tuple(item for item in source.globals if item.var in used)
    return ir.Program(functions[entry.name], functions, reached)


def _cell(var: ir.Var) -> ir.Var:
    if isinstance(var.type, FixedArray):
        assert not isinstance(var.type.element, Pointer)
        return ir.Var(var.name, Array(var.type.element, var.type.rank), span=var.span)
    return ir.Var(f"{var.name}-cell", pointer_to(var.type), span=var.span)


def _declarations(plan: Plan, captures: Sequence[ir.Var]) -> dict[str, tuple[Any, ...]]:
    """Those of the kernel's declarations that hold for one of its launches."""
    entry = plan.program.entry
    heads = ["fast-math", "tf32", ir.UNCHECKED, "allow-races"]
    arrays = {var for var in captures if isinstance(var.type, Pointer | Array)}
    if arrays.issubset(entry.params):  # or else the launch may have two names for one array
        heads.append("restrict")
    return {
        head: tuple(item for item in items if not isinstance(item, ir.Var) or item in arrays)
        for head, items in entry.declarations.items()
        if head in heads
    }
