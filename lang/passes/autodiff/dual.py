"""The *dual* of a kernel does the kernel's work and carries tangents beside it.

It is an ordinary program, so it has a dual and a reverse derivative of its own. That gives every
derivative of higher order.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import ref, with_functions
from clcuda.lang.limits import deep_recursion
from clcuda.lang.passes.autodiff import ssa
from clcuda.lang.passes.autodiff.assembly import Derived
from clcuda.lang.passes.autodiff.forward import with_tangents
from clcuda.lang.passes.autodiff.from_ssa import write
from clcuda.lang.passes.autodiff.kernel import Replay
from clcuda.lang.passes.autodiff.shadows import Shadows


def dual(replay: Replay, roots: Collection[ir.Var]) -> Derived:
    """The tangents of the arguments' `roots` are in their shadows. May raise CompileError."""
    kernel, shadows = replay.kernel, Shadows(replay.kernel.names)
    active = replay.active(frozenset(roots), replay.written.intersection(roots))
    functions: dict[str, ir.Function] = {}
    with deep_recursion():
        both = with_tangents(kernel.body, active, shadows, is_final=kernel.order == 1)
        wanted = [*replay.written, *shadows.of_root.values()]
        body = write(_declaring(both, functions), wanted, (ssa.Sync, ssa.Effect))
        return kernel.assemble("dual", body, shadows, with_functions(kernel.program, functions))


def _declaring(block: ssa.Block, functions: dict[str, ir.Function]) -> ssa.Block:
    """Writes each declared derivative as a call, from which lowering will make it again."""
    out: list[ssa.Step] = []
    for step in block:
        if isinstance(step, ssa.Branch):
            then, otherwise = (_declaring(arm, functions) for arm in (step.then, step.otherwise))
            step = replace(step, then=then, otherwise=otherwise)
        elif isinstance(step, ssa.Repeat):
            step = replace(step, body=_declaring(step.body, functions))
        elif isinstance(step, ssa.Chain) and step.declared_by is not None:
            atoms = step.value, *(atom for term in step.terms for atom in term)
            name = "-".join([ssa.CHAIN, step.declared_by, *(str(atom.type) for atom in atoms)])
            params = tuple([ir.Var("x", atom.type) for atom in atoms])
            body, span = (ir.Return(ref(params[0])),), step.var.span
            declared = {ssa.CHAIN: (step.declared_by,)}
            functions[name] = ir.Function(name, params, step.var.type, body, span, declared)
            call = ir.Call(step.var.type, name, tuple(map(ssa.expression, atoms)), span)
            step = ssa.Define(step.var, call)
        out.append(step)
    return tuple(out)
