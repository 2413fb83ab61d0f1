"""Copies the rows that a pass uses again and again into arrays of its own.

On the lanes, each row is then gathered once, and the lanes' copies lie side by side.
"""

from __future__ import annotations

from collections import defaultdict
from math import prod
from typing import Any

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.inequalities import quantities, typical, varies
from clcuda.lang.analysis.variables import contains, variables_assigned, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import element, ref, substitute
from clcuda.lang.ir.types import LONG, Array, FixedArray, Scalar, power_above
from clcuda.lang.ir.walk import map_children, replace
from clcuda.lang.passes.loops.normal_form import declared
from clcuda.lang.passes.loops.survey import Access, Survey
from clcuda.lang.passes.parallelize.counted import Counted

_LEAST_REUSE = 3
_MOST_BYTES = 4096  # for one lane and one array


def packed(survey: Survey, whole: Survey) -> Counted:
    """The loop that `survey` covers, which is the middle of one that `whole` does."""
    return _Packing(survey, whole).loop


class _Packing:
    def __init__(self, survey: Survey, whole: Survey) -> None:
        self._survey, self._whole, self.loop = survey, whole, survey.nest
        self._facts = survey.loops[self.loop.index]
        self._inner = declared(self.loop.body) | variables_assigned(self.loop)
        self._loops = {x.counter: x for x in survey.loops.values() if x is not self._facts}
        self._before: list[Any] = []
        self._after: list[Any] = []
        # The array that takes each access, and the indices if they are not its own later ones.
        self._moved: dict[ir.Node, tuple[ir.Var, tuple[ir.Expr, ...] | None]] = {}
        reads, writes = (defaultdict[Any, list[Access]](list) for _ in "ab")
        for access in self._facts.accesses:
            if access.storage in survey.written:
                writes[access.storage].append(access)
            elif access.node.in_bounds:
                reads[access.storage, access.indices].append(access)
        for group in reads.values():
            self._pack_read(group)
        for group in writes.values() if [*whole.parallel] == [self.loop.index] else ():
            self._pack_own(group)
        if self._moved:
            body = map_children(self.loop, self._rewritten).body
            self.loop = replace(self.loop, body=(*self._before, *body, *self._after))

    def _rewritten(self, node: Any) -> Any:
        made = map_children(node, self._rewritten)
        if node not in self._moved:
            return made
        array, indices = self._moved[node]
        return _at(array, *(indices or made.indices[1:]))

    def _uses(self, accesses: list[Access]) -> float:
        around = ([self._loops[x] for x in each.loops if x in self._loops] for each in accesses)
        return sum(prod(loop.passes for loop in loops) for loops in around)

    def _pack_read(self, group: list[Access]) -> None:
        """Accesses that are alike, and run along one inner loop."""
        access, counter = group[0], self._facts.counter
        node, step = access.node, self._survey.step(access, counter)
        used = self._inner.intersection(variables_used(node))
        along = [x for x in self._loops.values() if {x.loop.index} == used]
        if not along or step is None or not isinstance(node.type, Scalar):
            return
        (row,), is_far = along, abs(step) > node.type.size
        is_fixed = self._inner.isdisjoint(variables_used(row.loop.count))
        if not (is_far and is_fixed) or varies(row.extent, counter):
            return
        if self._uses(group) < _LEAST_REUSE * row.passes or row.counter not in access.loops:
            return
        if not (copy := self._array(node.type, [row.extent])):
            return
        index = replace(row.loop.index)
        source = substitute(node, {row.loop.index: ref(index)})
        fill = _copying([(index, row.loop.count)], _at(copy, ref(index)), source)
        if self._survey.is_in_bounds(self.loop, (ir.Let(copy, None), fill)):
            self._before += ir.Let(copy, None), fill
            inside = (x for x in group if row.counter in x.loops)
            self._moved.update({x.node: (copy, (ref(row.loop.index),)) for x in inside})

    def _pack_own(self, group: list[Access]) -> None:
        """An array of which each parallel pass uses only its own row, and writes that."""
        node, whole = group[0].node, self._whole
        kind, first = node.base.type, node.indices[0]
        if not (isinstance(kind, Array) and kind.rank > 1 and isinstance(node.type, Scalar)):
            return
        counter = whole.loops[self.loop.index].counter
        everyone = (x for x in whole.accesses.values() if x.storage is group[0].storage)
        offsets = {access.indices[0] - counter.form for access in everyone}
        if len(offsets) > 1 or any(x.loops for form in offsets for x in quantities(form)):
            return
        if not all(x.node.in_bounds for x in group) or contains(first, ir.Index):
            return
        shape = [self._survey.extent(node.base, axis) for axis in range(1, kind.rank)]
        if self._inner & {*variables_used(first)}:
            return
        if self._uses(group) < 2 * _LEAST_REUSE * prod(map(typical, shape)):
            return
        if not (copy := self._array(node.type, shape)):
            return

        def copying(is_back: bool) -> Any:
            axes = range(1, len(shape) + 1)
            loops: Any = [(ir.Var("x", LONG), ir.Dimension(LONG, node.base, n)) for n in axes]
            rest = [ref(index) for index, _ in loops]
            places = _at(copy, *rest), replace(node, indices=(first, *rest))
            return _copying(loops, *(places[::-1] if is_back else places))

        if self._survey.is_in_bounds(self.loop, (ir.Let(copy, None), copying(False))):
            self._before += ir.Let(copy, None), copying(False)
            self._after.append(copying(True))
            self._moved.update({access.node: (copy, None) for access in group})

    def _array(self, type_: Scalar, lengths: list[Affine]) -> ir.Var | None:
        """A local array that is long enough in every launch that meets the conditions."""
        shape = tuple(x.value or power_above(int(typical(x))) for x in lengths)
        if min(shape) <= 0 or prod(shape) * type_.size > _MOST_BYTES:
            return None
        spare = [length * -1 + room for length, room in zip(lengths, shape, strict=True)]
        is_enough = self._survey.launch.prover.proves(spare)
        return ir.Var("row", FixedArray(type_, shape)) if is_enough else None


def _at(array: ir.Var, *indices: ir.Expr) -> ir.Index:
    return replace(element(array, *indices), in_bounds=True)


def _copying(loops: list[tuple[ir.Var, ir.Expr]], place: ir.Expr, value: ir.Expr) -> Any:
    made: Any = ir.Assign(place, value, value.span)
    for index, count in reversed(loops):
        made = Counted(index, count, (made,), value.span)
    return made
