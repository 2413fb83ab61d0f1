"""Makes every thread of a block reach every barrier.

A kernel may let some threads finish before a barrier. Run backwards they would finish last, and
wait at a barrier of their own. So barriers are lifted out of whatever may differ between threads.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby

from clcuda.lang.analysis.alias import storage_of
from clcuda.lang.analysis.uniformity import Uniformity
from clcuda.lang.analysis.variance import Level, Variance, of_any
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import all_of, negation, ref, zero
from clcuda.lang.ir.types import BOOL, VOID, Scalar
from clcuda.lang.ir.walk import children
from clcuda.lang.passes.autodiff import ssa
from clcuda.lang.passes.autodiff.from_ssa import write
from clcuda.lang.passes.autodiff.ssa import Atom, Block, Branch, Merge, Repeat, Step, expression


def converged(block: Block) -> Block:
    return _lifted(block, None, varying(block)) if any(map(_waits, block)) else block


def varying(block: Block) -> set[ir.Var]:
    """The variables that may differ between the threads of a block that compute them."""
    everything = [var for step in ssa.steps(block) for var in ssa.defined(step)]
    found = _Uniformity(ir.Function("", (), VOID, write(block, everything))).variables
    return {var for var, variance in found.items() if variance.level > Level.BLOCK}


class _Uniformity(Uniformity):
    """Threads that read one element of memory that they share find one value. Calls are pure."""

    def derive(self, node: ir.Node) -> Variance:
        var = storage_of(node)
        if isinstance(node, ir.Index | ir.Ref | ir.Call) and (var is None or var.space != "local"):
            return of_any([self.of(part) for part in children(node)])
        return super().derive(node)


def _waits(step: Step) -> bool:
    return any(isinstance(s, ssa.Sync) and s.name == "syncthreads" for s in ssa.steps((step,)))


def _lifted(block: Block, taken: ir.Var | None, varying: set[ir.Var]) -> Block:
    """`block`, run by all threads, with effect only where `taken` holds."""
    out: list[Step] = []
    for waits, group in groupby(block, _waits):
        run = tuple(group)
        if not waits:
            out += run if taken is None else [_only_if(taken, run)]
            continue
        for step in run:
            if not isinstance(step, Branch | Repeat):
                out.append(step)
            elif taken is None and ssa.tests(((step, True),))[0] not in varying:
                names = ("then", "otherwise") if isinstance(step, Branch) else ("body",)
                arms = {name: _lifted(getattr(step, name), None, varying) for name in names}
                out.append(replace(step, **arms))  # type: ignore[arg-type]
            elif isinstance(step, Branch):
                test = expression(step.test)
                for arm, holds in ((step.then, test), (step.otherwise, negation(test))):
                    within = _both(out, taken, holds)
                    out += _lifted(arm, within, varying)
                out.append(Branch(step.test, (), (), step.merges))
            else:
                _while_any(out, step, taken, varying)
    return tuple(out)


def _only_if(taken: ir.Var, block: Block) -> Branch:
    results = [var for step in block for var in ssa.defined(step) if isinstance(var.type, Scalar)]
    inner = {var: ir.Var(var.name, var.type, span=var.span) for var in results}
    merges = tuple(Merge(var, new, zero(var.type)) for var, new in inner.items())  # type: ignore[arg-type]
    return Branch(taken, ssa.renamed(block, inner), (), merges)


def _both(out: list[Step], taken: ir.Var | None, test: ir.Expr) -> ir.Var:
    return ssa.define(out, test if taken is None else all_of(ref(taken), test), "taken")


def _any(out: list[Step], test: Atom) -> ir.Var:
    return ssa.define(out, ir.Op(BOOL, ssa.BLOCK_ANY, (expression(test),)), "any")


def _while_any(out: list[Step], loop: Repeat, taken: ir.Var | None, varying: set[ir.Var]) -> None:
    starts = _both(out, taken, expression(loop.go.initial))
    body = list(_lifted(loop.body, loop.go.var, varying))
    merges = tuple(Merge(ir.Var(c.var.name, c.var.type), c.next, c.var) for c in loop.carried)
    body.append(Branch(loop.go.var, (), (), merges))
    own = [c._replace(next=merge.var) for c, merge in zip(loop.carried, merges, strict=True)]
    own[0] = own[0]._replace(initial=starts)
    go = ssa.carry("go", _any(out, starts))._replace(next=_any(body, own[0].next))
    out.append(Repeat((go, ssa.counter(body), *own), tuple(body), loop.span))
