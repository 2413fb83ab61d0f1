"""Turns guards into tests. A thread that fails one writes that down, and ends.

All kernels of a device share one `claim`, an int that the first thread to fail sets, and one
`record`, whose words `Word` names. The other threads go on, and might wait for ever for the one
that ended. So a loop that is not counted looks at the claim now and then, and ends its thread too.
In the result, an `Assert` is always false and only ends its thread.
"""

from __future__ import annotations

from collections.abc import Container
from enum import IntEnum
from typing import Any

from clcuda.lang.analysis.alias import root_of
from clcuda.lang.analysis.callgraph import reachable
from clcuda.lang.analysis.effects import is_atomic
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    FALSE,
    all_of,
    bind,
    cast,
    coordinate,
    element,
    entry_key,
    long,
    negation,
    op,
    ref,
    select,
    zero,
)
from clcuda.lang.ir.rewriter import Code, Rewriter
from clcuda.lang.ir.types import BOOL, INT, LONG, UINT, ULONG, VOID, Pointer
from clcuda.lang.ir.walk import replace
from clcuda.lang.passes.guards.extents import CONTEXT, Demand, Guard, Watch
from clcuda.lang.passes.guards.hoisting import with_hoisted_guards

_PASSES_BETWEEN_LOOKS = 1024
_END = ir.Assert(FALSE, "")
_REPORT, _HAS_FAILED = "%report-failure", "%has-failed"


class Word(IntEnum):
    FAILED = 0  # every thread that fails sets this, since the first may not have finished writing
    KERNEL = 1
    SITE = 2
    INDEX = 3
    LENGTH = 4
    NAME = 5
    BLOCK = 6
    THREAD = 9
    COUNT = 12


def lower(program: ir.Program, safe: Container[int], goes_on: bool = False) -> ir.Program:
    """The plain IR for a guarded program, with no test at the sites that are `safe`.

    With `goes_on`, a thread skips a bad access and goes on, so that it still reaches barriers.
    """
    functions = {_REPORT: _report(), _HAS_FAILED: _has_failed()}
    for key, function in program.functions.items():
        body = with_hoisted_guards(function, safe)
        functions[key] = replace(function, body=_Tests(function, safe, goes_on).body(body))
    entry = functions[key := entry_key(program)]
    used = {key} | reachable(ir.Program(entry, functions), entry)
    return ir.Program(entry, {k: f for k, f in functions.items() if k in used}, program.globals)


def can_fail(program: ir.Program) -> bool:
    """Whether a lowered program uses the claim and the record."""
    return _REPORT in program.functions or _HAS_FAILED in program.functions


def _report() -> ir.Function:
    claim, record = (ir.Var(name, CONTEXT[name]) for name in ("claim", "record"))
    given = [ir.Var(Word(at).name.lower(), LONG) for at in range(Word.KERNEL, Word.BLOCK)]
    registers: tuple[ir.Register, ...] = "block-idx", "thread-idx"
    facts = *map(ref, given), *(coordinate(x, axis, LONG) for x in registers for axis in range(3))
    stores = [ir.Assign(element(record, long(at)), x) for at, x in enumerate((long(1), *facts))]
    body: Code = [stores[Word.FAILED]]
    earlier = bind(body, "earlier", op("atomic-exch", ref(claim), ir.Const(INT, 1)))
    body.append(ir.If(op("=", earlier, 0), tuple(stores[Word.KERNEL :])))
    params = claim, record, *given
    return ir.Function(_REPORT, params, VOID, tuple(body), declarations={ir.REPORTS: ()})


def _has_failed() -> ir.Function:
    claim = ir.Var("claim", CONTEXT["claim"])
    body: Code = []
    body.append(ir.Return(op("/=", bind(body, "claimed", op("atomic-load", ref(claim))), 0)))
    return ir.Function(_HAS_FAILED, (claim,), BOOL, tuple(body), declarations={ir.REPORTS: ()})


class _Tests(Rewriter):
    def __init__(self, function: ir.Function, safe: Container[int], goes_on: bool) -> None:
        self._context = [ref(var) for var in function.params[-3:]]
        self._safe, self._goes_on = safe, goes_on

    def statement(self, node: Any, out: Code) -> None:
        match node:
            case Demand(test, site):
                if site not in self._safe:
                    report = self._report(site, long(0), long(0), long(0))
                    out.append(ir.If(negation(self.expression(test, out)), (report, _END)))
            case ir.Loop(body=(Watch(), *rest)):
                passes = bind(out, "passes", zero(UINT))
                super().statement(replace(node, body=tuple(rest)), out)
                out[-1] = replace(out[-1], body=(*self._look(passes), *out[-1].body))
            case ir.Assign(place, value):
                value = self.expression(value, out)
                place, tests = self._place(place, out)
                _append_if(tests, [replace(node, place=place, value=value)], out)
            case ir.Let(value=value) | ir.Eval(value) if value and is_atomic(value):
                self._atomic(node, out)
            case _:
                super().statement(node, out)

    def expression(self, node: Any, out: Code) -> Any:
        if isinstance(node, ir.Address):
            return replace(node, place=self._place(node.place, out)[0])
        if not isinstance(root_of(node), ir.Index):
            return super().expression(node, out)
        place, tests = self._place(node, out)
        return select(all_of(*tests), place, zero(node.type)) if tests else place

    def _atomic(self, node: Any, out: Code) -> None:
        target, *operands = node.value.args
        operands = [self.expression(operand, out) for operand in operands]
        tests: list[ir.Expr] = []
        if isinstance(target, ir.Address):
            place, tests = self._place(target.place, out)
            target = replace(target, place=place)
        update = replace(node.value, args=(target, *operands))
        body = [replace(node, value=update)]
        if tests and isinstance(node, ir.Let):
            out.append(replace(node, value=None))
            body = []
            body.append(ir.Assign(ref(node.var), bind(body, "old", update)))
        _append_if(tests, body, out)

    def _place(self, node: Any, out: Code) -> tuple[Any, list[ir.Expr]]:
        """A place, and what must hold for a thread that goes on to use it."""
        if isinstance(node, ir.Field):
            value, tests = self._place(node.value, out)
            return replace(node, value=value), tests
        if not isinstance(node, ir.Index):
            return self.expression(node, out), []
        base, indices, tests = self.expression(node.base, out), [], []
        for index in node.indices:
            if isinstance(index, Guard) and index.site not in self._safe:
                position, length = (self.expression(x, out) for x in (index.position, index.length))
                test = op("<", cast(ULONG, position), cast(ULONG, length))
                failure: ir.Body = (self._report(index.site, position, length, index.name),)
                if self._goes_on and not isinstance(node.type, Pointer):
                    tests.append(test := bind(out, "fits", test))
                else:
                    failure += (_END,)
                out.append(ir.If(negation(test), failure))
            indices.append(self.expression(index.index if isinstance(index, Guard) else index, out))
        return replace(node, base=base, indices=tuple(indices)), tests

    def _report(self, site: int, *facts: ir.Expr) -> ir.Stmt:
        return ir.Eval(ir.Call(VOID, _REPORT, (*self._context, long(site), *facts)))

    def _look(self, passes: ir.Ref) -> ir.Body:
        look: Code = []
        has_failed = bind(look, "has-failed", ir.Call(BOOL, _HAS_FAILED, (self._context[0],)))
        is_time = op("=", op("logand", passes, _PASSES_BETWEEN_LOOKS - 1), 0)
        count = ir.Assign(passes, op("+", passes, 1))
        return count, ir.If(is_time, (*look, ir.If(has_failed, (_END,))))


def _append_if(tests: list[ir.Expr], body: Code, out: Code) -> None:
    out += [ir.If(all_of(*tests), tuple(body))] if tests else body
