"""Finds the arrays that each thread reads at its own position and at fixed distances from it.

Reverse mode would add to each neighbour's adjoint atomically. It can gather instead: see
`gathering`. What is found here holds for one launch's sizes.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

from clcuda.lang.frontend.typecheck.constants import fold
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Scalar
from clcuda.lang.ir.walk import children, walk
from clcuda.lang.passes.autodiff import flat, graphs
from clcuda.lang.passes.autodiff.flat import Block, expression
from clcuda.lang.passes.autodiff.ownership import OPPOSITES, Prover, Sum, combined, solved, told_by

Shift = tuple[int, ...]

_REACH = 4
_MOST_SHIFTS = 32
AXES = [("whole", axis) for axis in range(3)]


class Stencil(NamedTuple):
    """`shifts` says how far along each axis of the grid each load is from its thread.

    The first thread of the gathering grid stands at `origin`. Away from the edges, the tests in
    `settled` have those outcomes.
    """

    root: ir.Var
    shifts: tuple[tuple[flat.Load, Shift], ...]
    origin: Shift
    settled: tuple[tuple[ir.Var, bool], ...]


class Extent(NamedTuple):
    """Along each axis: the first and last gathering threads, and those that are clear of edges.

    If the threads have between them each element of an array, once, `filled` is its shape.
    """

    gatherers: tuple[tuple[int, int], ...]
    interior: tuple[tuple[int, int], ...]
    filled: tuple[int, ...] | None


def find(
    block: Block, prover: Prover, roots: Collection[ir.Var]
) -> Iterator[tuple[Stencil, Extent]]:
    """The stencils among `roots`, which are only read."""
    if roots and not any(map(_is_involved, flat.steps(block))) and not _sees_blocks(block, prover):
        yield from filter(None, (_stencil(root, prover) for root in roots))


def _is_involved(step: flat.Step) -> bool:
    """Whether a thread could not take this step in a neighbour's place."""
    for node in walk(step.value) if isinstance(step, flat.Define) else ():
        if isinstance(node, ir.Op) and node.name == "lane-id":
            return True
    return isinstance(step, flat.Repeat | flat.Sync) or flat.is_warp_step(step)


def _stencil(root: ir.Var, prover: Prover) -> tuple[Stencil, Extent] | None:
    loads: list[Any] = prover.accesses[root]
    forms = [form for step, _ in loads if (form := form_of(step.place, prover)) is not None]
    if len(forms) < len(loads):
        return None
    # The thread's own position is taken to be that of the middle load.
    own = sorted(forms, key=lambda form: [index.get(None, 0) for index in form])[len(forms) // 2]
    shifts = [shift for form in forms if (shift := _shift(form, own)) is not None]
    if len(shifts) < len(forms) or not 1 < len(set(shifts)) <= _MOST_SHIFTS:
        return None
    if not (owners := owners_of(own, [guards for _, guards in loads], shifts, prover)):
        return None
    low, high = owners
    origin = tuple([min(by[axis] for by in shifts) if low[axis] < 0 else 0 for axis in range(3)])
    settled, ranges = _settled(prover, [(a + b) // 2 for a, b in zip(low, high, strict=True)])
    gatherers, interior = [], []
    for axis, (first, last) in enumerate(ranges):
        distances = [by[axis] - origin[axis] for by in shifts]
        gatherers.append(ends := (low[axis] - origin[axis], high[axis] - origin[axis]))
        first, last = int(first) + max(distances), int(last) + min(distances)
        interior.append((max(first, ends[0]), min(last, ends[1])))
    placed = tuple(zip([step for step, _ in loads], shifts, strict=True))
    filled = shape_filled(own, low, high) if flat.is_float(flat.element_of(root)) else None
    return Stencil(root, placed, origin, settled), Extent(tuple(gatherers), tuple(interior), filled)


def form_of(place: flat.Place, prover: Prover) -> list[Sum] | None:
    """The indices in terms of a thread's position in the grid, if all are linear."""
    sums = [prover.sum(expression(index)) for index in place.indices]
    form = [prover.with_whole_axes(index) for index in sums if index is not None]
    return form if len(form) == len(sums) else None


def owners_of(
    own: Sequence[Sum], guards: Sequence[flat.Guards], shifts: Sequence[Shift], prover: Prover
) -> tuple[list[int], list[int]] | None:
    """The lowest and highest threads whose `own` elements some guarded and shifted accesses reach.

    None unless each of those threads has a different element.
    """
    rows = list(zip(map(prover.bounds, guards), shifts, strict=True))
    low = [int(min(bounds[key][0] + by[key[1]] for bounds, by in rows)) for key in AXES]
    high = [int(max(bounds[key][1] + by[key[1]] for bounds, by in rows)) for key in AXES]
    counts: dict[Any, float] = {key: high[key[1]] - low[key[1]] + 1 for key in AXES}
    told = {key for index in own for key in told_by(index, counts)}
    if any(count < 1 or (count > 1 and key not in told) for key, count in counts.items()):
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


def _settled(
    prover: Prover, middle: Sequence[float]
) -> tuple[tuple[tuple[ir.Var, bool], ...], list[tuple[float, float]]]:
    """How the thread at `middle` finds the tests of its position, and which threads agree."""
    ranges, outcomes = [prover.bounds(())[key] for key in AXES], []
    for var, test in prover.definitions.items():
        if not isinstance(test, ir.Op) or test.name not in OPPOSITES:
            continue
        a, b = map(prover.sum, test.args)
        difference = {} if a is None or b is None else prover.with_whole_axes(combined(a, b, -1))
        keys = difference.keys() - {None}
        if len(keys) != 1 or (key := keys.pop()) not in AXES:
            continue
        axis = AXES.index(key)
        there = difference[key] * int(middle[axis]) + difference.get(None, 0)
        outcomes.append((var, holds := bool(fold(test.name, [there, 0]))))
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


def _sees_blocks(block: Block, prover: Prover) -> bool:
    """Whether a thread uses its place in its block, beyond finding its place in the grid."""

    def is_split(value: Any) -> bool:
        keys = prover.with_whole_axes(prover.sum(value) or {})
        return any(key is not None and key not in AXES for key in keys)

    def is_misused(value: Any) -> bool:
        if prover.sum(value) is None:
            return any(is_split(child) or is_misused(child) for child in children(value))
        # A shifted thread index may be negative.
        return any(_is_unsigned(node) and is_split(node) for node in walk(value))

    others = (v for k, v in graphs.values(block).items() if k not in prover.definitions)
    return any(map(is_misused, prover.definitions.values())) or any(
        is_split(expression(atom)) for atoms in others for atom in atoms
    )


def _is_unsigned(node: Any) -> bool:
    return isinstance(node.type, Scalar) and node.type.kind == "unsigned"
