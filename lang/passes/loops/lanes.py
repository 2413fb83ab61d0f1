"""Lays the passes of a loop on the lanes of a gang, which runs all the code around it as one."""

from __future__ import annotations

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.inequalities import (
    Conditions,
    Interior,
    Known,
    Quantity,
    basis,
    coefficient,
    quantities,
    typical,
)
from clcuda.lang.analysis.variables import contains, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import all_of, any_of, bind, cast, coordinate, op, ref, select
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.types import INT, LONG
from clcuda.lang.ir.walk import replace
from clcuda.lang.passes.fold import folded
from clcuda.lang.passes.loops.dependences import Dependent, distances, pivots
from clcuda.lang.passes.loops.normal_form import copied, plain_loop, rolled
from clcuda.lang.passes.loops.packing import packed
from clcuda.lang.passes.loops.reductions import InLanes, reductions
from clcuda.lang.passes.loops.survey import Survey
from clcuda.lang.passes.parallelize.counted import Counted

_MANY_GANGS = 16
_HUGE = 1 << 62
_MODERATE = 1 << 30


class Vectorized:
    """A loop as the lanes would run it. Raises `Dependent` if they cannot.

    The lanes take the middle passes, in which no index is clamped, wraps or leaves its array.
    The passes at the edges, and the pivots, run one at a time. So does the whole loop, if a test
    before it finds that passes within one gang would depend on each other.
    """

    def __init__(self, whole: Survey, loop: Counted, fast_math: bool) -> None:
        self._whole, self._facts = whole, whole.loops[loop.index]
        self._edges = Conditions()
        self._moderate: list[Quantity] = []  # tested before the loop
        self._distances: list[ir.Expr] = []
        self.pivots: list[ir.Expr] = []
        is_parallel = loop.index in whole.parallel
        if not is_parallel:
            reductions(loop, fast_math)  # which is quick to refuse
        survey = whole.again(loop, self._interior)
        try:
            if not is_parallel:
                self.pivots = pivots(survey.loops[loop.index], whole.launch.prover, in_step=True)
        except Dependent:
            if not (found := self._with_distances(loop)):
                raise
            survey = found
        self._counter = survey.loops[loop.index].counter
        with_rows = packed(survey, whole)
        self.is_packed = with_rows is not survey.nest
        self.survey = whole.again(with_rows) if self.is_packed else survey
        self.loop = self.survey.nest
        self.reductions = reductions(self.loop, fast_math)
        self._fast_math = fast_math
        if self._walks_backwards():
            self.survey.mirrored = self.survey.loops[loop.index].counter

    def _with_distances(self, loop: Counted) -> Survey | None:
        """A survey for where the offsets that the loop starts with are too small to wrap."""
        entry, self._edges = self._facts.entry, Conditions()
        if contains(loop.body, (Counted, ir.Loop)):
            return None
        forms = [entry.forms[var] for var in variables_used(loop) if var in entry.forms]
        used = {each for form in forms for each in quantities(form)}
        signed = [x for x, var in entry.names.items() if var.type in (INT, LONG)]
        self._moderate = [x for x in signed if x in used - {*entry.loops} and None in x.basis]
        survey = self._whole.again(loop, self._interior, assuming=self._assumed)
        self._distances = distances(survey.loops[loop.index], survey.launch.prover)
        return survey if self._distances else None

    @property
    def _assumed(self) -> Known:
        return tuple(x.form * sign + _MODERATE for x in self._moderate for sign in (1, -1))

    def _walks_backwards(self) -> bool:
        """Whether lanes that count down would load more whole vectors.

        A fault would then name the last lane's pass, so such a loop must have none.
        """
        facts = self.survey.loops[self.loop.index]
        steps = [self.survey.step(access, facts.counter) or 0 for access in facts.accesses]
        can_fail = contains(self.loop, ir.Assert) or any(
            not x.node.in_bounds for x in facts.accesses
        )
        return not can_fail and sum(x < 0 for x in steps) > sum(x > 0 for x in steps)

    @property
    def has_edges(self) -> bool:
        return bool(self._edges or self.pivots)

    def _interior(self, counter: Quantity) -> Interior:
        launch, entry = self._whole.launch, self._facts.entry

        def accepts(goal: Affine, is_guess_allowed: bool) -> bool:
            weight = coefficient(goal, counter)
            assert weight is not None
            rest = goal - counter.form * weight.constant
            # It must hold in all but a few passes.
            if typical(goal) < abs(weight.constant) * counter.typical * 0.7:
                return False
            if not is_guess_allowed and not all(x in launch.steady for x in basis(rest)):
                return False
            fits = [rest + _HUGE, rest * -1 + _HUGE]
            known = entry.known + self._assumed
            return entry.expression(rest) is not None and launch.prover.proves(fits, known)

        return Interior(counter, accepts, self._edges)

    def lowered(
        self, start: ir.Expr, stop: ir.Expr, lanes: int, body: ir.Body, alone: ir.Body
    ) -> ir.Body:
        """`body` is `self.loop`'s with only plain loops; `alone` is that for a pass by itself."""
        together = self._with_edges(start, stop, lanes, body, alone)
        if not self._distances:
            return together
        tests = [any_of(op("<=", x, 0), op(">=", x, lanes)) for x in self._distances]
        for quantity in self._moderate:
            value = cast(LONG, ref(self._facts.entry.names[quantity]))
            tests += op(">=", value, -_MODERATE), op("<=", value, _MODERATE)
        in_order = copied(plain_loop(self.loop, start, stop, alone))
        return (ir.If(all_of(*tests), together, in_order),)

    def _with_edges(
        self, start: ir.Expr, stop: ir.Expr, lanes: int, body: ir.Body, alone: ir.Body
    ) -> ir.Body:
        if not self.has_edges:
            return self._gangs(start, stop, lanes, body)
        index, out = self.loop.index, list[ir.Stmt]()
        low, high = (cast(LONG, x) for x in (start, stop))
        for goal in self._edges:
            weight = goal.terms[(self._counter,)]
            rest = self._facts.entry.expression(goal - self._counter.form * weight)
            assert rest is not None
            passes = op("%floor-divide", rest, abs(weight))
            if weight > 0:
                low = op("max", low, op("%negate", passes))
            else:
                high = op("min", high, op("+", passes, 1))
        low, high = bind(out, "low", low), bind(out, "high", high)
        turning = [bind(out, "pivot", pivot) for pivot in self.pivots]
        position = bind(out, "position", cast(LONG, start))
        step: list[ir.Stmt] = []
        limit: ir.Expr = high
        for pivot in turning:
            limit = select(op(">=", pivot, position), op("min", limit, pivot), limit)
        end = bind(step, "end", limit)
        own = cast(index.type, position), cast(index.type, end)
        together = *self._gangs(*own, lanes, body), ir.Assign(position, end)
        single = *copied((ir.Let(index, own[0]), *alone)), ir.Assign(position, op("+", position, 1))
        step.append(
            ir.If(all_of(op(">=", position, low), op("<", position, end)), together, single)
        )
        return *out, ir.Loop(op("<", position, cast(LONG, stop)), tuple(step), (), self.loop.span)

    def _gangs(self, start: ir.Expr, stop: ir.Expr, lanes: int, body: ir.Body) -> ir.Body:
        """Whole gangs, and then what is left under a mask."""
        loop, index = self.loop, self.loop.index
        own = InLanes(reductions(replace(loop, body=body), self._fast_math), index, body)
        out = [*own.before]
        count = folded(op("max", op("-", stop, start), 0))
        left = folded(op("logand", count, lanes - 1))
        end = bind(out, "end", op("+", start, op("-", count, left)))

        def gang(first: ir.Expr, length: ir.Expr) -> ir.Body:
            lane = coordinate("thread-idx", 0, index.type)
            if self.survey.mirrored:
                lane = op("-", op("-", length, 1), lane)
            return copied((ir.Let(index, op("+", first, lane)), *own.body))

        if (known := integer(count)) is None or known >= lanes:
            whole, width = (
                replace(loop, index=replace(index), unroll=1),
                ir.Const(index.type, lanes),
            )
            out += plain_loop(whole, start, end, gang(ref(whole.index), width), lanes)
        if integer(left) != 0:
            is_on = op("<", coordinate("thread-idx", 0), cast(INT, left))
            last, passes = gang(end, left), self._facts.passes
            is_minor = passes >= _MANY_GANGS * lanes or not (passes % lanes or self.has_edges)
            # Unrolling folds products of counters, which then round before they are added.
            last = rolled(last) if is_minor and self._fast_math else last
            out.append(ir.If(op(">", left, 0), (ir.If(is_on, last),)))
        return *out, *own.after
