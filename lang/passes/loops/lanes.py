"""Lays the passes of a loop on the lanes of a gang, which runs all the code around it as one."""

from __future__ import annotations

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.inequalities import (
    Conditions,
    Interior,
    Quantity,
    basis,
    coefficient,
    typical,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import all_of, bind, cast, coordinate, op, ref, select
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.types import INT, LONG
from clcuda.lang.ir.walk import replace
from clcuda.lang.passes.fold import folded
from clcuda.lang.passes.loops.dependences import pivots
from clcuda.lang.passes.loops.normal_form import copied, plain_loop
from clcuda.lang.passes.loops.packing import packed
from clcuda.lang.passes.loops.reductions import InLanes, reductions
from clcuda.lang.passes.loops.survey import Survey
from clcuda.lang.passes.parallelize.counted import Counted

_HUGE = 1 << 62


class Vectorized:
    """A loop as the lanes would run it. Raises `Dependent` if they cannot.

    The lanes take the middle passes, in which no index is clamped, wraps or leaves its array.
    The passes at the edges, and the pivots, run one at a time.
    """

    def __init__(self, whole: Survey, loop: Counted, fast_math: bool) -> None:
        self._whole, self._facts = whole, whole.loops[loop.index]
        self._edges = Conditions()
        is_parallel = loop.index in whole.parallel
        if not is_parallel:
            reductions(loop, fast_math)  # which is quick to refuse
        survey = whole.again(loop, self._interior)
        facts = survey.loops[loop.index]
        self._counter = facts.counter
        self.pivots = [] if is_parallel else pivots(facts, whole.launch.prover, in_step=True)
        with_rows = packed(survey, whole)
        self.is_packed = with_rows is not survey.nest
        self.survey = whole.again(with_rows) if self.is_packed else survey
        self.loop = self.survey.nest
        self.reductions = reductions(self.loop, fast_math)
        self._fast_math = fast_math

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
            return entry.expression(rest) is not None and launch.prover.proves(fits, entry.known)

        return Interior(counter, accepts, self._edges)

    def lowered(
        self, start: ir.Expr, stop: ir.Expr, lanes: int, body: ir.Body, alone: ir.Body
    ) -> ir.Body:
        """`body` is `self.loop`'s with only plain loops; `alone` is that for a pass by itself."""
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

        def gang(first: ir.Expr) -> ir.Body:
            lane = coordinate("thread-idx", 0, index.type)
            return copied((ir.Let(index, op("+", first, lane)), *own.body))

        if (known := integer(count)) is None or known >= lanes:
            whole = replace(loop, index=replace(index), unroll=1)
            out += plain_loop(whole, start, end, gang(ref(whole.index)), lanes)
        if integer(left) != 0:
            is_on = op("<", coordinate("thread-idx", 0), cast(INT, left))
            out.append(ir.If(op(">", left, 0), (ir.If(is_on, gang(end)),)))
        return *out, *own.after
