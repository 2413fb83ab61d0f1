"""The *dual* of a kernel does the kernel's work and carries tangents beside it.

It is an ordinary program, so it has a dual and a reverse derivative of its own. That gives every
derivative of higher order.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from math import lcm
from typing import NamedTuple

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import cast, op, ref, with_functions
from clcuda.lang.ir.types import INT, FixedArray
from clcuda.lang.limits import deep_recursion
from clcuda.lang.passes.autodiff import ssa
from clcuda.lang.passes.autodiff.assembly import Derived
from clcuda.lang.passes.autodiff.forward import with_tangents
from clcuda.lang.passes.autodiff.from_ssa import write
from clcuda.lang.passes.autodiff.kernel import Replay
from clcuda.lang.passes.autodiff.shadows import Shadows


class Dual(NamedTuple):
    """Shared arrays that are sized at launch all start at one address.

    So their tangents take a second half of that memory, which starts at a multiple of `alignment`.
    """

    derived: Derived
    alignment: int | None


def dual(replay: Replay, roots: Collection[ir.Var]) -> Dual:
    """The tangents of the arguments' `roots` are in their shadows. May raise CompileError."""
    kernel, shadows = replay.kernel, Shadows(replay.kernel.names)
    active = replay.active(frozenset(roots), replay.written.intersection(roots))
    functions: dict[str, ir.Function] = {}
    with deep_recursion():
        both = with_tangents(kernel.body, active, shadows, is_final=kernel.order == 1)
        both = _mapped(both, partial(_declaring, functions))
        sized = [
            x
            for x in shadows.of_root.values()
            if isinstance(x.type, FixedArray) and not x.type.shape
        ]
        if sized:
            total = kernel.names.parameter("shared-bytes", None, INT)
            both = _mapped(both, partial(_in_second_half, sized, total))
        body = write(both, [*replay.written, *shadows.of_root.values()], (ssa.Sync, ssa.Effect))
        derived = kernel.assemble("dual", body, shadows, with_functions(kernel.program, functions))
    return Dual(derived, lcm(*[ssa.element_of(x).size for x in sized]) if sized else None)


def _mapped(block: ssa.Block, change: Callable[[ssa.Step], Iterable[ssa.Step]]) -> ssa.Block:
    out: list[ssa.Step] = []
    for step in block:
        if isinstance(step, ssa.Branch):
            then, otherwise = _mapped(step.then, change), _mapped(step.otherwise, change)
            step = replace(step, then=then, otherwise=otherwise)
        elif isinstance(step, ssa.Repeat):
            step = replace(step, body=_mapped(step.body, change))
        out += change(step)
    return tuple(out)


def _declaring(functions: dict[str, ir.Function], step: ssa.Step) -> list[ssa.Step]:
    """Writes a declared derivative as a call, from which lowering will make it again."""
    if not isinstance(step, ssa.Chain) or step.declared_by is None:
        return [step]
    atoms = step.value, *(atom for term in step.terms for atom in term)
    name = "-".join([ssa.CHAIN, step.declared_by, *(str(atom.type) for atom in atoms)])
    params = tuple([ir.Var("x", atom.type) for atom in atoms])
    body, type_, span = (ir.Return(ref(params[0])),), step.var.type, step.var.span
    functions[name] = ir.Function(name, params, type_, body, span, {ssa.CHAIN: (step.declared_by,)})
    return [ssa.Define(step.var, ir.Call(type_, name, tuple(map(ssa.expression, atoms)), span))]


def _in_second_half(roots: Collection[ir.Var], total: ir.Var, step: ssa.Step) -> list[ssa.Step]:
    if not isinstance(step, ssa.Load | ssa.Store | ssa.Atomic) or step.place.root not in roots:
        return [step]
    out, (index,) = list[ssa.Step](), step.place.indices
    first = ssa.define(out, op("/", ref(total), 2 * ssa.element_of(step.place.root).size))
    moved = ssa.define(out, op("+", ssa.expression(index), cast(index.type, ref(first))))
    return [*out, replace(step, place=step.place._replace(indices=(moved,)))]
