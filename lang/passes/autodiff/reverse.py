"""Reverse mode: each block computes again the values that it needs, then runs backwards.

So nothing is recorded but a loop's *history*: the carried values that its adjoint reads and that
no formula gives. A loop that only accumulates has none.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from clcuda.lang.analysis.variables import variables_declared, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import (
    bind,
    cast,
    element,
    op,
    ref,
    select,
)
from clcuda.lang.ir.types import LONG, Array, Scalar, Type, promoted
from clcuda.lang.passes.autodiff import dataflow, ssa, warps
from clcuda.lang.passes.autodiff.from_ssa import atomic, cleared, sync, write
from clcuda.lang.passes.autodiff.gathering import Sink
from clcuda.lang.passes.autodiff.induction import Induction
from clcuda.lang.passes.autodiff.ownership import Ownership
from clcuda.lang.passes.autodiff.rules import product
from clcuda.lang.passes.autodiff.shadows import Shadows
from clcuda.lang.passes.autodiff.signature import Signature
from clcuda.lang.passes.autodiff.ssa import Atom, Block, Repeat, Step, expression
from clcuda.lang.passes.autodiff.zero_tests import ZeroTests

_Seeds = Sequence[tuple[Atom, ir.Var]]
_LONGER_LOOP = (
    "a loop ran longer for its derivative than it had before: it is sensitive to rounding"
)


class Reverse:
    """`histories` gives, for each loop's counter and each type, the slots that one pass takes.

    The adjoints of loads from a root in `sinks` go there, and not to its shadow.
    """

    def __init__(
        self,
        active: frozenset[ir.Var],
        varying: set[ir.Var],
        owned: Ownership,
        shadows: Shadows,
        names: Signature,
        sinks: Mapping[ir.Var, Sink],
    ) -> None:
        self._sinks = sinks
        self._active = active
        self._varying = varying
        self._owned = owned
        self._shadows = shadows
        self._names = names
        self._adjoints: dict[Atom, ir.Var] = {}
        self.histories: dict[tuple[ir.Var, Type], int] = {}

    def sweep(self, block: Block, seeds: _Seeds = ()) -> ir.Body:
        """The adjoint of `block`, after each seed is added to its value's adjoint."""
        back: list[ir.Stmt] = []
        records: dict[Repeat, ir.Body] = {}
        for atom, seed in seeds:
            self._add(back, atom, ref(seed))
        zero_tests = ZeroTests(block, [atom for atom, _ in seeds], self._active)
        for step in reversed(block):
            if isinstance(step, ssa.Branch):
                self._branch(back, step)
            elif isinstance(step, Repeat):
                self._repeat(back, step, records)
            elif isinstance(step, ssa.Chain) and step.var in self._active:
                self._chain(back, step, zero_tests)
            elif dataflow.is_active(step, self._active):
                self._simple(back, step)
        if not back:
            return ()
        start = self._declared(var for step in block for var in ssa.defined(step))
        return *write(block, _free(back), (), records), *start, *back

    def _declared(self, variables: Iterable[ir.Var]) -> list[ir.Stmt]:
        # Adding to minus zero changes nothing, so each first addition can be dropped.
        active = filter(self._active.__contains__, variables)
        return [ir.Let(self._of(var), ir.Const(promoted(var.type), -0.0)) for var in active]

    def _of(self, var: ir.Var) -> ir.Var:
        adjoint = ir.Var(f"d-{var.name}", promoted(var.type), span=var.span)
        return self._adjoints.setdefault(var, adjoint)

    def _add(self, out: list[ir.Stmt], atom: Atom, amount: ir.Expr) -> None:
        if isinstance(atom, ir.Var) and atom in self._active:
            total = ref(self._of(atom))
            out.append(ir.Assign(total, op("+", total, cast(total.type, amount))))

    def _chain(self, out: list[ir.Stmt], step: ssa.Chain, zero_tests: ZeroTests) -> None:
        for (operand, factor), times in Counter(step.terms).items():  # a square has one term twice
            if operand in self._active:
                amount = product(ref(self._of(step.var)), expression(factor))
                amount = product(amount, ir.Const(amount.type, float(times)))
                total = ref(self._of(operand))
                value = op("+", total, cast(total.type, amount))
                for tested in zero_tests.of(step, operand, factor):
                    adjoint = ref(self._of(tested))
                    is_unused = op("=", adjoint, ir.Const(adjoint.type, 0.0))
                    value = select(is_unused, total, value)
                out.append(ir.Assign(total, value))

    def _simple(self, out: list[ir.Stmt], step: Step) -> None:
        match step:
            case ssa.Shuffle(var, name, value, amount):
                is_uniform = amount not in self._varying
                sent = warps.shuffle_adjoint(
                    out, name, ref(self._of(var)), expression(amount), is_uniform
                )
                self._add(out, value, sent)
            case ssa.Load(var, place) if place.root in self._sinks:
                out += self._sinks[place.root](step, ref(self._of(var)))
            case ssa.Load(var, place):
                shadow, amount_ = self._shadows.expression(place), ref(self._of(var))
                if self._is_own(place.root, self._owned.private):
                    out.append(ir.Assign(shadow, op("+", shadow, amount_), place.span))
                else:
                    out.append(ir.Eval(atomic("atomic-add", shadow, amount_), place.span))
            case ssa.Store(place, value):
                shadow = self._shadows.expression(place)
                nothing = ir.Const(shadow.type, 0.0)
                if not self._is_own(place.root, self._owned.stored_privately):
                    # Where several threads stored the same value, one alone takes its adjoint.
                    self._add(out, value, bind(out, "d", atomic("atomic-exch", shadow, nothing)))
                    return
                self._add(out, value, shadow)
                if place.root not in self._owned.stored_once:
                    out.append(ir.Assign(shadow, nothing, place.span))
            case ssa.Atomic(var, name, place, (value,)):
                sign = ir.Const(var.type, 1.0 if name == "atomic-add" else -1.0)
                self._add(out, value, product(self._shadows.expression(place), sign))
            case ssa.Clear(root):
                out += cleared(self._shadows.root(root))
            case ssa.Sync(name, span):
                out.append(sync(name, span))

    @staticmethod
    def _is_own(root: ir.Var, proved: frozenset[ir.Var]) -> bool:
        return root in proved or (root.space == "local" and not ssa.is_argument(root))

    def _branch(self, out: list[ir.Stmt], step: ssa.Branch) -> None:
        merges = [merge for merge in step.merges if merge.var in self._active]
        then = self.sweep(step.then, [(m.then, self._of(m.var)) for m in merges])
        otherwise = self.sweep(step.otherwise, [(m.otherwise, self._of(m.var)) for m in merges])
        if then or otherwise:
            out.append(ir.If(expression(step.test), then, otherwise))

    def _repeat(self, out: list[ir.Stmt], loop: Repeat, records: dict[Repeat, ir.Body]) -> None:
        carried = [c for c in loop.carried if c.var in self._active]
        running = {c: ir.Var(f"d-{c.var.name}", promoted(c.var.type)) for c in carried}
        body = self.sweep(loop.body, [(c.next, seed) for c, seed in running.items()])
        if not body and not carried:
            return
        for c, seed in running.items():
            out.append(ir.Let(seed, ref(self._of(c.result)) if c.result in self._active else None))
        restored, records[loop] = self._history(loop, _free(body))
        passed_on = [ir.Assign(ref(seed), ref(self._of(c.var))) for c, seed in running.items()]
        body = (*restored, *self._declared(c.var for c in carried), *body, *passed_on)
        trip, trips = loop.trips.var, ref(loop.trips.result)
        end: ir.Expr = trips
        if any(map(ssa.is_warp_step, ssa.steps(loop.body))):
            end = warps.greatest(out, trips)  # so that lanes meet as they did on the way forward
            body = (ir.If(op("<", ref(trip), trips), body),)
        count_down = ir.Assign(ref(trip), op("-", ref(trip), 1))
        out.append(ir.Let(trip, op("-", end, 1)))
        out.append(ir.Loop(op(">", ref(trip), -1), body, (count_down,), loop.span))
        for c, seed in running.items():
            self._add(out, c.initial, ref(seed))

    def _history(self, loop: Repeat, needed: Sequence[ir.Var]) -> tuple[ir.Body, ir.Body]:
        """Code that gives the carried values of one pass, and code that records them."""
        trip, steps = loop.trips.var, Induction(loop).steps
        restore: list[ir.Stmt] = []
        kept = []
        for var, initial, _, _ in loop.carried:
            if var in needed and var in steps and var is not trip:
                moved = op("*", steps[var], cast(var.type, ref(trip)))
                restore.append(ir.Let(var, op("+", expression(initial), moved)))
            elif var in needed and var is not trip:
                kept.append(var)
        widths, used = Counter(var.type for var in kept), Counter[Type]()
        record: list[ir.Stmt] = []
        for var in kept:
            type_ = var.type
            assert isinstance(type_, Scalar)
            self.histories[trip, type_] = widths[type_]
            history = ref(self._names.parameter("history", (trip, type_), Array(type_, 2)))
            slot = op("+", op("*", cast(LONG, ref(trip)), widths[type_]), used[type_])
            used[type_] += 1
            if not record:
                fits = op("<", slot, ir.Dimension(LONG, history, 0))
                record.append(ir.Assert(fits, _LONGER_LOOP, loop.span))
            place = element(history, slot, ref(self._names.thread_in_part), span=loop.span)
            record.append(ir.Assign(place, ref(var)))
            restore.append(ir.Let(var, place))
        return tuple(restore), tuple(record)


def _free(body: Sequence[ir.Stmt]) -> list[ir.Var]:
    declared = variables_declared(body)
    return [var for var in variables_used(body) if var not in declared]
