"""The indices of one launch, as affine forms of its threads' coordinates and its loops' passes.

A term is a coordinate, as its register and axis, or a loop's counter. `POSITIONS` are the terms
for a thread's position in the whole grid.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import inf
from typing import Any

from clcuda.lang.analysis.affine import Affine, Linearizer, Unknown, is_lossless, is_word
from clcuda.lang.analysis.ranges import Interval, Intervals, comparisons, interval_of, solve
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Scalar, Type
from clcuda.lang.passes.autodiff import ssa
from clcuda.lang.passes.autodiff.induction import Induction
from clcuda.lang.passes.autodiff.ssa import Atom, Block, Guards, Repeat, expression

POSITIONS = [("position", axis) for axis in range(3)]

Access = tuple[ssa.Load | ssa.Store | ssa.Atomic, Guards]


class Indexing(Linearizer):
    """`known` holds the launch's integer parameters."""

    def __init__(
        self, block: Block, grid: Sequence[int], threads: Sequence[int], known: Mapping[ir.Var, int]
    ) -> None:
        self.definitions: dict[ir.Var, ir.Expr] = {}
        self.accesses: defaultdict[ir.Var, list[Access]] = defaultdict(list)
        self._sizes = {"grid-dim": grid, "block-dim": threads}
        self._forms = {var: Affine({}, value) for var, value in known.items()}
        self._loop_tests: dict[Repeat, Atom] = {}
        self._coordinates: dict[Any, Interval] = {}
        for axis, (blocks, width) in enumerate(zip(grid, threads, strict=True)):
            self._coordinates["block-idx", axis] = Interval(0, blocks - 1)
            self._coordinates["thread-idx", axis] = Interval(0, width - 1)
            self._coordinates[POSITIONS[axis]] = Interval(0, blocks * width - 1)
        for step, guards in ssa.guarded_steps(block):
            if isinstance(step, ssa.Define):
                self.definitions[step.var] = step.value
                if is_word(step.var.type):
                    self._forms[step.var] = self.form(step.value)
            elif isinstance(step, Repeat):
                self._enter(step)
            elif isinstance(step, ssa.Load | ssa.Store | ssa.Atomic):
                self.accesses[step.place.root].append((step, guards))

    def of(self, value: ir.Expr, less: ir.Expr | None = None) -> Affine | None:
        """`value`, or its difference from `less`, with positions for terms wherever they fit.

        None if it depends on anything but coordinates and passes.
        """
        form = self.form(value) if less is None else self.form(value) - self.form(less)
        if any(isinstance(term, Unknown) for term in form.terms):
            return None
        for axis, width in enumerate(self._sizes["block-dim"]):
            thread, block = ("thread-idx", axis), ("block-idx", axis)
            if (step := form.terms.get(thread)) and form.terms.get(block) == step * width:
                form += Affine({POSITIONS[axis]: 1, thread: -1, block: -width}) * step
        return form

    def of_place(self, place: ssa.Place) -> list[Affine | None]:
        return [self.of(expression(index)) for index in place.indices]

    def intervals(self, guards: Guards) -> Intervals:
        """The range of each term under some branches and loops."""
        found = dict(self._coordinates)
        for owner, taken in guards:
            if isinstance(owner, Repeat):
                # The test is made after a pass, and allows one more.
                limits = self._limits(self._loop_tests[owner], True)
                last = min((to.high for term, to in limits if term is owner.trips.var), default=inf)
                found[owner.trips.var] = Interval(0, max(last + 1, 0))
                continue
            for term, limit in self._limits(owner.test, taken):
                if term in found:
                    found[term] &= limit
        return found

    def opaque(self, value: ir.Expr, operands: list[Affine]) -> Affine:
        if isinstance(value, ir.Ref) and value.var in self._forms:
            return self._forms[value.var]
        if not isinstance(value, ir.Coordinate):
            return super().opaque(value, operands)
        sizes = self._sizes.get(value.register)
        return (
            Affine({}, sizes[value.axis]) if sizes else Affine.of_term((value.register, value.axis))
        )

    def is_exact(self, value: ir.Op | ir.Cast, form: Affine) -> bool:
        if isinstance(value, ir.Cast):
            return is_lossless(value) or self._fits(form, value.type, wraps=True)
        return self._fits(form, value.type, wraps=value.name == "shl")

    def _fits(self, form: Affine, type_: Type, wraps: bool = False) -> bool:
        """Signed overflow is a fault, so a loop is trusted to end before it, unless it `wraps`."""
        assert isinstance(type_, Scalar)
        passes = Interval(0, inf if wraps or type_.kind == "unsigned" else 0)
        counters = {term: passes for term in form.terms if isinstance(term, ir.Var)}
        found = interval_of(form, self._coordinates | counters)
        return is_word(type_) and found & Interval(*type_.limits) == found

    def _enter(self, loop: Repeat) -> None:
        induction = Induction(loop)
        self._loop_tests[loop] = induction.test
        for var, initial, _, _ in loop.carried:
            if (
                var in induction.steps
                and (step := self.form(induction.steps[var]).value) is not None
            ):
                form = self.form(expression(initial)) + Affine({loop.trips.var: step})
                if self._fits(form, var.type):
                    self._forms[var] = form

    def _limits(self, test: Atom, holds: bool) -> Iterator[tuple[Any, Interval]]:
        for relation, left, right in comparisons(expression(test), holds, self.definitions):
            if difference := self.of(left, less=right):
                yield from solve(difference, relation).items()
