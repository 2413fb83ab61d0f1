"""Inlines the calls of functions that hold parallel loops, so that the entry holds them all.

The same goes for functions that allocate scratch.
"""

from __future__ import annotations

from clcuda.lang.analysis.callgraph import reaching, recursive
from clcuda.lang.analysis.effects import has_parallel_loop, traits
from clcuda.lang.analysis.variables import contains
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.walk import walk
from clcuda.lang.passes.inline.inliner import inline_calls


def inline_parallel_calls(program: ir.Program) -> ir.Body:
    """The entry's body, with no such call left."""
    functions = program.functions
    parallel = {key for key, found in traits(program).items() if "parallel" in found}
    parallel |= reaching(program, {key for key, f in functions.items() if contains(f, ir.Allocate)})
    endless = parallel & recursive(program)
    for call in walk(program.functions[key] for key in sorted(endless)):
        if isinstance(call, ir.Call) and call.function in endless:
            message = f"{call.function} has a parallel loop or scratch, so cannot be recursive"
            raise CompileError(message, call.span)
    body = inline_calls(program, parallel)
    for node in walk(body):
        if isinstance(node, ir.Pfor | ir.Preduce) and has_parallel_loop(node.body):
            raise CompileError("a parallel loop cannot hold another", node.span)
    return body
