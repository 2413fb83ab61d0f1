"""Inlines the calls of functions that hold parallel loops, so that the entry holds them all."""

from __future__ import annotations

from clcuda.lang.analysis.callgraph import recursive
from clcuda.lang.analysis.effects import has_parallel_loop, traits
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.walk import walk
from clcuda.lang.passes.inline.inliner import inline_calls


def inline_parallel_calls(program: ir.Program) -> ir.Body:
    """The entry's body, with no such call left."""
    parallel = {key for key, found in traits(program).items() if "parallel" in found}
    endless = parallel & recursive(program)
    for call in walk(program.functions[key] for key in sorted(endless)):
        if isinstance(call, ir.Call) and call.function in endless:
            message = f"{call.function} holds a parallel loop, so it cannot be recursive"
            raise CompileError(message, call.span)
    body = inline_calls(program, parallel)
    for node in walk(body):
        if isinstance(node, ir.Pfor | ir.Preduce) and has_parallel_loop(node.body):
            raise CompileError("a parallel loop cannot hold another", node.span)
    return body
