"""Logs the values that a later run could not compute again, and reads them back in their place.

There is one log a type, laid out [slot, thread]. The kernel has a frame of slots, and each pass of
a loop takes another; so neighbouring threads mostly use the same slot.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal

from clcuda.lang.analysis.variables import variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import cast, op, ref
from clcuda.lang.ir.types import INT, LONG, Array, Scalar, Type, is_float
from clcuda.lang.passes.autodiff import dataflow, ssa
from clcuda.lang.passes.autodiff.signature import Signature
from clcuda.lang.passes.autodiff.ssa import Atom, Block, Branch, Place, Repeat, Step, expression

_Cursors = dict[Type, Atom]


def choose(block: Block, wanted: Iterable[Atom], volatile: set[ir.Var]) -> set[ir.Var]:
    """What to log so that `wanted` can be had without the roots in `volatile`."""
    graph, steps = dataflow.values(block), list(ssa.guarded_steps(block))
    reads = {
        step.var: [*ssa.tests(guards), *step.place.indices]
        for step, guards in steps
        if isinstance(step, ssa.Atomic)
        or (isinstance(step, ssa.Load) and not step.copy and step.place.root in volatile)
    }
    logged = dataflow.reach(graph, wanted, reads) & reads.keys()
    # Another compilation may round differently, and must still take the path that was logged.
    decisions = {s.var for s, _ in steps if isinstance(s, ssa.Define) and _decides(s)}
    stops = decisions | reads.keys()
    paths = {s.var: ssa.tests(g) for s, g in steps if isinstance(s, ssa.Define)} | reads
    while (
        found := dataflow.reach(graph, (x for v in logged for x in paths[v]), stops)
        & stops - logged
    ):
        logged |= found
    return logged


def _decides(step: ssa.Define) -> bool:
    if is_float(step.var.type) or not isinstance(step.value, ir.Op | ir.Cast):
        return False
    return any(is_float(var.type) for var in variables_used(step.value))


class Log:
    """`block` as `writing` the log and as `reading` it.

    `frame` is the slots a thread needs of each type. Loops add to those in `ends`, the variables
    of `writing` that hold the totals. What does not fit is not written.
    """

    def __init__(
        self, block: Block, logged: set[ir.Var], role: Literal["trace", "cache"], names: Signature
    ) -> None:
        self._logged = logged
        self._role = role
        self._names = names
        self._thread = names.thread if role == "trace" else names.thread_in_part
        self.frame = self._frame(block)
        growing = self._types(step for step in ssa.steps(block) if isinstance(step, Repeat))
        self.types = list(dict.fromkeys([*self.frame, *growing]))
        self.reading = self._whole(block, growing, writes=False)[0]
        self.writing, self.ends = self._whole(block, growing, writes=True)

    def array(self, type_: Type) -> ir.Var:
        assert isinstance(type_, Scalar)
        return self._names.parameter(self._role, type_, Array(type_, 2))

    def _whole(self, block: Block, growing: list[Type], writes: bool) -> tuple[Block, _Cursors]:
        self._writes = writes
        cursors: _Cursors = {type_: ir.Const(INT, self.frame[type_]) for type_ in growing}
        return self._block(block, {}, Counter(), cursors), cursors

    def _sites(self, steps: Iterable[Step]) -> Iterator[ir.Var]:
        return (var for step in steps for var in ssa.defined(step) if var in self._logged)

    def _types(self, steps: Iterable[Step]) -> list[Type]:
        return list(dict.fromkeys(var.type for var in self._sites(ssa.steps(tuple(steps)))))

    def _frame(self, block: Block) -> Counter[Type]:
        own = (
            step
            for step, guards in ssa.guarded_steps(block)
            if not any(isinstance(owner, Repeat) for owner, _ in guards)
        )
        return Counter(var.type for var in self._sites(own))

    def _block(self, block: Block, frame: _Cursors, used: Counter[Type], ends: _Cursors) -> Block:
        out: list[Step] = []
        for step in block:
            if isinstance(step, Branch):
                out.append(self._branch(step, frame, used, ends))
            elif isinstance(step, Repeat):
                out.append(self._repeat(step, ends))
            elif var := next(self._sites((step,)), None):
                slot = _plus(out, frame.get(var.type, ssa.ZERO), used[var.type])
                used[var.type] += 1
                out += self._site(step, var, Place(self.array(var.type), (slot, self._thread)))
            else:
                out.append(step)
        return tuple(out)

    def _site(self, step: Step, var: ir.Var, place: Place) -> list[Step]:
        if self._writes:
            out, room = [step], ir.Dimension(LONG, ref(place.root), 0)
            fits = ssa.define(out, op("<", cast(LONG, expression(place.indices[0])), room))
            return [*out, Branch(fits, (ssa.Store(place, var),))]
        if isinstance(step, ssa.Load):
            return [replace(step, copy=place)]
        if isinstance(step, ssa.Atomic):
            return [replace(step, var=ir.Var(var.name, var.type)), ssa.Load(var, place)]
        return [ssa.Load(var, place)]

    def _branch(self, step: Branch, frame: _Cursors, used: Counter[Type], ends: _Cursors) -> Branch:
        yes, no = dict(ends), dict(ends)
        then = self._block(step.then, frame, used, yes)
        otherwise = self._block(step.otherwise, frame, used, no)
        merges = list(step.merges)
        for type_ in ends:
            if yes[type_] is not no[type_]:
                ends[type_] = end = ir.Var("end", INT)
                merges.append(ssa.Merge(end, yes[type_], no[type_]))
        return Branch(step.test, then, otherwise, tuple(merges))

    def _repeat(self, step: Repeat, ends: _Cursors) -> Repeat:
        cursors = {type_: ssa.carry("end", ends[type_]) for type_ in self._types((step,))}
        sizes, start = self._frame(step.body), list[Step]()
        frame: _Cursors = {type_: cursor.var for type_, cursor in cursors.items()}
        inner = {type_: _plus(start, first, sizes[type_]) for type_, first in frame.items()}
        body = (*start, *self._block(step.body, frame, Counter(), inner))
        ends.update({type_: cursor.result for type_, cursor in cursors.items()})
        added = [cursor._replace(next=inner[type_]) for type_, cursor in cursors.items()]
        return Repeat((*step.carried, *added), body, step.span)


def _plus(out: list[Step], start: Atom, count: int) -> Atom:
    if isinstance(start, ir.Const):
        return ir.Const(INT, start.value + count)
    return ssa.define(out, op("+", ref(start), count), "slot") if count else start
