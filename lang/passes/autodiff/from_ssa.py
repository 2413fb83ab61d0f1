"""Writes SSA form as IR statements, leaving out what is not wanted."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from clcuda.lang.analysis.variables import variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    address,
    element,
    field,
    op,
    ref,
    select,
    zero_fill,
)
from clcuda.lang.ir.types import INT, FixedArray
from clcuda.lang.passes.autodiff import dataflow, ssa
from clcuda.lang.passes.autodiff.ssa import Atom, Block, Place, Repeat, Step, expression
from clcuda.lang.source import NOWHERE, Span

VOTE = ir.Var("vote", INT, "shared")


def place_of(place: Place) -> ir.Expr:
    result: ir.Expr = ref(place.root)
    if place.indices:
        result = element(result, *map(expression, place.indices), span=place.span)
    for name in place.path:
        result = field(result, name, place.span)
    return result


def atomic(name: str, place: ir.Expr, *operands: ir.Expr) -> ir.Expr:
    return op(name, address(place, place.span), *operands, span=place.span)


def sync(name: str = "syncthreads", span: Span = NOWHERE) -> ir.Stmt:
    return ir.Eval(op(name, span=span), span)


def cleared(root: ir.Var) -> ir.Body:
    assert isinstance(root.type, FixedArray)
    return zero_fill(root, root.type.shape)


def write(
    block: Block,
    wanted: Iterable[Atom],
    kinds: tuple[type, ...] = (),
    at_each_pass: Mapping[Repeat, ir.Body] | None = None,
) -> ir.Body:
    """The code that computes the variables and fills the roots in `wanted`.

    Steps of the given `kinds`, `Sync` or `Effect`, are kept too.
    """
    starts = list(wanted)
    for step, guards in ssa.guarded_steps(block) if kinds else ():
        if isinstance(step, kinds):
            starts += ssa.tests(guards)
            starts += variables_used(step.statement) if isinstance(step, ssa.Effect) else ()
    for statements in (at_each_pass or {}).values():
        starts += variables_used(statements)
    live = dataflow.reach(dataflow.values(block), starts)
    return _Writer(live, kinds, at_each_pass or {}).block(block)


class _Writer:
    def __init__(
        self, live: set[ir.Var], kinds: tuple[type, ...], at_each_pass: Mapping[Repeat, ir.Body]
    ) -> None:
        self._live = live
        self._kinds = kinds
        self._at_each_pass = at_each_pass

    def block(self, block: Block) -> ir.Body:
        return tuple([statement for step in block for statement in self._step(step)])

    def _step(self, step: Step) -> Iterable[ir.Stmt]:
        live = self._live
        match step:
            case ssa.Define(var, ir.Op(name=ssa.BLOCK_ANY, args=(test,))) if var in live:
                return _block_any(var, test)
            case ssa.Define(var, value) if var in live:
                return (ir.Let(var, value, value.span),)
            case ssa.Chain(var, atom) if var in live:
                return (ir.Let(var, expression(atom)),)
            case ssa.Shuffle(var, name, atom, amount) if var in live:
                shuffled = op(name, expression(atom), expression(amount), span=var.span)
                return (ir.Let(var, shuffled, var.span),)
            case ssa.Load(var, place, copy) if var in live:
                return (ir.Let(var, place_of(copy or place), place.span),)
            case ssa.Store(place, atom) if place.root in live:
                return (ir.Assign(place_of(place), expression(atom), place.span),)
            case ssa.Atomic(var, name, place, operands) if place.root in live:
                call = atomic(name, place_of(place), *map(expression, operands))
                return (ir.Let(var, call, var.span) if var in live else ir.Eval(call, var.span),)
            case ssa.Clear(root) if root in live:
                return cleared(root)
            case ssa.Sync() if ssa.Sync in self._kinds:
                return (sync(step.name, step.span),)
            case ssa.Effect() if ssa.Effect in self._kinds:
                return (step.statement,)
            case ssa.Branch():
                return self._branch(step)
            case ssa.Repeat() if step.go.var in live:
                return self._repeat(step)
        return ()

    def _branch(self, step: ssa.Branch) -> Iterable[ir.Stmt]:
        merges = [merge for merge in step.merges if merge.var in self._live]
        test, then, otherwise = expression(step.test), *map(self.block, (step.then, step.otherwise))
        if not then and not otherwise:
            return [ir.Let(var, select(test, expression(a), expression(b))) for var, a, b in merges]
        then += tuple([ir.Assign(ref(m.var), expression(m.then)) for m in merges])
        otherwise += tuple([ir.Assign(ref(m.var), expression(m.otherwise)) for m in merges])
        return *[ir.Let(merge.var, None) for merge in merges], ir.If(test, then, otherwise)

    def _repeat(self, loop: Repeat) -> Iterable[ir.Stmt]:
        carried = [c for c in loop.carried if c.var in self._live]
        body = [*self._at_each_pass.get(loop, ()), *self.block(loop.body)]
        current = {c.var for c in carried}
        copies: dict[Atom, Any] = {
            c.next: ir.Var("old", c.var.type) for c in carried if c.next in current
        }
        body += [ir.Let(copy, expression(atom)) for atom, copy in copies.items()]
        body += [ir.Assign(ref(c.var), expression(copies.get(c.next, c.next))) for c in carried]
        return (
            *[ir.Let(c.var, expression(c.initial)) for c in carried],
            ir.Loop(ref(loop.go.var), tuple(body), (), loop.span),
            *[ir.Let(c.result, ref(c.var)) for c in carried if c.result in self._live],
        )


def _block_any(var: ir.Var, test: ir.Expr) -> ir.Body:
    vote = ref(VOTE)
    return (
        ir.Eval(atomic("atomic-exch", vote, ssa.ZERO)),
        sync(),
        ir.If(test, (ir.Eval(atomic("atomic-exch", vote, ssa.ONE)),)),
        sync(),
        ir.Let(var, op(">", vote, 0)),
        sync(),
    )
