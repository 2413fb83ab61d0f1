"""Decides how operations on whole arrays run, such as a slice assignment or a sum.

The type checker writes each as a nest of serial loops, which is right wherever it stands. Those
that stand in the serial code of a kernel, and whose counters it has marked, become parallel here.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from clcuda.lang.analysis.alias import storage_of
from clcuda.lang.analysis.callgraph import recursive
from clcuda.lang.analysis.effects import find_grid_use, traits
from clcuda.lang.analysis.reductions import NotAReduction, as_reduction, operator_for
from clcuda.lang.analysis.variables import contains, variables_assigned, variables_declared
from clcuda.lang.analysis.verify import checked
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import with_functions
from clcuda.lang.ir.types import VOID
from clcuda.lang.ir.walk import replace, walk
from clcuda.lang.limits import deep_recursion
from clcuda.lang.passes.schedule.blocked_sums import (
    has_sums,
    with_blocked_sums,
    without_idle_blocks,
)
from clcuda.lang.passes.schedule.tile_sizes import with_sizes


def with_array_operations(program: ir.Program, keeps_tiles: bool = False) -> ir.Program:
    """The program as a launch runs it."""
    program = _with_parallel_nests(with_sizes(program))
    with deep_recursion():
        blocked = {
            key: replace(
                function, body=without_idle_blocks(with_blocked_sums(function.body, keeps_tiles))
            )
            for key, function in program.functions.items()
            if has_sums(function)
        }
    return checked(with_functions(program, blocked), "blocked sums") if blocked else program


def _with_parallel_nests(program: ir.Program) -> ir.Program:
    functions, entry = dict(program.functions), program.entry
    has_scratch = contains(functions.values(), ir.Allocate)
    if not (has_scratch or any(map(_is_marked, walk(entry)))):
        return program

    def add(function: ir.Function) -> str:
        functions.setdefault(function.name, function)
        return function.name

    with deep_recursion():
        if find_grid_use(program) or "shared" in traits(program)[entry.name]:
            if has_scratch:
                from clcuda.lang.passes.schedule.scratch import with_local_scratch  # slow to import

                functions = {key: with_local_scratch(each) for key, each in functions.items()}
        elif entry.name not in recursive(program) and not _has_local_storage(entry):
            functions[entry.name] = replace(entry, body=_parallel(entry.body, add))
    return checked(with_functions(program, functions), "whole arrays")


def needs_plan(program: ir.Program) -> bool:
    """Whether the host has more to do than to make one launch."""
    kinds = ir.Pfor, ir.Preduce, ir.Allocate
    return program.entry.result != VOID or contains(program.functions.values(), kinds)


def kept_apart(program: ir.Program) -> list[tuple[ir.Var, ir.Var, bool]]:
    """Parameters that a slice assignment writes and reads, and whether they may be one array."""
    items = program.entry.declarations.get(ir.APART, ())
    return list(zip(items[::3], items[1::3], map(bool, items[2::3]), strict=True))


def _has_local_storage(entry: ir.Function) -> bool:
    """Serial code that points at its own variables cannot be split into launches."""
    return any(
        isinstance(node, ir.Address) and storage_of(node.place) for node in _serial(entry.body)
    )


def _serial(body: ir.Body) -> list[ir.Node]:
    inside = {*walk([x for x in walk(body) if isinstance(x, ir.Pfor | ir.Preduce)])}
    return [node for node in walk(body) if node not in inside]


def _is_marked(node: ir.Node) -> bool:
    return isinstance(node, ir.Let) and node.var.name == ir.ELEMENT


def _parallel(body: ir.Body, add: Callable[[ir.Function], str]) -> ir.Body:
    out: list[Any] = []
    for node in body:
        if isinstance(node, ir.Loop) and out and _is_marked(out[-1]):
            out[-1:] = _nest(out[-1], node, add)
        elif isinstance(node, ir.Loop):
            out.append(replace(node, body=_parallel(node.body, add)))
        elif isinstance(node, ir.If):
            then, otherwise = _parallel(node.then, add), _parallel(node.otherwise, add)
            out.append(replace(node, then=then, otherwise=otherwise))
        else:
            out.append(node)
    return tuple(out)


def _nest(first: ir.Let, outer: ir.Loop, add: Callable[[ir.Function], str]) -> ir.Body:
    extents: dict[ir.Var, ir.Expr] = {}
    body: Any = first, outer
    while len(body) == 2 and _is_marked(body[0]):
        extents[body[0].var], body = body[1].test.args[1], body[1].body
    loop = ir.Pfor(tuple(extents), tuple(extents.values()), body, outer.span)
    totals = variables_assigned(loop) - variables_declared(loop)
    try:
        operators = {var: operator_for(var, body) for var in totals}
    except NotAReduction:
        return first, outer
    return as_reduction(loop, operators, add) if operators else (loop,)
