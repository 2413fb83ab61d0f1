"""Inlines the calls of functions that hold parallel loops, so that the entry holds them all."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from clcuda.lang.analysis.effects import has_parallel_loop
from clcuda.lang.analysis.variables import contains
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import FALSE, TRUE, ref, rewrite
from clcuda.lang.ir.walk import children, replace, walk


def inline_parallel_calls(program: ir.Program) -> ir.Body:
    """The entry's body, with no such call left."""
    parallel = _parallel_functions(program)

    def expand(body: ir.Body, callers: tuple[ir.Function, ...]) -> ir.Body:
        def change(node: ir.Node) -> Any:
            for call in children(node):
                if not isinstance(call, ir.Call) or call.function not in parallel:
                    continue
                callee = program.functions[call.function]
                if callee in callers:
                    message = f"{callee.name} holds a parallel loop, so it cannot be recursive"
                    raise CompileError(message, call.span)
                if not isinstance(node, ir.Let | ir.Eval):
                    message = f"{callee.name} holds a parallel loop; bind its result with let"
                    raise CompileError(message, call.span)
                callee = replace(callee, body=expand(callee.body, (*callers, callee)))
                return _inlined(callee, call, node.var if isinstance(node, ir.Let) else None)
            if isinstance(node, ir.Pfor | ir.Preduce) and has_parallel_loop(node.body):
                raise CompileError("a parallel loop cannot hold another", node.span)
            return node

        return rewrite(body, change)

    return expand(program.entry.body, (program.entry,))


def _parallel_functions(program: ir.Program) -> set[str]:
    callers = defaultdict(list)
    for name, function in program.functions.items():
        for node in walk(function.body):
            if isinstance(node, ir.Call):
                callers[node.function].append(name)
    found = [name for name, f in program.functions.items() if has_parallel_loop(f.body)]
    for name in found:
        found += set(callers[name]).difference(found)
    return set(found)


def _inlined(callee: ir.Function, call: ir.Call, result: ir.Var | None) -> ir.Body:
    bindings = (
        ir.Let(var, arg, call.span) for var, arg in zip(callee.params, call.args, strict=True)
    )
    fresh: dict[ir.Var, ir.Var] = {var: replace(var) for var in callee.params}
    for node in walk(callee.body):
        if isinstance(node, ir.Let | ir.Preduce):
            fresh[node.var] = replace(node.var)

    def rename(node: ir.Node) -> ir.Node:
        if isinstance(node, ir.Ref | ir.Let | ir.Preduce) and node.var in fresh:
            return replace(node, var=fresh[node.var])
        return node

    # Loop indices keep their variables: each loop becomes a program of its own.
    start = tuple(replace(binding, var=fresh[binding.var]) for binding in bindings)
    body = rewrite(callee.body, rename)
    if not contains(body, ir.Return):
        return *start, *body
    if isinstance(last := body[-1], ir.Return) and not contains(body[:-1], ir.Return):
        return *start, *body[:-1], *([ir.Let(result, last.value, call.span)] if result else [])
    return *start, *_without_returns(body, result)


def _without_returns(body: ir.Body, result: ir.Var | None) -> ir.Body:
    """`body` in a loop that runs once, which each `Return` breaks out of."""
    done = ir.Var("done", FALSE.type)
    finish = ir.Assign(ref(done), TRUE)

    def change(node: ir.Node) -> Any:
        if isinstance(node, ir.Return):
            store = [ir.Assign(ref(result), node.value, node.span)] if result and node.value else []
            return *store, finish, ir.Break(node.span)
        if isinstance(node, ir.Loop) and any(inner is finish for inner in walk(node)):
            return node, ir.If(ref(done), (ir.Break(),))
        return node

    once = ir.Loop(TRUE, (*rewrite(body, change), ir.Break()))
    return *([ir.Let(result, None)] if result else []), ir.Let(done, FALSE), once
