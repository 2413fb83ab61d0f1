"""Parallel loops that find out whether the passes of another would share an element.

The exact way is for each pass to sign the elements that it writes, and then to look for another's
signature on those that it uses. That is skipped if one cheap reading of the indices shows that they
ascend, or that they are a permutation.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.references import LoopReferences, Reference
from clcuda.lang.analysis.terms import Term, sources_of
from clcuda.lang.analysis.variables import contains
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    TRUE,
    address,
    all_of,
    bind,
    cast,
    count_up,
    element,
    long,
    negation,
    op,
    ref,
    zero,
)
from clcuda.lang.ir.types import BOOL, LONG, UINT, ULONG, Array, Scalar
from clcuda.lang.passes.schedule.meetings.formulas import Counters, Formulas, Unknowable, within
from clcuda.lang.passes.schedule.plan import ON_HOST
from clcuda.lang.passes.schedule.scratch import GROUPS, GROUPS_A_CORE

Code = list[ir.Stmt]
_LANES, _RUN = 32, 64  # a thread reads `_RUN` indices, and neighbours read side by side
_FEW_CORES = 4  # on so many, short passes take less time in order than signed and then in parallel
_GOLDEN = 0x9E3779B97F4A7C15
_ANY_PASS = ir.Const(UINT, 2**32 - 1)


class Inspector:
    """After `code` has run, `have_met` says whether the passes have to run in order."""

    def __init__(self, loop: LoopReferences, formulas: Formulas) -> None:
        self.code: Code = []
        self.scratch: list[ir.Var] = []
        self.has_work = False
        self.has_short_passes = not contains(loop.loop.body, (ir.Loop, ir.Call))
        self._loop, self._formulas = loop, formulas
        self._verdict = self._zeros(self.code, "verdict", ULONG, long(1))
        self.have_met = op("/=", element(self._verdict, long(0)), 0)

    def add(self, references: list[Reference], atomics_meet: bool = True) -> None:
        """Inspect references to one array. Raises `Unknowable`, and adds nothing, if it cannot.

        Without `atomics_meet`, passes may share an element that they only update atomically.
        """
        screen, out = Code(), Code()
        shape = self._formulas.shape(references[0].array)
        is_needed: ir.Expr = TRUE
        with suppress(Unknowable):
            is_needed = self._screen(references, screen)
        size = bind(out, "size", reduce(partial(op, "*"), shape))
        writers = [x for x in references if x.use != "read"]
        readers = [x for x in references if x.use == "read"]
        owners = self._allocated(out, "owners", UINT, size)
        report = ir.Assign(element(self._verdict, long(0)), ir.Const(ULONG, 1))

        def clear(slot: ir.Expr, number: ir.Expr) -> Code:
            return sign(slot, zero(UINT))

        def sign(slot: ir.Expr, number: ir.Expr) -> Code:
            return [ir.Assign(element(owners, slot), number)]

        def compare(slot: ir.Expr, number: ir.Expr) -> Code:
            body: Code = []
            owner = bind(body, "owner", element(owners, slot))
            return [*body, ir.If(all_of(op("/=", owner, 0), op("/=", owner, number)), (report,))]

        for chosen, visit in ((readers, clear), (writers, sign), (references, compare)):
            out += [self._sweep(chosen, shape, is_needed, visit, atomics_meet)] if chosen else []
        on_host = sweeps = tuple(out)
        if self.has_short_passes:
            on_host = (ir.If(op("<=", ref(GROUPS), _FEW_CORES * GROUPS_A_CORE), (report,), sweeps),)
        # The CPU can skip the launches, where a GPU's host would have to wait to find out.
        self.code += *screen, ir.If(ref(ON_HOST), (ir.If(is_needed, on_host),), sweeps)
        self.has_work = True

    def _allocated(self, out: Code, name: str, kind: Scalar, size: ir.Expr) -> ir.Var:
        self.scratch.append(var := ir.Var(name, Array(kind, 1), span=self._loop.loop.span))
        out.append(ir.Let(var, ir.Allocate(var.type, (size,))))
        return var

    def _zeros(self, out: Code, name: str, kind: Scalar, size: ir.Expr) -> ir.Var:
        var, index = self._allocated(out, name, kind, size), ir.Var("i", LONG)
        store = ir.Assign(element(var, ref(index)), zero(kind))
        out.append(ir.Pfor((index,), (size,), (store,), var.span))
        return var

    def _sweep(
        self,
        references: list[Reference],
        shape: list[ir.Expr],
        is_needed: ir.Expr,
        visit: Callable[[ir.Expr, ir.Expr], Code],
        atomics_meet: bool,
    ) -> ir.Pfor:
        """`visit` gets the position of each element that a pass uses, and a number for the pass."""
        loop = self._loop
        indices = tuple([ir.Var(index.name, LONG) for index in loop.loop.indices])
        extents = tuple([cast(LONG, extent) for extent in loop.loop.extents])
        body: Code = []
        number = bind(body, "pass", cast(UINT, op("+", _flat(list(map(ref, indices)), extents), 1)))
        for reference in references:
            at: Counters = dict(zip(loop.indices, map(ref, indices), strict=True))
            own = number if atomics_meet or reference.use != "atomic" else _ANY_PASS
            body += self._nest(reference, at, shape, partial(visit, number=own))  # type: ignore[call-arg]
        return ir.Pfor(indices, extents, (ir.If(is_needed, tuple(body)),), loop.loop.span)

    def _nest(
        self,
        reference: Reference,
        at: Counters,
        shape: list[ir.Expr],
        visit: Callable[[ir.Expr], Code],
    ) -> Code:
        """The serial loops and the tests round a reference. One left out only adds elements."""
        value, out = self._formulas.value, Code()
        wanted = sources_of(reference.indices) - at.keys()
        if wanted:
            counter = next((x for x in reference.scope.counters if x not in at), None)
            if counter is None or not counter.limits:
                raise Unknowable
            count, step = ir.Var("count", LONG), counter.step or 1
            end = reduce(partial(op, "min"), [value(limit, at) for limit in counter.limits])
            end = bind(out, "end", op("/", op("+", end, step - 1), step))
            inner = at | {counter: op("*", ref(count), step)}
            out += count_up(count, end, tuple(self._nest(reference, inner, shape, visit)))
        else:
            indices = [bind(out, "index", value(index, at)) for index in reference.indices]
            if len(indices) != len(shape):
                raise Unknowable
            exists = all_of(*map(within, indices, shape))
            out.append(ir.If(exists, tuple(visit(_flat(indices, shape)))))
        newest = {*self._loop.indices} if len(at) == len(self._loop.indices) else {[*at][-1]}
        for test, holds in reference.scope.guards:
            with suppress(Unknowable):
                if not (sources := sources_of([test])) or sources & newest:
                    guard = value(test, at, BOOL)
                    out = [ir.If(guard if holds else negation(guard), tuple(out))]
        return out

    def _screen(self, references: list[Reference], out: Code) -> ir.Expr:
        """Adds the cheap reading, and gives a test that holds if the passes may still meet."""
        counter, key = self._key(references)
        position = self._loop.indices.index(counter)
        extent = cast(LONG, self._loop.loop.extents[position])
        group, lane, step = (ir.Var(name, LONG) for name in ("group", "lane", "step"))
        body, inner, each = Code(), Code(), Code()
        # Two sums of hashes that agree come from the same numbers, but for a chance of about 2^-60.
        digest, descents = (bind(body, name, zero(ULONG)) for name in ("digest", "descents"))
        number = _flat([ref(group), ref(step), ref(lane)], [extent, long(_RUN), long(_LANES)])
        i = bind(inner, "i", number)
        ours = bind(each, "key", self._formulas.value(key, {counter: i}))
        before = self._formulas.value(key, {counter: op("-", i, 1)})
        falls = all_of(op(">", i, 0), op("<=", ours, before))
        difference = op("-", _hash(ours, each), _hash(i, each))
        each.append(ir.Assign(digest, op("+", digest, difference)))
        each.append(ir.Assign(descents, op("+", descents, cast(ULONG, falls))))
        body += count_up(step, long(_RUN), (*inner, ir.If(op("<", i, extent), tuple(each))))
        sums = self._zeros(out, "sums", ULONG, long(2))
        totals = [element(sums, long(at)) for at in range(2)]
        for total, part in zip(totals, (digest, descents), strict=True):
            body.append(ir.Eval(op("atomic-add", address(total), part)))
        groups = op("/", op("+", extent, _RUN * _LANES - 1), _RUN * _LANES)
        out.append(ir.Pfor((group, lane), (groups, long(_LANES)), tuple(body), sums.span))
        return all_of(*(op("/=", total, 0) for total in totals))

    def _key(self, references: list[Reference]) -> tuple[Term, Affine]:
        """An index of one counter that all references have, where each other counter is one too."""
        axes = zip(*(x.indices for x in references), strict=False)
        common = [forms[0] for forms in axes if len(set(forms)) == 1]
        match [x for x in self._loop.indices if Affine.of_term(x) not in common]:
            case [counter]:
                for form in common:
                    if sources_of([form]) == {counter}:
                        return counter, form
        raise Unknowable


def _flat(indices: list[ir.Ref], shape: list[ir.Expr] | tuple[ir.Expr, ...]) -> ir.Expr:
    position: ir.Expr = indices[0]
    for index, extent in zip(indices[1:], shape[1:], strict=True):
        position = op("+", op("*", position, extent), index)
    return position


def _hash(value: ir.Expr, out: Code) -> ir.Expr:
    spread = bind(out, "spread", op("*", cast(ULONG, value), _GOLDEN))
    mixed = bind(out, "mixed", op("xor", spread, op("shr", spread, 29)))
    return op("*", mixed, mixed)
