"""Finds the arrays that each thread reads at its own position and at fixed distances from it.

Reverse mode would add to each neighbour's adjoint atomically. It can gather instead: see
`gathering`. What is found here holds for one launch's sizes.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.constants import evaluate
from clcuda.lang.ir.types import Scalar
from clcuda.lang.ir.walk import children, walk
from clcuda.lang.passes.autodiff import dataflow, ssa
from clcuda.lang.passes.autodiff.ownership import (
    OPPOSITES,
    IndexAnalysis,
    Sum,
    combined,
    determined_by,
    solved,
)
from clcuda.lang.passes.autodiff.ssa import Block, expression

Shift = tuple[int, ...]

_REACH = 4
_MOST_SHIFTS = 32
AXES = [("whole", axis) for axis in range(3)]


class Stencil(NamedTuple):
    """`shifts` says how far along each axis of the grid each load is from its thread.

    The first thread of the gathering grid stands at `origin`. Away from the edges, the tests in
    `outcomes` have those outcomes.
    """

    root: ir.Var
    shifts: tuple[tuple[ssa.Load, Shift], ...]
    origin: Shift
    outcomes: tuple[tuple[ir.Var, bool], ...]


class Extent(NamedTuple):
    """Along each axis: the first and last gathering threads, and those that are clear of edges.

    If the threads have between them each element of an array, once, `filled` is its shape.
    """

    gatherers: tuple[tuple[int, int], ...]
    interior: tuple[tuple[int, int], ...]
    filled: tuple[int, ...] | None


def find(
    block: Block, indexing: IndexAnalysis, roots: Collection[ir.Var]
) -> Iterator[tuple[Stencil, Extent]]:
    """The stencils among `roots`, which are only read."""
    if (
        roots
        and not any(map(_is_unmovable, ssa.steps(block)))
        and not _sees_blocks(block, indexing)
    ):
        yield from filter(None, (_stencil(root, indexing) for root in roots))


def _is_unmovable(step: ssa.Step) -> bool:
    """Whether a thread could not take this step in a neighbour's place."""
    for node in walk(step.value) if isinstance(step, ssa.Define) else ():
        if isinstance(node, ir.Op) and node.name == "lane-id":
            return True
    return isinstance(step, ssa.Repeat | ssa.Sync) or ssa.is_warp_step(step)


def _stencil(root: ir.Var, indexing: IndexAnalysis) -> tuple[Stencil, Extent] | None:
    loads: list[Any] = indexing.accesses[root]
    forms = [form for step, _ in loads if (form := form_of(step.place, indexing)) is not None]
    if len(forms) < len(loads):
        return None
    # The thread's own position is taken to be that of the middle load.
    own = sorted(forms, key=lambda form: [index.get(None, 0) for index in form])[len(forms) // 2]
    shifts = [shift for form in forms if (shift := _shift(form, own)) is not None]
    if len(shifts) < len(forms) or not 1 < len(set(shifts)) <= _MOST_SHIFTS:
        return None
    if not (owners := owners_of(own, [guards for _, guards in loads], shifts, indexing)):
        return None
    low, high = owners
    origin = tuple([min(by[axis] for by in shifts) if low[axis] < 0 else 0 for axis in range(3)])
    outcomes, ranges = _outcomes(indexing, [(a + b) // 2 for a, b in zip(low, high, strict=True)])
    gatherers, interior = [], []
    for axis, (first, last) in enumerate(ranges):
        distances = [by[axis] - origin[axis] for by in shifts]
        gatherers.append(ends := (low[axis] - origin[axis], high[axis] - origin[axis]))
        first, last = int(first) + max(distances), int(last) + min(distances)
        interior.append((max(first, ends[0]), min(last, ends[1])))
    placed = tuple(zip([step for step, _ in loads], shifts, strict=True))
    filled = shape_filled(own, low, high) if ssa.is_float(ssa.element_of(root)) else None
    return Stencil(root, placed, origin, outcomes), Extent(
        tuple(gatherers), tuple(interior), filled
    )


def form_of(place: ssa.Place, indexing: IndexAnalysis) -> list[Sum] | None:
    """The indices in terms of a thread's position in the grid, if all are linear."""
    sums = [indexing.sum(expression(index)) for index in place.indices]
    form = [indexing.with_whole_axes(index) for index in sums if index is not None]
    return form if len(form) == len(sums) else None


def owners_of(
    own: Sequence[Sum],
    guards: Sequence[ssa.Guards],
    shifts: Sequence[Shift],
    indexing: IndexAnalysis,
) -> tuple[list[int], list[int]] | None:
    """The lowest and highest threads whose `own` elements some guarded and shifted accesses reach.

    None unless each of those threads has a different element.
    """
    rows = list(zip(map(indexing.bounds, guards), shifts, strict=True))
    low = [int(min(bounds[key][0] + by[key[1]] for bounds, by in rows)) for key in AXES]
    high = [int(max(bounds[key][1] + by[key[1]] for bounds, by in rows)) for key in AXES]
    counts: dict[Any, float] = {key: high[key[1]] - low[key[1]] + 1 for key in AXES}
    determined = {key for index in own for key in determined_by(index, counts)}
    if any(count < 1 or (count > 1 and key not in determined) for key, count in counts.items()):
        return None
    return low, high


def shape_filled(own: Sequence[Sum], low: Sequence[float], high: Sequence[float]) -> Shift | None:
    """The shape that is filled by the `own` indices, all distinct, from `low` to `high`."""
    ends: dict[Any, Sequence[float]] = {key: (low[key[1]], high[key[1]]) for key in AXES}
    ends[None] = 1, 1
    shape = []
    for index in own:
        terms = [[n * end for end in ends[key]] for key, n in index.items()]
        if sum(map(min, terms)):
            return None
        shape.append(int(sum(map(max, terms))) + 1)
    count = prod(last - first + 1 for first, last in zip(low, high, strict=True))
    return tuple(shape) if prod(shape) == count else None


def _outcomes(
    indexing: IndexAnalysis, middle: Sequence[float]
) -> tuple[tuple[tuple[ir.Var, bool], ...], list[tuple[float, float]]]:
    """How the thread at `middle` finds the tests of its position, and which threads agree."""
    ranges, outcomes = [indexing.bounds(())[key] for key in AXES], []
    for var, test in indexing.definitions.items():
        if not isinstance(test, ir.Op) or test.name not in OPPOSITES:
            continue
        a, b = map(indexing.sum, test.args)
        difference = {} if a is None or b is None else indexing.with_whole_axes(combined(a, b, -1))
        keys = difference.keys() - {None}
        if len(keys) != 1 or (key := keys.pop()) not in AXES:
            continue
        axis = AXES.index(key)
        there = difference[key] * int(middle[axis]) + difference.get(None, 0)
        outcomes.append((var, holds := bool(evaluate(test.name, [there, 0]))))
        relation = test.name if holds else OPPOSITES[test.name]
        if relation == "/=":
            relation = "<" if there < 0 else ">"
        for _, first, last in solved(difference, relation):
            ranges[axis] = max(first, ranges[axis][0]), min(last, ranges[axis][1])
    return tuple(outcomes), ranges


def _shift(form: Sequence[Sum], own: Sequence[Sum]) -> Shift | None:
    """How far away the thread is whose `own` indices are this one's `form`."""
    shift: dict[Any, int] = {}
    for index, base in zip(form, own, strict=True):
        steps = {key: n for key, n in base.items() if key is not None}
        if {key: n for key, n in index.items() if key is not None} != steps:
            return None
        rest = index.get(None, 0) - base.get(None, 0)
        for key in sorted(steps, key=lambda key: -abs(steps[key])):
            rest -= steps[key] * shift.setdefault(key, round(rest / steps[key]))
        if rest:
            return None
    if any(key not in AXES or abs(n) > _REACH for key, n in shift.items()):
        return None
    return tuple([shift.get(key, 0) for key in AXES])


def _sees_blocks(block: Block, indexing: IndexAnalysis) -> bool:
    """Whether a thread uses its place in its block, beyond finding its place in the grid."""

    def is_split(value: Any) -> bool:
        keys = indexing.with_whole_axes(indexing.sum(value) or {})
        return any(key is not None and key not in AXES for key in keys)

    def is_misused(value: Any) -> bool:
        if indexing.sum(value) is None:
            return any(is_split(child) or is_misused(child) for child in children(value))
        # A shifted thread index may be negative.
        return any(_is_unsigned(node) and is_split(node) for node in walk(value))

    others = (v for k, v in dataflow.values(block).items() if k not in indexing.definitions)
    return any(map(is_misused, indexing.definitions.values())) or any(
        is_split(expression(atom)) for atoms in others for atom in atoms
    )


def _is_unsigned(node: Any) -> bool:
    return isinstance(node.type, Scalar) and node.type.kind == "unsigned"
